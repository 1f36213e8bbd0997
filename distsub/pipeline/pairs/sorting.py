"""Fitting cells to a gallery, and copying its features into the order of those cells."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from distsub.arrays import Array, Arrays, spans
from distsub.matching import Matcher
from distsub.matching.cells import Cells
from distsub.pipeline.pairs.scratch import Scratch
from distsub.pipeline.pairs.tiles import BYTE_SECONDS, ModelSet
from distsub.runtime.cluster import Cluster
from distsub.store.runs import Runs

#: k-means sees so many models for each cell, so many times.
_DRAWN_A_CELL = 16
_ROUNDS = 3
_CENTRE_BYTES = 64 << 20
#: A record names so many of its model's nearest cells. The few that search more work them out again.
_NOTED_CELLS = 16
#: More runs than this are merged, so that a cell is read in one piece.
_MOST_RUNS = 16


def cell_count(models: int, row_bytes: int) -> int:
    """Finding a model's cells then costs about as much as searching them."""
    return max(min(2 * math.isqrt(models), _CENTRE_BYTES // row_bytes, models), 2)


@dataclass(frozen=True)
class Sorter:
    matcher: Matcher
    row_bytes: int
    block_rows: int  #: how many models a task holds
    cluster: Cluster

    def as_at_first(self, scratch: Scratch) -> "Sorter":
        """A resumed run may have other workers, but must cut its work as the first did."""
        kept = scratch.once(lambda: {"rows": np.array(self.block_rows)})
        return replace(self, block_rows=int(kept["rows"]))

    def blocks(self, models: ModelSet) -> list[Array]:
        """Positions of the models, such that each block reads few segments."""
        order = models.rows.storage_order()
        return [order[span] for span in spans(len(order), self.block_rows)]

    def seconds(self, models: int, pairs_each: float) -> float:
        """To read so many models, and match each with so many others."""
        return models * (self.row_bytes * BYTE_SECONDS + pairs_each * self.matcher.pair_seconds)

    def sorting_seconds(self, models: int, targets: int) -> float:
        """To fit cells to the targets, and sort so many models."""
        cells = cell_count(targets, self.row_bytes)
        return self.seconds(_ROUNDS * min(_DRAWN_A_CELL * cells, targets), cells) + self.seconds(models, cells)

    def fit(self, targets: ModelSet, scratch: Scratch) -> Cells:
        return Cells(self.matcher, **scratch.once(lambda: {"centres": self._fitted(targets, scratch).centres}))

    def _fitted(self, targets: ModelSet, scratch: Scratch) -> Cells:
        distinct = targets.rows.distinct()
        count = cell_count(len(distinct), self.row_bytes)
        draws = np.full(len(targets), len(targets))
        draws[distinct] = np.random.default_rng(0).permutation(len(distinct))
        by_draw = replace(targets, numbers=draws)
        drawn = [block[draws[block] < _DRAWN_A_CELL * count] for block in self.blocks(targets)]
        parts = [(scratch / at, by_draw[block]) for at, block in enumerate(drawn) if len(block)]
        firsts = self.cluster.gather(partial(_keep_drawn, count), parts, self.seconds(len(targets), 0))
        cells = Cells.around(self.matcher, np.concatenate(firsts))
        seconds = self.seconds(sum(map(len, drawn)), count)
        for _ in range(_ROUNDS):
            cells = cells.moved(*self.cluster.total(partial(_sums, cells), [kept for kept, _ in parts], seconds))
        return cells.in_order() if len(cells) > 1 else cells

    def sort(self, cells: Cells, models: ModelSet, which: Array, scratch: Scratch) -> Runs:
        """Some of the models as records, of which the key is the home cell and the `row` the position."""
        runs = scratch.runs_once(partial(self._sorted, cells, models[which], which, scratch))
        if len(self.blocks(models[which])) > _MOST_RUNS:
            (scratch / "blocks").remove()
        return runs

    def _sorted(self, cells: Cells, models: ModelSet, rows: Array, scratch: Scratch) -> Runs:
        blocks = [(scratch / "blocks" / at, models[block], rows[block]) for at, block in enumerate(self.blocks(models))]
        runs = Runs.joined(self.cluster.gather(partial(_sort, cells), blocks, self.seconds(len(models), len(cells))))
        if len(blocks) <= _MOST_RUNS:
            return runs
        parts = [(scratch / "merged" / span.start, span) for span in spans(len(runs), self.block_rows)]
        return Runs.joined(self.cluster.gather(partial(_merge, runs), parts, self.seconds(3 * len(models), 0)))


def _keep_drawn(count: int, part: tuple[Scratch, ModelSet]) -> Array:
    """Set the features aside for the rounds, and give those of the first so many draws."""
    scratch, models = part
    firsts: Array = scratch.once(lambda: {"features": models.read()})["features"][models.numbers < count]
    return firsts


def _sums(cells: Cells, drawn: Scratch) -> tuple[Array, Array]:
    return cells.sums(drawn.read()["features"])


def _records(cells: Cells, models: ModelSet, rows: Array) -> Arrays:
    features = models.read()
    nearest = cells.nearest(features, min(_NOTED_CELLS, len(cells)))
    return {
        "key": nearest.indices[:, 0],
        "row": rows.astype(np.int32),
        "number": models.numbers.astype(np.int32),
        "cells": nearest.indices,
        "cell_distances": nearest.distances,
        "features": features,
    }


def _sort(cells: Cells, block: tuple[Scratch, ModelSet, Array]) -> Runs:
    scratch, models, rows = block
    return scratch.runs_once(lambda: scratch.write_run(_records(cells, models, rows), len(cells)))


def _merge(runs: Runs, part: tuple[Scratch, slice]) -> Runs:
    scratch, span = part

    def write() -> Runs:
        [records] = runs.read([span])
        return scratch.write_run({field: records[field] for field in records.dtype.names or ()}, runs.counts.shape[1])

    return scratch.runs_once(write)
