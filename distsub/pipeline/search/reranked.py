"""Every query's nearest targets after re-ranking: what `query --rerank` would give for each, on the cluster."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array
from distsub.matching.neighbours import Neighbours
from distsub.matching.rerank import Graph
from distsub.pipeline.scores.stripes import StoredFeatures, in_stripes
from distsub.pipeline.search.query import best
from distsub.runtime.cluster import Cluster

#: For each pair, beside matching it; and for each query's diffusion.
_PAIR_SECONDS = 5e-9
_DIFFUSION_SECONDS = 3e-4


class RerankedLists(NamedTuple):
    lists: Neighbours  #: with true distances, in the order of the scores
    scores: Array


@dataclass(frozen=True)
class Reranker:
    features: StoredFeatures
    targets: Array  #: gallery positions
    graph: Graph  #: of the targets
    k: int

    def _stripe(self, queries: Array) -> RerankedLists:
        order = self.features.models.rows[self.targets].storage_order()
        matrix = self.features.distances(queries, self.targets[order])
        column_of = np.argsort(order)
        target_of = {position: at for at, position in enumerate(self.targets.tolist())}
        found = self._empty(len(queries))
        for row, query in enumerate(queries.tolist()):
            distances = matrix[row, column_of]
            own = target_of.get(query, -1)
            scores = self.graph.rerank(distances, own)
            chosen = best(scores, self.k, own)
            found.lists.indices[row, : len(chosen)] = chosen
            found.lists.distances[row, : len(chosen)] = distances[chosen]
            found.scores[row, : len(chosen)] = scores[chosen]
        return found

    def _empty(self, count: int) -> RerankedLists:
        return RerankedLists(Neighbours.empty(count, self.k), np.full((count, self.k), np.inf, np.float32))

    def lists(self, queries: Array, cluster: Cluster) -> RerankedLists:
        """For the queries at these gallery positions, with positions in `targets`."""
        order = self.features.models.rows[queries].storage_order()
        stripes = in_stripes(order, len(self.targets), [self.features], cluster.width)
        query_seconds = len(self.targets) * (self.features.pair_seconds + _PAIR_SECONDS) + _DIFFUSION_SECONDS
        found = self._empty(len(queries))
        for number, part in cluster.map(
            self._stripe, [queries[rows] for rows in stripes], len(queries) * query_seconds
        ):
            rows = stripes[number]
            found.lists.indices[rows] = part.lists.indices
            found.lists.distances[rows] = part.lists.distances
            found.scores[rows] = part.scores
        return found
