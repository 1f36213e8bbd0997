"""Searching an index that has parts: each model is as near as its whole, or its nearest part."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array
from distsub.kinds.parts import MOST_QUERY_PARTS
from distsub.matching.neighbours import sort_keys, split_keys
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.parts import Parts
from distsub.pipeline.search.searcher import SIZE_FIELDS, Targets, sizes_of
from distsub.store.columns import Columns


class NearestParts(NamedTuple):
    """For each model that has parts, how near they come to a query."""

    holders: Array  #: the positions of those models
    distances: Array
    #: (row of the probe, holder): the nearest part to the whole query, and to each of its parts.
    rows: Array
    #: Whether the query matches piece by piece, and not as a whole.
    is_piecewise: Array

    def matched(self, position: int) -> tuple[int, Array]:
        """The row of the probe that leads the match with this model, and the parts that make that match."""
        holder = np.searchsorted(self.holders, position)
        if self.is_piecewise[holder]:
            return 1, self.rows[1:, holder]
        return 0, self.rows[:1, holder]


class PartSearcher:
    def __init__(self, gallery: Gallery, indexed: IndexedMethod, keep: bool) -> None:
        self.table = Parts(gallery.snapshot)
        self.targets = Targets(self.table.features(indexed.name), indexed.matcher, keep)
        self.measures = Columns(self.table.fields, (*SIZE_FIELDS, "copies", "share"), at_once=keep)
        self._holders = np.flatnonzero(np.diff(self.table.starts))

    @cached_property
    def sizes(self) -> Array:
        return sizes_of(self.measures[:])

    def standing_apart(self, position: int) -> Array:
        """The rows of the parts that a model is searched with, by descending share."""
        rows = self.table.rows_of(position)
        if not len(rows):
            return rows
        shares = self.measures[rows]["share"]
        order = np.argsort(-shares, kind="stable")[:MOST_QUERY_PARTS]
        return np.asarray(rows[order[shares[order] > 0]])

    def nearest(self, distances: Array, shares: Array) -> NearestParts:
        """From a probe's distances to all parts.

        A query in separate pieces, such as a pair of brackets, has no counterpart among a plate's parts. Its distance
        is the mean by area of its pieces' distances to their nearest parts.
        """
        keys = sort_keys(distances, np.arange(len(self.table)))
        least, rows = split_keys(np.minimum.reduceat(keys, self.table.starts[self._holders], axis=1))
        if not len(shares):
            return NearestParts(self._holders, least[0], rows, np.zeros(len(self._holders), bool))
        piecewise = np.average(least[1:], axis=0, weights=shares).astype(np.float32)
        return NearestParts(self._holders, np.minimum(least[0], piecewise), rows, piecewise < least[0])
