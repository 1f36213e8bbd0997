"""Exact nearest neighbours of a whole gallery, and bringing stored lists up to date."""

from functools import partial
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, spans
from distsub.matching import Matcher
from distsub.matching.neighbours import NOBODY, Neighbours
from distsub.pipeline.pairs.tiles import ModelSet, Tile, Tiling
from distsub.runtime.cluster import Cluster

MOST_NEIGHBOURS = 1000
_LISTS_AT_ONCE = 1 << 14


def _tile_lists(matcher: Matcher, k: int, both_ways: bool, tile: Tile) -> list[tuple[Array, Neighbours]]:
    """The numbers and lists of the tile's queries, and of its targets if those have lists of their own."""
    rows, columns = tile.queries.numbers, tile.targets.numbers
    by_row = Neighbours.empty(len(rows), k)
    by_column = by_row if tile.diagonal else Neighbours.empty(len(columns), k)
    for strip in tile.strips(matcher):
        mirror = by_column[strip.columns] if strip.mirrored or both_ways else None
        by_row[strip.rows].offer(strip.distances, rows[strip.rows], columns[strip.columns], mirror)
    if not tile.diagonal and (tile.symmetric or both_ways):
        return [(rows, by_row), (columns, by_column)]
    return [(rows, by_row)]


def add_nearest(lists: Neighbours, tiling: Tiling, cluster: Cluster, both_ways: bool = False) -> None:
    """Offer every pair to the query's list, which is at its number; with `both_ways`, to the target's too."""
    tiling = tiling.in_storage_order().widened_for(cluster.width)
    k = lists.indices.shape[1]
    work = partial(_tile_lists, tiling.matcher, k, both_ways)
    for _, found in cluster.map(work, tiling, tiling.seconds):
        for numbers, part in found:
            lists.merge(numbers, part)


def nearest(matcher: Matcher, models: ModelSet, k: int, cluster: Cluster) -> Neighbours:
    """Each model's k nearest others, by position."""
    lists = Neighbours.empty(len(models), k)
    add_nearest(lists, Tiling(matcher, models.renumbered()), cluster)
    return lists


class Carried(NamedTuple):
    """The lists of an earlier version, for today's models."""

    lists: Neighbours  #: empty for those that are new or bereft
    new: Array  #: the positions of the models that were added or changed
    bereft: Array  #: and of those that have lost a neighbour

    @classmethod
    def over(cls, old: Neighbours, positions: Array, count: int) -> "Carried":
        """To so many models. `positions` has each earlier model's position today, or -1 if it is gone or changed."""
        # An empty place stays empty: NOBODY is cut to the position of the one that is appended.
        numbers = np.append(positions, NOBODY).astype(np.int32)
        survives = positions >= 0
        is_intact = survives.copy()
        lists = Neighbours.empty(count, old.indices.shape[1])
        for span in spans(len(positions), _LISTS_AT_ONCE):
            renumbered = numbers.take(old.indices[span], mode="clip")
            is_intact[span] &= (renumbered >= 0).all(1)
            kept = np.flatnonzero(is_intact[span])
            lists.indices[positions[span][kept]] = renumbered[kept]
            lists.distances[positions[span][kept]] = old.distances[span][kept]
        return cls(lists, np.setdiff1d(np.arange(count), positions[survives]), positions[survives & ~is_intact])


def updated(matcher: Matcher, models: ModelSet, carried: Carried, cluster: Cluster) -> tuple[Neighbours, int]:
    """What `nearest` would give; and how many rows had to be computed."""
    lists, new, bereft = carried
    kept = np.setdiff1d(np.arange(len(models)), new)
    if 2 * len(bereft) > len(kept):  # symmetry makes a fresh start cheaper
        return nearest(matcher, models, lists.indices.shape[1], cluster), len(models)
    add_nearest(lists, Tiling(matcher, models[bereft], models[kept]), cluster)
    add_nearest(lists, Tiling(matcher, models[new], models[kept]), cluster, both_ways=True)
    add_nearest(lists, Tiling(matcher, models[new]), cluster)
    return lists, len(new) + len(bereft)
