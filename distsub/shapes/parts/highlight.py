"""A picture of a file with some of its faces in colour."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from distsub.arrays import Array
from distsub.geometry.mesh import Mesh, affine
from distsub.shapes.pictures import View

_TINT = np.array([1.3, 0.62, 0.1])
#: The rest of the model keeps this share of its contrast.
_FADED = 0.65
#: A part that covers less than this share of the picture gets a halo, so many pixels wide, around so many corners.
_SMALL = 0.01
_HALO = 7
_HALO_CORNERS = 500
_HALO_COLOUR = (255, 200, 120)


def _in_frame_of(mesh: Mesh, faces: Array) -> Mesh:
    """These faces, and one without area at each vertex, so that their view is framed as the whole mesh's is."""
    points = np.unique(mesh.faces)[:, None].repeat(3, axis=1)
    return Mesh(mesh.vertices, np.concatenate([mesh.faces[faces], points]))


def _halo(view: View, corners: Array) -> Array:
    """By the corners, since a part may be too small to cover any pixel."""
    some = corners[:: len(corners) // _HALO_CORNERS + 1]
    rows, columns = np.rint([view.pixel_of(corner) for corner in some]).astype(int).T
    is_bare = np.ones(view.heights.shape, bool)
    is_bare[rows, columns] = False
    return np.asarray(distance_transform_edt(is_bare) <= _HALO)


def highlighted(mesh: Mesh, transform: Array, faces: Array) -> Array:
    """The faces show through whatever lies before them, since a part may be deep inside an assembly."""
    unmirror = affine(np.diag([np.linalg.slogdet(transform).sign, 1, 1]))
    posed = mesh.transformed(unmirror @ transform)
    picture = np.repeat(255 - _FADED * (255 - View.of(posed).shaded()[..., None]), 3, axis=2)
    view = View.of(_in_frame_of(posed, faces))
    is_part = ~np.isnan(view.heights)
    if is_part.mean() < _SMALL:
        picture[_halo(view, posed.vertices[posed.faces[faces, 0]])] = _HALO_COLOUR
    picture[is_part] = np.minimum(view.shaded()[is_part, None] * _TINT, 255)
    return picture.astype(np.uint8)
