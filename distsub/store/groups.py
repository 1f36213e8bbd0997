"""Immutable Zarr groups of arrays. A missing or corrupt file is an error that names it, never zeros."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import google_crc32c
import numpy as np
import zarr
from zarr.abc.store import ByteRequest
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import ObjectStore, StorePath, WrapperStore

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.settings import Json
from distsub.store import metadata
from distsub.store.damage import damaged, missing
from distsub.store.layout import DATA, new_name
from distsub.store.storage import Storage

_CHECKSUM_BYTES = 4


class ZarrView(WrapperStore[Any]):
    """A storage as Zarr sees it."""

    def __init__(self, storage: Storage) -> None:
        super().__init__(ObjectStore(storage.objects))
        self.storage = storage

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        """Zarr would create an array's parent groups at once; we write a group's metadata when it is whole."""


def check_chunk(storage: Storage, key: str, chunk: Any) -> None:
    """Zarr would fill in for a missing chunk, and would not say which chunk is corrupt."""
    if chunk is None:
        raise missing(storage, key)
    data = np.frombuffer(chunk, np.uint8)
    checksum = google_crc32c.value(data[:-_CHECKSUM_BYTES]).to_bytes(_CHECKSUM_BYTES, "little")
    if checksum != data[-_CHECKSUM_BYTES:].tobytes():
        raise damaged(storage, key, "fails its checksum")


class _Chunks(ZarrView):
    """With reads checked, and writes given a checksum and made durable."""

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        found = await super().get(key, prototype, byte_range)
        is_chunk = key.rpartition("/")[2].startswith("c.")
        if is_chunk:
            check_chunk(self.storage, key, None if found is None else found.as_numpy_array())
        return found

    async def set(self, key: str, value: Buffer) -> None:
        if key.endswith(metadata.FILE):
            value = value.from_bytes(metadata.with_checksum(key, json.loads(value.to_bytes())))
        await super().set(key, value)
        self.storage.settle(key)


def _write_array(path: StorePath, values: Array, dimension_names: Any) -> None:
    """Each chunk ends in its checksum."""
    compressors: list[Any] = [Crc32cCodec()]
    if metadata.is_compressed(values.dtype):
        compressors.insert(0, ZstdCodec(level=1))
    zarr.create_array(
        path,
        data=values,
        chunks=metadata.chunk_shape(values.shape, values.dtype),
        compressors=compressors,
        chunk_key_encoding=metadata.CHUNK_KEYS,
        dimension_names=dimension_names,
        config={"write_empty_chunks": True},
    )


@dataclass(frozen=True)
class Group(Mapping[str, Array]):
    """A mapping that reads an array whenever it is asked for one."""

    storage: Storage
    name: str
    #: How many rows each of its arrays must have, if that is recorded elsewhere.
    rows: int | None = None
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
        document = {"zarr_format": 3, "node_type": "group", "attributes": {"arrays": list(arrays)}}
        key = f"{group._prefix}/{metadata.FILE}"
        storage.put(key, metadata.with_checksum(key, document))
        return group

    def __reduce__(self) -> tuple[Any, ...]:
        """Open arrays do not travel to a worker."""
        return Group, (self.storage, self.name, self.rows)

    @property
    def _prefix(self) -> str:
        return f"{DATA}/{self.name}"

    def _bad_metadata(self, prefix: str, fault: str) -> DistsubError:
        return damaged(self.storage, f"{prefix}/{metadata.FILE}", fault)

    def _metadata(self, prefix: str) -> tuple[Json, bool]:
        """The document, and whether a checksum vouches for it."""
        key = f"{prefix}/{metadata.FILE}"
        text = self.storage.get(key)
        if text is None:
            if prefix != self._prefix and not self._array_names:  # only a basis is ever empty
                raise DistsubError(f"{self.storage.url} holds no models, so it has no basis either")
            raise missing(self.storage, key)
        try:
            return metadata.parse(key, text)
        except ValueError:
            raise self._bad_metadata(prefix, "is not as it was written") from None

    @cached_property
    def _array_names(self) -> list[str]:
        document, vouched_for = self._metadata(self._prefix)
        names: list[str] = document["attributes"]["arrays"]
        if not vouched_for:
            stored = filter(str.isidentifier, self.storage.children(self._prefix))
            if not isinstance(names, list) or any(name not in names for name in stored):
                raise self._bad_metadata(self._prefix, "does not list the arrays of its group")
        return names

    def array(self, key: str) -> Any:
        """The Zarr array, of which nothing is read yet."""
        if key not in self._opened:
            self._opened[key] = self._open(f"{self._prefix}/{key}")
        return self._opened[key]

    def _open(self, prefix: str) -> Any:
        document, vouched_for = self._metadata(prefix)
        try:
            array = zarr.Array.from_dict(StorePath(_Chunks(self.storage), prefix), document)
            sound = vouched_for or self._is_plausible(array, document)
        except (AttributeError, LookupError, TypeError, ValueError):
            sound = False
        if not sound:
            raise self._bad_metadata(prefix, "does not describe the stored array")
        if self.rows is not None and array.shape[0] != self.rows:
            raise self._bad_metadata(prefix, f"gives {array.shape[0]:,} rows, but the manifest {self.rows:,}")
        return array

    def _is_plausible(self, array: Any, document: Json) -> bool:
        if not metadata.is_consistent(document, array.dtype):
            return False
        # Lengths 0 and 1 have the same shape of chunk.
        return bool(array.size) or self.storage.get(f"{array.path}/{metadata.chunk_name(0, array.ndim)}") is None

    def read(self, key: str, rows: slice = slice(None)) -> Array:
        """The rows must all be there."""
        with self.storage.explained("read from"):
            array = self.array(key)
            if rows.stop is not None and rows.stop > array.shape[0]:
                raise self._bad_metadata(array.path, f"gives {array.shape[0]:,} rows, but {rows.stop:,} are in use")
            try:
                return np.asarray(array[rows])
            except ValueError:  # the chunks have passed their checksums
                raise self._bad_metadata(array.path, "does not describe the stored array") from None

    def chunk_keys(self, key: str) -> list[str]:
        """From checked metadata. The array is opened only if that has no checksum, since opening is slow."""
        prefix = f"{self._prefix}/{key}"
        document, vouched_for = self._metadata(prefix)
        if not vouched_for:
            self.array(key)
        return [f"{prefix}/{name}" for name in metadata.chunk_names(document)]

    def __getitem__(self, key: str) -> Array:
        return self.read(key)

    def __contains__(self, key: object) -> bool:
        return key in self._array_names

    def __iter__(self) -> Iterator[str]:
        return iter(self._array_names)

    def __len__(self) -> int:
        return len(self._array_names)
