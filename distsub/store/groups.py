"""Immutable Zarr groups of arrays. A missing or corrupt file is an error that names it, never zeros."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.settings import Json
from distsub.store import metadata
from distsub.store.chunks import StoredArray
from distsub.store.damage import damaged, missing
from distsub.store.layout import DATA, new_name
from distsub.store.storage import Storage


@dataclass(frozen=True)
class Group(Mapping[str, Array]):
    """A mapping that reads an array whenever it is asked for one."""

    storage: Storage
    name: str
    #: How many rows each of its arrays must have, if that is recorded elsewhere.
    rows: int | None = None
    _opened: dict[str, StoredArray] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def write(
        cls, storage: Storage, label: str, arrays: Mapping[str, Array], dimensions: Mapping[str, Any] | None = None
    ) -> "Group":
        """Nothing refers to the group until its writer has returned, so a torn one is only an orphan."""
        from distsub.store.writing import write_array

        group = cls(storage, new_name(label))
        dimensions = dimensions or {}
        with storage.explained("write to"):
            for key, values in arrays.items():
                write_array(storage, f"{group._prefix}/{key}", values, dimensions.get(key))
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

    def array(self, key: str) -> StoredArray:
        if key not in self._opened:
            self._opened[key] = self._open(f"{self._prefix}/{key}")
        return self._opened[key]

    def _open(self, prefix: str) -> StoredArray:
        document, vouched_for = self._metadata(prefix)
        try:
            array = StoredArray.described_by(self.storage, prefix, document)
            sound = vouched_for or self._is_plausible(array, document)
        except (AttributeError, LookupError, TypeError, ValueError):
            sound = False
        if not sound:
            raise self._bad_metadata(prefix, "does not describe the stored array")
        if self.rows is not None and array.shape[0] != self.rows:
            raise self._bad_metadata(prefix, f"gives {array.shape[0]:,} rows, but the manifest {self.rows:,}")
        return array

    def _is_plausible(self, array: StoredArray, document: Json) -> bool:
        if not metadata.is_consistent(document, array.dtype):
            return False
        # Lengths 0 and 1 have the same shape of chunk.
        return 0 not in array.shape or self.storage.get(array.key(0)) is None

    def read(self, key: str, rows: slice = slice(None)) -> Array:
        """The rows must all be there."""
        array = self.array(key)
        if rows.stop is not None and rows.stop > array.shape[0]:
            raise self._bad_metadata(array.prefix, f"gives {array.shape[0]:,} rows, but {rows.stop:,} are in use")
        try:
            return array.read(rows)
        except (RuntimeError, ValueError):
            raise self._bad_metadata(array.prefix, "does not describe the stored array") from None

    def __getitem__(self, key: str) -> Array:
        return self.read(key)

    def __contains__(self, key: object) -> bool:
        return key in self._array_names

    def __iter__(self) -> Iterator[str]:
        return iter(self._array_names)

    def __len__(self) -> int:
        return len(self._array_names)
