"""Immutable Zarr groups of arrays. A missing or corrupt chunk is an error that names it, never zeros."""

import json
import secrets
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import google_crc32c
import numpy as np
import zarr
from zarr.abc.store import ByteRequest
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import ObjectStore, StorePath, WrapperStore

from distsub.arrays import Array
from distsub.errors import DamagedIndexError, DistsubError, PassingError
from distsub.store.storage import MARKER, Storage

DATA = "data"
_CHUNK_BYTES = 16 << 20
_CHECKSUM_BYTES = 4


class ZarrView(WrapperStore[Any]):
    """A storage as Zarr sees it."""

    def __init__(self, storage: Storage) -> None:
        super().__init__(ObjectStore(storage.objects))
        self.storage = storage

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        """Zarr would create an array's parent groups at once; we write a group's metadata when it is whole."""


class _Chunks(ZarrView):
    """With reads checked and writes made durable."""

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        found = await super().get(key, prototype, byte_range)
        is_chunk = key.rpartition("/")[2].startswith("c.")
        if is_chunk:
            self._check(key, found)
        return found

    def _check(self, key: str, chunk: Buffer | None) -> None:
        """Zarr would fill in for a missing chunk, and would not say which chunk is corrupt."""
        if chunk is None:
            raise damaged(self.storage, key, "is missing")
        data = chunk.as_numpy_array()
        checksum = google_crc32c.value(data[:-_CHECKSUM_BYTES]).to_bytes(_CHECKSUM_BYTES, "little")
        if checksum != data[-_CHECKSUM_BYTES:].tobytes():
            raise damaged(self.storage, key, "fails its checksum")

    async def set(self, key: str, value: Buffer) -> None:
        await super().set(key, value)
        self.storage.settle(key)


def damaged(storage: Storage, key: str, fault: str) -> DistsubError:
    """The error for a bad object. If the marker is gone too, the storage has more likely been unmounted."""
    if storage.get(MARKER) is None:
        return PassingError(f"the index {storage.url} has gone away")
    return DamagedIndexError(f"the index is damaged: {storage.url}/{key} {fault}")


def new_name(label: str) -> str:
    """A name that no other writer picks. It starts with the time, by which `prune` knows an orphan's age."""
    return f"{int(time.time())}-{label}-{secrets.token_hex(6)}"


def age(name: str) -> float:
    """The seconds since `new_name` gave this name."""
    return time.time() - int(name.partition("-")[0])


def _write_array(path: StorePath, values: Array, dimension_names: Any) -> None:
    """In chunks of whole rows, each of which ends in its checksum."""
    row_bytes = max(values[:1].nbytes, 1)
    chunk_rows = min(len(values), _CHUNK_BYTES // row_bytes)
    compressors: list[Any] = [Crc32cCodec()]
    if values.dtype != np.float32:  # features hardly shrink
        compressors.insert(0, ZstdCodec(level=1))
    zarr.create_array(
        path,
        data=values,
        chunks=tuple(max(size, 1) for size in (chunk_rows, *values.shape[1:])),
        compressors=compressors,
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=dimension_names,
        config={"write_empty_chunks": True},
    )


@dataclass(frozen=True)
class Group(Mapping[str, Array]):
    """A mapping that reads an array whenever it is asked for one."""

    storage: Storage
    name: str
    _opened: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def write(
        cls, storage: Storage, label: str, arrays: Mapping[str, Array], dimensions: Mapping[str, Any] | None = None
    ) -> "Group":
        """Nothing refers to the group until its writer has returned, so a torn one is only an orphan."""
        group = cls(storage, new_name(label))
        dimensions = dimensions or {}
        with storage.explained("write to"):
            store = _Chunks(storage)
            for key, values in arrays.items():
                _write_array(StorePath(store, f"{group._prefix}/{key}"), values, dimensions.get(key))
        metadata = {"zarr_format": 3, "node_type": "group", "attributes": {"arrays": list(arrays)}}
        storage.put(f"{group._prefix}/zarr.json", json.dumps(metadata).encode())
        return group

    def __reduce__(self) -> tuple[Any, ...]:
        """Open arrays do not travel to a worker."""
        return Group, (self.storage, self.name)

    @property
    def _prefix(self) -> str:
        return f"{DATA}/{self.name}"

    def _metadata(self, prefix: str) -> Any:
        key = f"{prefix}/zarr.json"
        text = self.storage.get(key)
        if text is None:
            raise damaged(self.storage, key, "is missing")
        try:
            return json.loads(text)
        except ValueError:
            raise damaged(self.storage, key, "is not JSON") from None

    def _array_names(self) -> list[str]:
        return list(self._metadata(self._prefix)["attributes"]["arrays"])

    def array(self, key: str) -> Any:
        """The Zarr array, of which nothing is read yet."""
        if key not in self._opened:
            self._opened[key] = self._open(f"{self._prefix}/{key}")
        return self._opened[key]

    def _open(self, prefix: str) -> Any:
        metadata = self._metadata(prefix)
        try:
            return zarr.Array.from_dict(StorePath(_Chunks(self.storage), prefix), metadata)
        except (LookupError, TypeError, ValueError):
            raise damaged(self.storage, f"{prefix}/zarr.json", "does not describe an array") from None

    def read(self, key: str, rows: slice = slice(None)) -> Array:
        with self.storage.explained("read from"):
            return np.asarray(self.array(key)[rows])

    def __getitem__(self, key: str) -> Array:
        return self.read(key)

    def __contains__(self, key: object) -> bool:
        return key in self._array_names()

    def __iter__(self) -> Iterator[str]:
        yield from self._array_names()

    def __len__(self) -> int:
        return len(self._array_names())
