"""The grid on which registered faces are sampled: millimetres, the nose tip at the origin, y up, z to the viewer."""

from functools import cache

import numpy as np

from distsub.arrays import Array, unit

PITCH, ROWS, COLUMNS = 2.0, 96, 80
TOP = 96.0
X, Y = np.meshgrid((np.arange(COLUMNS) - (COLUMNS - 1) / 2) * PITCH, TOP - np.arange(ROWS) * PITCH)
#: The crop: an oval from the brow to the chin.
INSIDE = np.abs(X / 64) ** 2.5 + np.abs((Y - 5) / 82) ** 2.5 < 1


@cache
def _blur(size: int, sigma: float) -> Array:
    weights = np.exp(-0.5 * ((np.arange(size) - np.arange(size)[:, None]) / sigma) ** 2)
    return np.asarray(np.where(weights > 1e-9, weights, 0) / weights.sum(1, keepdims=True), np.float32)


def blurred(images: Array, sigma: float) -> Array:
    """A Gaussian blur of the last two axes, with `sigma` in pixels."""
    smooth: Array = _blur(images.shape[-2], sigma) @ images @ _blur(images.shape[-1], sigma).T
    return smooth


def sampled(image: Array, x: Array, y: Array) -> Array:
    """An image of the grid, interpolated at positions in millimetres."""
    row, column = ((TOP - y) / PITCH).clip(0, ROWS - 1.001), (x / PITCH + (COLUMNS - 1) / 2).clip(0, COLUMNS - 1.001)
    i, j = row.astype(np.intp), column.astype(np.intp)
    down, right, flat, at = row - i, column - j, image.ravel(), i * COLUMNS + j
    upper = flat[at] + right * (flat[at + 1] - flat[at])
    values: Array = upper + down * (flat[at + COLUMNS] + right * (flat[at + COLUMNS + 1] - flat[at + COLUMNS]) - upper)
    return values


def slopes(depth: Array) -> tuple[Array, Array]:
    """dz/dx and dz/dy over the last two axes."""
    down, right = np.gradient(depth, PITCH, axis=(-2, -1))
    return right, -down


def normals(depth: Array) -> Array:
    along_x, along_y = slopes(depth)
    vectors: Array = np.stack([-along_x, -along_y, np.ones_like(depth)], -1)
    return unit(vectors)
