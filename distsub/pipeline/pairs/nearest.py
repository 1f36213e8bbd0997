"""Exact nearest neighbours of a whole gallery, and bringing stored lists up to date."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from distsub.arrays import Array
from distsub.matching import Matcher
from distsub.matching.neighbours import NOBODY, Neighbours
from distsub.pipeline.pairs.tiles import ModelSet, Tile, Tiling
from distsub.runtime.cluster import Cluster
from distsub.store.catalog import Entry

MOST_NEIGHBOURS = 1000
_GONE = -1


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


def _positions_now(before: Sequence[Entry], now: Sequence[Entry]) -> Array:
    """For each earlier model, its position today, or _GONE if it was removed or changed."""
    position_of = {(entry.id, entry.sha256): at for at, entry in enumerate(now)}
    return np.array([position_of.get((entry.id, entry.sha256), _GONE) for entry in before], np.int32)


def updated(
    matcher: Matcher,
    models: ModelSet,
    entries: Sequence[Entry],
    old: Neighbours,
    before: Sequence[Entry],
    cluster: Cluster,
) -> tuple[Neighbours, int]:
    """What `nearest` would give, from the lists of an earlier version; and how many rows had to be computed."""
    k = old.indices.shape[1]
    positions = _positions_now(before, entries)
    survives = positions != _GONE
    kept = positions[survives]
    old = old[survives]
    # An empty place stays empty: NOBODY is cut to the position of the one that is appended.
    renumbered = np.append(positions, np.int32(NOBODY))[np.minimum(old.indices, len(before))]
    intact = (renumbered != _GONE).all(1)
    lost_a_neighbour = kept[~intact]
    if 2 * len(lost_a_neighbour) > len(kept):  # symmetry makes a fresh start cheaper
        return nearest(matcher, models, k, cluster), len(entries)

    lists = Neighbours.empty(len(entries), k)
    lists.indices[kept[intact]] = renumbered[intact]
    lists.distances[kept[intact]] = old.distances[intact]
    new = np.setdiff1d(np.arange(len(entries)), kept)
    add_nearest(lists, Tiling(matcher, models[lost_a_neighbour], models[kept]), cluster)
    add_nearest(lists, Tiling(matcher, models[new], models[kept]), cluster, both_ways=True)
    add_nearest(lists, Tiling(matcher, models[new]), cluster)
    return lists, len(new) + len(lost_a_neighbour)
