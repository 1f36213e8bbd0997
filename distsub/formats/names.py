"""What a file's name says about its contents: their format, and whether they are gzipped."""

import gzip
import io
import zlib
from pathlib import PurePosixPath

from distsub import limits
from distsub.errors import BadFileError

_GZIP = ".gz"
_CHUNK_BYTES = 1 << 24


def format_of(name: str) -> str:
    """The extension that says how to read a file, in lower case and with any .gz after it.

    >>> format_of("parts/Nut.v2.STL.gz"), format_of("nut.off"), format_of("v1.2/README")
    ('.stl.gz', '.off', '')
    """
    base = name.rpartition("/")[2].lower()
    plain = base.removesuffix(_GZIP)
    if "." not in plain:
        return base.removeprefix(plain)
    return base[plain.rindex(".") :]


def stem_of(name: str) -> str:
    """The file's name without its folders and its format."""
    base = PurePosixPath(name).name
    return base[: len(base) - len(format_of(base))]


def unpacked(name: str, data: bytes) -> tuple[str, bytes]:
    """The plain format and bytes of a file that may be gzipped."""
    extension = format_of(name)
    if extension.endswith(_GZIP):
        data = _gunzip(data)
    if not data:
        raise BadFileError("is empty")
    return extension.removesuffix(_GZIP), data


def _gunzip(data: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            chunk = stream.read(_CHUNK_BYTES)
            if len(chunk) < _CHUNK_BYTES:
                return chunk
            # Measure before keeping anything, so that refusing a bomb takes no memory.
            while chunk:
                limits.check(stream.tell(), limits.UNPACKED_BYTES, "bytes or more when unpacked")
                chunk = stream.read(_CHUNK_BYTES)
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise BadFileError(f"cannot be unpacked: {error}") from None
