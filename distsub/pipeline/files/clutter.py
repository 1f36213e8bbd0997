"""What a scan passes over: hidden files, and the folders where systems keep deleted files and old copies."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator

from distsub.store.storage import MARKER

_SYSTEM_FOLDERS = (
    *("$RECYCLE.BIN", "System Volume Information", "DfsrPrivate"),  # Windows
    *("__MACOSX", "Network Trash Folder", "Temporary Items", "Backups.backupdb"),  # macOS
    *("lost+found", "timeshift/snapshots", "timeshift-btrfs/snapshots"),  # Linux
    *("#recycle", "#snapshot", "@eaDir", "@sharesnap"),  # Synology
    *("@Recycle", "@Recently-Snapshot"),  # QNAP
    "~snapshot",  # NetApp and Hitachi, over SMB
    "trashbox",  # Buffalo
)
_PATTERNS = (
    r"\.(?!\.?/)",  # hidden, as are .Trashes, .Trash-1000, .recycle, .snapshot and .zfs; but . and .. are not names
    *(f"{re.escape(folder)}/" for folder in _SYSTEM_FOLDERS),
    r"Network Recycle Bin( \d+)?/",  # older QNAP
    r"@GMT-[\d.-]+/",  # Samba's shadow copies
    # The bins of older Windows. A project may be called Recycler too, so it takes their capitals or their contents.
    r"(?-i:RECYCLE[RD])/",
    r"Recycler/S-1-",
    r"Recycled/D[a-z]\d+[./]",
)
_CLUTTER = re.compile(f"/(?:{'|'.join(_PATTERNS)})", re.IGNORECASE)


def is_clutter(path: str) -> bool:
    """A folder's path ends with a slash.

    >>> is_clutter("parts/#Recycle/nut.stl"), is_clutter("parts/.git/"), is_clutter("Recycler/auger.stl")
    (True, True, False)
    """
    return _CLUTTER.search(f"/{path}") is not None


def uncluttered_in(folder: str, names: list[str]) -> list[str]:
    """Of the files in a folder that is no clutter itself. Most folders have none, which one search shows."""
    own_name = posixpath.basename(folder.rstrip("/")).lower()
    if not own_name.startswith("recycle") and "/." not in "/".join(["", *names]):
        return names
    return [name for name in names if not is_clutter(folder + name)]


def indexes_among(paths: Iterable[str]) -> tuple[str, ...]:
    """The folders that these paths mark as indexes."""
    markers = (path for path in paths if path.endswith(MARKER) and posixpath.basename(path) == MARKER)
    return tuple(marker.removesuffix(MARKER) for marker in markers)


def uncluttered(paths: Collection[str]) -> Iterator[str]:
    """Of a flat listing, the paths that are neither clutter nor part of an index."""
    indexes = indexes_among(paths)
    return (path for path in paths if not path.startswith(indexes) and not is_clutter(path))
