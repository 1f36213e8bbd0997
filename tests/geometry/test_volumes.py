import numpy as np
import pytest
from scipy import ndimage

from distsub.geometry.volumes import distance_function, pooled


@pytest.mark.parametrize(
    ("resolution", "density"),
    [(16, 0.1), (24, 0.001), (32, 0.02), (64, 1e-5), pytest.param(128, 0, marks=pytest.mark.slow)],
)
def test_distance_functions_match_scipy(resolution, density):
    grid = np.random.default_rng(0).random((resolution,) * 3) < density
    grid[0, 0, 0] = True
    bits = np.packbits(grid)[None]
    distance = ndimage.distance_transform_edt(~grid)
    wanted = {
        "binary": grid,
        "dt": distance,
        "idt": 1 / (1 + distance),
        "gdt": np.exp(-((distance / 3) ** 2)),
        "ldt": (1 - distance / 3).clip(0),
    }
    for name, values in wanted.items():
        np.testing.assert_allclose(distance_function(bits, name, 3.0)[0], values, rtol=1e-6, atol=1e-7)
    manhattan = ndimage.distance_transform_cdt(~grid, "taxicab")
    assert np.array_equal(distance_function(bits, "dt", metric="manhattan")[0], manhattan)


@pytest.mark.parametrize(("resolution", "most", "edge"), [(24, 32, 1), (32, 32, 1), (48, 32, 2), (24, 7, 4)])
def test_pooling_averages_the_smallest_cubes_that_are_enough(resolution, most, edge):
    volumes = np.random.default_rng(0).random((2, resolution, resolution, resolution))
    shifted = [volumes[:, x::edge, y::edge, z::edge] for x, y, z in np.ndindex(edge, edge, edge)]
    np.testing.assert_allclose(pooled(volumes, most), np.mean(shifted, axis=0))
