"""What a scan of a source finds, in columns: a million files as Python objects would fill the memory."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from distsub.arrays import TEXT, Array, batched, spans
from distsub.pipeline.files.zip_cache import Contents
from distsub.runtime import memory
from distsub.store.table import position_among

#: A file's size, and text that changes whenever its contents may have.
Stamped = tuple[int, str]
ABSENT = (0, "")
#: A file's id, size and stamp.
Found = tuple[str, int, str]
AT_ONCE = 1 << 13


def _joined(pieces: list[Array]) -> Array:
    """It takes the pieces, so that only one column at a time is in memory twice."""
    column = np.concatenate(pieces)
    pieces.clear()
    memory.give_back()
    return column


def _columns(found: Iterable[Found]) -> tuple[list[Array], set[str]]:
    """The ids, sizes and stamps as they come; and the ids that stand for names which are not UTF-8."""
    ids, sizes, stamps = ([np.empty(0, dtype)] for dtype in (TEXT, np.int64, np.bytes_))
    misnamed: set[str] = set()
    for batch in batched(found, AT_ONCE):
        names, their_sizes, their_stamps = zip(*batch, strict=True)
        try:
            ids.append(np.array(names, TEXT))
        except (TypeError, UnicodeEncodeError):
            printable = [name.encode(errors="backslashreplace").decode() for name in names]
            misnamed |= set(printable) - set(names)
            ids.append(np.array(printable, TEXT))
        sizes.append(np.array(their_sizes, np.int64))
        stamps.append(np.array(list(map(str.encode, their_stamps)), np.bytes_))
    return [_joined(pieces) for pieces in (ids, sizes, stamps)], misnamed


@dataclass(frozen=True)
class Files:
    """In the order of their ids."""

    ids: Array
    sizes: Array
    stamps: Array  #: as bytes, which take a third less room than text when all are of about one length
    #: The ids that stand for names which are not UTF-8.
    misnamed: frozenset[str] = frozenset()

    @classmethod
    def of(cls, found: Iterable[Found]) -> "Files":
        """Of files with one id, the first counts."""
        columns, misnamed = _columns(found)
        order = np.argsort(columns[0], kind="stable")  # NumPy's default sort can crash on arrays of text
        for at in range(len(columns)):  # in turn, so that only one is in memory twice
            columns[at] = columns[at][order]
            memory.give_back()
        ids, sizes, stamps = columns
        files = cls(ids, sizes, stamps, frozenset(misnamed))
        is_repeat = ids[1:] == ids[:-1]
        return files[np.append(True, ~is_repeat)] if is_repeat.any() else files

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: Array | slice) -> "Files":
        return replace(self, ids=self.ids[which], sizes=self.sizes[which], stamps=self.stamps[which])

    def __iter__(self) -> Iterator[Found]:
        for span in spans(len(self), AT_ONCE):
            stamps = map(bytes.decode, self.stamps[span].tolist())
            yield from zip(self.ids[span].tolist(), self.sizes[span].tolist(), stamps, strict=True)

    def position(self, name: str) -> int | None:
        return position_among(self.ids, name)

    def stamp(self, name: str) -> Stamped | None:
        at = self.position(name)
        return None if at is None else (int(self.sizes[at]), self.stamps[at].decode())

    def under(self, folder: str) -> slice:
        """The files in and below a folder, which ends with a slash; or all, for no folder."""
        if not folder:
            return slice(0, len(self))
        after = folder[:-1] + chr(ord("/") + 1)
        return slice(bisect_left(self.ids, folder), bisect_left(self.ids, after))


@dataclass(frozen=True)
class Listing:
    files: Files  #: all that were seen, since any may be a model's side file
    is_wanted: Array  #: whether each is to be indexed
    unsupported: Counter[str] = field(default_factory=Counter)  #: by extension
    zips: dict[str, Contents] = field(default_factory=dict)  #: those that can be opened, by id

    def __len__(self) -> int:
        return int(np.count_nonzero(self.is_wanted))

    def __iter__(self) -> Iterator[str]:
        """The ids that are to be indexed."""
        for span in spans(len(self.files), AT_ONCE):
            yield from self.files.ids[span][self.is_wanted[span]].tolist()

    def position(self, name: str) -> int | None:
        """Among the files, if it is to be indexed."""
        at = self.files.position(name)
        return at if at is not None and self.is_wanted[at] else None

    @property
    def dangling(self) -> list[str]:
        """Links that lead nowhere, and whatever else has no stamp."""
        names: list[str] = self.files.ids[self.files.stamps == b""].tolist()
        return names
