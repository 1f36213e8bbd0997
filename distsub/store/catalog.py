"""What an index knows of the files in its source."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.formats.names import format_of


class Entry(NamedTuple):
    """A file as it was last read: a model if it has a digest, a failure if it has a reason."""

    id: str
    size: int
    stamp: str  #: times or ETag, which change whenever the contents may have
    side_files: str = ""  #: JSON {id: stamp} of its side files, if it has any
    sha256: str = ""
    reason: str = ""
    retry: bool = False  #: the failure's cause lay outside the file


def content(entry: Entry) -> tuple[str, str]:
    """Files with the same bytes in the same format share their rows."""
    return entry.sha256, format_of(entry.id)


#: The stored arrays, in the order of an entry's fields.
_COLUMNS = ("id", "size", "stamp", "sides", "sha256", "reason", "retry")
_TYPES = {"size": np.dtype(np.int64), "retry": np.dtype(bool)}


def to_columns(entries: Sequence[Entry]) -> Arrays:
    return {
        name: np.array([entry[at] for entry in entries], _TYPES.get(name, np.dtypes.StringDType()))
        for at, name in enumerate(_COLUMNS)
    }


def from_columns(columns: Mapping[str, Array]) -> list[Entry]:
    values = [columns[name].tolist() for name in _COLUMNS]
    return list(map(Entry._make, zip(*values, strict=True)))
