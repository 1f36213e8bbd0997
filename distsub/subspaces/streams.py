"""Rows that arrive in blocks. Fitting is written against this, and knows nothing of where blocks live."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from distsub.arrays import Array, spans

Result = TypeVar("Result")
#: A rough cost of one row in one pass, by which a runner sees whether workers are worth starting.
_ROW_SECONDS = 1e-3


def add(first: Any, second: Any) -> Any:
    """first + second, item by item for lists and tuples."""
    if isinstance(first, list | tuple):
        return [add(*pair) for pair in zip(first, second, strict=True)]
    return first + second


def in_pairs(combine: Callable[[Any, Any], Any], level: list[Any]) -> Any:
    """Reduce as a balanced tree, so that lazy or remote sums can run side by side."""
    while len(level) > 1:
        combined = list(map(combine, level[::2], level[1::2]))
        unpaired = level[2 * len(combined) :]
        level = combined + unpaired
    return level[0]


def add_up(function: Callable[[Any], Result], items: Iterable[Any]) -> Result:
    total: Result = reduce(add, map(function, items))
    return total


class Runner(Protocol):
    """Applies a function to items, here or elsewhere. The items' work takes about `seconds` in all."""

    def gather(self, function: Callable[[Any], Result], items: Sequence[Any], seconds: float) -> list[Result]: ...

    def total(self, function: Callable[[Any], Result], items: Sequence[Any], seconds: float) -> Result: ...


class Serial:
    """The runner that does all the work in this process."""

    def gather(self, function: Callable[[Any], Result], items: Sequence[Any], seconds: float) -> list[Result]:
        return list(map(function, items))

    def total(self, function: Callable[[Any], Result], items: Sequence[Any], seconds: float) -> Result:
        return add_up(function, items)


class _Mapping(NamedTuple):
    """A function of a block, and of that block's rows of each column."""

    function: Callable[..., Any]
    columns: tuple[Array, ...]

    def arguments(self, rows: Array) -> tuple[Array, ...]:
        return tuple(column[rows] for column in self.columns)


#: What one task is sent: a part, and each mapping's further arguments.
Item = tuple[Any, list[tuple[Array, ...]]]


def _apply(functions: Sequence[Callable[..., Any]], item: Item) -> Any:
    block, arguments = item
    for function, further in zip(functions, arguments, strict=True):
        block = function(block, *further)
    return block


@dataclass(frozen=True)
class Stream:
    """Blocks of rows that can be read any number of times, with the lazy mappings that each goes through."""

    parts: Sequence[Any]  #: blocks, or handles that the first mapping turns into blocks
    rows: Sequence[Array]  #: per part: the numbers of its rows
    runner: Runner
    mappings: tuple[_Mapping, ...] = ()

    @classmethod
    def of(cls, data: Array, block_rows: int = 1024) -> "Stream":
        """The rows of an array in memory."""
        blocks = list(spans(len(data), block_rows))
        numbers = np.arange(len(data))
        return cls([data[span] for span in blocks], [numbers[span] for span in blocks], Serial())

    def __len__(self) -> int:
        return sum(map(len, self.rows))

    def map(self, function: Callable[..., Any], *columns: Array) -> "Stream":
        """Lazily turn each block into function(block, *its rows of each column)."""
        return replace(self, mappings=(*self.mappings, _Mapping(function, columns)))

    def total(self, function: Callable[..., Result], *columns: Array) -> Result:
        """One pass: the sum of the function over all blocks."""
        mapped = self.map(function, *columns)
        total: Result = self.runner.total(mapped._task(), mapped._items(), _ROW_SECONDS * len(self))
        return total

    def collect(self, keep: Array | None = None, convert: Callable[[Any], Array] = np.asarray) -> Array:
        """One pass: all rows in order, or those marked in `keep`. They must be narrow once they are converted."""
        if keep is None:
            keep = np.ones(len(self), bool)
        kept = self.map(_rows_of, keep).map(convert)
        items = [item for item, rows in zip(kept._items(), self.rows, strict=True) if keep[rows].any()]
        blocks = self.runner.gather(kept._task(), items, _ROW_SECONDS * len(self))
        numbers = np.concatenate(self.rows)
        kept_numbers = numbers[keep[numbers]]
        collected: Array = np.concatenate(blocks)[np.argsort(kept_numbers)]
        return collected

    def mean(self) -> Array:
        total: Array = self.total(lambda block: block.sum(0, dtype=np.float64))
        return total / len(self)

    def sample(self, most: int, seed: int, convert: Callable[[Any], Array] = np.asarray) -> Array:
        """At most `most` rows, drawn by their numbers, so that chunking does not change the draw."""
        return self.collect(np.random.default_rng(seed).permutation(len(self)) < most, convert)

    def peek(self) -> Any:
        """A block of the first row alone, to learn the shape and type of rows."""
        first_rows = self.map(partial(_rows_of, which=slice(1)))
        [block] = self.runner.gather(first_rows._task(), first_rows._items()[:1], 0.0)
        return block

    def _task(self) -> Callable[[Item], Any]:
        return partial(_apply, [mapping.function for mapping in self.mappings])

    def _items(self) -> list[Item]:
        items = []
        for part, rows in zip(self.parts, self.rows, strict=True):
            items.append((part, [mapping.arguments(rows) for mapping in self.mappings]))
        return items


def _rows_of(block: Array | dict[str, Array], which: Array | slice) -> Any:
    if isinstance(block, dict):
        return {name: rows[which] for name, rows in block.items()}
    return block[which]
