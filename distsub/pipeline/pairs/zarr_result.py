"""Distances as a Zarr group that xarray opens. Its own metadata is written last, so a partial one does not open."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec
from zarr.storage import StorePath

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.pipeline.files.outputs import check_room, folder_mode
from distsub.pipeline.files.visibility import require_object
from distsub.pipeline.pairs.approximate import Lists
from distsub.pipeline.pairs.dense import ADVICE, Corner, write_tiles
from distsub.pipeline.pairs.scratch import Scratch
from distsub.pipeline.pairs.tiles import Tiling
from distsub.runtime.cluster import Cluster
from distsub.settings import Json
from distsub.store.storage import Storage
from distsub.store.writing import ZarrView

_UNFINISHED = "distsub-unfinished.json"
_ENTRY_SECONDS = 1e-7
_SCRATCH = "distsub-scratch"
#: An array's dimensions, and its values.
Variable = tuple[tuple[str, ...], Array]


@dataclass(frozen=True)
class ZarrResult:
    storage: Storage
    private: bool

    def check(self) -> None:
        """Anything that is not ours is left alone."""
        storage = self.storage
        if storage.folder and storage.folder.is_file():
            raise DistsubError(f"{storage.url} is a file")
        is_ours = storage.get(_UNFINISHED) or b'"distsub"' in (storage.get("zarr.json") or b"")
        if not is_ours and storage.children():
            raise DistsubError(f"{storage.url} holds something that is not a distsub result; choose another name")

    def begin(self, job: str) -> bool:
        """True if an unfinished run of the same job is there to resume."""
        storage = self.storage
        self.check()
        if storage.get(_UNFINISHED) == job.encode():
            return True
        if storage.folder:
            with storage.explained("create"):
                storage.folder.mkdir(folder_mode(self.private), parents=True, exist_ok=True)
        storage.put(_UNFINISHED, b"replacing")
        for name in ("zarr.json", "distances", "neighbours", "scores", "query", "target", _SCRATCH):
            storage.remove(name)
        storage.put(_UNFINISHED, job.encode())
        return False

    @property
    def scratch(self) -> Scratch:
        """It lasts from `begin` to `finish`."""
        return Scratch(self.storage, _SCRATCH)

    def require_on(self, cluster: Cluster) -> None:
        require_object(cluster, self.storage, _UNFINISHED)

    def check_room(self, needed: int, advice: str) -> None:
        """What is here already will be either used or removed."""
        folder = self.storage.folder
        if folder:
            reclaimed = sum(self.storage.sizes().values()) if folder.is_dir() else 0
            check_room(folder, needed - reclaimed, advice)

    def discard(self) -> None:
        """Remove a folder that was only a place to work in, if there is one."""
        if not self.storage.folder or not self.storage.folder.is_dir() or not self.storage.get(_UNFINISHED):
            return
        self.begin("discarding")
        self.storage.remove(_UNFINISHED)
        with self.storage.explained("remove"):
            self.storage.folder.rmdir()

    def finish(self, variables: Mapping[str, Variable], attributes: Json) -> None:
        with self.storage.explained("write to"):
            for name, (dimensions, values) in variables.items():
                zarr.create_array(self._path(name), data=values, dimension_names=dimensions, overwrite=True)
        self.storage.put(_UNFINISHED, b"finishing")  # no run may resume from half of the scratch files
        self.scratch.remove()
        metadata = {"zarr_format": 3, "node_type": "group", "attributes": {"distsub": attributes}}
        self.storage.put("zarr.json", json.dumps(metadata).encode())
        self.storage.remove(_UNFINISHED)

    def write(self, row: int, column: int, values: Array, name: str = "distances") -> None:
        with self.storage.explained("write to"):
            # Otherwise Zarr would compare every value with the fill value first.
            array = zarr.open_array(self._path(name)).with_config({"write_empty_chunks": True})
            array[row : row + len(values), column : column + values.shape[1]] = values

    def fill(self, tiling: Tiling, job: str, cluster: Cluster) -> None:
        """Write the dense array `distances`, a chunk to a tile."""
        self.check_room(4 * tiling.shape[0] * tiling.shape[1], ADVICE)
        resumes = self.begin(job)
        if not resumes or self.storage.get("distances/zarr.json") is None:
            self._create_matrix(tiling)
        self.require_on(cluster)
        for _ in write_tiles(tiling, self, self._written_tiles(tiling), cluster):
            pass

    def fill_lists(self, lists: Lists, cluster: Cluster) -> None:
        """Write the arrays of a search's lists, a chunk to a part."""
        first = lists.read(0)
        with self.storage.explained("write to"):
            for name, values in first.items():
                shape = (lists.parts[-1].stop, values.shape[1])
                dimensions = ("query", "rank")
                layout: Json = {"chunks": values.shape, "dimension_names": dimensions, "overwrite": True}
                zarr.create_array(self._path(name), shape=shape, dtype=values.dtype, **layout)
        seconds = _ENTRY_SECONDS * len(lists.parts) * first["distances"].size
        cluster.gather(partial(self._write_part, lists), range(len(lists.parts)), seconds)

    def _write_part(self, lists: Lists, part: int) -> None:
        for name, values in lists.read(part).items():
            self.write(lists.parts[part].start, 0, values, name)

    def _path(self, name: str) -> StorePath:
        return StorePath(ZarrView(self.storage), name)

    def _create_matrix(self, tiling: Tiling) -> None:
        with self.storage.explained("write to"):
            zarr.create_array(
                self._path("distances"),
                shape=tiling.shape,
                dtype=np.float32,
                chunks=tuple(min(tiling.tile_size, count) for count in tiling.shape),
                compressors=Crc32cCodec(),
                fill_value=np.nan,
                dimension_names=("query", "target"),
            )

    def _written_tiles(self, tiling: Tiling) -> set[Corner]:
        chunks = (key.split("/")[2:] for key in self.storage.sizes("distances/c"))
        return {(tiling.tile_size * int(row), tiling.tile_size * int(column)) for row, column in chunks}
