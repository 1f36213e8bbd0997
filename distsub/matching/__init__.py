"""Distances between blocks of features, and what is made of them: neighbour lists, fusion, re-ranking."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from distsub.arrays import Array, for_kernel, spans

#: float32 leaves noise near 1e-6, so distances under this are computed again in float64.
CLOSE = 1e-4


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


class Refined:
    """A matcher whose fast float32 kernel is backed by float64 arithmetic for close pairs."""

    def pack(self, targets: Array) -> Array:
        raise NotImplementedError

    def unpack(self, packed: Array, which: Array) -> Array:
        raise NotImplementedError

    def fast(self, queries: Array, packed: Array) -> Array:
        """(query, target), perhaps with columns of padding."""
        raise NotImplementedError

    def exact(self, first: Array, second: Array) -> Array:
        """Row by row, from float64 features."""
        raise NotImplementedError

    def against(self, targets: Array) -> Distances:
        return partial(self._distances, self.pack(targets), len(targets))

    def _distances(self, packed: Array, count: int, queries: Array) -> Array:
        found = self.fast(for_kernel(queries, np.float32), packed)[:, :count]
        suspects = np.flatnonzero(found.min(1, initial=np.inf) < CLOSE)
        rows, columns = np.nonzero(found[suspects] < CLOSE)
        for span in spans(len(rows), 512):
            pairs = suspects[rows[span]], columns[span]
            first, second = queries[pairs[0]], self.unpack(packed, pairs[1])
            found[pairs] = self.exact(first.astype(np.float64), second.astype(np.float64)).round(10).clip(0) + 0.0
        return found
