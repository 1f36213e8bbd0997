"""Reading the chunks of an array that we wrote.

Zarr's own reader would fill in for a missing chunk, and would not say which one is corrupt. It also takes a tenth of a
second to import and two milliseconds for each small array, which together are a quarter of a cold query.
"""

from collections.abc import Iterator
from typing import NamedTuple

import google_crc32c
import numpy as np
from numcodecs import VLenUTF8, Zstd

from distsub.arrays import TEXT, Array, ceil_div
from distsub.settings import Json
from distsub.store import metadata
from distsub.store.damage import damaged, missing
from distsub.store.storage import Storage

_CHECKSUM_BYTES = 4


def checked_chunk(storage: Storage, key: str) -> Array:
    """Its bytes, without the checksum."""
    found = storage.view(key)
    if found is None:
        raise missing(storage, key)
    data = np.frombuffer(found, np.uint8)
    body = data[:-_CHECKSUM_BYTES]
    if google_crc32c.value(body).to_bytes(_CHECKSUM_BYTES, "little") != data[-_CHECKSUM_BYTES:].tobytes():
        raise damaged(storage, key, "fails its checksum")
    return body


class StoredArray(NamedTuple):
    """An array of which nothing is read yet. Its chunks hold whole rows."""

    storage: Storage
    prefix: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunk_rows: int
    dimensions: tuple[str, ...] | None

    @classmethod
    def described_by(cls, storage: Storage, prefix: str, document: Json) -> "StoredArray":
        dtype = np.dtype(TEXT if document["data_type"] == "string" else document["data_type"])
        dimensions = tuple(document["dimension_names"]) if "dimension_names" in document else None
        return cls(
            storage, prefix, tuple(document["shape"]), dtype, metadata.stored_chunk_shape(document)[0], dimensions
        )

    def key(self, number: int) -> str:
        return f"{self.prefix}/c.{number}" + ".0" * (len(self.shape) - 1)

    def chunk_keys(self) -> Iterator[str]:
        count = 0 if 0 in self.shape else ceil_div(self.shape[0], self.chunk_rows)
        return map(self.key, range(count))

    def _chunk(self, number: int) -> Array:
        """The last one is padded to full length."""
        data = checked_chunk(self.storage, self.key(number))
        if metadata.is_compressed(self.dtype):
            data = Zstd().decode(data)
        values: Array = VLenUTF8().decode(data) if self.dtype.kind == TEXT else np.frombuffer(data, self.dtype)
        return values.reshape(self.chunk_rows, *self.shape[1:])

    def read(self, rows: slice) -> Array:
        """Raises ValueError or RuntimeError if a chunk that passes its checksum is not as the array is described."""
        start, stop, _ = rows.indices(self.shape[0])
        out = np.empty((stop - start, *self.shape[1:]), TEXT if self.dtype.kind == TEXT else self.dtype)
        for number in range(start // self.chunk_rows, ceil_div(stop, self.chunk_rows)) if out.size else ():
            first = number * self.chunk_rows
            wanted = self._chunk(number)[max(start - first, 0) : stop - first]
            at = max(first - start, 0)
            out[at : at + len(wanted)] = wanted
        return out
