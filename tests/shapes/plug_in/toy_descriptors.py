"""A package of descriptors for the tests: two good ones, and some with a fault."""

import numpy as np

import distsub


def radii(mesh):
    distances = np.linalg.norm(mesh.triangles_center, axis=1)
    return np.histogram(distances, 16, (0, 3), weights=mesh.area_faces)[0]


def area_by_cell(mesh):
    """Gaussian cells, so that a face on the border of two does not jump between them."""
    weights = np.exp(-2 * (mesh.triangles_center[..., None] - np.linspace(-1.5, 1.5, 6)) ** 2)
    return np.einsum("f,fx,fy,fz->xyz", mesh.area_faces / mesh.area, *weights.swapaxes(0, 1))


def fussy(mesh):
    if len(mesh.faces) == 12:
        raise ValueError("no boxes")
    return radii(mesh)


def ragged(mesh):
    return mesh.area_faces


cells = distsub.Descriptor(area_by_cell, pose=distsub.pose_volume, revision=1)
backwards = distsub.Descriptor(area_by_cell, pose=lambda field, matrix: distsub.pose_volume(field, matrix.T))
