import numpy as np

from distsub.geometry.shading import shaded


def test_a_ball_is_lit_from_the_upper_left_on_a_white_background():
    row, column = np.mgrid[-20:21, -20:21]
    squared_height = 15.0**2 - row**2 - column**2
    on_ball = squared_height > 0
    picture = shaded(np.sqrt(np.where(on_ball, squared_height, np.nan)))
    assert np.array_equal(picture == 255, ~on_ball)
    assert picture[12, 20] > picture[28, 20]
    assert picture[20, 12] > picture[20, 28]
