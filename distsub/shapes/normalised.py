"""Our meshes as users get them: as trimesh's, in the file's coordinates or in the frame that fields are taken in."""

import numpy as np
from trimesh import PointCloud, Trimesh

from distsub.geometry.mesh import Mesh
from distsub.shapes.frames import principal_frame
from distsub.shapes.surface import normalise


def for_users(mesh: Mesh, normalised: bool) -> Trimesh | PointCloud:
    if normalised:
        return normalised_trimesh(mesh)
    if not len(mesh.faces):
        return PointCloud(mesh.vertices[np.isfinite(mesh.vertices).all(1)])  # type: ignore[no-untyped-call]
    return Trimesh(mesh.vertices, mesh.faces, process=False)


def normalised_trimesh(mesh: Mesh) -> Trimesh:
    """Centred, of mean radius one and in its principal frame, with no stray vertex and no face without area."""
    surface = normalise(mesh)
    frame = principal_frame(surface)
    used, corners = np.unique(surface.faces, return_inverse=True)
    faces = corners.reshape(-1, 3)
    if np.linalg.det(frame) < 0:  # a mirroring frame would turn the surface inside out
        faces = faces[:, ::-1]
    return Trimesh(surface.vertices[used] @ frame, faces, process=False)
