"""All pairs, cut into tiles. When a set is matched with itself, each unordered pair is met once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, ceil_div, spans
from distsub.matching import Matcher
from distsub.pipeline.projection import FEATURES
from distsub.store.rows import Rows

#: To read a byte of features, or to write it.
BYTE_SECONDS = 1e-9
_TILE_BYTES = 64 << 20
_TILE_SECONDS = 1.0
_MOST_ROWS = 2048
_FEWEST_ROWS = 8
#: Targets to a strip, whose distances stay in the cache.
_STRIP = 256
#: What one client and scheduler can keep up.
_TASKS_A_SECOND = 100
_TILES_A_WORKER = 4


def stored_features(rows: Rows) -> Array:
    return rows.read(FEATURES)


@dataclass(frozen=True)
class ModelSet:
    """Models to match: where their features are, and the numbers by which results name them."""

    rows: Rows
    numbers: Array
    load: Callable[..., Array] = stored_features
    columns: tuple[Array, ...] = ()  #: further arguments of `load`, by model

    @classmethod
    def of(cls, rows: Rows) -> "ModelSet":
        return cls(rows, np.arange(len(rows)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Array | slice) -> "ModelSet":
        columns = tuple(column[which] for column in self.columns)
        return replace(self, rows=self.rows[which], numbers=self.numbers[which], columns=columns)

    def read(self) -> Array:
        return self.load(self.rows, *self.columns)

    def renumbered(self) -> "ModelSet":
        return replace(self, numbers=np.arange(len(self)))

    def in_storage_order(self) -> "ModelSet":
        return self[self.rows.storage_order()]


class Strip(NamedTuple):
    """Some of a tile's distances."""

    rows: slice
    columns: slice
    distances: Array
    mirrored: bool  #: it also stands for its transpose


@dataclass(frozen=True)
class Tile:
    rows: slice
    columns: slice
    queries: ModelSet
    targets: ModelSet
    symmetric: bool

    @property
    def diagonal(self) -> bool:
        return self.symmetric and self.rows == self.columns

    @property
    def corner(self) -> tuple[int, int]:
        return self.rows.start, self.columns.start

    def strips(self, matcher: Matcher) -> Iterator[Strip]:
        """A few targets at a time, so that results are used while they are in the cache."""
        targets = self.targets.read()
        queries = targets if self.diagonal else self.queries.read()
        for columns in spans(len(targets), _STRIP):
            distances = matcher.against(targets[columns])
            if not self.diagonal:
                yield Strip(slice(0, len(queries)), columns, distances(queries), mirrored=self.symmetric)
                continue
            yield Strip(columns, columns, distances(queries[columns]), mirrored=False)
            above = slice(0, columns.start)
            if columns.start:
                yield Strip(above, columns, distances(queries[above]), mirrored=True)


def tile_size(matcher: Matcher) -> int:
    """Rows of a tile: a power of two that is small in both memory and time."""
    in_memory = _TILE_BYTES // matcher.row_bytes
    in_time = math.isqrt(int(_TILE_SECONDS / matcher.pair_seconds))
    size = max(min(_MOST_ROWS, in_memory, in_time), _FEWEST_ROWS)
    return 1 << (size.bit_length() - 1)


@dataclass(frozen=True)
class Tiling:
    """Tiles are made as they are asked for, so that a million models make no giant list."""

    matcher: Matcher
    queries: ModelSet
    targets: ModelSet | None = None  #: None to match the queries with each other
    growth: int = field(default=1, kw_only=True)

    @property
    def symmetric(self) -> bool:
        return self.targets is None

    @property
    def columns(self) -> ModelSet:
        return self.queries if self.targets is None else self.targets

    @property
    def tile_size(self) -> int:
        return self.growth * tile_size(self.matcher)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.queries), len(self.columns)

    @property
    def seconds(self) -> float:
        all_pairs = math.prod(self.shape) * self.matcher.pair_seconds
        return all_pairs / 2 if self.symmetric else all_pairs

    def widened_for(self, workers: int) -> "Tiling":
        """With tiles large enough that one client can keep this many workers busy. For results that stay small."""
        tile_seconds = self.tile_size**2 * self.matcher.pair_seconds
        if workers / tile_seconds <= _TASKS_A_SECOND:
            return self
        larger = replace(self, growth=2 * self.growth)
        fits_memory = larger.tile_size * self.matcher.row_bytes <= 2 * _TILE_BYTES
        if fits_memory and len(larger) >= _TILES_A_WORKER * workers:
            return larger.widened_for(workers)
        return self

    def in_storage_order(self) -> "Tiling":
        """Each tile then reads few segments. For results that are named by number, not by place."""
        targets = None if self.targets is None else self.targets.in_storage_order()
        return replace(self, queries=self.queries.in_storage_order(), targets=targets)

    def __len__(self) -> int:
        rows, columns = (ceil_div(count, self.tile_size) for count in self.shape)
        return rows * (rows + 1) // 2 if self.symmetric else rows * columns

    def __iter__(self) -> Iterator[Tile]:
        for rows in spans(len(self.queries), self.tile_size):
            queries = self.queries[rows]
            for columns in spans(len(self.columns), self.tile_size):
                if not self.symmetric or columns.start >= rows.start:
                    yield Tile(rows, columns, queries, self.columns[columns], self.symmetric)
