"""Patterns that choose among ids, as `--include` and `--labels '*/test'` do."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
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
