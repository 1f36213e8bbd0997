"""Shaded thumbnails, drawn on the processor."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, unit
from distsub.geometry.mesh import Mesh
from distsub.geometry.shading import THUMBNAIL, shaded
from distsub.geometry.volumes import resolution_of
from distsub.shapes.depth import depth_images
from distsub.shapes.surface import with_faces
from distsub.shapes.synthetic import box

EYE = unit(np.array([0.45, 0.5, 0.75]))
_RIGHT = unit(np.cross([0, 1, 0], EYE))
#: Its rows point down the image, along it and at the eye.
_CAMERA = np.array([np.cross(_RIGHT, EYE), _RIGHT, EYE])
_PIXELS = 3 * THUMBNAIL


@dataclass(frozen=True)
class View:
    """A three-quarter view that a mesh fills."""

    heights: Array  #: towards the eye, in pixels; NaN where there is nothing
    centre: Array  #: of the cube that is seen, along the camera's axes
    pixel: float  #: the size of one

    @classmethod
    def of(cls, mesh: Mesh) -> "View":
        seen = mesh.vertices @ _CAMERA.T
        used = seen[np.unique(mesh.faces)]
        centre = (used.min(0) + used.max(0)) / 2
        reach = 0.53 * np.ptp(used, axis=0).max()
        nearness = depth_images(seen - centre, mesh.faces, np.eye(3)[None], _PIXELS, reach)[0, 0, :, :_PIXELS]
        return cls(np.where(nearness > 0, nearness * _PIXELS, np.nan), centre, 2 * reach / _PIXELS)

    def shaded(self) -> Array:
        return shaded(self.heights)

    def points_at(self, rows: Array, columns: Array) -> Array:
        """The points of the mesh that these pixels show."""
        pixels = np.column_stack([rows + 0.5, columns + 0.5, self.heights[rows, columns]])
        points: Array = ((pixels - _PIXELS / 2) * self.pixel + self.centre) @ _CAMERA
        return points

    def pixel_of(self, point: Array) -> Array:
        """Its row and column."""
        position: Array = (_CAMERA @ point - self.centre) / self.pixel + (_PIXELS - 1) / 2
        return position[:2]


def of_mesh(mesh: Mesh) -> Array:
    return View.of(mesh).shaded()


def of_model(mesh: Mesh, transform: Array) -> Array:
    """A file's mesh in its principal frame."""
    return of_mesh(_unmirrored(with_faces(mesh).transformed(transform), transform))


def of_voxels(bits: Array, transform: Array) -> Array:
    """The stored voxels, which are in the principal frame already."""
    cells = np.unpackbits(bits).reshape((resolution_of(bits),) * 3)
    return of_mesh(_unmirrored(_cubes(cells), transform))


def _unmirrored(mesh: Mesh, transform: Array) -> Mesh:
    """A principal frame may be a reflection, in which a left part would look like a right one."""
    if np.linalg.slogdet(transform).sign > 0:
        return mesh
    return Mesh(mesh.vertices * [-1, 1, 1], mesh.faces)


def _cubes(cells: Array) -> Mesh:
    cube = box((0, 0, 0), (0.5, 0.5, 0.5))
    centres = np.argwhere(cells) if cells.any() else np.zeros((1, 3))
    vertices = cube.vertices + centres[:, None]
    faces = cube.faces + len(cube.vertices) * np.arange(len(centres))[:, None, None]
    return Mesh.checked(vertices.reshape(-1, 3), faces.reshape(-1, 3))


def of_isosurface(volume: Array, level: float) -> Array:
    """The same view of where a volume rises above a level."""
    from scipy.ndimage import affine_transform

    size = THUMBNAIL
    step = 1.25 * len(volume) / size
    rays = (_CAMERA * [[1], [1], [-1]]).T * step
    offset = (len(volume) - 1) / 2 - rays.sum(1) * (size - 1) / 2
    along = affine_transform(volume, rays, offset, (size,) * 3, order=1, cval=min(volume.min(), level))
    first = (along > level).argmax(2)[..., None]
    inside = np.take_along_axis(along, first, 2)[..., 0]
    outside = np.take_along_axis(along, (first - 1).clip(0), 2)[..., 0]
    crossing = first[..., 0] - (inside - level) / np.maximum(inside - outside, 1e-12)
    return shaded(np.where(inside > level, size - crossing.clip(0), np.nan))


def of_slice(plane: Array, peak: float) -> Array:
    """Mid grey for zero, dark for `peak`."""
    return np.asarray(127.5 - 127 * plane.T[::-1] / peak, np.uint8)
