"""Retrieval scores as the Princeton Shape Benchmark's own tools define them."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from distsub.arrays import Array
from distsub.evaluation.relevance import LabelledModels
from distsub.matching.neighbours import NOBODY, sort_keys

SCORES = ("nn", "ft", "st", "e", "dcg")
RECALLS = np.linspace(0.05, 1, 20)
SHOWN = 6
_E_DEPTH = 32


@cache
def _gains(count: int) -> Array:
    gains: Array = 1 / np.log2(np.maximum(np.arange(1, count + 1), 2))
    return gains


def scores_of(ranks: Array, targets: int) -> list[float]:
    """SCORES, from the ascending ranks (counted from zero) of all a query's relevant targets.

    >>> [round(score, 2) for score in scores_of(np.array([0, 3]), 10)]
    [1.0, 0.5, 1.0, 0.33, 0.75]
    """
    relevant, gains = len(ranks), _gains(1 << targets.bit_length())
    first, second, early = np.searchsorted(ranks, (relevant, 2 * relevant, _E_DEPTH)).tolist()
    e = 2 * early / (min(_E_DEPTH, targets) + relevant)
    return [
        float(ranks[0] == 0),
        first / relevant,
        second / relevant,
        e,
        float(gains[ranks].sum() / gains[:relevant].sum()),
    ]


def precisions_of(ranks: Array) -> Array:
    """At each of RECALLS, the best precision reached at that recall or later."""
    precision = np.maximum.accumulate((np.arange(1, len(ranks) + 1) / (ranks + 1))[::-1])[::-1]
    at_recalls: Array = precision[np.ceil(RECALLS * len(ranks) - 1e-9).astype(int) - 1]
    return at_recalls


@dataclass(frozen=True)
class QueryScores:
    """The outcome for a block of queries."""

    scores: Array  #: (query, SCORES)
    precisions: Array  #: (query, RECALLS)
    nearest: Array  #: (query, SHOWN) positions of targets, or NOBODY
    tiers: Array  #: (3, cell, cell): how often a target was nearest, in the first tier, in the second

    @classmethod
    def empty(cls, count: int, side: int) -> "QueryScores":
        scores, precisions = np.zeros((count, len(SCORES))), np.zeros((count, len(RECALLS)), np.float32)
        return cls(scores, precisions, np.full((count, SHOWN), NOBODY, np.int32), np.zeros((3, side, side), np.int64))

    def place(self, rows: Array, part: "QueryScores") -> None:
        self.scores[rows], self.precisions[rows], self.nearest[rows] = (part.scores, part.precisions, part.nearest)
        self.tiers[:] += part.tiers


def score_queries(distances: Array, queries: LabelledModels, targets: LabelledModels, columns: Array) -> QueryScores:
    """Rank each row, whose columns hold the targets at these positions. A query's own origin is left out."""
    side = int(targets.cells.max()) + 1
    judged = QueryScores.empty(len(distances), side)
    column_classes, column_origins = targets.classes[columns], targets.origins[columns]
    for query, row in enumerate(distances):
        keys = sort_keys(row, columns)
        own = column_origins == queries.origins[query]
        relevant = np.sort(keys[(column_classes == queries.classes[query]) & ~own])
        keys[own] = np.iinfo(np.int64).max
        keys.sort()
        ranked = len(keys) - int(np.count_nonzero(own))
        ranks = np.searchsorted(keys, relevant)
        judged.scores[query], judged.precisions[query] = scores_of(ranks, ranked), precisions_of(ranks)
        nearest = keys[: min(max(2 * len(ranks), SHOWN), ranked)].astype(np.int32)
        judged.nearest[query, : min(SHOWN, ranked)] = nearest[:SHOWN]
        for tier, part in enumerate((nearest[:1], nearest[1 : len(ranks)], nearest[len(ranks) : 2 * len(ranks)])):
            judged.tiers[tier, queries.cells[query]] += np.bincount(targets.cells[part], minlength=side)
    return judged
