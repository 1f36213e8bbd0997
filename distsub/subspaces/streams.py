"""Rows that arrive in blocks. Fitting is written against this, and knows nothing of where blocks live."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Protocol, TypeVar

import numpy as np

from distsub.arrays import Array, spans

Result = TypeVar("Result")


def add(first: Any, second: Any) -> Any:
    """first + second, item by item for lists and tuples."""
    if isinstance(first, list | tuple):
        return [add(*pair) for pair in zip(first, second, strict=True)]
    return first + second


def in_pairs(combine: Callable[[Any, Any], Any], level: list[Any]) -> Any:
    """Reduce as a balanced tree, so that lazy or remote sums can run side by side."""
    while len(level) > 1:
        level = list(map(combine, level[::2], level[1::2])) + level[len(level) // 2 * 2 :]
    return level[0]


def add_up(function: Callable[[Any], Result], items: Iterable[Any]) -> Result:
    total: Result = reduce(add, map(function, items))
    return total


class Runner(Protocol):
    """Applies a function to items, here or elsewhere. The items' work takes about `seconds` in all."""

    def gather(self, function: Callable[[Any], Result], items: Sequence[Any], seconds: float) -> list[Result]: ...

    def total(self, function: Callable[[Any], Result], items: Sequence[Any], seconds: float) -> Result: ...


class Serial:
    def gather(self, function: Callable[[Any], Result], items: Sequence[Any], seconds: float) -> list[Result]:
        return list(map(function, items))

    def total(self, function: Callable[[Any], Result], items: Sequence[Any], seconds: float) -> Result:
        return add_up(function, items)


def _apply(steps: Sequence[Callable[..., Any]], item: tuple[Any, Sequence[tuple[Array, ...]]]) -> Any:
    block, columns = item
    for step, extra in zip(steps, columns, strict=True):
        block = step(block, *extra)
    return block


@dataclass(frozen=True)
class Stream:
    parts: Sequence[Any]  #: blocks, or handles that the first step turns into blocks
    rows: Sequence[Array]  #: per part: the numbers of its rows
    runner: Runner
    steps: tuple[tuple[Callable[..., Any], tuple[Array, ...]], ...] = ()

    @classmethod
    def of(cls, data: Array, block_rows: int = 1024) -> "Stream":
        blocks = list(spans(len(data), block_rows))
        return cls([data[span] for span in blocks], [np.arange(len(data))[span] for span in blocks], Serial())

    def __len__(self) -> int:
        return sum(map(len, self.rows))

    def map(self, function: Callable[..., Any], *columns: Array) -> "Stream":
        """Lazily turn each block into function(block, *its rows of each column)."""
        return replace(self, steps=(*self.steps, (function, columns)))

    def _work(self) -> tuple[Callable[[Any], Any], list[Any], float]:
        items = [
            (part, [tuple(column[rows] for column in columns) for _, columns in self.steps])
            for part, rows in zip(self.parts, self.rows, strict=True)
        ]
        return partial(_apply, [step for step, _ in self.steps]), items, 1e-3 * len(self)

    def total(self, function: Callable[..., Result], *columns: Array) -> Result:
        """One pass: the sum of the function over all blocks."""
        total: Result = self.runner.total(*self.map(function, *columns)._work())
        return total

    def collect(self, keep: Array | None = None) -> Array:
        """One pass: all rows in order, or those marked in `keep`. For narrow rows only."""
        keep = np.ones(len(self), bool) if keep is None else keep
        blocks = self.runner.gather(*self.map(lambda block, kept: block[kept], keep)._work())
        numbers = np.concatenate(self.rows)
        collected: Array = np.concatenate(blocks)[np.argsort(numbers[keep[numbers]])]
        return collected

    def mean(self) -> Array:
        total: Array = self.total(lambda block: block.sum(0, dtype=np.float64))
        return total / len(self)

    def sample(self, most: int, seed: int) -> Array:
        """At most `most` rows, drawn by their numbers, so that chunking does not change the draw."""
        return self.collect(np.random.default_rng(seed).permutation(len(self)) < most)

    def peek(self) -> Any:
        """A block of the first row alone, to learn the shape and type of rows."""
        function, items, _ = self.map(_first_row)._work()
        return self.runner.gather(function, items[:1], 0.0)[0]


def _first_row(block: Array | dict[str, Array]) -> Any:
    return {name: rows[:1] for name, rows in block.items()} if isinstance(block, dict) else block[:1]
