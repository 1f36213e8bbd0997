"""The grid on which registered faces are sampled: millimetres, the nose tip at the origin, y up, z to the viewer."""

from functools import cache

import numpy as np

from distsub.arrays import Array, unit

#: Millimetres from one pixel to the next.
PITCH = 2.0
ROWS = 96
COLUMNS = 80
#: The y of the first row.
TOP = 96.0
_MIDDLE_COLUMN = (COLUMNS - 1) / 2
X, Y = np.meshgrid((np.arange(COLUMNS) - _MIDDLE_COLUMN) * PITCH, TOP - np.arange(ROWS) * PITCH)
#: The crop: an oval from the brow to the chin.
INSIDE = np.abs(X / 64) ** 2.5 + np.abs((Y - 5) / 82) ** 2.5 < 1


@cache
def _blur(size: int, sigma: float) -> Array:
    """A Gaussian blur as a matrix, whose rows add up to one even at the border."""
    offsets = np.arange(size) - np.arange(size)[:, None]
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    without_tails = np.where(weights > 1e-9, weights, 0)  # denormal numbers would slow every product
    return np.asarray(without_tails / weights.sum(1, keepdims=True), np.float32)


def blurred(images: Array, sigma: float) -> Array:
    """A Gaussian blur of the last two axes, with `sigma` in pixels."""
    smooth: Array = _blur(images.shape[-2], sigma) @ images @ _blur(images.shape[-1], sigma).T
    return smooth


def row_and_column(x: Array, y: Array) -> tuple[Array, Array]:
    """Where positions in millimetres lie on the grid, in fractions of a pixel."""
    return (TOP - y) / PITCH, x / PITCH + _MIDDLE_COLUMN


def _between(start: Array, end: Array, share: Array) -> Array:
    value: Array = start + share * (end - start)
    return value


def sampled(image: Array, x: Array, y: Array) -> Array:
    """An image of the grid, interpolated at positions in millimetres. Beyond the grid its border goes on."""
    row, column = row_and_column(x, y)
    # Just short of the last row and column, so that a next one always exists.
    row = row.clip(0, ROWS - 1.001)
    column = column.clip(0, COLUMNS - 1.001)
    top = row.astype(np.intp)
    left = column.astype(np.intp)
    pixels = image.ravel()
    at = top * COLUMNS + left
    rightwards = column - left
    upper = _between(pixels[at], pixels[at + 1], rightwards)
    lower = _between(pixels[at + COLUMNS], pixels[at + COLUMNS + 1], rightwards)
    return _between(upper, lower, row - top)


def slopes(depth: Array) -> tuple[Array, Array]:
    """dz/dx and dz/dy over the last two axes."""
    down, right = np.gradient(depth, PITCH, axis=(-2, -1))
    return right, -down


def normals(depth: Array) -> Array:
    along_x, along_y = slopes(depth)
    vectors: Array = np.stack([-along_x, -along_y, np.ones_like(depth)], -1)
    return unit(vectors)
