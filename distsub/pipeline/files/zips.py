"""A ZIP file, read by ranges of bytes: its directory once, and then one range for each member.

`zipfile` reads the directory. Members are unpacked here, since it puts no bound on what bzip2 and LZMA give.
"""

import bz2
import io
import lzma
import posixpath
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from distsub import limits
from distsub.errors import BadFileError

#: The bytes from a start to a stop.
ReadRange = Callable[[int, int], bytes]

_DAMAGED = "is cut short, damaged or not a ZIP file"
_MEMBER_SIGNATURE = b"PK\x03\x04"
_DIRECTORY_SIGNATURE = b"PK\x01\x02"
#: What comes before a member's name, extra field and data: its signature, and the lengths of the first two.
_MEMBER_HEADER = struct.Struct("<4s22xHH")
_LONGEST_HEADER = _MEMBER_HEADER.size + 2 * 0xFFFF
#: Holds the end records with any comment, and most directories as well.
_TAIL_BYTES = 1 << 17
_ENCRYPTED_FLAG = 1
_UTF8_FLAG = 1 << 11
_UNICODE_PATH_FIELD = 0x7075
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_OTHER_METHODS = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}


def is_zip(name: str) -> bool:
    return name[-4:].lower() == ".zip"


def splits_at_zips(path: str) -> Iterator[tuple[str, str]]:
    """Each way to take a path as that of a ZIP file and a member.

    >>> list(splits_at_zips("new/Download.ZIP/files/part.stl"))
    [('new/Download.ZIP', 'files/part.stl')]
    """
    names = path.split("/")
    for count, name in enumerate(names[:-1], 1):
        if is_zip(name):
            yield "/".join(names[:count]), "/".join(names[count:])


class Member(NamedTuple):
    size: int
    packed_size: int
    crc: int
    method: int
    start: int  #: of its header
    stop: int  #: where the next member starts. Those of a bomb overlap.
    refusal: str  #: why it cannot be read, if the directory tells

    def read(self, read_range: ReadRange) -> bytes:
        if self.refusal:
            raise BadFileError(self.refusal)
        limits.check(self.size, limits.UNPACKED_BYTES, "bytes when unpacked")
        limits.check(self.packed_size, limits.FILE_BYTES, "bytes")
        record = read_range(self.start, min(self.stop, self.start + _LONGEST_HEADER + self.packed_size))
        with suppress(struct.error, zlib.error, lzma.LZMAError, OSError):
            signature, name_length, extra_length = _MEMBER_HEADER.unpack_from(record)
            packed = memoryview(record)[_MEMBER_HEADER.size + name_length + extra_length :]
            data = self._unpack(packed[: self.packed_size])
            if (signature, len(data), zlib.crc32(data)) == (_MEMBER_SIGNATURE, self.size, self.crc):
                return data
        raise BadFileError("is damaged in its ZIP file: it does not unpack to the size and checksum given there")

    def _unpack(self, packed: memoryview) -> bytes:
        """No more than the size that the directory gives."""
        if self.method == zipfile.ZIP_STORED or not self.size:
            return bytes(packed[: self.size])
        if self.method == zipfile.ZIP_DEFLATED:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, self.size)
        if self.method == zipfile.ZIP_BZIP2:
            return bz2.BZ2Decompressor().decompress(packed, self.size)
        # ZIP puts four bytes before LZMA's five of properties. An .lzma file has the size after them, or this.
        unknown_size = b"\xff" * 8
        stream = b"".join([packed[4:9], unknown_size, packed[9:]])
        return lzma.LZMADecompressor(lzma.FORMAT_ALONE).decompress(stream, self.size)


class _DirectoryFile(io.RawIOBase):
    """The ZIP file as `zipfile` reads it to find the directory, which is measured before it is parsed."""

    def __init__(self, read_range: ReadRange, size: int) -> None:
        self._read_range = read_range
        self._size = size
        self._position = 0
        self._tail_start = max(size - _TAIL_BYTES, 0)
        self._tail = read_range(self._tail_start, size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        if origins[whence] + offset < 0:
            raise OSError("before the start of the file")
        self._position = origins[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        stop = self._size if size < 0 else min(start + size, self._size)
        limits.check(stop - start, limits.ZIP_DIRECTORY_BYTES, "bytes in its list of members")
        if start >= self._tail_start:
            data = self._tail[start - self._tail_start : stop - self._tail_start]
        else:
            data = self._read_range(start, stop)
        limits.check(data.count(_DIRECTORY_SIGNATURE), limits.ZIP_MEMBERS, "members")
        self._position += len(data)
        return data


def _extra_fields(extra: bytes) -> Iterator[tuple[int, bytes]]:
    while len(extra) >= 4:
        tag, length = struct.unpack_from("<HH", extra)
        yield tag, extra[4 : 4 + length]
        extra = extra[4 + length :]


def _decoded_name(info: zipfile.ZipInfo) -> str:
    """Many tools write UTF-8 without saying so, or put it in an extra field. Any other name is in code page 437."""
    if info.flag_bits & _UTF8_FLAG:
        return info.orig_filename
    name = info.orig_filename.encode("cp437")
    version_and_checksum = struct.pack("<BI", 1, zlib.crc32(name))
    for tag, field in _extra_fields(info.extra):
        if tag == _UNICODE_PATH_FIELD and field.startswith(version_and_checksum):
            name = field.removeprefix(version_and_checksum) or name
    try:
        return name.decode()
    except UnicodeDecodeError:
        return info.orig_filename


def _path_of(info: zipfile.ZipInfo) -> str:
    """The member's path, which never leads out of the ZIP file; nothing for a folder."""
    name = _decoded_name(info).partition("\0")[0].replace("\\", "/")
    if name.endswith("/"):
        return ""
    return posixpath.normpath(f"/{name}").lstrip("/")


def _refusal(info: zipfile.ZipInfo) -> str:
    if info.flag_bits & _ENCRYPTED_FLAG:
        return "is protected by a password"
    if info.compress_type not in _METHODS:
        method = _OTHER_METHODS.get(info.compress_type, f"method {info.compress_type}")
        return f"is compressed with {method}, which distsub does not read; pack it again with Deflate"
    if stat.S_ISLNK(info.external_attr >> 16):
        return "is a symbolic link in its ZIP file"
    return ""


def _directory(read_range: ReadRange, size: int) -> list[zipfile.ZipInfo]:
    """In the order of the members in the file."""
    if not size:
        raise BadFileError("is empty")
    try:
        with zipfile.ZipFile(_DirectoryFile(read_range, size)) as archive:
            infos = sorted(archive.infolist(), key=lambda info: info.header_offset)
    except UnicodeDecodeError:
        raise BadFileError("has a member whose name is marked as UTF-8 but is not") from None
    except (zipfile.BadZipFile, NotImplementedError, OSError, struct.error):
        raise BadFileError(_DAMAGED) from None
    if not infos:
        return infos
    if any(info.volume for info in infos):
        raise BadFileError("is one part of a split ZIP file; join the parts")
    first = infos[0].header_offset
    # When a file is cut short, the directory that is found may be that of a 3MF or ZIP file inside it.
    has_unlisted_start = first > 0 and read_range(0, len(_MEMBER_SIGNATURE)) == _MEMBER_SIGNATURE
    if has_unlisted_start or first < 0 or infos[-1].header_offset >= size:
        raise BadFileError(_DAMAGED)
    return infos


def read_members(read_range: ReadRange, size: int) -> dict[str, Member]:
    """The files in a ZIP file of this size, by path."""
    infos = _directory(read_range, size)
    most_bytes = max(limits.UNPACKED_BYTES, limits.ZIP_RATIO * size)
    limits.check(sum(info.file_size for info in infos), most_bytes, "bytes when unpacked")
    stops = dict(pairwise([*(info.header_offset for info in infos), size]))
    members: dict[str, Member] = {}
    for info in infos:
        start = info.header_offset
        stop = stops[start]
        member = Member(info.file_size, info.compress_size, info.CRC, info.compress_type, start, stop, _refusal(info))
        path = _path_of(info)
        first = members.setdefault(path, member)
        if (first.size, first.crc) != (member.size, member.crc):
            members[path] = first._replace(refusal="is in its ZIP file more than once, with different contents")
    members.pop("", None)
    return members
