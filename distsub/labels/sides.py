"""One side of a split, written as the split's file, a colon and the side's name."""

import os
from pathlib import Path

from distsub.locations import Location


def file_and_side(given: Location) -> tuple[Path, str | None]:
    """A file or folder that exists names no side, whatever signs its name has."""
    file, colon, side = os.fspath(given).rpartition(":")
    if colon and not Path(given).exists() and Path(file).is_file():
        return Path(file), side
    return Path(given), None


def exists(given: Location) -> bool:
    """Whether these labels are a file, one side of a file, or a folder."""
    return file_and_side(given)[0].exists()
