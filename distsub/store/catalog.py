"""What an index knows of the files in its source."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from distsub.arrays import TEXT, Array, Arrays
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


def id_and_content(entry: Entry) -> tuple[str, str]:
    return entry.id, entry.sha256


#: The stored arrays and their types, in the order of an entry's fields.
COLUMNS: dict[str, DTypeLike] = {
    "id": TEXT,
    "size": np.int64,
    "stamp": TEXT,
    "sides": TEXT,
    "sha256": TEXT,
    "reason": TEXT,
    "retry": bool,
}


def to_columns(entries: Sequence[Entry]) -> Arrays:
    return {name: np.array([entry[at] for entry in entries], COLUMNS[name]) for at, name in enumerate(COLUMNS)}


def from_columns(columns: Mapping[str, Array]) -> list[Entry]:
    values = [columns[name].tolist() for name in COLUMNS]
    return list(map(Entry._make, zip(*values, strict=True)))
