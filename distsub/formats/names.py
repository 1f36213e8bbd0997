"""Gzipped input files."""

import gzip
import io
import zlib
from pathlib import PurePosixPath

from distsub import limits
from distsub.errors import BadFileError

_STEP = 1 << 24


def format_of(name: str) -> str:
    """The extension that says how to read a file, in lower case and with any .gz after it.

    >>> format_of("parts/Nut.v2.STL.gz"), format_of("nut.off")
    ('.stl.gz', '.off')
    """
    lower = name.rpartition("/")[2].lower()
    stem = lower.removesuffix(".gz")
    return stem[stem.rfind(".") :] + lower[len(stem) :] if "." in stem else lower[len(stem) :]


def stem_of(name: str) -> str:
    """The file's name without its folders and its format."""
    base = PurePosixPath(name).name
    return base[: len(base) - len(format_of(base))]


def unpacked(name: str, data: bytes) -> tuple[str, bytes]:
    """The plain format and bytes of a file that may be gzipped."""
    extension = format_of(name)
    if not data:
        raise BadFileError("is empty")
    if not extension.endswith(".gz"):
        return extension, data
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            # Measure before keeping anything, so that refusing a bomb takes no memory.
            while len(head := stream.read(_STEP)) == _STEP:
                limits.check(stream.tell(), limits.UNPACKED_BYTES, "bytes or more when unpacked")
            whole = head if stream.tell() == len(head) else gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise BadFileError(f"cannot be unpacked: {error}") from None
    return unpacked(extension.removesuffix(".gz"), whole)
