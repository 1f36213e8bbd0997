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
    reach = np.abs(surface.points[:, :3] @ frame).max(1)
    furthest = np.abs(surface.vertices[np.unique(surface.faces)] @ frame).max()
    return np.where(furthest > boxes, surface.points[:, 3] @ (reach[:, None] > boxes), np.nan)
