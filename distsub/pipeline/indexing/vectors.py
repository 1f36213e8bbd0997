"""A user's own vectors: an .npz file with the arrays `ids` and `vectors`."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.kinds.vectors import MOST_NUMBERS, vector_faults
from distsub.labels.finder import Finder

#: Unpacked: ten million vectors of 1,024 single-precision numbers fit.
MOST_BYTES = 48 << 30
_ARRAYS = ("ids", "vectors")


def _load(path: Path) -> tuple[Array, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise DistsubError(f"{path}: is larger than {MOST_BYTES:,} bytes when unpacked")
        with np.load(path, allow_pickle=False) as arrays:
            if not set(_ARRAYS) <= set(arrays):
                raise DistsubError(
                    f"{path}: needs the arrays 'ids' and 'vectors', but has {', '.join(arrays) or 'none'}"
                )
            return arrays["ids"], arrays["vectors"]
    except OSError as error:
        raise DistsubError(f"{path}: {error.strerror}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise DistsubError(f"{path}: is not a whole .npz file; write it with numpy.savez") from None
    except (ValueError, MemoryError) as error:
        advice = "; Python objects are never loaded, so save ids as numpy.asarray(ids, str)"
        raise DistsubError(f"{path}: {error}{advice if 'pickle' in str(error) else ''}") from None


def _checked(path: Path, ids: Array, vectors: Array) -> tuple[list[str], Array]:
    if ids.ndim != 1 or ids.dtype.kind not in "SUiu":
        raise DistsubError(f"{path}: 'ids' must be one row of text, not {ids.dtype} of shape {ids.shape}")
    if vectors.ndim != 2 or vectors.dtype.kind not in "biuf" or len(vectors) != len(ids):
        raise DistsubError(
            f"{path}: 'vectors' must have a row of real numbers for each of the {len(ids):,} ids, but is "
            f"{vectors.dtype} of shape {vectors.shape}"
        )
    if not len(ids) or not 0 < vectors.shape[1] <= MOST_NUMBERS:
        raise DistsubError(f"{path}: must hold at least one vector, of 1 to {MOST_NUMBERS:,} numbers")
    if ids.dtype.kind == "S":
        ids = np.strings.decode(ids, errors="replace")
    names = [str(name) for name in ids.tolist()]
    with np.errstate(over="ignore"):  # what overflows is refused below
        vectors = np.ascontiguousarray(vectors, np.float32)
    if faults := vector_faults(vectors):
        row = min(faults)
        raise DistsubError(f"{path}: the vector of {names[row]!r} {faults[row]}, so it has no cosine with any other")
    return names, vectors


@dataclass(frozen=True)
class VectorFile:
    vectors: Array
    row_of: dict[str, int]  #: by the id of a file of the source
    identity: str

    @classmethod
    def read(cls, path: Path, ids: Sequence[str], source: str) -> "VectorFile":
        """Ids are found as those of a label file are."""
        names, vectors = _checked(path, *_load(path))
        finder = Finder(ids, source)
        row_of: dict[str, int] = {}
        for row, name in enumerate(names):
            position = finder.find(name, str(path))
            if position is None:
                continue
            first = row_of.setdefault(ids[position], row)
            if first != row and not np.array_equal(vectors[first], vectors[row]):
                raise DistsubError(f"{path}: rows {first} and {row} give {ids[position]} different vectors")
        if not row_of:
            raise DistsubError(f"{path}: none of its {len(names):,} ids (such as {names[0]!r}) is a file of {source}")
        digest = hashlib.sha256(json.dumps(names).encode())
        digest.update(vectors.data)
        return cls(vectors, row_of, digest.hexdigest()[:20])

    @property
    def row_bytes(self) -> int:
        return int(self.vectors[0].nbytes)

    @property
    def unknown_ids(self) -> int:
        return len(self.vectors) - len(self.row_of)

    def rows(self, ids: Sequence[str]) -> Array:
        return self.vectors[[self.row_of[name] for name in ids]]
