"""Sorting out of core. Each task writes one sorted run, and a range of keys is then read from all runs at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from obstore import Bytes

from distsub.arrays import Array, Arrays
from distsub.errors import WorkingFileGoneError
from distsub.store.storage import Storage


def gone(storage: Storage, name: str) -> WorkingFileGoneError:
    folder = name.partition("/")[0]
    return WorkingFileGoneError(f"{name} has gone from {storage.url}; remove {folder} there, and run again")


@dataclass(frozen=True)
class Runs:
    """Records as if they were one array in the order of their field `key`. A new run adds to it, and moves nothing."""

    storage: Storage
    names: Array  #: of the objects, each of which is bare records
    counts: Array  #: (run, key): how many records
    like: Array  #: no records, of the right type

    @classmethod
    def write(cls, storage: Storage, name: str, columns: Arrays, key_count: int) -> "Runs":
        """One run. The keys are whole numbers below `key_count`."""
        keys = columns["key"]
        records = np.empty(len(keys), [(field, values.dtype, values.shape[1:]) for field, values in columns.items()])
        places = np.empty(len(keys), np.intp)
        places[np.argsort(keys, kind="stable")] = np.arange(len(keys))
        for field, values in columns.items():
            records[field][places] = values
        storage.put(name, records.view(np.uint8).data)  # type: ignore[arg-type]
        counts = np.bincount(keys, minlength=key_count).astype(np.int32)
        return cls(storage, np.array([name]), counts[None], records[:0].copy())

    @classmethod
    def joined(cls, parts: Sequence["Runs"]) -> "Runs":
        names = np.concatenate([part.names for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        return cls(parts[0].storage, names, counts, parts[0].like)

    def to_arrays(self) -> Arrays:
        return {"names": self.names, "counts": self.counts, "like": self.like}

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def record_bytes(self) -> int:
        return self.like.itemsize

    @cached_property
    def starts(self) -> Array:
        """The position of each key's first record, and then the number of all."""
        return np.append(0, self.counts.sum(0).cumsum())

    def span_of(self, key: int) -> slice:
        return slice(int(self.starts[key]), int(self.starts[key + 1]))

    @cached_property
    def _starts_in_runs(self) -> Array:
        starts: Array = self.counts.cumsum(1) - self.counts
        return starts

    def _in_runs(self, positions: Array) -> Array:
        """(run, position): how many of the run's records come before that position. A key's go run by run."""
        keys = np.searchsorted(self.starts[:-1], positions, "right") - 1
        counts = self.counts[:, keys]
        in_earlier_runs = counts.cumsum(0) - counts
        taken = np.clip(positions - self.starts[keys] - in_earlier_runs, 0, counts)
        offsets: Array = self._starts_in_runs[:, keys] + taken
        return offsets

    def _ranges(self, name: str, starts: Array, ends: Array) -> list[Bytes]:
        with self.storage.explained(f"read {name} in"):
            try:
                return self.storage.objects.get_ranges(name, starts=starts.tolist(), ends=ends.tolist())
            except FileNotFoundError:
                raise gone(self.storage, name) from None

    def read(self, wanted: Sequence[slice]) -> list[Array]:
        """The records of each span of positions, in the order of their runs. Nothing else is read."""
        starts = self._in_runs(np.array([span.start for span in wanted])) * self.like.itemsize
        ends = self._in_runs(np.array([span.stop for span in wanted])) * self.like.itemsize
        pieces: list[list[memoryview]] = [[] for _ in wanted]
        for name, run_starts, run_ends in zip(self.names.tolist(), starts, ends, strict=True):
            held = np.flatnonzero(run_ends > run_starts)
            if not len(held):
                continue
            found = self._ranges(name, run_starts[held], run_ends[held])
            for at, piece in zip(held.tolist(), found, strict=True):
                pieces[at].append(memoryview(piece))
        return [np.frombuffer(b"".join(each), self.like.dtype) for each in pieces]
