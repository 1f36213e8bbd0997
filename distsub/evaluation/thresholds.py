"""Thresholds that admit no more than a stated share of impostors, however few were seen.

Distances are turned into likenesses that are nearly normal: minus their logarithm or, since cosine distances end at 2,
minus their log odds. Two bounds are then taken, and the stricter holds:

- Student's prediction bound, which widens when the spread rests on few pairs of people;
- an exponential fit to the likeliest impostors, since look-alikes are commoner than a normal curve allows.
"""

import math
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array

#: The share of false claims that `verify` may accept.
FALSE_ACCEPTANCE = 0.001
#: The share of strangers to whom `query` may give a name.
FALSE_IDENTIFICATION = 0.01

#: The share of the impostors to which the exponential is fitted, and their least number.
_TAIL = 0.02
_LEAST_IN_TAIL = 5
_NEAREST = 1e-9


def _likenesses(distances: Array, cosine: bool) -> Array:
    distances = distances.astype(float).clip(_NEAREST)
    if cosine:
        distances /= (2 - distances).clip(_NEAREST)
    return -np.log(distances)


def rate_among(people: int) -> float:
    """The share of impostors that `query` may admit, since a stranger gets a chance at each of these people."""
    return min(FALSE_ACCEPTANCE, FALSE_IDENTIFICATION / people)


class Impostors(NamedTuple):
    """How alike different people are."""

    pairs: float  #: of people, since one person's samples are too alike to count apart
    mean: float
    deviation: float
    tail_share: float
    tail_start: float
    tail_scale: float

    @classmethod
    def of(cls, distances: Array, pairs: int, cosine: bool, caution: float = 1) -> "Impostors":
        """From at least two pairs. They are taken to spread `caution` times as far as they were seen to."""
        seen = np.sort(_likenesses(distances, cosine))
        likenesses = seen.mean() + caution * (seen - seen.mean())
        count = min(max(round(_TAIL * len(likenesses)), _LEAST_IN_TAIL), len(likenesses) - 1)
        start, *tail = likenesses[-count - 1 :]
        deviation = likenesses.std() * math.sqrt(pairs / (pairs - 1))
        return cls(pairs, likenesses.mean(), deviation, count / len(likenesses), start, np.mean(tail) - start)

    def threshold(self, rate: float, cosine: bool) -> float:
        """A distance under which at most this share of impostors fall."""
        from scipy.special import stdtrit

        deviations = -stdtrit(self.pairs - 1, rate) * math.sqrt(1 + 1 / self.pairs)
        by_spread = self.mean + deviations * self.deviation
        by_tail = self.tail_start + self.tail_scale * math.log(self.tail_share / rate)
        odds = math.exp(-max(by_spread, by_tail))
        return 2 * odds / (1 + odds) if cosine else odds
