"""Patterns that choose among ids, as `--include` and `--labels '*/test'` do."""

import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase, translate
from functools import cache
from itertools import accumulate, takewhile

from distsub.labels.sides import exists
from distsub.locations import Location

_WILDCARD = re.compile(r"[*?\[]")


def is_glob(given: Location) -> bool:
    """A file or folder that exists is never one, whatever signs its name has."""
    return bool(_WILDCARD.search(os.fspath(given))) and not exists(given)


def fixed_folders(glob: str) -> str:
    """The folders before the first wildcard.

    >>> fixed_folders("sets/test/*/a"), fixed_folders("*/test")
    ('sets/test', '')
    """
    return "/".join(takewhile(lambda name: not _WILDCARD.search(name), glob.split("/")))


def matches(path: str, globs: Sequence[str]) -> bool:
    """Whether a glob matches the path, a folder above it, or any one name in it; in any letter case."""
    names = path.lower().rstrip("/").split("/")
    parts = {*names, *accumulate(names, lambda above, name: f"{above}/{name}")}
    return any(fnmatchcase(part, glob.lower().rstrip("/")) for glob in globs for part in parts)


def matching(paths: Iterable[str], globs: Sequence[str]) -> list[bool]:
    """As `matches`, for many paths. Each folder is tried once.

    >>> matching(["a/Test/b.off", "a/testing/b.off", "c.stl"], ["*/test", "*.STL"])
    [True, False, True]
    """
    if not globs:
        return [False for _ in paths]
    fits = re.compile("|".join(translate(glob.lower().rstrip("/")) for glob in globs)).match
    in_folder = cache(lambda folder: bool(folder) and matches(folder, globs))
    found = []
    for path in map(str.lower, paths):
        folder, _, name = path.rpartition("/")
        found.append(in_folder(folder) or bool(fits(name) or fits(path)))
    return found


def chosen(paths: Sequence[str], include: Sequence[str], exclude: Sequence[str]) -> list[bool]:
    """Whether each path passes `--include`, if that is given, and `--exclude`."""
    is_included = matching(paths, include) if include else [True] * len(paths)
    return [included and not excluded for included, excluded in zip(is_included, matching(paths, exclude), strict=True)]
