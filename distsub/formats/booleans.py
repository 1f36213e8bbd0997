"""One solid cut out of another, by Manifold."""

import manifold3d
import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.geometry.mesh import Mesh


def subtract(solid: Mesh, negative: Mesh) -> Mesh:
    if not _boxes_overlap(solid, negative):
        return solid
    try:
        rest = (_manifold(solid) - _manifold(negative)).to_mesh64()
    except manifold3d.ManifoldError:
        raise BadFileError(
            "has a negative part that cannot be subtracted, because it or its object is not watertight; "
            "repair the mesh in the slicer"
        ) from None
    return Mesh.checked(rest.vert_properties, rest.tri_verts)


def _boxes_overlap(first: Mesh, second: Mesh) -> bool:
    if not len(first.faces) or not len(second.faces):
        return False
    low = np.maximum(first.vertices.min(0), second.vertices.min(0))
    high = np.minimum(first.vertices.max(0), second.vertices.max(0))
    return bool((low <= high).all())


def _manifold(mesh: Mesh) -> manifold3d.Manifold:
    solid = _welded(mesh.vertices, mesh.faces)
    if solid.volume() < 0:  # a mirroring transform has turned it inside out
        return _welded(mesh.vertices, mesh.faces[:, ::-1])
    return solid


def _welded(vertices: Array, faces: Array) -> manifold3d.Manifold:
    return manifold3d.Manifold(manifold3d.Mesh64(vertices, faces.astype(np.uint64, order="C")).merge())
