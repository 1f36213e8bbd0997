import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import linear_model

from distsub.matching import ridge

SIZES = np.array([30, 15, 15])


@pytest.fixture(scope="module")
def problem():
    """60 points in classes of 30, 15 and 15, of which the first 40 are landmarks."""
    rng = np.random.default_rng(0)
    classes = np.arange(60) % 4 % 3
    points = rng.normal(size=(3, 6))[classes] + rng.normal(size=(60, 6))
    return ridge.similarities(cdist(points, points[:40]).astype(np.float32) / 5), classes


def fitted(similar, classes):
    oracle = linear_model.Ridge(ridge._PENALTY, fit_intercept=False)
    return oracle.fit(similar.astype(float), np.diag((20 / SIZES) ** ridge._RARITY)[classes])


def test_sums_over_blocks_give_scikit_learns_weights(problem):
    similar, classes = problem
    parts = [ridge.sums(similar[rows], classes[rows], 3) for rows in (slice(0, 2), slice(2, 60))]
    solved = ridge.Ridge.solved(*map(np.add, *parts), SIZES)
    np.testing.assert_allclose(solved.weights, fitted(similar, classes).coef_.T, atol=1e-3)


def test_held_out_scores_are_those_of_a_fit_without_that_model(problem, monkeypatch):
    monkeypatch.setattr(ridge, "_PANEL", 16)
    similar, classes = problem
    solved = ridge.Ridge.solved(*ridge.sums(similar, classes, 3), SIZES)
    found = solved.held_out(similar, classes, np.append(np.arange(40), np.full(20, -1)))
    for model in range(0, 60, 7):
        others = np.arange(60) != model
        without = similar[:, others[:40]]
        wanted = fitted(without[others], classes[others]).predict(without[[model]])[0]
        np.testing.assert_allclose(found[model], wanted, atol=1e-3)


def test_many_near_copies_can_be_solved_in_single_precision():
    rng = np.random.default_rng(0)
    similar = ridge.similarities(1e-3 * rng.random((2000, 100), np.float32))
    gram, totals = ridge.sums(similar, np.arange(2000) % 2, 2)
    solved = ridge.Ridge.solved(500 * gram, 500 * totals, np.array([1000, 1000]))
    np.testing.assert_allclose(similar @ solved.weights, 0.5, atol=0.05)
