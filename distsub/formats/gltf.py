"""glTF 2 and GLB: the default scene, at rest."""

import base64
import json
import struct
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import unquote

import numpy as np

from distsub import limits
from distsub.arrays import Array, unit
from distsub.errors import BadFileError
from distsub.formats import draco
from distsub.formats.polygons import fans, strip
from distsub.formats.scene import Contents, flatten
from distsub.geometry.mesh import Mesh

Json = dict[str, Any]
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4}
_TRIANGLES, _STRIP, _FAN = 4, 5, 6


def _split(data: bytes) -> tuple[Json, bytes]:
    """The JSON document, and a GLB's binary chunk."""
    binary = b""
    if data.startswith(b"glTF"):
        version, total, length = struct.unpack("<III", data[4:16].ljust(12, b"\xff"))
        if len(data) < total:
            raise BadFileError(f"is cut short: it has {len(data):,} of {total:,} bytes")
        if version != 2:
            raise BadFileError(f"is glTF {version}; only version 2 is supported")
        data, binary = data[20 : 20 + length], data[28 + length : total]
    try:
        document = json.loads(data)
        version = document["asset"]["version"]
    except (ValueError, KeyError, TypeError) as error:
        raise BadFileError(f"is cut short or is not glTF: {error}") from None
    if not str(version).startswith("2"):
        raise BadFileError(f"is glTF {version}; only version 2 is supported")
    if any("meshopt" in name for name in document.get("extensionsRequired", [])):
        raise BadFileError("uses meshopt compression, which is not supported; export it without")
    return document, binary


def side_files(data: bytes) -> list[str]:
    uris = [buffer["uri"] for buffer in _split(data)[0].get("buffers", []) if "uri" in buffer]
    return sorted({unquote(uri) for uri in uris if not uri.startswith("data:")})


def _compose(translations: Array, rotations: Array, scales: Array) -> Array:
    """(copy, 4, 4) from rows of translations, quaternions (x, y, z, w) and scales, which broadcast."""
    x, y, z, w = unit(rotations.astype(np.float64)).T
    skew = np.array([[0 * x, -z, y], [z, 0 * x, -x], [-y, x, 0 * x]]).transpose(2, 0, 1)
    linear = (np.eye(3) + 2 * w[:, None, None] * skew + 2 * skew @ skew) * scales[:, None]
    matrices = np.tile(np.eye(4), (max(len(linear), len(translations)), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = linear, translations
    return matrices


class _Asset:
    def __init__(self, data: bytes, sides: Mapping[str, bytes]) -> None:
        self.document, self.binary = _split(data)
        self.sides = sides
        self.buffer = cache(self._buffer)

    def _buffer(self, number: int) -> memoryview:
        uri = self.document["buffers"][number].get("uri")
        if uri is None:
            return memoryview(self.binary)
        inline = uri.startswith("data:")
        return memoryview(base64.b64decode(uri.partition(",")[2]) if inline else self.sides[unquote(uri)])

    def view(self, number: int) -> memoryview:
        view = self.document["bufferViews"][number]
        data = self.buffer(view["buffer"])[view.get("byteOffset", 0) :][: view["byteLength"]]
        if len(data) < view["byteLength"]:
            raise BadFileError(f"is cut short: buffer {view['buffer']} ends before its data does")
        return data

    def _items(self, where: Json, component: int, count: int, width: int) -> Array:
        dtype = np.dtype(_COMPONENTS[component])
        if "bufferView" not in where:
            return np.zeros((count, width), dtype)
        stride = self.document["bufferViews"][where["bufferView"]].get("byteStride") or width * dtype.itemsize
        data = self.view(where["bufferView"])
        return np.ndarray((count, width), dtype, data, where.get("byteOffset", 0), (stride, dtype.itemsize))

    def accessor(self, number: int) -> Array:
        accessor = self.document["accessors"][number]
        limits.check(accessor["count"], limits.VERTICES, "items in one accessor")
        component, width = accessor["componentType"], _WIDTHS[accessor["type"]]
        items = self._items(accessor, component, accessor["count"], width)
        if sparse := accessor.get("sparse"):
            where = self._items(sparse["indices"], sparse["indices"]["componentType"], sparse["count"], 1)
            items = items.copy()
            items[where[:, 0]] = self._items(sparse["values"], component, sparse["count"], width)
        return np.maximum(items / np.iinfo(items.dtype).max, -1) if accessor.get("normalized") else items

    def primitive(self, primitive: Json, weights: list[float]) -> Mesh:
        if packed := primitive.get("extensions", {}).get("KHR_draco_mesh_compression"):
            return draco.read(bytes(self.view(packed["bufferView"])))
        vertices = self.accessor(primitive["attributes"]["POSITION"])
        for weight, target in zip(weights, primitive.get("targets", []), strict=False):
            if weight and "POSITION" in target:
                vertices = vertices + weight * self.accessor(target["POSITION"])
        indexed = "indices" in primitive
        corners = self.accessor(primitive["indices"])[:, 0] if indexed else np.arange(len(vertices))
        mode = primitive.get("mode", _TRIANGLES)
        if mode == _FAN:
            return Mesh.checked(vertices, fans(corners, np.array([0]), np.array([len(corners)])))
        faces = strip(corners) if mode == _STRIP else corners if mode == _TRIANGLES else corners[:0]
        return Mesh.checked(vertices, faces.reshape(-1, 3))

    def placement(self, number: int) -> tuple[tuple[str, int], Array]:
        node = self.document["nodes"][number]
        if "matrix" in node:
            return ("node", number), np.array(node["matrix"], float).reshape(4, 4).T
        parts = {"translation": [0, 0, 0], "rotation": [0, 0, 0, 1], "scale": [1, 1, 1]}
        return ("node", number), _compose(*(np.array([node.get(*part)], float) for part in parts.items()))

    def copies(self, node: Json) -> Array:
        given = node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes")
        if not given:
            return np.eye(4)
        counts = (self.document["accessors"][number]["count"] for number in given.values())
        limits.check(max(counts), limits.INSTANCES, "instances of one mesh")
        parts = {"TRANSLATION": [0, 0, 0], "ROTATION": [0, 0, 0, 1], "SCALE": [1, 1, 1]}
        return _compose(
            *(self.accessor(given[name]) if name in given else np.array([rest]) for name, rest in parts.items())
        )

    def contents(self, key: tuple[str, int]) -> Contents[tuple[str, int]]:
        kind, number = key
        nodes = self.document.get("nodes", [])
        if kind == "mesh":
            mesh = self.document["meshes"][number]
            drawn = (each for each in mesh["primitives"] if "POSITION" in each["attributes"])
            return (self.primitive(each, mesh.get("weights", [])) for each in drawn), []
        if kind == "node":
            node = nodes[number]
            own = [(("mesh", node["mesh"]), self.copies(node))] if "mesh" in node else []
            return [], own + [self.placement(child) for child in node.get("children", [])]
        if scenes := self.document.get("scenes"):
            return [], map(self.placement, scenes[number].get("nodes", []))
        if nodes:
            children = {child for node in nodes for child in node.get("children", [])}
            return [], (self.placement(at) for at in range(len(nodes)) if at not in children)
        return [], ((("mesh", at), np.eye(4)) for at in range(len(self.document.get("meshes", []))))


def read(data: bytes, sides: Mapping[str, bytes] | None = None) -> Mesh:
    asset = _Asset(data, sides or {})
    try:
        return flatten(("scene", asset.document.get("scene", 0)), asset.contents, metres=1.0)
    except (LookupError, TypeError, ValueError) as error:
        raise BadFileError(f"is damaged glTF: {error!r}") from None
