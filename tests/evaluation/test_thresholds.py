"""Thresholds against distributions whose tails are known exactly."""

import numpy as np
import pytest
from scipy import stats

from distsub.evaluation.thresholds import Impostors

RATE = 1e-3


def admitted(likeness, count, draws, cosine=False):
    """For each of many samples of this size, the true share of impostors that its threshold lets in."""
    shares = []
    for sample in likeness.rvs((draws, count), random_state=0):
        odds = np.exp(-sample)
        threshold = Impostors.of(2 * odds / (1 + odds) if cosine else odds, count, cosine).threshold(RATE, cosine)
        shares.append(likeness.sf(-np.log(threshold / (2 - threshold) if cosine else threshold)))
    return np.array(shares)


@pytest.mark.parametrize("cosine", [True, False])
@pytest.mark.parametrize("count", [3, 10, 45, 800])
def test_on_average_a_threshold_admits_no_more_than_asked_however_few_it_saw(count, cosine):
    assert admitted(stats.norm(1, 0.2), count, 1000, cosine).mean() <= 1.1 * RATE


def test_from_many_it_is_not_needlessly_strict():
    assert admitted(stats.norm(1, 0.5), 20_000, 10).mean() >= RATE / 2


def test_it_follows_a_tail_that_is_heavier_than_a_normal_one():
    heavy = stats.laplace(1, 0.5)
    assert heavy.sf(heavy.mean() + stats.norm.isf(RATE) * heavy.std()) > 6 * RATE
    assert admitted(heavy, 20_000, 10).mean() == pytest.approx(RATE, rel=0.2)
