from statistics import NormalDist

import numpy as np
import pytest
from sklearn.metrics import roc_curve, top_k_accuracy_score

from distsub.evaluation.biometric import Trial, enrolments, equal_error, rates


def test_folds_enrol_the_first_samples_first_and_then_every_other_choice():
    people = np.array([0, 0, 0, 0, 1, 1, 1, 2])
    folds = enrolments(people, 2, 10)
    assert folds[0].tolist() == [1, 1, 0, 0, 1, 1, 0, 1]
    assert len({tuple(fold[:4]) for fold in folds}) == len(folds) == 6
    assert all(np.bincount(people, fold).tolist() == [2, 2, 1] for fold in folds)
    assert len({tuple(fold) for fold in enrolments(np.zeros(40, int), 20, 7)}) == 7


def test_rates_agree_with_scikit_learn_and_the_closed_form():
    rng, truth = np.random.default_rng(0), np.arange(4000) % 40
    own = truth[:, None] == np.arange(40)
    distances = rng.normal(size=own.shape) - 2 * own
    found = rates(Trial(distances, truth, 0))
    assert found.cmc[[0, 4]] == pytest.approx([top_k_accuracy_score(truth, -distances, k=k) for k in (1, 5)])
    accepted, hit, _ = roc_curve(own.ravel(), -distances.ravel())
    assert found.eer == pytest.approx(accepted[np.abs(1 - hit - accepted).argmin()], abs=5e-4)
    assert (found.eer, found.far, found.frr) == pytest.approx([NormalDist().cdf(-1)] * 3, abs=0.01)
    assert found.roc[12] == pytest.approx(1 - hit[np.searchsorted(accepted, 0.1)], abs=1e-3)


def test_misses_and_ties_count_against_and_strangers_only_as_impostors():
    distances = np.array([[0, 1], [1, 0], [0.5, 0.5], [0.9, 0.9]])
    found = rates(Trial(distances, np.array([0, 1, 0, -1]), misses=1))
    assert (found.probes, found.cmc[0], found.cmc[-1]) == (4, 0.5, 0.75)
    assert equal_error(np.array([0.0, 1]), np.array([3.0, 4])) == (0, 2)
