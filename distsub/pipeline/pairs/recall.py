"""A sample of queries that are searched exactly: it tells how far to search, and then how much was found."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, Arrays, spans
from distsub.evaluation.uncertainty import Tally, intervals
from distsub.matching import Matcher
from distsub.matching.cells import Cells
from distsub.matching.neighbours import Neighbours
from distsub.pipeline.pairs.sorting import Sorter
from distsub.pipeline.pairs.tiles import ModelSet
from distsub.results.distances import MeasuredRecall

#: The sample is so large that a search which just fails would miss this many queries' worth of neighbours.
_TELLING_MISSES = 5
_LEAST_SAMPLE = 200
_TARGETS_IN_CACHE = 256
_REACHES_TRIED = 1000


def sample_size(recall: float) -> int:
    """
    >>> sample_size(0.99), sample_size(0.999)
    (500, 5000)
    """
    return max(math.ceil(round(_TELLING_MISSES / (1 - recall), 6)), _LEAST_SAMPLE)


class Recall(NamedTuple):
    measured: float
    at_least: float  #: the lower end of its 95 % interval

    @classmethod
    def of(cls, shares: Array) -> "Recall":
        """From the share of its true neighbours that each query has. Queries count as independent, and pairs do not."""
        # A few stray misses suggest a small variance, though the sample may lack the rare query that loses all.
        # So no sample says more than one without any miss would.
        values = np.column_stack([shares, np.ones(len(shares))])
        bounds = intervals(Tally.of_values(np.arange(len(shares)), ("seen", "perfect"), values))
        return cls(round(float(shares.mean()), 6), round(min(low for low, _ in bounds.values()) / 100, 6))

    @classmethod
    def between(cls, found: Array, true: Array) -> "Recall":
        """From the distances in two sets of lists. Of targets that are equally near, any will do."""
        hits = [(Counter(ours) & Counter(theirs)).total() for ours, theirs in zip(found, true, strict=True)]
        return cls.of(np.array(hits) / true.shape[1])

    def reported(self, sample: int, pairs: float) -> MeasuredRecall:
        return MeasuredRecall(
            measured=self.measured, at_least=self.at_least, sample=sample, pairs=float(f"{pairs:.3g}")
        )


def least_reach(needed: Array, recall: float) -> float:
    """Given the reach that would find each true neighbour of each query. Infinite if no reach would show this recall.

    Narrower reaches are tried only until the first fails, so that trying many does not find a lucky one.
    """
    least = math.inf
    for reach in np.unique(np.quantile(needed, np.linspace(recall, 1, _REACHES_TRIED), method="higher"))[::-1]:
        if Recall.of((needed <= reach).mean(1)).at_least < recall:
            break
        least = float(reach)
    return least


@dataclass(frozen=True)
class Sample:
    rows: Array  #: of the result, ascending
    numbers: Array
    features: Array

    @classmethod
    def draw(cls, queries: ModelSet, among: Array, size: int, sorter: Sorter) -> "Sample":
        """Of the queries at these positions."""
        rows = np.sort(np.random.default_rng(1).choice(among, min(size, len(among)), replace=False))
        drawn = queries[rows]
        segments = drawn.rows.by_segment()
        found = sorter.cluster.gather(ModelSet.read, [drawn[each] for each in segments], sorter.seconds(len(among), 0))
        return cls(rows, drawn.numbers, np.concatenate(found)[np.argsort(np.concatenate(segments))])

    def to_arrays(self) -> Arrays:
        return {"rows": self.rows, "numbers": self.numbers, "features": self.features}

    def __len__(self) -> int:
        return len(self.rows)

    def nearest(self, targets: ModelSet, k: int, sorter: Sorter) -> Neighbours:
        """By exact search."""
        lists = Neighbours.empty(len(self), k)
        blocks = [targets[block] for block in sorter.blocks(targets)]
        work = partial(self._nearest_in, sorter.matcher, k)
        for _, found in sorter.cluster.map(work, blocks, sorter.seconds(len(targets), len(self))):
            lists.merge(np.arange(len(self)), found)
        return lists

    def _nearest_in(self, matcher: Matcher, k: int, targets: ModelSet) -> Neighbours:
        # Distances are symmetric, so the sample is laid out once and the many targets stream past it.
        distances_to = matcher.against(self.features)
        lists = Neighbours.empty(len(self), k)
        for block in targets.rows.blocks():
            features = targets[block].read()
            for span in spans(len(block), _TARGETS_IN_CACHE):
                distances = np.ascontiguousarray(distances_to(features[span]).T)
                lists.offer(distances, self.numbers, targets.numbers[block[span]])
        return lists

    def reaches(self, true: Neighbours, targets: ModelSet, cells: Cells, both_ways: bool, sorter: Sorter) -> Array:
        """(query, rank): the least reach at which each true neighbour is matched with its query."""
        homes = cells.nearest(self.features, 1).indices[:, 0]
        neighbours = replace(targets[true.indices.ravel()], numbers=homes.repeat(true.indices.shape[1]))
        blocks = neighbours.rows.blocks()
        parts = [neighbours[block] for block in blocks]
        seconds = sorter.seconds(len(targets), 0) + sorter.seconds(len(neighbours), 2 * len(cells))
        their_homes = np.empty(true.indices.shape, np.int32)
        from_them = np.empty(true.indices.shape, np.float32)
        for at, found in sorter.cluster.map(partial(_seen_from, cells), parts, seconds):
            their_homes.flat[blocks[at]], from_them.flat[blocks[at]] = found
        from_us = cells.remoteness_of(self.features, their_homes)
        return np.minimum(from_us, from_them) if both_ways else from_us


def _seen_from(cells: Cells, models: ModelSet) -> tuple[Array, Array]:
    """The models' homes, and how remote from each is the cell that its number names."""
    features = models.read()
    return cells.nearest(features, 1).indices[:, 0], cells.remoteness_of(features, models.numbers[:, None])[:, 0]
