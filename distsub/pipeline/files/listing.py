"""What a scan of a source finds, in columns: a million files as Python objects would fill the memory."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from distsub.arrays import TEXT, Array, spans
from distsub.pipeline.files.zip_cache import Contents
from distsub.store.table import position_among

#: A file's size, and text that changes whenever its contents may have.
Stamped = tuple[int, str]
ABSENT = (0, "")
#: A file's id, size and stamp.
Found = tuple[str, int, str]
AT_ONCE = 1 << 13


def _joined(pieces: list[Array]) -> Array:
    """It empties the list, so that a column is never in memory more than twice."""
    column = np.concatenate(pieces)
    pieces.clear()
    return column


@dataclass(frozen=True)
class Files:
    """In the order of their ids."""

    ids: Array
    sizes: Array
    stamps: Array
    #: The ids that stand for names which are not UTF-8.
    misnamed: frozenset[str] = frozenset()

    @classmethod
    def of(cls, found: Iterable[Found]) -> "Files":
        """Of files with one id, the first counts."""
        ids, sizes, stamps = ([np.empty(0, dtype)] for dtype in (TEXT, np.int64, TEXT))
        misnamed: set[str] = set()
        remaining = iter(found)
        while batch := list(islice(remaining, AT_ONCE)):
            names, their_sizes, their_stamps = zip(*batch, strict=True)
            try:
                ids.append(np.array(names, TEXT))
            except (TypeError, UnicodeEncodeError):
                printable = [name.encode(errors="backslashreplace").decode() for name in names]
                misnamed |= set(printable) - set(names)
                ids.append(np.array(printable, TEXT))
            sizes.append(np.array(their_sizes, np.int64))
            stamps.append(np.array(their_stamps, TEXT))
        in_order = _joined(ids)
        order = np.argsort(in_order, kind="stable")  # NumPy's default sort can crash on arrays of text
        in_order = in_order[order]
        repeats = 1 + np.flatnonzero(in_order[1:] == in_order[:-1])
        if len(repeats):
            in_order = np.delete(in_order, repeats)
            order = np.delete(order, repeats)
        return cls(in_order, _joined(sizes)[order], _joined(stamps)[order], frozenset(misnamed))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: Array | slice) -> "Files":
        return replace(self, ids=self.ids[which], sizes=self.sizes[which], stamps=self.stamps[which])

    def __iter__(self) -> Iterator[Found]:
        for span in spans(len(self), AT_ONCE):
            yield from zip(self.ids[span].tolist(), self.sizes[span].tolist(), self.stamps[span].tolist(), strict=True)

    def position(self, name: str) -> int | None:
        return position_among(self.ids, name)

    def stamp(self, name: str) -> Stamped | None:
        at = self.position(name)
        return None if at is None else (int(self.sizes[at]), self.stamps[at])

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
        names: list[str] = self.files.ids[self.files.stamps == ""].tolist()
        return names
