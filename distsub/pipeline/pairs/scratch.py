"""The working files of a long run. What it has finished stays there, so that it can be resumed."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from distsub.arrays import Arrays
from distsub.store.runs import Runs, gone
from distsub.store.storage import Storage


@dataclass(frozen=True)
class Scratch:
    """A place that the client and all workers see, and that belongs to one job."""

    storage: Storage
    prefix: str

    def __truediv__(self, name: object) -> "Scratch":
        return replace(self, prefix=f"{self.prefix}/{name}")

    def _find(self) -> Arrays | None:
        data = self.storage.get(f"{self.prefix}.npz")
        return None if data is None else dict(np.load(io.BytesIO(data)))

    def read(self) -> Arrays:
        found = self._find()
        if found is None:
            raise gone(self.storage, f"{self.prefix}.npz")
        return found

    def once(self, compute: Callable[[], Arrays]) -> Arrays:
        """The arrays that are kept under this name. They are computed only if no run has done so yet."""
        arrays = self._find()
        if arrays is None:
            arrays = compute()
            stream = io.BytesIO()
            np.savez(stream, allow_pickle=False, **arrays)
            self.storage.put(f"{self.prefix}.npz", stream.getvalue())
        return arrays

    def runs_once(self, write: Callable[[], Runs]) -> Runs:
        return Runs(self.storage, **self.once(lambda: write().to_arrays()))

    def write_run(self, columns: Arrays, key_count: int) -> Runs:
        return Runs.write(self.storage, f"{self.prefix}.run", columns, key_count)

    def remove(self) -> None:
        """All that is below this name."""
        self.storage.remove(self.prefix)
