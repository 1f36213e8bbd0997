"""Re-ranking without labels: scale distances by local density, then diffuse over the nearest-neighbour graph."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array
from distsub.kernels.jit import kernel
from distsub.matching.neighbours import Neighbours

NEIGHBOURS = 10
#: Chosen on PSB train: what each step passes on, how fast affinity falls, and how much diffusion counts.
SPREAD, SHARPNESS, WEIGHT = 0.8, 4.0, 0.25
#: Less than this is not passed on, which bounds a query's work whatever the gallery's size.
_NEGLIGIBLE = 1e-4


def _affinity(scaled: Array, one_way: Array, other_way: Array) -> Array:
    affinity: Array = np.exp(-SHARPNESS * scaled**2) * np.where(one_way & other_way, 1, 0.25)
    return affinity


@kernel
def _diffuse(starts: Array, columns: Array, weights: Array, seeds: Array, amounts: Array, out: Array) -> None:
    """Add WEIGHT * log of (I - SPREAD * S)^-1 @ seeds, by pushing what is not negligible along the edges."""
    reached, owed = np.zeros(len(out)), np.zeros(len(out))
    queue, head, tail = np.empty(len(out) + 1, np.int64), 0, len(seeds)
    queue[:tail], owed[seeds] = seeds, np.maximum(amounts, _NEGLIGIBLE)
    while head != tail:
        node, head = queue[head], (head + 1) % len(queue)
        amount, owed[node] = owed[node], 0.0
        reached[node] += amount
        for edge in range(starts[node], starts[node + 1]):
            other = columns[edge]
            before = owed[other]
            owed[other] += SPREAD * weights[edge] * amount
            if before < _NEGLIGIBLE <= owed[other]:
                queue[tail], tail = other, (tail + 1) % len(queue)
    for node in range(len(out)):
        if reached[node] + owed[node] > 0:
            out[node] -= WEIGHT * np.log1p((reached[node] + owed[node]) / _NEGLIGIBLE)


@dataclass(frozen=True)
class Graph:
    radii: Array  #: per target: the mean distance of its neighbours
    horizons: Array  #: per target: the distance of its last neighbour
    degrees: Array
    edges: tuple[Array, Array, Array]  #: the normalised affinities S, as compressed rows

    @classmethod
    def of(cls, lists: Neighbours) -> "Graph":
        """From each target's nearest others. The gallery needs at least two models."""
        count = len(lists.indices)
        lists = Neighbours(lists.indices[:, : count - 1], lists.distances[:, : count - 1])
        radii, horizons = lists.distances.mean(1) + np.float32(1e-6), lists.distances[:, -1]
        rows, columns = (np.arange(count).repeat(lists.indices.shape[1]), lists.indices.ravel().astype(np.int64))
        both_ways = np.concatenate([rows * count + columns, columns * count + rows])
        pairs, first, ways = np.unique(both_ways, return_index=True, return_counts=True)
        rows, columns = np.divmod(pairs, count)
        scaled = np.tile(lists.distances.ravel(), 2)[first] / np.sqrt(radii[rows] * radii[columns])
        affinities = _affinity(scaled, ways > 0, ways > 1)
        degrees = np.bincount(rows, affinities, count) + 1e-12
        weights = (affinities / np.sqrt(degrees[rows] * degrees[columns])).astype(np.float32)
        starts = np.searchsorted(rows, np.arange(count + 1))
        return cls(radii, horizons, degrees, (starts, columns.astype(np.int32), weights))

    def rerank(self, distances: Array, own: int = -1) -> Array:
        """New scores, lowest first, from a query's distances to all targets. `own` is its place among them."""
        others = distances.copy()
        if own >= 0:
            others[own] = np.inf
        k = min(NEIGHBOURS, len(others) - (own >= 0))
        nearest = np.partition(others, k - 1)[:k]
        scores: Array = distances / np.sqrt(self.radii * (nearest.mean() + np.float32(1e-6)))
        near, sees = others <= nearest.max(), others <= self.horizons
        seeds = np.flatnonzero(near | sees)
        affinities = _affinity(scores[seeds], near[seeds], sees[seeds])
        degrees = np.maximum(self.degrees[seeds], affinities) * (affinities.sum() + 1e-12)
        _diffuse(*self.edges, seeds, SPREAD * affinities / np.sqrt(degrees), scores)
        return scores
