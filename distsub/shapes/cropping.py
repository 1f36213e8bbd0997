"""How much of a model a voxel box of a given size cuts off (thesis 6.7.1)."""

import numpy as np

from distsub.arrays import Array
from distsub.geometry.mesh import Mesh
from distsub.shapes.frames import principal_frame
from distsub.shapes.surface import normalise


def cropped_shares(mesh: Mesh, boxes: Array) -> Array:
    """Per box: the share of the area outside it, or NaN if the whole model lies within."""
    surface = normalise(mesh)
    frame = principal_frame(surface)
    positions = surface.points[:, :3] @ frame
    shares = surface.points[:, 3]
    outside = np.abs(positions).max(1)[:, None] > boxes
    # A corner may stick out of a box though no quadrature point does.
    corners = surface.vertices[np.unique(surface.faces)] @ frame
    cropped = np.abs(corners).max() > boxes
    return np.where(cropped, shares @ outside, np.nan)
