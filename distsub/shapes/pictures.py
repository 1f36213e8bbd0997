"""Shaded thumbnails, drawn on the processor."""

import numpy as np

from distsub.arrays import Array, unit
from distsub.shading import THUMBNAIL, shaded
from distsub.shapes.depth import depth_images
from distsub.shapes.mesh import Mesh
from distsub.shapes.synthetic import box
from distsub.volumes import side

_EYE = unit(np.array([0.45, 0.5, 0.75]))
_RIGHT = unit(np.cross([0, 1, 0], _EYE))
_CAMERA = np.array([np.cross(_RIGHT, _EYE), _RIGHT, _EYE])


def of_mesh(mesh: Mesh) -> Array:
    """A three-quarter view of a mesh in its principal frame."""
    seen = mesh.vertices @ _CAMERA.T
    used = seen[np.unique(mesh.faces)]
    low, high = used.min(0), used.max(0)
    reach = 0.53 * (high - low).max()
    size = 3 * THUMBNAIL
    image = depth_images(seen - (low + high) / 2, mesh.faces, np.eye(3)[None], size, reach)[0, 0, :, :size]
    return shaded(np.where(image > 0, image * size, np.nan))


def of_cells(cells: Array) -> Array:
    """The same view of the true cells of a grid."""
    cube, centres = box((0, 0, 0), (0.5, 0.5, 0.5)), np.argwhere(cells) if cells.any() else np.zeros((1, 3))
    faces = cube.faces + len(cube.vertices) * np.arange(len(centres))[:, None, None]
    return of_mesh(Mesh.checked((cube.vertices + centres[:, None]).reshape(-1, 3), faces.reshape(-1, 3)))


def of_voxels(bits: Array) -> Array:
    return of_cells(np.unpackbits(bits).reshape((side(bits),) * 3))
