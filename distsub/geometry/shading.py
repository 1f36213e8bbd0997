"""Depth images as pictures."""

import numpy as np

from distsub.arrays import Array, unit

#: A thumbnail's width and height, in pixels.
THUMBNAIL = 96
#: Towards the lamp: down the rows, along the columns, and to the eye.
_LIGHT = unit(np.array([-0.5, -0.35, 0.8]))
#: Light from all round, from the lamp and from the eye. They add up to under one, so no surface is background white.
_AMBIENT = 0.2
_LAMP = 0.45
_HEADLIGHT = 0.25


def shaded(height: Array) -> Array:
    """uint8 grey, lit from the upper left, of heights in pixels towards the eye. NaN is white background."""
    empty = np.isnan(height)
    backdrop = np.nanmin(height, initial=0) - len(height)  # far behind, which draws a dark outline
    down, right = np.gradient(np.where(empty, backdrop, height))
    normals = unit(np.stack([-down, -right, np.ones_like(down)], -1))
    light = _AMBIENT + _LAMP * (normals @ _LIGHT).clip(0) + _HEADLIGHT * np.sqrt(normals[..., 2])
    return np.asarray(255 * np.where(empty, 1, light), np.uint8)
