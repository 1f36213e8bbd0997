"""Dense distance matrices, written by the workers a tile at a time. A run that was stopped is resumed."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec
from zarr.storage import StorePath

from distsub.arrays import Array, spans
from distsub.errors import DistsubError
from distsub.matching import Matcher
from distsub.pipeline.files.outputs import check_room, writing
from distsub.pipeline.files.visibility import require_object
from distsub.pipeline.pairs.tiles import Tile, Tiling
from distsub.runtime.cluster import Cluster
from distsub.settings import Json
from distsub.store.groups import ZarrView
from distsub.store.storage import Storage

_UNFINISHED = "distsub-unfinished.json"
_ADVICE = "--top-k K keeps only each model's K nearest"
Corner = tuple[int, int]


class Sink(Protocol):
    def write(self, row: int, column: int, values: Array) -> None: ...


def _transposed(values: Array) -> Array:
    """In strips: one plain transposing copy of a large tile misses the cache at every step."""
    out = np.empty(values.shape[::-1], values.dtype)
    for rows in spans(len(values), 64):
        out[:, rows] = values[rows].T
    return out


def _write_tile(matcher: Matcher, sink: Sink, tile: Tile) -> Corner:
    values = np.empty((len(tile.queries), len(tile.targets)), np.float32)
    for block in tile.blocks(matcher):
        values[block.rows, block.columns] = block.distances
        if tile.diagonal and block.mirrored:
            values[block.columns, block.rows] = _transposed(block.distances)
    if tile.symmetric and not tile.diagonal:
        sink.write(tile.columns.start, tile.rows.start, _transposed(values))
    sink.write(tile.rows.start, tile.columns.start, values)  # last, since it stands for both when resuming
    return tile.rows.start, tile.columns.start


def _fill(tiling: Tiling, sink: Sink, done: set[Corner], cluster: Cluster) -> Any:
    def missing() -> Any:
        return (tile for tile in tiling if (tile.rows.start, tile.columns.start) not in done)

    count = len(tiling) - sum(tiling.targets is not None or row <= column for row, column in done)
    return cluster.map(
        partial(_write_tile, tiling.matcher, sink), missing(), tiling.seconds * count / len(tiling), count
    )


@dataclass(frozen=True)
class ZarrResult:
    """A Zarr group that xarray opens. Its own metadata is written last, so a partial one does not open."""

    storage: Storage
    private: bool

    def check(self) -> None:
        """Anything that is not ours is left alone."""
        storage = self.storage
        if storage.folder and storage.folder.is_file():
            raise DistsubError(f"{storage.url} is a file")
        ours = storage.get(_UNFINISHED) or b'"distsub"' in (storage.get("zarr.json") or b"")
        if not ours and storage.children():
            raise DistsubError(f"{storage.url} holds something that is not a distsub result; choose another name")

    def begin(self, job: str) -> bool:
        """True if an unfinished run of the same job is there to resume."""
        storage = self.storage
        self.check()
        if storage.get(_UNFINISHED) == job.encode():
            return True
        if storage.folder:
            with storage.explained("create"):
                storage.folder.mkdir(0o700 if self.private else 0o777, parents=True, exist_ok=True)
        storage.put(_UNFINISHED, b"replacing")
        for name in ("zarr.json", "distances", "neighbours", "query", "target"):
            storage.remove(name)
        storage.put(_UNFINISHED, job.encode())
        return False

    def path(self, name: str) -> StorePath:
        return StorePath(ZarrView(self.storage), name)

    def finish(self, arrays: Mapping[str, tuple[tuple[str, ...], Array]], attributes: Json) -> None:
        with self.storage.explained("write to"):
            for name, (dimensions, values) in arrays.items():
                zarr.create_array(self.path(name), data=values, dimension_names=dimensions, overwrite=True)
        metadata = {"zarr_format": 3, "node_type": "group", "attributes": {"distsub": attributes}}
        self.storage.put("zarr.json", json.dumps(metadata).encode())
        self.storage.remove(_UNFINISHED)

    def write(self, row: int, column: int, values: Array) -> None:
        with self.storage.explained("write to"):
            # Otherwise Zarr would compare every value with the fill value first.
            array = zarr.open_array(self.path("distances")).with_config({"write_empty_chunks": True})
            array[row : row + len(values), column : column + values.shape[1]] = values

    def fill(self, tiling: Tiling, job: str, cluster: Cluster) -> None:
        storage, side = self.storage, tiling.side
        if storage.folder:
            reclaimed = sum(storage.sizes("distances").values()) if storage.folder.is_dir() else 0
            check_room(storage.folder, 4 * tiling.shape[0] * tiling.shape[1] - reclaimed, _ADVICE)
        if not self.begin(job) or storage.get("distances/zarr.json") is None:
            with storage.explained("write to"):
                zarr.create_array(
                    self.path("distances"),
                    shape=tiling.shape,
                    dtype=np.float32,
                    chunks=tuple(min(side, count) for count in tiling.shape),
                    compressors=Crc32cCodec(),
                    fill_value=np.nan,
                    dimension_names=("query", "target"),
                )
        require_object(cluster, storage, _UNFINISHED)
        chunks = (key.split("/")[2:] for key in storage.sizes("distances/c"))
        for _ in _fill(tiling, self, {(side * int(row), side * int(column)) for row, column in chunks}, cluster):
            pass


@dataclass(frozen=True)
class MatrixFile:
    """PSB's format: float32 rows with no header."""

    path: Path
    width: int
    private: bool

    @property
    def draft(self) -> Path:
        return self.path.with_name(f"{self.path.name}.unfinished")

    def write(self, row: int, column: int, values: Array) -> None:
        with writing(self.path), self.draft.open("r+b", buffering=0) as file:
            for at, line in enumerate(values.astype("<f4", copy=False), row):
                if os.pwrite(file.fileno(), line.data, 4 * (at * self.width + column)) < line.nbytes:
                    raise DistsubError(f"cannot write {self.path}: No space left on device")

    def fill(self, tiling: Tiling, job: str, cluster: Cluster) -> None:
        """Leaves the whole matrix in `draft`."""
        log, size = self.path.with_name(f"{self.path.name}.tiles"), 4 * self.width**2
        with writing(self.path):
            lines = log.read_text().split("\n")[:-1] if log.exists() and self.draft.exists() else []
            if lines[:1] != [job]:
                check_room(self.path.parent, size, _ADVICE)
                self.draft.unlink(missing_ok=True)
                self.draft.touch(0o600 if self.private else 0o666)
                os.truncate(self.draft, size)
                lines = [job]
            log.write_text("".join(f"{line}\n" for line in lines))
            require_object(cluster, Storage.at(log.parent), log.name)
            done = {(int(row), int(column)) for row, column in map(str.split, lines[1:])}
            with log.open("a", buffering=1) as journal:
                for _, (row, column) in _fill(tiling, self, done, cluster):
                    journal.write(f"{row} {column}\n")
            log.unlink()
