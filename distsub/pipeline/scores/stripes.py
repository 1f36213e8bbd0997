"""Exact retrieval scores, a stripe of queries against all targets at a time, with no N x N matrix anywhere."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, spans
from distsub.evaluation.relevance import LabelledModels
from distsub.evaluation.retrieval import QueryScores, score_queries
from distsub.matching import Matcher
from distsub.matching.fusion import fuse
from distsub.matching.neighbours import Neighbours
from distsub.matching.rerank import Graph
from distsub.pipeline.pairs.nearest import nearest
from distsub.pipeline.pairs.tiles import ModelSet, tile_size
from distsub.pipeline.scores.matrix_file import OutsideMatrix
from distsub.runtime.cluster import Cluster

_STRIPE_BYTES = 192 << 20
_RANKING_SECONDS = 1e-8


@dataclass(frozen=True)
class OwnFeatures:
    """Rows of distances from an index's features, as OutsideMatrix gives them from a file."""

    matcher: Matcher
    models: ModelSet

    @property
    def pair_seconds(self) -> float:
        return self.matcher.pair_seconds

    def distances(self, queries: Array, targets: Array) -> Array:
        # Distances are symmetric, so the queries are laid out once and the many targets stream past them.
        against = self.matcher.against(self.models[queries].read())
        out = np.empty((len(queries), len(targets)), np.float32)
        for span in spans(len(targets), tile_size(self.matcher)):
            features = self.models[targets[span]].read()
            for strip in spans(len(features), 128):
                out[:, span][:, strip] = against(features[strip]).T
        return out

    def neighbours(self, targets: Array, k: int, cluster: Cluster) -> Neighbours:
        return nearest(self.matcher, self.models[targets], k, cluster)


Scorer = OwnFeatures | OutsideMatrix


@dataclass(frozen=True)
class StripeScorer:
    """Judges each scorer and then, given a rule, their fusion; and all again after re-ranking, given graphs."""

    scorers: list[Scorer]
    rule: str | None
    graphs: list[Graph]
    targets: LabelledModels
    order: Array  #: of the targets as they are stored, and as the graphs number them

    def _judged(self, rows: list[Array], queries: LabelledModels) -> list[QueryScores]:
        fused = [np.stack([fuse(each, self.rule) for each in zip(*rows, strict=True)])] if self.rule else []
        return [score_queries(block, queries, self.targets, self.order) for block in (*rows, *fused)]

    def _stripe(self, queries: LabelledModels) -> list[QueryScores]:
        columns = self.targets.models[self.order]
        rows = [scorer.distances(queries.models, columns) for scorer in self.scorers]
        judged = self._judged(rows, queries)
        if not self.graphs:
            return judged
        column_of = {model: at for at, model in enumerate(columns.tolist())}
        for block, graph in zip(rows, self.graphs, strict=True):
            for row, model in zip(block, queries.models.tolist(), strict=True):
                row[:] = graph.rerank(row, column_of.get(model, -1))
        return judged + self._judged(rows, queries)

    def verdicts(self, queries: LabelledModels, order: Array, cluster: Cluster) -> list[QueryScores]:
        """`order` is that in which the queries are stored."""
        seconds = len(queries) * len(self.targets) * sum(each.pair_seconds + _RANKING_SECONDS for each in self.scorers)
        features = max((each.matcher.row_bytes for each in self.scorers if isinstance(each, OwnFeatures)), default=0)
        distances = 4 * len(self.targets) * (len(self.scorers) + 2 * bool(self.rule))
        most = max(_STRIPE_BYTES // max(distances, features // 2), 1)
        size = -(-len(queries) // max(-(-len(queries) // most), cluster.width if seconds > 0.3 else 1))
        stripes = [order[span] for span in spans(len(order), size + -size % 16 if size > 16 else size)]
        totals: list[QueryScores] = []
        for at, found in cluster.map(self._stripe, [queries[rows] for rows in stripes], seconds):
            totals = totals or [QueryScores.empty(len(queries), found[0].tiers.shape[1]) for _ in found]
            for total, part in zip(totals, found, strict=True):
                total.place(stripes[at], part)
        return totals
