"""Distances in PSB's format: float32 rows with no header."""

import os
from dataclasses import dataclass
from pathlib import Path

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.pipeline.files.outputs import check_room, file_mode, writing
from distsub.pipeline.files.visibility import require_object
from distsub.pipeline.pairs.dense import ADVICE, Corner, write_tiles
from distsub.pipeline.pairs.tiles import Tiling
from distsub.runtime.cluster import Cluster
from distsub.store.storage import Storage


@dataclass(frozen=True)
class PsbResult:
    path: Path
    width: int
    private: bool

    @property
    def draft(self) -> Path:
        return self.path.with_name(f"{self.path.name}.unfinished")

    @property
    def _journal(self) -> Path:
        """The job's name, and then a line for each tile that is written."""
        return self.path.with_name(f"{self.path.name}.tiles")

    def write(self, row: int, column: int, values: Array) -> None:
        with writing(self.path), self.draft.open("r+b", buffering=0) as file:
            for at, line in enumerate(values.astype("<f4", copy=False), row):
                written = os.pwrite(file.fileno(), line.data, 4 * (at * self.width + column))
                if written < line.nbytes:
                    raise DistsubError(f"cannot write {self.path}: No space left on device")

    def fill(self, tiling: Tiling, job: str, cluster: Cluster) -> None:
        """Leaves the whole matrix in `draft`."""
        with writing(self.path):
            done = self._begin(job)
            require_object(cluster, Storage.at(self.path.parent), self._journal.name)
            with self._journal.open("a", buffering=1) as journal:
                for row, column in write_tiles(tiling, self, done, cluster):
                    journal.write(f"{row} {column}\n")
            self._journal.unlink()

    def _begin(self, job: str) -> set[Corner]:
        """The tiles that an unfinished run of the same job has written."""
        lines = []
        if self._journal.exists() and self.draft.exists():
            lines = self._journal.read_text().split("\n")[:-1]  # a last line without its end may be torn
        if lines[:1] != [job]:
            size = 4 * self.width**2
            check_room(self.path.parent, size, ADVICE)
            self.draft.unlink(missing_ok=True)
            self.draft.touch(file_mode(self.private))
            os.truncate(self.draft, size)
            lines = [job]
        self._journal.write_text("".join(f"{line}\n" for line in lines))
        return {(int(row), int(column)) for row, column in map(str.split, lines[1:])}
