"""Retrieval scores as the Princeton Shape Benchmark's own tools define them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from distsub.arrays import Array
from distsub.evaluation.relevance import LabelledModels
from distsub.matching.neighbours import NOBODY, sort_keys

#: Nearest neighbour, first tier, second tier, E-measure, discounted cumulative gain and average precision.
SCORES = ("nn", "ft", "st", "e", "dcg", "map")
#: Where the precision-recall curve is given.
RECALLS = np.linspace(0.05, 1, 20)
#: How many of each query's nearest targets are kept for the report.
SHOWN = 6
_E_DEPTH = 32
_LAST_KEY = np.iinfo(np.int64).max


@cache
def _gains(count: int) -> Array:
    """What a hit adds to the DCG, at each of the first ranks."""
    gains: Array = 1 / np.log2(np.maximum(np.arange(1, count + 1), 2))
    return gains


def _precision_at_each_hit(ranks: Array) -> Array:
    precisions: Array = np.arange(1, len(ranks) + 1) / (ranks + 1)
    return precisions


def scores_of(ranks: Array, targets: int) -> list[float]:
    """SCORES, from the ascending ranks (counted from zero) of all a query's relevant targets.

    >>> [round(score, 2) for score in scores_of(np.array([0, 3]), 10)]
    [1.0, 0.5, 1.0, 0.33, 0.75, 0.75]
    """
    relevant = len(ranks)
    first_tier, second_tier, early = np.searchsorted(ranks, (relevant, 2 * relevant, _E_DEPTH)).tolist()
    e_measure = 2 * early / (min(_E_DEPTH, targets) + relevant)
    gains = _gains(1 << targets.bit_length())  # a power of two, so that few tables are cached
    dcg = gains[ranks].sum() / gains[:relevant].sum()
    tiers = [first_tier / relevant, second_tier / relevant]
    return [float(ranks[0] == 0), *tiers, e_measure, float(dcg), float(_precision_at_each_hit(ranks).mean())]


def precisions_of(ranks: Array) -> Array:
    """At each of RECALLS, the best precision reached at that recall or later."""
    best_from_there = np.maximum.accumulate(_precision_at_each_hit(ranks)[::-1])[::-1]
    hits_needed = np.ceil(RECALLS * len(ranks) - 1e-9).astype(int)
    precisions: Array = best_from_there[hits_needed - 1]
    return precisions


@dataclass(frozen=True)
class QueryScores:
    """The outcome for a block of queries."""

    scores: Array  #: (query, SCORES)
    at_depths: Array  #: (query, depth): the precision among so many nearest targets
    precisions: Array  #: (query, RECALLS)
    nearest: Array  #: (query, SHOWN) positions of targets, or NOBODY
    tiers: Array  #: (3, cell, cell): how often a target was nearest, in the first tier, in the second

    @classmethod
    def empty(cls, count: int, depth_count: int, cell_count: int) -> "QueryScores":
        return cls(
            scores=np.zeros((count, len(SCORES))),
            at_depths=np.zeros((count, depth_count)),
            precisions=np.zeros((count, len(RECALLS)), np.float32),
            nearest=np.full((count, SHOWN), NOBODY, np.int32),
            tiers=np.zeros((3, cell_count, cell_count), np.int64),
        )

    def place(self, rows: Array, part: "QueryScores") -> None:
        """Take in the outcome for the queries at these rows."""
        self.scores[rows] = part.scores
        self.at_depths[rows] = part.at_depths
        self.precisions[rows] = part.precisions
        self.nearest[rows] = part.nearest
        self.tiers[:] += part.tiers


def score_queries(
    distances: Array, queries: LabelledModels, targets: LabelledModels, columns: Array, depths: Sequence[int] = ()
) -> QueryScores:
    """Rank each row, whose columns hold the targets at these positions. A query's own origin is left out."""
    cell_count = int(targets.cells.max()) + 1
    outcome = QueryScores.empty(len(distances), len(depths), cell_count)
    by_column = targets[columns]
    for query, row in enumerate(distances):
        keys = sort_keys(row, columns)
        left_out = by_column.origins == queries.origins[query]
        relevant_keys = np.sort(keys[(by_column.classes == queries.classes[query]) & ~left_out])
        ranking = _sorted_without(keys, left_out)

        ranks = np.searchsorted(ranking, relevant_keys)
        outcome.scores[query] = scores_of(ranks, len(ranking))
        outcome.at_depths[query] = np.searchsorted(ranks, depths) / depths
        outcome.precisions[query] = precisions_of(ranks)

        relevant = len(ranks)
        nearest = ranking[: max(2 * relevant, SHOWN)].astype(np.int32)  # a key's low half is the target's position
        shown = nearest[:SHOWN]
        outcome.nearest[query, : len(shown)] = shown
        for tier, members in enumerate((nearest[:1], nearest[1:relevant], nearest[relevant : 2 * relevant])):
            outcome.tiers[tier, queries.cells[query]] += np.bincount(targets.cells[members], minlength=cell_count)
    return outcome


def _sorted_without(keys: Array, left_out: Array) -> Array:
    """The other keys in order. It works in place, since a row may hold millions."""
    keys[left_out] = _LAST_KEY
    keys.sort()
    return keys[: len(keys) - np.count_nonzero(left_out)]
