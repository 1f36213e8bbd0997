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
from zarr.storage import ObjectStore, WrapperStore

from distsub.arrays import Array
from distsub.errors import DamagedIndexError, DistsubError, PassingError
from distsub.store.storage import MARKER, Storage

DATA = "data"
_CHUNK_BYTES = 16 << 20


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
        if key.rpartition("/")[2].startswith("c."):
            if found is None:
                raise damaged(self.storage, key, "is missing")
            data = found.as_numpy_array()
            if google_crc32c.value(data[:-4]).to_bytes(4, "little") != data[-4:].tobytes():
                raise damaged(self.storage, key, "fails its checksum")
        return found

    async def set(self, key: str, value: Buffer) -> None:
        await super().set(key, value)
        self.storage.settle(key)


def damaged(storage: Storage, key: str, fault: str) -> DistsubError:
    if storage.get(MARKER) is None:
        return PassingError(f"the index {storage.url} has gone away")
    return DamagedIndexError(f"the index is damaged: {storage.url}/{key} {fault}")


def new_name(label: str) -> str:
    """A name that no other writer picks. It starts with the time, by which `prune` knows an orphan's age."""
    return f"{int(time.time())}-{label}-{secrets.token_hex(6)}"


def age(name: str) -> float:
    return time.time() - int(name.partition("-")[0])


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
        with storage.explained("write to"):
            store = _Chunks(storage)
            for key, values in arrays.items():
                rows = min(len(values), _CHUNK_BYTES // max(values[:1].nbytes, 1))
                zarr.create_array(
                    zarr.storage.StorePath(store, f"{DATA}/{group.name}/{key}"),
                    data=values,
                    chunks=tuple(max(size, 1) for size in (rows, *values.shape[1:])),
                    compressors=[*([] if values.dtype == np.float32 else [ZstdCodec(level=1)]), Crc32cCodec()],
                    chunk_key_encoding={"name": "default", "separator": "."},
                    dimension_names=(dimensions or {}).get(key),
                    config={"write_empty_chunks": True},
                )
        metadata = {"zarr_format": 3, "node_type": "group", "attributes": {"arrays": list(arrays)}}
        storage.put(f"{DATA}/{group.name}/zarr.json", json.dumps(metadata).encode())
        return group

    def __reduce__(self) -> tuple[Any, ...]:
        return Group, (self.storage, self.name)

    def _metadata(self, path: str) -> Any:
        key = f"{DATA}/{path}/zarr.json"
        if (text := self.storage.get(key)) is None:
            raise damaged(self.storage, key, "is missing")
        try:
            return json.loads(text)
        except ValueError:
            raise damaged(self.storage, key, "is not JSON") from None

    def array(self, key: str) -> Any:
        if key not in self._opened:
            path = f"{self.name}/{key}"
            metadata = self._metadata(path)
            try:
                self._opened[key] = zarr.Array.from_dict(
                    zarr.storage.StorePath(_Chunks(self.storage), f"{DATA}/{path}"), metadata
                )
            except (LookupError, TypeError, ValueError):
                raise damaged(self.storage, f"{DATA}/{path}/zarr.json", "does not describe an array") from None
        return self._opened[key]

    def read(self, key: str, rows: slice = slice(None)) -> Array:
        with self.storage.explained("read from"):
            return np.asarray(self.array(key)[rows])

    def __getitem__(self, key: str) -> Array:
        return self.read(key)

    def __contains__(self, key: object) -> bool:
        return key in list(iter(self))

    def __iter__(self) -> Iterator[str]:
        yield from self._metadata(self.name)["attributes"]["arrays"]

    def __len__(self) -> int:
        return len(list(iter(self)))
