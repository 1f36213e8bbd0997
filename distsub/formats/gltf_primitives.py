"""One primitive of a glTF mesh as triangles, after its morph targets and its skin have moved its vertices."""

from itertools import count, takewhile

import numpy as np

from distsub.arrays import Array
from distsub.formats import draco
from distsub.formats.gltf_data import Asset, Json, as_declared
from distsub.formats.polygons import fans, strip
from distsub.geometry.mesh import Mesh

_TRIANGLES, _STRIP, _FAN = 4, 5, 6


class Primitive:
    def __init__(self, asset: Asset, description: Json) -> None:
        self._asset = asset
        self._description = description
        self._draco_ids: dict[str, int] = {}
        if compressed := description.get("extensions", {}).get("KHR_draco_mesh_compression"):
            self._decoded = draco.decode(bytes(asset.view(compressed["bufferView"])))
            self._draco_ids = compressed["attributes"]

    def mesh(self, morph_weights: list[float], joints: Array | None) -> Mesh:
        """`joints` holds, for each joint of the skin, the 4 x 4 transform from the bind pose to the scene."""
        vertices = self._attribute("POSITION")
        for weight, target in zip(morph_weights, self._description.get("targets", []), strict=False):
            if weight and "POSITION" in target:
                vertices = vertices + weight * self._asset.accessor(target["POSITION"]).astype(np.float64)
        if joints is not None:
            vertices = self._skinned(vertices, joints)
        return Mesh.checked(vertices, self._faces(len(vertices)))

    def _attribute(self, name: str) -> Array:
        accessor = self._description["attributes"][name]
        if name not in self._draco_ids:
            return self._asset.accessor(accessor)
        stored = self._decoded.points
        if name != "POSITION":
            stored = self._decoded.get_attribute_by_unique_id(self._draco_ids[name])["data"]
        return as_declared(stored, self._asset.document["accessors"][accessor])

    def _skinned(self, vertices: Array, joints: Array) -> Array:
        """Each vertex at the weighted mean of where its joints take it."""
        moved = np.zeros(vertices.shape)
        total_weights = np.zeros(len(vertices))
        for group in takewhile(lambda number: f"JOINTS_{number}" in self._description["attributes"], count()):
            numbers = self._attribute(f"JOINTS_{group}").astype(np.int64)
            weights = self._attribute(f"WEIGHTS_{group}")
            # A slot without weight may hold any number.
            for joint, weight in zip(np.where(weights > 0, numbers, 0).T, weights.T, strict=True):
                turned = np.einsum("vij,vj->vi", joints[joint, :3, :3], vertices)
                moved += weight[:, None] * (turned + joints[joint, :3, 3])
                total_weights += weight
        is_bound = total_weights[:, None] > 0
        return np.asarray(np.divide(moved, total_weights[:, None], out=vertices.astype(np.float64), where=is_bound))

    def _faces(self, vertex_count: int) -> Array:
        if self._draco_ids and hasattr(self._decoded, "faces"):
            return np.asarray(self._decoded.faces)
        corners = np.arange(vertex_count)
        if "indices" in self._description:
            corners = self._asset.accessor(self._description["indices"])[:, 0]
        mode = self._description.get("mode", _TRIANGLES)
        if mode == _TRIANGLES:
            return corners.reshape(-1, 3)
        if mode == _STRIP:
            return strip(corners)
        if mode == _FAN:
            return fans(corners, np.array([0]), np.array([len(corners)]))
        return np.empty((0, 3), np.int32)  # points or lines
