"""Identification and verification protocols, for faces and hands alike."""

import math
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist

import numpy as np

from distsub.arrays import Array, groups

RANKS = 20
#: The false acceptance rates at which the ROC is given.
ROC_RATES = np.logspace(-4, 0, 17)


def enrolments(people: Array, enrolled: int, most_folds: int) -> list[Array]:
    """For each fold, which samples are enrolled. The first fold takes each person's first samples.

    A person with no sample to spare is enrolled whole, as a distractor.
    """
    members, rng = groups(people), np.random.default_rng(0)
    choices = {}
    for count in sorted({len(rows) for rows in members}):
        size = min(enrolled, count)
        if math.comb(count, size) <= most_folds:
            choices[count] = list(combinations(range(count), size))
            continue
        drawn = {tuple(range(size)): None}
        while len(drawn) < most_folds:
            drawn[tuple(sorted(rng.choice(count, size, replace=False).tolist()))] = None
        choices[count] = list(drawn)
    folds = np.zeros((max(map(len, choices.values())), len(people)), bool)
    for number, fold in enumerate(folds):
        for rows in members:
            fold[rows[list(choices[len(rows)][number % len(choices[len(rows)])])]] = True
    return list(folds)


def equal_error(genuine: Array, impostor: Array) -> tuple[float, float]:
    """The rate at which false rejections and acceptances meet, and the distance there. Both inputs are sorted."""
    finite = genuine[np.isfinite(genuine)]
    if not len(finite) or not len(impostor):
        return 0.5, -np.inf
    thresholds = np.unique(np.concatenate([finite, impostor]))
    rejected = 1 - np.searchsorted(genuine, thresholds, "right") / len(genuine)
    accepted = np.searchsorted(impostor, thresholds, "right") / len(impostor)
    at = int(np.argmax(accepted >= rejected))
    before = (rejected[at - 1], accepted[at - 1]) if at else (1.0, 0.0)
    gap, overshoot = before[0] - before[1], accepted[at] - rejected[at]
    rate = before[1] + (accepted[at] - before[1]) * gap / (gap + overshoot)
    return float(rate), float(
        thresholds[at : at + 2].mean() if overshoot == 0 else thresholds[max(at - 1, 0) : at + 1].mean()
    )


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

    def scores(self) -> tuple[Array, Array]:
        """Sorted genuine and impostor distances. A miss is a genuine claim at infinite distance."""
        own = self.truth[:, None] == np.arange(self.distances.shape[1])
        return np.append(np.sort(self.distances[own]), [np.inf] * self.misses), np.sort(self.distances[~own])

    def ranks(self) -> Array:
        """From zero. A tie goes against the probe."""
        known = self.truth >= 0
        own = self.distances[known, self.truth[known]]
        return np.append((self.distances[known] <= own[:, None]).sum(1) - 1, [np.inf] * self.misses)


@dataclass(frozen=True)
class Rates:
    """As shares of one."""

    probes: int
    cmc: Array
    eer: float
    far: float
    frr: float
    roc: Array  #: the false rejection rate at each of ROC_RATES
    genuine: Array  #: even samples of the two distributions, for histograms
    impostor: Array


def rates(trial: Trial) -> Rates:
    genuine, impostor = trial.scores()
    halves, accepted, rejected = [trial.half(which).scores() for which in (0, 1)], 0, 0
    for (own, others), apart in zip(halves, halves[::-1], strict=True):
        threshold = equal_error(*apart)[1]
        accepted, rejected = accepted + int((others <= threshold).sum()), rejected + int((own > threshold).sum())
    bars = np.append(impostor, np.finfo(np.float32).max)[(ROC_RATES * len(impostor)).astype(int)]
    return Rates(
        len(genuine),
        (trial.ranks()[:, None] < np.arange(1, RANKS + 1)).mean(0),
        equal_error(genuine, impostor)[0],
        accepted / max(len(impostor), 1),
        rejected / len(genuine),
        1 - np.searchsorted(genuine, bars) / len(genuine),
        genuine[np.isfinite(genuine)][:: len(genuine) // 2000 + 1],
        impostor[:: len(impostor) // 5000 + 1],
    )


def threshold_for(impostor: Array, rate: float, cosine: bool) -> float:
    """A distance under which this share of impostors fall.

    Where the sample is too small to show that, it is taken from a normal fit to the distances' logarithms or,
    since cosine distances end at 2, to their log odds.
    """
    seen = float(np.quantile(impostor, rate, method="lower"))
    if rate * len(impostor) >= 5:
        return seen
    distances = impostor.astype(float).clip(1e-9, 2 - 1e-9 if cosine else None)
    scaled = np.log(distances / (2 - distances) if cosine else distances)
    odds = math.exp(scaled.mean() + scaled.std() * NormalDist().inv_cdf(rate))
    return min(seen, 2 * odds / (1 + odds) if cosine else odds)
