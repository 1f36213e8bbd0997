import numpy as np
import pytest
from scipy import stats

from distsub.evaluation import uncertainty
from distsub.evaluation.uncertainty import Tally, intervals, paired_tests


def tally(values, units=None):
    values = np.asarray(values, float)
    return Tally.of_values(np.arange(len(values)) if units is None else units, ["score"], values[:, None])


@pytest.mark.parametrize("successes", [0, 3, 200, 399, 400])
def test_hits_and_misses_get_wilsons_interval(successes):
    wanted = stats.binomtest(successes, 400).proportion_ci(method="wilson")
    assert intervals(tally(np.arange(400) < successes))["score"] == pytest.approx(100 * np.array(wanted), abs=0.01)


def test_scores_in_the_middle_get_the_usual_interval_of_a_mean():
    values = np.random.default_rng(0).beta(5, 4, 500)
    wanted = stats.norm.interval(0.95, values.mean(), stats.sem(values))
    assert intervals(tally(values))["score"] == pytest.approx(100 * np.array(wanted), abs=0.01)


def test_intervals_cover_the_truth_though_a_persons_probes_fail_together():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(1000):
        probes = rng.integers(2, 20, (60, 1))
        hits = rng.binomial(probes, rng.beta(2.7, 0.3, (60, 1)))  # 90 % on average, but a few people mostly fail
        low, high = intervals(Tally(np.arange(60), ["score"], hits, probes))["score"]
        covered.append(low <= 90 <= high)
    assert 0.92 <= np.mean(covered) <= 0.97


def test_the_paired_test_is_students_on_the_units_that_both_have():
    rng = np.random.default_rng(0)
    first = rng.random(50)
    second = first - rng.normal(0.02, 0.05, 50)
    [test] = paired_tests({"a": tally(first), "b": tally(second[:4:-1], np.arange(49, 4, -1))}, "score")
    assert (test["first"], test["second"]) == ("a", "b")
    assert test["difference"]["score"] == pytest.approx(100 * (first - second)[5:].mean(), abs=1e-4)
    assert test["p"]["score"] == pytest.approx(stats.ttest_rel(first[5:], second[5:]).pvalue, rel=1e-3)
    assert paired_tests({"a": tally(first), "b": tally(first)}, "score")[0]["p"] == {"score": 1}


def test_very_many_methods_are_tested_against_the_best_alone(monkeypatch):
    tallies = {name: tally([score, score / 2]) for name, score in zip("abcd", (0.2, 0.9, 0.4, 0.1), strict=True)}
    assert len(paired_tests(tallies, "score")) == 6
    monkeypatch.setattr(uncertainty, "MOST_IN_ALL_PAIRS", 3)
    assert [test["first"] + test["second"] for test in paired_tests(tallies, "score")] == ["ba", "bc", "bd"]
