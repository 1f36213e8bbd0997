"""What a label file says about one model, whatever the file's format."""

import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple


class Label(NamedTuple):
    line: int
    model: str  #: as the file names it
    class_name: str
    view: int | None = None
    side: str = ""  #: of a split


class ViewColumn(NamedTuple):
    """An optional column that tells unlike views of one subject apart, such as a person's two hands."""

    heading: str
    numbers: Mapping[str, int]  #: what a cell may hold, in lower case -> the view's number
    expected: str  #: the same in words, for an error


def composed(name: str) -> str:
    """In one Unicode normal form, NFC: macOS saves an accented letter as two code points where others save one."""
    return unicodedata.normalize("NFC", name)


@lru_cache(maxsize=4096)  # a file names each class on many rows
def folded(class_name: str) -> str:
    """What is left of a typed name without its letter case, its spacing and forms such as full-width letters."""
    return " ".join(unicodedata.normalize("NFKC", class_name).casefold().split())
