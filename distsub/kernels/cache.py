"""Compiled kernels on disk, each in a file whose name is a digest of all that decides its machine code.

Numba's own cache numbers its files and lists them in an index, so that two processes can take each other's. It has no
public way to change that, which is why pyproject.toml caps Numba at the release that tests/kernels has passed on.
"""

import hashlib
import os
import pickle
import secrets
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from distsub.kernels import dependencies

#: The newest so many files of a folder are kept: enough for several releases on several processors.
MOST_FILES = 256
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = 4


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba picks the folder: NUMBA_CACHE_DIR, else beside the source or, if that is read-only, the user's cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._function = function

    def _path(self, signature: Any, codegen: Any) -> Path:
        processor = codegen.magic_tuple()
        versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
        settings = (numba.config.BOUNDSCHECK, int(numba.config.OPT))
        key = repr((str(signature), processor, versions, settings)).encode() + dependencies.digest(self._function)
        module = self._function.__module__.rpartition(".")[2]
        name = f"{module}.{self._function.__name__}.{hashlib.sha256(key).hexdigest()[:32]}{_SUFFIX}"
        return Path(self.cache_path, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that it could compile, SciPy included: a third of a cold query's time.

        Our machine code needs only Numba's allocator, as long as no kernel calls BLAS. One that makes or reshapes an
        array still has Numba import much of itself, so the kernels of a query are handed all their arrays.
        """
        try:
            stored = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        pickled = stored[_CHECKSUM_BYTES:]
        if not pickled or _checksum(pickled) != stored[:_CHECKSUM_BYTES]:  # torn by a power cut
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(pickled))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not self._impl.check_cachable(result):
            return
        pickled = dumps(result._reduce())
        path = self._path(signature, result.codegen)
        draft = path.with_name(f"draft.{secrets.token_hex(8)}{_SUFFIX}")
        with suppress(OSError):  # a full disk costs the next process a compilation, and nothing else
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(_checksum(pickled) + pickled)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            _remove_oldest(path.parent)


def _remove_oldest(folder: Path) -> None:
    newest_first = sorted(folder.glob(f"*{_SUFFIX}"), key=os.path.getmtime, reverse=True)
    for path in newest_first[MOST_FILES:]:
        path.unlink(missing_ok=True)
