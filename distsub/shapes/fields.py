"""From a mesh to all of its stored fields."""

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.geometry.mesh import Mesh, affine
from distsub.shapes.contour import contour_field
from distsub.shapes.frames import principal_frame, rectilinear_frame
from distsub.shapes.local import local_field
from distsub.shapes.orientation import orientation_field
from distsub.shapes.surface import Surface, normalise
from distsub.shapes.voxels import voxelise

#: Fields are kept as whole numbers up to this. On PSB train, scores hold down to 15.
LEVELS = 55


def _quantised(field: Array) -> Array:
    """With the peak at LEVELS. The power 3/4 tames peaks a little beyond the square root that fields have."""
    peak = max(field.max(), 1e-12)
    root = np.sqrt(field)
    tamed = root * np.sqrt(root)
    return np.asarray(tamed * np.float32(LEVELS / peak**0.75) + 0.5, np.uint8)


def _signed_bytes(field: Array) -> Array:
    peak = max(np.abs(field).max(), 1e-12)
    return np.rint(field * (127 / peak)).astype(np.int8)


def _extent(vertices: Array, faces: Array) -> Array:
    """The length along each axis, without the stray vertices that no face uses."""
    used = np.zeros(len(vertices), bool)
    used[faces] = True
    lengths: Array = np.ptp(vertices.T.compress(used, axis=1), axis=1)
    return lengths


def _spread(surface: Surface) -> Array:
    """The standard deviation along each principal axis, largest first."""
    variances = np.linalg.eigvalsh(surface.covariance)[::-1]
    return np.asarray(np.sqrt(variances.clip(0)))


def describe_mesh(mesh: Mesh, resolution: int, box: float) -> Arrays:
    surface = normalise(mesh)
    principal = principal_frame(surface)
    frames = (principal, rectilinear_frame(surface))
    aligned = surface.vertices @ principal
    return {
        "occupancy": np.packbits(voxelise(aligned, surface.faces, resolution, box)),
        "contour": np.stack([_quantised(contour_field(surface, frame)) for frame in frames]),
        "orientation": np.stack([_quantised(orientation_field(surface, frame)) for frame in frames]),
        "local": _signed_bytes(local_field(surface, principal)),
        "transform": affine(principal.T / surface.radius, -surface.centre @ principal / surface.radius),
        "extent": _extent(aligned, surface.faces) * surface.radius,
        "spread": _spread(surface),
        "radius": np.array(surface.radius),
        "unit": np.array(mesh.metres or np.nan),
    }
