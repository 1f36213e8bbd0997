"""The outcome of a biometric protocol over all its folds, as figures and as charts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distsub.arrays import Array, groups
from distsub.evaluation.biometric import PROBE_RATES, ROC_RATES, Rates
from distsub.evaluation.samples import Samples
from distsub.evaluation.uncertainty import Tally, intervals, paired_tests
from distsub.report import Chart
from distsub.results.scores import MAIN_SCORE, Evaluation, Scores

MOST_LINES = 8
_BINS = 40


def _mean_percent(shares: Sequence[Array]) -> Array:
    percent: Array = (100 * np.mean(shares, axis=0)).round(4)
    return percent


def _row(method: str, folds: list[Rates], tally: Tally) -> Scores:
    cmc = _mean_percent([fold.cmc for fold in folds]).tolist()
    means = np.mean([(fold.cmc[0], fold.eer, fold.far, fold.frr) for fold in folds], axis=0)
    rank1, eer, far, frr = (100 * means).round(4).tolist()
    return {
        "method": method,
        "queries": folds[0].probes,
        "folds": len(folds),
        "rank1": rank1,
        "eer": eer,
        "far": far,
        "frr": frr,
        "intervals": intervals(tally, means),
        "cmc": cmc,
        "roc": {
            "far": (100 * ROC_RATES).round(4).tolist(),
            "frr": _mean_percent([fold.roc for fold in folds]).tolist(),
        },
    }


@dataclass(frozen=True)
class RecognitionScores:
    samples: Samples
    absent: int
    enrol: int
    folds: dict[str, list[Rates]]  #: by method, with any fusion last
    people: Array  #: of the rows of all folds' tallies, end to end
    selected: list[list[str]]  #: the methods that SFBS chose for each half of the people, in the first fold

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        """By method, with a unit for each person: the folds reuse one person's samples, and those are alike."""
        people = np.unique(self.people)
        by_person = groups(self.people)

        def summed(by_fold: list[Array]) -> Array:
            rows = np.vstack(by_fold)
            return np.array([rows[own].sum(0) for own in by_person])

        tallies = {}
        for method, folds in self.folds.items():
            totals = summed([fold.totals for fold in folds])
            counts = summed([fold.counts for fold in folds])
            tallies[method] = Tally(people, PROBE_RATES, totals, counts)
        return tallies

    @cached_property
    def rows(self) -> dict[str, Scores]:
        return {method: _row(method, folds, self.tallies[method]) for method, folds in self.folds.items()}

    @property
    def rank1(self) -> list[float]:
        return [row["rank1"] for row in self.rows.values()]

    def result(self) -> Evaluation:
        result: Evaluation = {
            "protocol": "recognition",
            "classes": len(np.unique(self.samples.people)),
            "absent": self.absent,
            "enrol": self.enrol,
            "failed_samples": int(self.samples.failed.sum()),
            "results": list(self.rows.values()),
            "paired_tests": paired_tests(self.tallies, MAIN_SCORE["recognition"]),
        }
        if self.selected:
            result["selected"] = self.selected
        return result

    def histograms(self, title: str, method: str) -> Chart:
        rates = self.folds[method][0]
        edges = np.histogram_bin_edges(np.append(rates.genuine, rates.impostor), _BINS)
        middles = ((edges[1:] + edges[:-1]) / 2).tolist()
        lines: dict[str, tuple[Sequence[float], Sequence[float]]] = {}
        for name, distances in (("genuine", rates.genuine), ("impostor", rates.impostor)):
            shares = np.histogram(distances, edges)[0] / max(len(distances), 1)
            lines[name] = (middles, shares.tolist())
        return Chart(title, "distance", "share", lines, "In the first fold.")

    def roc(self, title: str, methods: Sequence[str]) -> Chart:
        lines: dict[str, tuple[Sequence[float], Sequence[float]]] = {}
        for method in methods[:MOST_LINES]:
            curve = self.rows[method]["roc"]
            lines[method] = (curve["far"], curve["frr"])
        return Chart(title, "false acceptances, %", "false rejections, %", lines, log_x=True)
