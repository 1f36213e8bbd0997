"""Dealing groups of models to the sides of a split, whole, and so that each class has its share on each side."""

import math
import random
from collections.abc import Mapping, Sequence

import numpy as np

from distsub.arrays import Array, groups
from distsub.errors import DistsubError
from distsub.labels.label import folded

#: In place of a side, for a group that has yet to be dealt.
FREE = -1
_MOST_SIDES = 100
_USUAL_NAMES = {2: ["train", "test"], 3: ["train", "validation", "test"]}


def named_shares(given: str | Sequence[float] | Mapping[str, float]) -> dict[str, float]:
    """By side, adding up to one.

    >>> named_shares("3,1"), named_shares("fit=0.5, check=0.5")
    ({'train': 0.75, 'test': 0.25}, {'fit': 0.5, 'check': 0.5})
    """
    entries = _entries(given)
    if not 2 <= len(entries) <= _MOST_SIDES:
        raise DistsubError(f"--shares takes 2 to {_MOST_SIDES} numbers, such as 80,10,10 or train=80,test=20")
    names = [folded(name) for name, _ in entries]
    if not any(names):
        names = _USUAL_NAMES.get(len(entries)) or [f"fold-{number}" for number in range(1, len(entries) + 1)]
    if len(set(names) - {""}) < len(entries) or any(sign in name for name in names for sign in ":/"):
        raise DistsubError("--shares needs a name for every side or for none, each its own and without : or /")
    numbers = [_share(value) for _, value in entries]
    if sum(map(bool, numbers)) < 2:
        raise DistsubError("--shares needs at least two numbers above 0")
    return {name: number / sum(numbers) for name, number in zip(names, numbers, strict=True)}


def _entries(given: str | Sequence[float] | Mapping[str, float]) -> list[tuple[str, str | float]]:
    if isinstance(given, Mapping):
        return list(given.items())
    if isinstance(given, str):
        return [(name, value) for name, _, value in (word.rpartition("=") for word in given.split(","))]
    return [("", value) for value in given]


def _share(value: str | float) -> float:
    try:
        number = float(str(value).strip().removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise DistsubError(f"--shares: {value!r} is not a number of 0 or more")
    return number


def deal(sizes: Array, strata: Array, fixed: Array, shares: Array, seed: int) -> Array:
    """The side of each group, from its size, its class, and the side that it must have or else FREE.

    Each class takes its part of what the sides still lack. Classes with large groups go first, so that those with
    small ones can make up for what they miss.
    """
    rng = random.Random(seed)
    sides = fixed.copy()
    is_free = fixed == FREE
    lacking = shares * sizes.sum() - np.bincount(fixed[~is_free], sizes[~is_free], len(shares))
    classes = [members for members in groups(strata) if is_free[members].any()]
    classes.sort(key=lambda members: (-sizes[members[is_free[members]]].max(), rng.random()))
    short = np.array([_shortfall(sizes[members], fixed[members], shares) for members in classes])
    short_from_here = np.cumsum(short[::-1], axis=0)[::-1]
    free_from_here = short_from_here.sum(-1)

    for number, members in enumerate(classes):
        free = members[is_free[members]].tolist()
        count = int(sizes[free].sum())
        correction = (lacking - short_from_here[number]) * count / free_from_here[number]
        room = _rounded((short[number] + correction).clip(0), count, rng)
        free.sort(key=lambda group: (-sizes[group], rng.random()))
        for group in free:
            side = _side_with_room(room, sizes[group], rng)
            sides[group] = side
            room[side] -= sizes[group]
            lacking[side] -= sizes[group]
    return sides


def _shortfall(sizes: Array, fixed: Array, shares: Array) -> Array:
    """How many of a class's free models each side should get, to come as near as can be to its share of the class."""
    is_free = fixed == FREE
    held = np.bincount(fixed[~is_free], sizes[~is_free], len(shares))
    short = (shares * sizes.sum() - held).clip(0)
    scaled: Array = short * sizes[is_free].sum() / short.sum()
    return scaled


def _rounded(weights: Array, count: int, rng: random.Random) -> list[int]:
    """Whole numbers that add up to `count`. Each is rounded up as often as its fraction says, which has no bias."""
    ends = np.floor(count * np.cumsum(weights) / weights.sum() + rng.random())
    whole: list[int] = np.diff(ends, prepend=0).astype(int).tolist()
    return whole


def _side_with_room(room: list[int], size: int, rng: random.Random) -> int:
    """By chance where several have room, so that no side has more than its share of the large groups."""
    weights = [each if each >= size else 0 for each in room]
    if not any(weights):
        return room.index(max(room))
    return rng.choices(range(len(room)), weights)[0]
