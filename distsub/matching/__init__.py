"""Distances between blocks of features, and what is made of them: neighbour lists, fusion, re-ranking."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from distsub.arrays import Array, for_kernel, spans

#: float32 leaves noise near 1e-6, so distances under this are computed again in float64.
CLOSE = 1e-4
_EXACT_PAIRS_AT_ONCE = 512

#: Queries in; (query, target) float32 distances out, none negative.
Distances = Callable[[Array], Array]


class Matcher(Protocol):
    """Compares rows of features. d(a, b) does not depend on the block in which the pair is met."""

    @property
    def pair_seconds(self) -> float:
        """A rough cost, to size tiles and to see when a cluster is worth starting."""

    @property
    def row_bytes(self) -> int:
        """The memory that one model takes while it is matched."""

    def against(self, targets: Array) -> Distances:
        """Lay the targets out once for the kernel, for any number of queries."""


@dataclass(frozen=True)
class Converted:
    """A matcher of something that is derived, a block at a time, from the stored features."""

    convert: Callable[[Array], Array]
    inner: Matcher

    @property
    def pair_seconds(self) -> float:
        return self.inner.pair_seconds

    @property
    def row_bytes(self) -> int:
        return 2 * self.inner.row_bytes

    def against(self, targets: Array) -> Distances:
        distances = self.inner.against(self.convert(targets))
        return lambda queries: distances(self.convert(queries))


class Refined(ABC):
    """A matcher whose fast float32 kernel is backed by float64 arithmetic for close pairs."""

    @abstractmethod
    def pack(self, targets: Array) -> Array:
        """The targets in the layout that the kernel reads."""

    @abstractmethod
    def unpack(self, packed: Array, which: Array) -> Array:
        """The features of some of the packed targets."""

    @abstractmethod
    def fast(self, queries: Array, packed: Array) -> Array:
        """(query, target) distances, perhaps with columns of padding."""

    @abstractmethod
    def exact(self, first: Array, second: Array) -> Array:
        """The distance of each row of `first` to that row of `second`, from float64 features."""

    def against(self, targets: Array) -> Distances:
        return partial(self._distances, self.pack(targets), len(targets))

    def _distances(self, packed: Array, count: int, queries: Array) -> Array:
        distances = self.fast(for_kernel(queries, np.float32), packed)[:, :count]
        rows, columns = _close_pairs(distances)
        for span in spans(len(rows), _EXACT_PAIRS_AT_ONCE):
            first = queries[rows[span]].astype(np.float64)
            second = self.unpack(packed, columns[span]).astype(np.float64)
            distances[rows[span], columns[span]] = _without_noise(self.exact(first, second))
        return distances


def _close_pairs(distances: Array) -> tuple[Array, Array]:
    """The rows and columns of distances under CLOSE. Most rows have none, and their minimum says so quickly."""
    searched = np.flatnonzero(distances.min(1, initial=np.inf) < CLOSE)
    rows, columns = np.nonzero(distances[searched] < CLOSE)
    return searched[rows], columns


def _without_noise(distances: Array) -> Array:
    """So that equal features are at exactly zero. Adding zero turns -0.0 into 0.0."""
    rounded: Array = distances.round(10).clip(0) + 0.0
    return rounded
