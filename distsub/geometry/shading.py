"""Depth images as pictures."""

import numpy as np

from distsub.arrays import Array, unit

THUMBNAIL = 96
_LIGHT = unit(np.array([-0.5, -0.35, 0.8]))


def shaded(height: Array) -> Array:
    """uint8 grey, lit from the upper left, of heights in pixels towards the eye. NaN is white background."""
    empty = np.isnan(height)
    down, right = np.gradient(np.where(empty, np.nanmin(height, initial=0) - len(height), height))
    normals = unit(np.stack([-down, -right, np.ones_like(down)], -1))
    light = 0.2 + 0.45 * (normals @ _LIGHT).clip(0) + 0.25 * np.sqrt(normals[..., 2])
    return np.asarray(255 * np.where(empty, 1, light), np.uint8)
