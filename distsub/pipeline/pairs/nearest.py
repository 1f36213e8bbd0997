"""Exact nearest neighbours of a whole gallery, and bringing stored lists up to date."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from distsub.arrays import Array
from distsub.matching import Matcher
from distsub.matching.neighbours import NOBODY, Neighbours
from distsub.pipeline.pairs.tiles import ModelSet, Tile, Tiling
from distsub.runtime.cluster import Cluster
from distsub.store.catalog import Entry

#: Given distances and the numbers of their rows and columns, sets those of unwanted pairs to NaN.
Screen = Callable[[Array, Array, Array], None]


def _tile_lists(
    matcher: Matcher, k: int, both_ways: bool, screen: Screen | None, tile: Tile
) -> list[tuple[Array, Neighbours]]:
    rows, columns = tile.queries.numbers, tile.targets.numbers
    by_row = Neighbours.empty(len(rows), k)
    by_column = by_row if tile.diagonal else Neighbours.empty(len(columns), k)
    for block in tile.blocks(matcher):
        if screen:
            screen(block.distances, rows[block.rows], columns[block.columns])
        mirror = by_column[block.columns] if block.mirrored or both_ways else None
        by_row[block.rows].offer(block.distances, rows[block.rows], columns[block.columns], mirror)
    used = not tile.diagonal and (tile.symmetric or both_ways)
    return [(rows, by_row), (columns, by_column)][: 1 + used]


def add_nearest(
    lists: Neighbours, tiling: Tiling, cluster: Cluster, both_ways: bool = False, screen: Screen | None = None
) -> None:
    """Offer every pair to the query's list, which is at its number; with `both_ways`, to the target's too."""
    targets = None if tiling.targets is None else tiling.targets.in_storage_order()
    tiling = replace(tiling, queries=tiling.queries.in_storage_order(), targets=targets).widened_for(cluster.width)
    work = partial(_tile_lists, tiling.matcher, lists.indices.shape[1], both_ways, screen)
    for _, found in cluster.map(work, tiling, tiling.seconds):
        for numbers, part in found:
            lists.merge(numbers, part)


def nearest(matcher: Matcher, models: ModelSet, k: int, cluster: Cluster) -> Neighbours:
    """Each model's k nearest others, by position."""
    lists = Neighbours.empty(len(models), k)
    add_nearest(lists, Tiling(matcher, models.renumbered()), cluster)
    return lists


def updated(
    matcher: Matcher,
    models: ModelSet,
    entries: Sequence[Entry],
    old: Neighbours,
    before: Sequence[Entry],
    cluster: Cluster,
) -> tuple[Neighbours, int]:
    """What `nearest` would give, from the lists of an earlier version; and how many rows had to be computed."""
    position = {(entry.id, entry.sha256): at for at, entry in enumerate(entries)}
    gone = -1
    now = np.array([*(position.get((entry.id, entry.sha256), gone) for entry in before), NOBODY], np.int32)
    survives = now[:-1] != gone
    kept, renamed = now[:-1][survives], now[np.minimum(old.indices[survives], len(before))]
    intact = (renamed != gone).all(1)
    lists = Neighbours.empty(len(entries), old.indices.shape[1])
    lists.indices[kept[intact]], lists.distances[kept[intact]] = (renamed[intact], old.distances[survives][intact])
    new, bereft = np.setdiff1d(np.arange(len(entries)), kept), kept[~intact]
    if 2 * len(bereft) > len(kept):  # symmetry makes a fresh start cheaper
        return nearest(matcher, models, old.indices.shape[1], cluster), len(entries)
    add_nearest(lists, Tiling(matcher, models[bereft], models[kept]), cluster)
    add_nearest(lists, Tiling(matcher, models[new], models[kept]), cluster, both_ways=True)
    add_nearest(lists, Tiling(matcher, models[new]), cluster)
    return lists, len(new) + len(bereft)
