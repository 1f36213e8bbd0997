"""glTF 2 and GLB: the default scene, at rest."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from distsub import limits
from distsub.arrays import Array
from distsub.formats.gltf_data import Asset, Json
from distsub.formats.gltf_nodes import IDENTITY, compose, local_transform, parentless, world_transforms
from distsub.formats.gltf_primitives import Primitive
from distsub.formats.scene import Contents, flatten
from distsub.geometry.mesh import Mesh

#: "scene", "node" or "mesh", and its number.
Key = tuple[str, int]


def side_files(data: bytes) -> list[str]:
    return Asset(data, {}).side_paths()


def read(data: bytes, side_files: Mapping[str, bytes] | None = None) -> Mesh:
    asset = Asset(data, side_files or {})
    return flatten(("scene", asset.document.get("scene", 0)), _Graph(asset).contents, metres=1.0)


class _Graph:
    def __init__(self, asset: Asset) -> None:
        self.asset = asset
        self.nodes: list[Json] = asset.document.get("nodes", [])
        self.meshes: list[Json] = asset.document.get("meshes", [])

    def contents(self, key: Key) -> Contents[Key]:
        kind, number = key
        if kind == "scene":
            return self._scene(number)
        if kind == "node":
            return self._node(self.nodes[number])
        return Contents(meshes=self._primitives({"mesh": number}))

    def _scene(self, number: int) -> Contents[Key]:
        """A file without scenes shows its nodes that have no parent, or else its meshes."""
        if scenes := self.asset.document.get("scenes"):
            roots = scenes[number].get("nodes", [])
        elif self.nodes:
            roots = parentless(self.nodes)
        else:
            return Contents(children=[(("mesh", mesh), np.eye(4)) for mesh in range(len(self.meshes))])
        return Contents(self._skinned_meshes(roots), self._placed(roots))

    def _node(self, node: Json) -> Contents[Key]:
        children = self._placed(node.get("children", []))
        if "mesh" not in node or self._is_skinned(node):
            return Contents(children=children)
        if "weights" in node:  # its own morph weights, so it cannot share the mesh with other nodes
            return Contents(self._primitives(node), children)
        return Contents(children=[(("mesh", node["mesh"]), self._instances(node)), *children])

    def _placed(self, numbers: Iterable[int]) -> list[tuple[Key, Array]]:
        return [(("node", number), local_transform(self.nodes[number])) for number in numbers]

    def _instances(self, node: Json) -> Array:
        """The transforms at which a node draws its mesh."""
        accessors = node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes")
        if not accessors:
            return np.eye(4)
        count = max(self.asset.document["accessors"][number]["count"] for number in accessors.values())
        limits.check(count, limits.INSTANCES, "instances of one mesh")
        parts = {name: np.array([default]) for name, default in IDENTITY.items()}
        for name in parts:
            if name.upper() in accessors:
                parts[name] = self.asset.accessor(accessors[name.upper()])
        return compose(**parts)

    def _primitives(self, node: Json, joints: Array | None = None) -> Iterator[Mesh]:
        mesh = self.meshes[node["mesh"]]
        morph_weights = node.get("weights") or mesh.get("weights", [])
        for description in mesh["primitives"]:
            if "POSITION" in description["attributes"]:
                yield Primitive(self.asset, description).mesh(morph_weights, joints)

    def _is_skinned(self, node: Json) -> bool:
        if "skin" not in node or "mesh" not in node:
            return False
        return any("JOINTS_0" in each["attributes"] for each in self.meshes[node["mesh"]]["primitives"])

    def _skinned_meshes(self, roots: list[int]) -> Iterator[Mesh]:
        """These belong to the scene itself: their joints place them, and their own nodes' transforms do not count."""
        if not any(map(self._is_skinned, self.nodes)):
            return
        for number in sorted(world_transforms(self.nodes, roots)):
            node = self.nodes[number]
            if self._is_skinned(node):
                yield from self._primitives(node, self._joints(self.asset.document["skins"][node["skin"]]))

    def _joints(self, skin: Json) -> Array:
        """(joint, 4, 4): from the bind pose to the scene."""
        to_scene = np.array([self._world_transforms[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" not in skin:
            return to_scene
        by_column = self.asset.accessor(skin["inverseBindMatrices"])[: len(to_scene)].reshape(-1, 4, 4)
        return np.asarray(to_scene @ by_column.swapaxes(1, 2))

    @cached_property
    def _world_transforms(self) -> dict[int, Array]:
        return world_transforms(self.nodes, parentless(self.nodes))
