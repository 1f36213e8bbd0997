"""Identification and verification protocols, for faces and hands alike."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, groups

#: The length of the cumulative match curve.
RANKS = 20
#: The rates that are tallied for each probe. The false rejections at the equal-error threshold stand for the EER.
PROBE_RATES = ("rank1", "eer", "far", "frr")
#: The false acceptance rates at which the ROC is given.
ROC_RATES = np.logspace(-4, 0, 17)
#: The most genuine and impostor distances that are kept for histograms.
_GENUINE_KEPT = 2000
_IMPOSTORS_KEPT = 5000


def enrolments(people: Array, enrolled: int, most_folds: int) -> list[Array]:
    """For each fold, which samples are enrolled. The first fold takes each person's first samples.

    A person with no sample to spare is enrolled whole, as a distractor.
    """
    members = groups(people)
    rng = np.random.default_rng(0)
    sample_counts = sorted({len(samples) for samples in members})
    choices = {count: _subsets(count, min(enrolled, count), most_folds, rng) for count in sample_counts}

    fold_count = max(map(len, choices.values()))
    folds = np.zeros((fold_count, len(people)), bool)
    for samples in members:
        subsets = choices[len(samples)]
        for number, fold in enumerate(folds):
            subset = subsets[number % len(subsets)]
            fold[samples[list(subset)]] = True
    return list(folds)


def _subsets(count: int, size: int, most: int, rng: np.random.Generator) -> list[tuple[int, ...]]:
    """All ways to choose `size` of `count` or, if there are over `most`, the first way and random others."""
    if math.comb(count, size) <= most:
        return list(combinations(range(count), size))
    drawn = {tuple(range(size)): None}  # a set that keeps its order
    while len(drawn) < most:
        subset = sorted(rng.choice(count, size, replace=False).tolist())
        drawn[tuple(subset)] = None
    return list(drawn)


class EqualError(NamedTuple):
    rate: float
    threshold: float


def equal_error(genuine: Array, impostor: Array) -> EqualError:
    """The rate at which false rejections and acceptances meet, and the distance there. Both inputs are sorted."""
    finite = genuine[np.isfinite(genuine)]
    if not len(finite) or not len(impostor):
        return EqualError(0.5, -np.inf)
    thresholds = np.unique(np.concatenate([finite, impostor]))
    rejected = 1 - np.searchsorted(genuine, thresholds, "right") / len(genuine)
    accepted = np.searchsorted(impostor, thresholds, "right") / len(impostor)

    # The two curves cross between this threshold and the one before. Below the first, everyone is rejected.
    crossing = int(np.argmax(accepted >= rejected))
    rejected_before = rejected[crossing - 1] if crossing else 1.0
    accepted_before = accepted[crossing - 1] if crossing else 0.0
    gap = rejected_before - accepted_before
    overshoot = accepted[crossing] - rejected[crossing]
    rate = accepted_before + (accepted[crossing] - accepted_before) * gap / (gap + overshoot)

    # Equal rates stay equal up to the next threshold, so the middle of that interval is taken instead.
    upper = crossing + 1 if overshoot == 0 else crossing
    interval = thresholds[max(upper - 1, 0) : upper + 1]
    return EqualError(float(rate), float(interval.mean()))


class Claims(NamedTuple):
    """The sorted distances of probes to their own person, and to all others."""

    genuine: Array
    impostor: Array


@dataclass(frozen=True)
class Trial:
    """One fold: the probes that could be read, against the people who could be enrolled."""

    distances: Array  #: (probe, person)
    truth: Array  #: the probe's column; -1 for a stranger, or for someone whose enrolment failed
    misses: int  #: probes of people in the gallery that failed, or whose enrolment did

    def half(self, which: int) -> "Trial":
        """The probes of every other person. What is chosen on one half is tried on the other."""
        rows = self.truth % 2 == which
        return Trial(self.distances[rows], self.truth[rows], (self.misses + which) // 2)

    def scores(self) -> Claims:
        """A miss is a genuine claim at infinite distance."""
        own = self.truth[:, None] == np.arange(self.distances.shape[1])
        genuine = self._with_misses(np.sort(self.distances[own]))
        return Claims(genuine, np.sort(self.distances[~own]))

    def ranks(self) -> Array:
        """The rank of each probe's own person, from zero. A tie goes against the probe."""
        known = self.truth >= 0
        own = self.distances[known, self.truth[known]]
        at_least_as_near = (self.distances[known] <= own[:, None]).sum(1)
        return self._with_misses(at_least_as_near - 1)

    def _with_misses(self, values: Array) -> Array:
        return np.append(values, np.full(self.misses, np.inf))


@dataclass(frozen=True)
class Rates:
    """As shares of one."""

    probes: int
    cmc: Array  #: the identification rate within each of the first RANKS ranks
    eer: float
    far: float  #: false acceptances, at a threshold that was chosen on other people
    frr: float  #: false rejections, likewise
    roc: Array  #: the false rejection rate at each of ROC_RATES
    genuine: Array  #: even samples of the two distributions, for histograms
    impostor: Array
    totals: Array  #: (probe and then miss, PROBE_RATES): how often each rate's event happened
    counts: Array  #: and how often it could have


def rates(trial: Trial) -> Rates:
    genuine, impostor = trial.scores()
    crossing = equal_error(genuine, impostor)
    totals, counts = _probe_outcomes(trial, crossing.threshold)
    _, _, far, frr = totals.sum(0) / np.maximum(counts.sum(0), 1)
    within_rank = trial.ranks()[:, None] < np.arange(1, RANKS + 1)
    return Rates(
        probes=len(genuine),
        cmc=within_rank.mean(0),
        eer=crossing.rate,
        far=float(far),
        frr=float(frr),
        roc=_roc(genuine, impostor),
        genuine=genuine[np.isfinite(genuine)][:: len(genuine) // _GENUINE_KEPT + 1],
        impostor=impostor[:: len(impostor) // _IMPOSTORS_KEPT + 1],
        totals=totals,
        counts=counts,
    )


def _held_out_thresholds(trial: Trial) -> Array:
    """For each probe, the equal-error threshold of the other half of the people."""
    halves = [trial.half(which).scores() for which in (1, 0)]
    thresholds = np.array(
        [equal_error(half.genuine, half.impostor).threshold for half in halves], trial.distances.dtype
    )
    by_probe: Array = thresholds[trial.truth % 2]
    return by_probe


def _probe_outcomes(trial: Trial, equal_error_threshold: float) -> tuple[Array, Array]:
    """The totals and counts of each probe, and then of each miss, for each of PROBE_RATES."""
    known = trial.truth >= 0
    own = trial.truth[:, None] == np.arange(trial.distances.shape[1])
    genuine = np.where(own, trial.distances, -np.inf).max(1)
    thresholds = _held_out_thresholds(trial)
    first = np.zeros(len(known))
    first[known] = trial.ranks()[: known.sum()] == 0
    accepted = ((trial.distances <= thresholds[:, None]) & ~own).sum(1)
    totals = np.column_stack([first, genuine > equal_error_threshold, accepted, genuine > thresholds])
    counts = np.column_stack([known, known, (~own).sum(1), known])
    # A miss is not identified, is rejected at any threshold, and makes no false claim.
    miss_totals = np.tile([0, 1, 0, 1], (trial.misses, 1))
    miss_counts = np.tile([1, 1, 0, 1], (trial.misses, 1))
    return np.vstack([totals, miss_totals]), np.vstack([counts, miss_counts])


def _roc(genuine: Array, impostor: Array) -> Array:
    accepting_all = np.finfo(np.float32).max  # finite, so that a miss is still rejected
    impostors_accepted = (ROC_RATES * len(impostor)).astype(int)
    thresholds = np.append(impostor, accepting_all)[impostors_accepted]
    rejected: Array = 1 - np.searchsorted(genuine, thresholds) / len(genuine)
    return rejected
