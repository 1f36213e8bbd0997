"""The zarr.json of arrays and groups. Each holds its checksum as an attribute, unless release 0.1.0 wrote it."""

import json
import math
from collections.abc import Sequence

import numpy as np

from distsub.settings import Json, fingerprint

FILE = "zarr.json"
CHUNK_KEYS: Json = {"name": "default", "configuration": {"separator": "."}}
_CHUNK_BYTES = 16 << 20
_CHECKSUM = "checksum"
#: All that a document without a checksum has. So damage to the checksum's own name cannot pass for age.
_PLAIN_ATTRIBUTES = {"array": set(), "group": {"arrays"}}


def chunk_shape(shape: Sequence[int], dtype: np.dtype) -> tuple[int, ...]:
    """Chunks hold whole rows."""
    row_bytes = max(math.prod(shape[1:]) * dtype.itemsize, 1)
    rows = min(shape[0], _CHUNK_BYTES // row_bytes)
    return tuple(max(size, 1) for size in (rows, *shape[1:]))


def stored_chunk_shape(document: Json) -> tuple[int, ...]:
    return tuple(document["chunk_grid"]["configuration"]["chunk_shape"])


def is_compressed(dtype: np.dtype) -> bool:
    return bool(dtype != np.float32)  # features hardly shrink


def with_checksum(key: str, document: Json) -> bytes:
    """The checksum covers the key too, so that a document in another's place fails it."""
    attributes = document["attributes"] | {_CHECKSUM: fingerprint(key, document)}
    return json.dumps(document | {"attributes": attributes}, indent=1).encode()


def parse(key: str, text: bytes) -> tuple[Json, bool]:
    """The document, and whether a checksum vouches for it. Raises ValueError if it is not what was written."""
    try:
        document = json.loads(text)
        checksum = document["attributes"].pop(_CHECKSUM, None)
        if checksum is None:
            sound = document["attributes"].keys() == _PLAIN_ATTRIBUTES[document["node_type"]]
        else:
            sound = checksum == fingerprint(key, document)
    except (AttributeError, LookupError, TypeError):
        sound = False
    if not sound:
        raise ValueError(key)
    return document, checksum is not None


def is_consistent(document: Json, dtype: np.dtype) -> bool:
    """Whether an array's document agrees with itself: its chunks and codecs follow from its shape and type."""
    codecs = ["vlen-utf8" if dtype.kind == "T" else "bytes", "zstd", "crc32c"]
    if not is_compressed(dtype):
        codecs.remove("zstd")
    return bool(
        stored_chunk_shape(document) == chunk_shape(document["shape"], dtype)
        and [codec["name"] for codec in document["codecs"]] == codecs
        and document["chunk_key_encoding"] == CHUNK_KEYS
        and document.get("dimension_names", ["model"])[0] == "model"
    )
