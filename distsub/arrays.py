"""Names for arrays, and the few helpers on them that every layer needs."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
#: In a kernel: a float of whichever width its arguments have.
Number = Any
Item = TypeVar("Item")
#: NumPy's type for text of any length. By its code, since an instance would be shared by arrays on all threads.
TEXT = "T"


def ceil_div(count: int, size: int) -> int:
    """How many parts of this size hold that many items."""
    return (count + size - 1) // size


def spans(count: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size` that cover range(count).

    >>> [(span.start, span.stop) for span in spans(5, 2)]
    [(0, 2), (2, 4), (4, 5)]
    """
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def split_evenly(items: Sequence[Item], at_most: int) -> list[Sequence[Item]]:
    """As few batches as the limit allows, all of about one size.

    >>> split_evenly("abcdef", at_most=4)
    ['abc', 'def']
    """
    if not items:
        return []
    batches = ceil_div(len(items), at_most)
    return [items[span] for span in spans(len(items), ceil_div(len(items), batches))]


def several(given: Any) -> list[Any]:
    """None, one value, or any iterable or array of values, as a list of Python's own values."""
    if given is None:
        return []
    if hasattr(given, "__array__"):
        return list(np.asarray(given).reshape(-1).tolist())
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [given]
    return list(given)


def listed(names: object) -> list[str]:
    """The same, as plain strings."""
    return [str(name) for name in several(names)]


def stacked(rows: Sequence[Arrays]) -> Arrays:
    """The arrays of several files, each name's stacked along a new first axis."""
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def unit(vectors: Array) -> Array:
    """Vectors along the last axis at length one; a zero vector stays zero."""
    norms = np.sqrt(np.einsum("...k,...k->...", vectors, vectors))[..., None]
    scaled: Array = vectors / np.where(norms > 0, norms, 1)
    if vectors.dtype == np.float32:
        # Users' vectors may be so long or so short that their squares do not fit single precision.
        extreme = (norms[..., 0] < 1e-15) | np.isinf(norms[..., 0])
        if extreme.any():
            scaled[extreme] = unit(vectors[extreme].astype(np.float64))
    return scaled


def ragged_range(starts: Array, lengths: Array) -> Array:
    """The ranges from each start, of each length, end to end.

    >>> ragged_range(np.array([10, 20]), np.array([2, 3]))
    array([10, 11, 20, 21, 22])
    """
    ends = np.cumsum(lengths)
    joined: Array = np.repeat(starts - ends + lengths, lengths) + np.arange(lengths.sum())
    return joined


def groups(keys: Array) -> list[Array]:
    """For each distinct key, in ascending order, the positions that hold it.

    >>> groups(np.array([7, 3, 7]))
    [array([1]), array([0, 2])]
    """
    if not len(keys):
        return []
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order])) + 1
    return np.split(order, starts)


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """As `itertools.batched`, which Python 3.11 lacks."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def positions_in(known: Array, wanted: Array, order: Array | None = None) -> Array:
    """Where each wanted value first stands among the known, or -1. `order` is their stable order, if it is at hand.

    >>> positions_in(np.array([7, 3, 7]), np.array([7, 5, 3]))
    array([ 0, -1,  1])
    """
    if not len(known):
        return np.full(len(wanted), -1)
    if order is None:
        order = np.argsort(known, kind="stable")
    nearest = order[np.searchsorted(known, wanted, sorter=order).clip(max=len(known) - 1)]
    return np.where(known[nearest] == wanted, nearest, -1)


def for_kernel(array: Array, dtype: Any) -> Array:
    """In the one layout that kernels are compiled for; a copy only if need be."""
    array = np.asarray(array, dtype, order="C")
    return array if array.flags.behaved else array.copy()


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
    """Zeros that start on a cache line, since a vector load across two lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    return np.ndarray(shape, dtype, raw.data, start)
