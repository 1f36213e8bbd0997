"""What each ZIP file of a source held when it was last opened, so that a scan need not open an unchanged one."""

import gzip
import json
import zlib
from functools import cached_property
from typing import NamedTuple

from distsub.store.storage import Storage

KEY = "zips.json.gz"


class Contents(NamedTuple):
    size: int
    stamp: str
    members: dict[str, int]  #: the size of each, by path


class ZipCache:
    """It lies in the index but is part of no version: if it is lost or damaged, the ZIP files are opened again."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    @cached_property
    def _packed(self) -> bytes | None:
        return self._storage.get(KEY)

    @cached_property
    def contents(self) -> dict[str, Contents]:
        """By the id of the ZIP file."""
        try:
            stored = json.loads(gzip.decompress(self._packed or b""))
        except (OSError, EOFError, ValueError, zlib.error):
            return {}
        return {name: Contents(*values) for name, values in stored.items()}

    def replace(self, contents: dict[str, Contents]) -> None:
        if contents and contents != self.contents:
            self._storage.put(KEY, gzip.compress(json.dumps(contents).encode(), compresslevel=1))
        elif not contents and self._packed is not None:
            self._storage.remove(KEY)
