"""How far a score may be from that on endless data like this, and whether two methods really differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import ndtri, stdtr

from distsub.arrays import Array
from distsub.results.scores import PairedTest

CONFIDENCE = 0.95
#: With more methods than this, each is tested only against the best.
MOST_IN_ALL_PAIRS = 64


@dataclass(frozen=True)
class Tally:
    """Scores from 0 to 1, summed within units that count as independent: queries, classes or people."""

    units: Array  #: their names
    scores: Sequence[str]
    totals: Array  #: (unit, score)
    counts: Array  #: (unit, score): of how many values each total is the sum

    @classmethod
    def of_values(cls, units: Array, scores: Sequence[str], values: Array) -> "Tally":
        """Of one value a unit."""
        return cls(units, scores, values, np.ones_like(values))

    def __getitem__(self, rows: Array) -> "Tally":
        return Tally(self.units[rows], self.scores, self.totals[rows], self.counts[rows])

    @property
    def means(self) -> Array:
        means: Array = self.totals.sum(0) / np.maximum(self.counts.sum(0), 1)
        return means

    def influences(self) -> Array:
        """(unit, score): what each unit adds to the error of the mean. Their variance gives the mean's."""
        influences: Array = (self.totals - self.means * self.counts) / np.maximum(self.counts.sum(0), 1)
        return influences


def _standard_errors(influences: Array) -> Array:
    units = len(influences)
    errors: Array = np.sqrt(np.square(influences).sum(0) * units / max(units - 1, 1))
    return errors


def intervals(tally: Tally, centres: Array | None = None) -> dict[str, list[float]]:
    """By score, in per cent: Wilson's interval, for as many trials as would give the standard error that was seen.

    That is the usual interval of a mean where scores are far from 0 and 100 %, and still holds where they are near.
    `centres` are the scores as reported, if those are not the tally's own means.
    """
    means = tally.means if centres is None else centres
    variances = _standard_errors(tally.influences()) ** 2
    # Where all units agree, as when every query succeeds, each is one trial.
    trials = np.full(len(means), float(len(tally.units)))
    np.divide(means * (1 - means), variances, out=trials, where=variances > 1e-20)
    pull = ndtri((1 + CONFIDENCE) / 2) ** 2 / np.maximum(trials, 1)
    middles = (means + pull / 2) / (1 + pull)
    reaches = np.sqrt(pull * means * (1 - means) + pull**2 / 4) / (1 + pull)
    bounds = 100 * np.column_stack([middles - reaches, middles + reaches]).clip(0, 1)
    return dict(zip(tally.scores, bounds.round(4).tolist(), strict=True))


def _on_shared_units(first: Tally, second: Tally) -> tuple[Tally, Tally]:
    """Two indexes of one source may have failed on different files."""
    if first.units is second.units:
        return first, second
    _, in_first, in_second = np.intersect1d(first.units, second.units, return_indices=True)
    return first[in_first], second[in_second]


def _paired_test(names: tuple[str, str], first: Tally, second: Tally) -> PairedTest:
    """Student's paired t-test, two-sided."""
    first, second = _on_shared_units(first, second)
    differences = first.means - second.means
    errors = _standard_errors(first.influences() - second.influences())
    statistics = np.abs(differences) / np.maximum(errors, 1e-12)
    p_values = np.ones(len(differences))
    if len(first.units) > 1:
        p_values = 2 * stdtr(len(first.units) - 1, -statistics)
    return {
        "first": names[0],
        "second": names[1],
        "difference": dict(zip(first.scores, (100 * differences).round(4).tolist(), strict=True)),
        "p": {score: float(f"{value:.4g}") for score, value in zip(first.scores, p_values, strict=True)},
    }


def paired_tests(tallies: Mapping[str, Tally], main_score: str) -> list[PairedTest]:
    """Of each pair of methods. `main_score`, for which higher is better, finds the best of very many."""
    pairs = list(combinations(tallies, 2)) if len(tallies) <= MOST_IN_ALL_PAIRS else _with_the_best(tallies, main_score)
    return [_paired_test((first, second), tallies[first], tallies[second]) for first, second in pairs]


def _with_the_best(tallies: Mapping[str, Tally], score: str) -> list[tuple[str, str]]:
    best = max(tallies, key=lambda name: tallies[name].means[tallies[name].scores.index(score)])
    return [(best, name) for name in tallies if name != best]
