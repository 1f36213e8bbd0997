"""All pairs, cut into tiles. When a set is matched with itself, each unordered pair is met once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, spans
from distsub.matching import Matcher
from distsub.store.rows import Rows

_TILE_BYTES, _TILE_SECONDS, _MOST_ROWS, _STRIP = 64 << 20, 1.0, 2048, 256
_TASKS_A_SECOND = 100


def stored_features(rows: Rows) -> Array:
    return rows.read("features")


@dataclass(frozen=True)
class ModelSet:
    """Models to match: where their features are, and the numbers by which results name them."""

    rows: Rows
    numbers: Array
    load: Callable[..., Array] = stored_features
    columns: tuple[Array, ...] = ()  #: further arguments of `load`, by model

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


class Block(NamedTuple):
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

    def blocks(self, matcher: Matcher) -> Iterator[Block]:
        """The tile a strip of targets at a time, so that results are used while they are in the cache."""
        targets = self.targets.read()
        queries = targets if self.diagonal else self.queries.read()
        for strip in spans(len(targets), _STRIP):
            distances = matcher.against(targets[strip])
            if not self.diagonal:
                yield Block(slice(0, len(queries)), strip, distances(queries), self.symmetric)
                continue
            yield Block(strip, strip, distances(queries[strip]), False)
            if strip.start:
                yield Block(slice(0, strip.start), strip, distances(queries[: strip.start]), True)


def tile_size(matcher: Matcher) -> int:
    side = min(_MOST_ROWS, _TILE_BYTES // matcher.row_bytes, math.isqrt(int(_TILE_SECONDS / matcher.pair_seconds)))
    return 1 << max(side, 8).bit_length() - 1


@dataclass(frozen=True)
class Tiling:
    """Tiles are made as they are asked for, so that a million models make no giant list."""

    matcher: Matcher
    queries: ModelSet
    targets: ModelSet | None = None  #: None to match the queries with each other
    growth: int = field(default=1, kw_only=True)

    @property
    def side(self) -> int:
        return self.growth * tile_size(self.matcher)

    def widened_for(self, workers: int) -> "Tiling":
        """With tiles large enough that one client can keep this many workers busy. For results that stay small."""
        larger = replace(self, growth=2 * self.growth)
        hurried = workers / (self.side**2 * self.matcher.pair_seconds) > _TASKS_A_SECOND
        fits = larger.side * self.matcher.row_bytes <= 2 * _TILE_BYTES and len(larger) >= 4 * workers
        return larger.widened_for(workers) if hurried and fits else self

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.queries), len(self.queries if self.targets is None else self.targets)

    @property
    def seconds(self) -> float:
        return math.prod(self.shape) * self.matcher.pair_seconds / (2 if self.targets is None else 1)

    def __len__(self) -> int:
        rows, columns = (-(-count // self.side) for count in self.shape)
        return rows * (rows + 1) // 2 if self.targets is None else rows * columns

    def __iter__(self) -> Iterator[Tile]:
        symmetric, targets = self.targets is None, self.queries if self.targets is None else self.targets
        for rows in spans(len(self.queries), self.side):
            queries = self.queries[rows]
            for columns in spans(len(targets), self.side):
                if not symmetric or columns.start >= rows.start:
                    yield Tile(rows, columns, queries, targets[columns], symmetric)
