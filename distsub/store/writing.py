"""Writing arrays through Zarr."""

import json
from typing import Any

import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.core.buffer import Buffer
from zarr.storage import ObjectStore, StorePath, WrapperStore

from distsub.arrays import Array
from distsub.store import metadata
from distsub.store.storage import Storage


class ZarrView(WrapperStore[Any]):
    """A storage as Zarr sees it."""

    def __init__(self, storage: Storage) -> None:
        super().__init__(ObjectStore(storage.objects))
        self.storage = storage

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        """Zarr would create an array's parent groups at once; we write a group's metadata when it is whole."""


class _Durable(ZarrView):
    """With metadata given a checksum, and every file synced."""

    async def set(self, key: str, value: Buffer) -> None:
        if key.endswith(metadata.FILE):
            value = value.from_bytes(metadata.with_checksum(key, json.loads(value.to_bytes())))
        await super().set(key, value)
        self.storage.settle(key)


def write_array(storage: Storage, prefix: str, values: Array, dimension_names: Any) -> None:
    """Each chunk ends in its checksum."""
    compressors: list[Any] = [Crc32cCodec()]
    if metadata.is_compressed(values.dtype):
        compressors.insert(0, ZstdCodec(level=1))
    zarr.create_array(
        StorePath(_Durable(storage), prefix),
        data=values,
        chunks=metadata.chunk_shape(values.shape, values.dtype),
        compressors=compressors,
        chunk_key_encoding=metadata.CHUNK_KEYS,
        dimension_names=dimension_names,
        config={"write_empty_chunks": True},
    )
