"""Exact retrieval scores, a stripe of queries against all targets at a time, with no N x N matrix anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from distsub.arrays import Array, ceil_div, spans
from distsub.evaluation.relevance import LabelledModels
from distsub.evaluation.retrieval import QueryScores, score_queries
from distsub.matching import Matcher
from distsub.matching.fusion import fuse
from distsub.matching.neighbours import Neighbours
from distsub.matching.rerank import Graph
from distsub.pipeline.pairs.nearest import nearest
from distsub.pipeline.pairs.tiles import BYTE_SECONDS, ModelSet, tile_size
from distsub.runtime.cluster import Cluster

_STRIPE_BYTES = 192 << 20
_RANKING_SECONDS = 1e-8
#: Less work than this is not shared out.
_ONE_STRIPE_SECONDS = 0.3
#: Kernels take queries in panels of this many.
_PANEL = 16
_TARGETS_IN_CACHE = 128


class DistanceSource(Protocol):
    """One method's distances between models, which are given by their positions in the gallery."""

    @property
    def pair_seconds(self) -> float: ...

    @property
    def row_bytes(self) -> int: ...

    def distances(self, queries: Array, targets: Array) -> Array: ...


class GraphSource(DistanceSource, Protocol):
    """One that can be re-ranked too."""

    def neighbours(self, targets: Array, k: int, cluster: Cluster) -> Neighbours: ...


def in_stripes(queries: Array, distances_each: int, sources: Sequence[DistanceSource], workers: int) -> list[Array]:
    """Stripes whose distances and features fit in memory, and enough of them to keep the workers busy."""
    feature_bytes = max(source.row_bytes for source in sources) // 2
    most = max(_STRIPE_BYTES // max(4 * distances_each, feature_bytes), 1)
    count = max(ceil_div(len(queries), most), workers)
    rows = ceil_div(len(queries), count)
    if rows > _PANEL:
        rows = _PANEL * ceil_div(rows, _PANEL)
    return [queries[span] for span in spans(len(queries), rows)]


@dataclass(frozen=True)
class StoredFeatures:
    matcher: Matcher
    models: ModelSet

    @property
    def pair_seconds(self) -> float:
        return self.matcher.pair_seconds

    @property
    def row_bytes(self) -> int:
        return self.matcher.row_bytes

    def distances(self, queries: Array, targets: Array) -> Array:
        # Distances are symmetric, so the queries are laid out once and the many targets stream past them.
        against = self.matcher.against(self.models[queries].read())
        distances = np.empty((len(queries), len(targets)), np.float32)
        for span in spans(len(targets), tile_size(self.matcher)):
            features = self.models[targets[span]].read()
            for few in spans(len(features), _TARGETS_IN_CACHE):
                distances[:, span][:, few] = against(features[few]).T
        return distances

    def neighbours(self, targets: Array, k: int, cluster: Cluster) -> Neighbours:
        return nearest(self.matcher, self.models[targets], k, cluster)


@dataclass(frozen=True)
class StripeScorer:
    """Scores each method and then any fusion of them; and, given graphs, all again after re-ranking."""

    sources: Sequence[DistanceSource]
    fusion: str | None
    graphs: list[Graph]
    targets: LabelledModels
    order: Array  #: of the targets as they are stored, and as the graphs number them
    depths: Sequence[int]  #: at which precision is taken

    def scores(self, queries: LabelledModels, order: Array, cluster: Cluster) -> list[QueryScores]:
        """`order` is that in which the queries are stored."""
        pair_seconds = sum(source.pair_seconds + _RANKING_SECONDS for source in self.sources)
        seconds = len(queries) * len(self.targets) * pair_seconds
        workers = cluster.width if seconds > _ONE_STRIPE_SECONDS else 1
        matrices = len(self.sources) + 2 if self.fusion else len(self.sources)
        stripes = in_stripes(order, matrices * len(self.targets), self.sources, workers)
        target_bytes = len(self.targets) * sum(source.row_bytes for source in self.sources)
        seconds += len(stripes) * target_bytes * BYTE_SECONDS  # each stripe reads all the targets
        totals: list[QueryScores] = []
        for number, parts in cluster.map(self._stripe, [queries[rows] for rows in stripes], seconds):
            if not totals:
                totals = [QueryScores.empty(len(queries), len(self.depths), part.tiers.shape[1]) for part in parts]
            for total, part in zip(totals, parts, strict=True):
                total.place(stripes[number], part)
        return totals

    def _stripe(self, queries: LabelledModels) -> list[QueryScores]:
        columns = self.targets.models[self.order]
        matrices = [source.distances(queries.models, columns) for source in self.sources]
        scores = self._scored(matrices, queries)
        if not self.graphs:
            return scores
        column_of = {model: at for at, model in enumerate(columns.tolist())}
        for matrix, graph in zip(matrices, self.graphs, strict=True):
            for row, model in zip(matrix, queries.models.tolist(), strict=True):
                row[:] = graph.rerank(row, column_of.get(model, -1))
        return scores + self._scored(matrices, queries)

    def _scored(self, matrices: list[Array], queries: LabelledModels) -> list[QueryScores]:
        if self.fusion:
            fused = [fuse(rows, self.fusion) for rows in zip(*matrices, strict=True)]
            matrices = [*matrices, np.stack(fused)]
        return [score_queries(matrix, queries, self.targets, self.order, self.depths) for matrix in matrices]
