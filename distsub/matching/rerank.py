"""Re-ranking without labels: a query is diffused over the neighbour graph, and targets move up by what they get.

Local density sets the graph's affinities, but never divides a distance in the score. In a family of like parts the
density is huge, and dividing by it would put every loner ahead of the family's further members.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, spans
from distsub.kernels.jit import kernel
from distsub.matching.neighbours import Neighbours, sort_keys

NEIGHBOURS = 10
# These three were chosen on five collections, with both large and small classes: see docs/accuracy.md.
#: The share that each step of the diffusion passes on.
SPREAD = 0.92
#: How fast affinity falls with the scaled distance.
SHARPNESS = 2.5
#: How much diffusion counts beside the distance. Both are in logarithms, so a query's own copy always comes first.
WEIGHT = 0.5
#: The weight of an edge of which only one end lists the other.
_ONE_WAY = 0.25
#: Less than this is not passed on, which bounds a query's work whatever the gallery's size.
_NEGLIGIBLE = 1e-4
#: These keep a radius among exact copies, the degree of an outlier, and a copy's distance, from being zero.
_LEAST_RADIUS = np.float32(1e-6)
_LEAST_DEGREE = 1e-12
_LEAST_DISTANCE = np.float32(1e-9)
_LISTS_AT_ONCE = 4096


def _affinity(scaled: Array, mutual: Array) -> Array:
    affinity: Array = np.exp(-SHARPNESS * scaled**2) * np.where(mutual, 1, _ONE_WAY)
    return affinity


class _Workspace(NamedTuple):
    """An array for each node. A diffusion leaves it as it was, so that the next costs only what it reaches."""

    reached: Array
    owed: Array
    queue: Array
    visited: Array

    @classmethod
    def of(cls, count: int) -> "_Workspace":
        return cls(np.zeros(count), np.zeros(count), np.empty(count + 1, np.int64), np.empty(count, np.int64))


@kernel
def _diffuse(
    edges: tuple[Array, ...], seeds: Array, amounts: Array, work: tuple[Array, ...], nodes: Array, out: Array
) -> None:
    """For each node, add WEIGHT * log of (I - SPREAD * S)^-1 @ seeds. What is not negligible is pushed along edges."""
    starts, columns, weights = edges
    reached, owed, queue, visited = work
    head, tail, visits = 0, len(seeds), 0
    queue[:tail], owed[seeds] = seeds, amounts
    while head != tail:
        node, head = queue[head], (head + 1) % len(queue)
        amount, owed[node] = owed[node], 0.0
        if reached[node] == 0:
            visited[visits], visits = node, visits + 1
        reached[node] += amount
        for edge in range(starts[node], starts[node + 1]):
            other = columns[edge]
            before = owed[other]
            owed[other] += SPREAD * weights[edge] * amount
            if before < _NEGLIGIBLE <= owed[other]:
                queue[tail], tail = other, (tail + 1) % len(queue)
    for at, node in enumerate(nodes):
        if reached[node] + owed[node] > 0:
            out[at] -= WEIGHT * np.log1p((reached[node] + owed[node]) / _NEGLIGIBLE)
    for node in visited[:visits]:
        reached[node] = 0.0
        for edge in range(starts[node], starts[node + 1]):
            owed[columns[edge]] = 0.0


class Edges(NamedTuple):
    """The normalised affinities S, as compressed sparse rows."""

    starts: Array
    columns: Array
    weights: Array


def _listed_affinities(lists: Neighbours, radii: Array) -> Array:
    """Of each entry. A pair that lists each other has half of its affinity in either list."""
    affinities = np.empty(lists.indices.shape, np.float32)
    for span in spans(len(radii), _LISTS_AT_ONCE):
        listed = lists.indices[span]
        mutual = (lists.indices[listed] == np.arange(span.start, span.stop)[:, None, None]).any(2)
        scaled = lists.distances[span] / np.sqrt(radii[span, None] * radii[listed])
        affinities[span] = _affinity(scaled, mutual) / (1 + mutual)
    return affinities


@dataclass(frozen=True)
class Graph:
    """The targets' nearest-neighbour graph, which a query joins for as long as it is re-ranked."""

    radii: Array  #: per target: the mean distance of its neighbours
    horizons: Array  #: per target: the distance of its last neighbour
    degrees: Array  #: per target: the sum of its affinities
    edges: Edges

    @classmethod
    def of(cls, lists: Neighbours) -> "Graph":
        """From each target's nearest others. The gallery needs at least two models."""
        from scipy.sparse import csr_array

        count = len(lists.indices)
        filled = Neighbours(lists.indices[:, : count - 1], lists.distances[:, : count - 1])
        radii = filled.distances.mean(1) + _LEAST_RADIUS
        horizons = filled.distances[:, -1]

        starts = np.arange(count + 1, dtype=np.int32) * filled.indices.shape[1]
        listed = csr_array(
            (_listed_affinities(filled, radii).ravel(), filled.indices.flatten(), starts), (count, count)
        )
        listed.sort_indices()
        both_ways = listed + listed.T
        degrees = both_ways.sum(1).astype(float) + _LEAST_DEGREE
        scales = (degrees**-0.5).astype(np.float32)
        both_ways.data *= scales.repeat(np.diff(both_ways.indptr)) * scales[both_ways.indices]
        edges = Edges(both_ways.indptr.astype(np.int64), both_ways.indices.astype(np.int32, copy=False), both_ways.data)
        return cls(radii, horizons, degrees, edges)

    def rerank(self, distances: Array, own: int = -1) -> Array:
        """New scores, lowest first, from a query's distances to all targets. `own` is its place among them."""
        count = len(distances)
        return self._scores(distances, np.arange(count, dtype=np.int32), self.horizons, own, _Workspace.of(count))

    def rerank_lists(self, lists: Neighbours, k: int) -> tuple[Neighbours, Array]:
        """The best k of each full list, with their true distances; and their scores. No other target takes part."""
        work = _Workspace.of(len(self.radii))
        best = Neighbours.empty(len(lists.indices), k)
        best_scores = np.empty(best.indices.shape, np.float32)
        for row, (targets, distances) in enumerate(zip(lists.indices, lists.distances, strict=True)):
            scores = self._scores(distances, targets, self.horizons[targets], -1, work)
            chosen = np.argsort(sort_keys(scores, targets))[:k]
            best.indices[row] = targets[chosen]
            best.distances[row] = distances[chosen]
            best_scores[row] = scores[chosen]
        return best, best_scores

    def _scores(self, distances: Array, targets: Array, horizons: Array, own: int, work: _Workspace) -> Array:
        to_others = distances.copy()
        other_count = len(distances)
        if own >= 0:
            to_others[own] = np.inf
            other_count -= 1
        k = min(NEIGHBOURS, other_count)
        nearest = np.partition(to_others, k - 1)[:k]
        radius = nearest.mean() + _LEAST_RADIUS
        scores: Array = np.log(np.maximum(distances, _LEAST_DISTANCE))

        # The diffusion starts along the edges that the query would have as a member of the graph.
        listed_by_query = to_others <= nearest.max()
        lists_query = to_others <= horizons
        joined = np.flatnonzero(listed_by_query | lists_query)
        joined = joined[np.argsort(targets[joined])]  # the order of pushing decides what is negligible
        seeds = targets[joined]
        scaled = distances[joined] / np.sqrt(self.radii[seeds] * radius)
        affinities = _affinity(scaled, mutual=listed_by_query[joined] & lists_query[joined])
        query_degree = affinities.sum() + _LEAST_DEGREE
        seed_degrees = np.maximum(self.degrees[seeds], affinities)
        amounts = SPREAD * affinities / np.sqrt(seed_degrees * query_degree)
        counted = amounts >= _NEGLIGIBLE  # a far loner may list the query for want of anything nearer
        _diffuse(tuple(self.edges), seeds[counted], amounts[counted], tuple(work), targets, scores)
        return scores
