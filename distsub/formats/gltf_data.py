"""The lower half of glTF 2 and GLB: the JSON document, and the arrays that its accessors find in its buffers."""

import base64
import json
import re
import struct
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import unquote

import numpy as np

from distsub import limits
from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.failures import needs_extra

Json = dict[str, Any]
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_MESHOPT = ("EXT_meshopt_compression", "KHR_meshopt_compression")
_READ_EXTENSIONS = (*_MESHOPT, "KHR_draco_mesh_compression", "KHR_mesh_quantization", "EXT_mesh_gpu_instancing")
#: Words in the names of extensions that leave the shape alone.
_HARMLESS_EXTENSIONS = re.compile("material|textur|image|light|technique|animation|audio|physics|interactiv|xmp|_RTC")
_GLB_HEADER = struct.Struct("<4xII")  # after the magic word: the version, and the length of the file
_CHUNK_HEADER = struct.Struct("<I4x")  # the length of the chunk, before its type


class Asset:
    """One glTF file with its side files."""

    def __init__(self, data: bytes, side_files: Mapping[str, bytes]) -> None:
        self._binary_chunk = b""
        if data.startswith(b"glTF"):
            data, self._binary_chunk = _glb_chunks(data)
        self.document = _parse_document(data)
        self._side_files = side_files
        self._buffer = cache(self._read_buffer)
        self.view = cache(self._read_view)

    def side_paths(self) -> list[str]:
        needed = [buffer for buffer in self.document.get("buffers", []) if not self._meshopt(buffer).get("fallback")]
        uris = [buffer["uri"] for buffer in needed if "uri" in buffer]
        return sorted({unquote(uri) for uri in uris if not uri.startswith("data:")})

    def accessor(self, number: int) -> Array:
        """(item, component), with its sparse values in place."""
        accessor = self.document["accessors"][number]
        limits.check(accessor["count"], limits.VERTICES, "items in one accessor")
        component = accessor["componentType"]
        width = _WIDTHS[accessor["type"]]
        items = self._items(accessor, component, accessor["count"], width)
        if sparse := accessor.get("sparse"):
            positions = self._items(sparse["indices"], sparse["indices"]["componentType"], sparse["count"], 1)
            items = items.copy()
            items[positions[:, 0]] = self._items(sparse["values"], component, sparse["count"], width)
        return as_declared(items, accessor)

    def _read_view(self, number: int) -> memoryview:
        view = self.document["bufferViews"][number]
        if compressed := self._meshopt(view):
            return _decode_meshopt(self._slice(compressed), compressed)
        return self._slice(view)

    def _meshopt(self, owner: Json) -> Json:
        """What a buffer or view says about meshopt. A file that does not require it holds the plain data too."""
        for name in _MESHOPT:
            if name in self.document.get("extensionsRequired", []):
                return dict(owner.get("extensions", {}).get(name, {}))
        return {}

    def _slice(self, view: Json) -> memoryview:
        start = view.get("byteOffset", 0)
        data = self._buffer(view["buffer"])[start : start + view["byteLength"]]
        if len(data) < view["byteLength"]:
            raise BadFileError(f"is cut short: buffer {view['buffer']} ends before its data does")
        return data

    def _items(self, source: Json, component: int, count: int, width: int) -> Array:
        dtype = np.dtype(_COMPONENTS[component])
        if "bufferView" not in source:
            return np.zeros((count, width), dtype)
        number = source["bufferView"]
        stride = self.document["bufferViews"][number].get("byteStride") or width * dtype.itemsize
        start = source.get("byteOffset", 0)
        return np.ndarray((count, width), dtype, self.view(number), start, (stride, dtype.itemsize))

    def _read_buffer(self, number: int) -> memoryview:
        uri = self.document["buffers"][number].get("uri")
        if uri is None:
            return memoryview(self._binary_chunk)
        if uri.startswith("data:"):
            return memoryview(base64.b64decode(uri.partition(",")[2]))
        if unquote(uri) not in self._side_files:
            raise BadFileError(f"needs its side file {unquote(uri)}")
        return memoryview(self._side_files[unquote(uri)])


def as_declared(items: Array, accessor: Json) -> Array:
    """The values that an accessor's stored numbers stand for."""
    dtype = np.dtype(_COMPONENTS[accessor["componentType"]])
    if not accessor.get("normalized") or dtype.kind == "f":
        return items
    return np.asarray(np.maximum(items.astype(np.float64) / np.iinfo(dtype).max, -1))


def _decode_meshopt(data: memoryview, layout: Json) -> memoryview:
    with needs_extra("meshopt", "meshopt compression"):
        import meshopt
    count = layout["count"]
    stride = layout["byteStride"]
    limits.check(count * stride, limits.UNPACKED_BYTES, "bytes when unpacked")
    try:
        items = meshopt.decode_gltf_buffer(bytes(data), count, stride, layout["mode"], layout.get("filter"))
    except (RuntimeError, ValueError) as error:
        raise BadFileError(f"has meshopt data that is cut short or damaged: {error}") from None
    return memoryview(items).cast("B")


def _glb_chunks(data: bytes) -> tuple[bytes, bytes]:
    """The JSON chunk and the binary chunk."""
    text_start = _GLB_HEADER.size + _CHUNK_HEADER.size
    if len(data) < text_start:
        raise BadFileError("is cut short: its header does not end")
    version, file_length = _GLB_HEADER.unpack_from(data)
    if len(data) < file_length:
        raise BadFileError(f"is cut short: it has {len(data):,} of {file_length:,} bytes")
    _check_version(version)
    (text_length,) = _CHUNK_HEADER.unpack_from(data, _GLB_HEADER.size)
    text_end = text_start + text_length
    return data[text_start:text_end], data[text_end + _CHUNK_HEADER.size : file_length]


def _parse_document(text: bytes) -> Json:
    try:
        document: Json = json.loads(text)
    except ValueError as error:
        raise BadFileError(f"is cut short or is not glTF: {error}") from None
    if "asset" not in document:
        raise BadFileError("is JSON but not glTF: it has no 'asset'")
    _check_version(document["asset"]["version"])
    for name in document.get("extensionsRequired", []):
        if name not in _READ_EXTENSIONS and not _HARMLESS_EXTENSIONS.search(name):
            raise BadFileError(f"requires a glTF extension that is not supported ({name}); export it without")
    return document


def _check_version(version: object) -> None:
    if not str(version).startswith("2"):
        raise BadFileError(f"is glTF {version}; only version 2 is supported")
