import numpy as np
import pytest
from scipy.special import softmax

from distsub.evaluation.confidence import Calibration, Shortlist, doubts


def test_a_shortlist_has_the_best_few_in_order():
    shortlist = Shortlist.of(np.arange(20.0)[None])
    assert shortlist.classes.tolist() == shortlist.scores.tolist() == [[*range(19, 11, -1)]]


def test_calibration_finds_the_sharpness_that_drew_the_answers_and_loses_few_to_none():
    rng = np.random.default_rng(0)
    scores = Shortlist.of(rng.random((8000, 4)) * [1, 0.3, 0.3, 0.3]).scores
    is_right = rng.random(8000) < softmax(9 * scores, axis=1)[:, 0]
    calibration = Calibration.fitted(scores, is_right)
    confidence = calibration.probabilities(scores)[:, 0]
    assert calibration.sharpness == pytest.approx(9, rel=0.2)
    assert is_right[confidence >= 0.9].mean() >= 0.9
    assert confidence.mean() == pytest.approx(is_right.mean(), abs=0.03)
    assert (calibration.is_none(scores) & is_right).mean() == pytest.approx(0.005, abs=0.0002)


def test_a_few_right_answers_do_not_make_it_certain_and_wrong_ones_make_it_unsure():
    scores = np.tile([1.0, 0.0], (4, 1))
    sure, unsure = (Calibration.fitted(scores, np.full(4, right)).probabilities(scores) for right in (True, False))
    assert sure[0, 0] == pytest.approx(5 / 6, abs=0.01)
    assert unsure[0, 0] < 0.6


def test_a_label_is_more_doubtful_the_further_off_its_class_is():
    distances = np.tile(np.repeat(np.float32([0.1, 0.3, 0.9]), 3), (3, 1))
    is_own_class = np.arange(3)[:, None] == np.repeat(np.arange(3), 3)
    np.testing.assert_allclose(doubts(np.zeros(3), distances, is_own_class), [1, 1.2, 1.8], atol=1e-6)
