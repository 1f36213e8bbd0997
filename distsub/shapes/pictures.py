"""Shaded thumbnails, drawn on the processor."""

import numpy as np

from distsub.arrays import Array, unit
from distsub.geometry.mesh import Mesh
from distsub.geometry.shading import THUMBNAIL, shaded
from distsub.geometry.volumes import resolution_of
from distsub.shapes.depth import depth_images
from distsub.shapes.synthetic import box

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
    return of_cells(np.unpackbits(bits).reshape((resolution_of(bits),) * 3))


def of_isosurface(volume: Array, level: float) -> Array:
    """The same view of where a volume rises above a level."""
    from scipy.ndimage import affine_transform

    size, step = THUMBNAIL, 1.25 * len(volume) / THUMBNAIL
    rays = (_CAMERA * [[1], [1], [-1]]).T * step
    offset = (len(volume) - 1) / 2 - rays.sum(1) * (size - 1) / 2
    along = affine_transform(volume, rays, offset, (size,) * 3, order=1, cval=min(volume.min(), level))
    first = (along > level).argmax(2)[..., None]
    inside, outside = (np.take_along_axis(along, at, 2)[..., 0] for at in (first, (first - 1).clip(0)))
    crossing = first[..., 0] - (inside - level) / np.maximum(inside - outside, 1e-12)
    return shaded(np.where(inside > level, size - crossing.clip(0), np.nan))


def of_slice(plane: Array, peak: float) -> Array:
    """Mid grey for zero, dark for `peak`."""
    return np.asarray(127.5 - 127 * plane.T[::-1] / peak, np.uint8)
