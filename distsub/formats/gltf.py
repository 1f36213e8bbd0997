"""glTF 2 and GLB: the default scene, at rest."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from distsub import limits
from distsub.arrays import Array, unit
from distsub.errors import BadFileError
from distsub.formats import draco
from distsub.formats.gltf_data import Asset, Json
from distsub.formats.polygons import fans, strip
from distsub.formats.scene import Contents, flatten
from distsub.geometry.mesh import Mesh

#: "scene", "node" or "mesh", and its number.
Key = tuple[str, int]
_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_IDENTITY = {"translation": [0, 0, 0], "rotation": [0, 0, 0, 1], "scale": [1, 1, 1]}


def side_files(data: bytes) -> list[str]:
    return Asset(data, {}).side_paths()


def read(data: bytes, side_files: Mapping[str, bytes] | None = None) -> Mesh:
    asset = Asset(data, side_files or {})
    root = ("scene", asset.document.get("scene", 0))
    try:
        return flatten(root, partial(_contents, asset), metres=1.0)
    except (LookupError, TypeError, ValueError) as error:
        raise BadFileError(f"is damaged glTF: {error!r}") from None


def _contents(asset: Asset, key: Key) -> Contents[Key]:
    kind, number = key
    if kind == "mesh":
        mesh = asset.document["meshes"][number]
        drawn = [each for each in mesh["primitives"] if "POSITION" in each["attributes"]]
        return Contents(meshes=[_primitive(asset, each, mesh.get("weights", [])) for each in drawn])
    if kind == "node":
        node = asset.document["nodes"][number]
        children = _placed(asset.document, node.get("children", []))
        if "mesh" in node:
            children.insert(0, (("mesh", node["mesh"]), _instances(asset, node)))
        return Contents(children=children)
    return Contents(children=_roots(asset.document, number))


def _roots(document: Json, scene: int) -> list[tuple[Key, Array]]:
    """A scene's nodes. A file without scenes shows its nodes that have no parent, or else its meshes."""
    if document.get("scenes"):
        return _placed(document, document["scenes"][scene].get("nodes", []))
    if nodes := document.get("nodes"):
        children = {child for node in nodes for child in node.get("children", [])}
        return _placed(document, [number for number in range(len(nodes)) if number not in children])
    return [(("mesh", number), np.eye(4)) for number in range(len(document.get("meshes", [])))]


def _placed(document: Json, nodes: Iterable[int]) -> list[tuple[Key, Array]]:
    return [(("node", number), _local_transform(document["nodes"][number])) for number in nodes]


def _local_transform(node: Json) -> Array:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    parts = {name: np.array([node.get(name, default)], float) for name, default in _IDENTITY.items()}
    return _compose(**parts).reshape(4, 4)


def _instances(asset: Asset, node: Json) -> Array:
    """The transforms at which a node draws its mesh."""
    accessors = node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes")
    if not accessors:
        return np.eye(4)
    count = max(asset.document["accessors"][number]["count"] for number in accessors.values())
    limits.check(count, limits.INSTANCES, "instances of one mesh")
    parts = {name: np.array([default]) for name, default in _IDENTITY.items()}
    for name in parts:
        if name.upper() in accessors:
            parts[name] = asset.accessor(accessors[name.upper()])
    return _compose(**parts)


def _compose(translation: Array, rotation: Array, scale: Array) -> Array:
    """(instance, 4, 4) from rows of translations, quaternions (x, y, z, w) and scales, which broadcast."""
    x, y, z, w = unit(rotation.astype(np.float64)).T
    zero = np.zeros_like(x)
    skew = np.array([[zero, -z, y], [z, zero, -x], [-y, x, zero]]).transpose(2, 0, 1)
    turn = np.eye(3) + 2 * w[:, None, None] * skew + 2 * skew @ skew
    linear = turn * scale[:, None]
    matrices = np.tile(np.eye(4), (max(len(linear), len(translation)), 1, 1))
    matrices[:, :3, :3] = linear
    matrices[:, :3, 3] = translation
    return matrices


def _primitive(asset: Asset, primitive: Json, morph_weights: list[float]) -> Mesh:
    if compressed := primitive.get("extensions", {}).get("KHR_draco_mesh_compression"):
        return draco.read(bytes(asset.view(compressed["bufferView"])))
    vertices = asset.accessor(primitive["attributes"]["POSITION"])
    for weight, target in zip(morph_weights, primitive.get("targets", []), strict=False):
        if weight and "POSITION" in target:
            vertices = vertices + weight * asset.accessor(target["POSITION"])
    corners = np.arange(len(vertices))
    if "indices" in primitive:
        corners = asset.accessor(primitive["indices"])[:, 0]
    return Mesh.checked(vertices, _triangles(corners, primitive.get("mode", _TRIANGLES)))


def _triangles(corners: Array, mode: int) -> Array:
    if mode == _TRIANGLES:
        return corners.reshape(-1, 3)
    if mode == _STRIP:
        return strip(corners)
    if mode == _FAN:
        return fans(corners, np.array([0]), np.array([len(corners)]))
    return np.empty((0, 3), np.int32)  # points or lines
