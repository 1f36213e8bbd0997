"""The contour field: which way depth falls off, cell by cell, in views from a cube's 6 faces and 12 edges."""

import numpy as np

from distsub.arrays import Array, Number
from distsub.kernels.jit import inline, kernel
from distsub.kernels.simd import fma, load8, store
from distsub.shapes.depth import depth_images
from distsub.shapes.pooling import pooling
from distsub.shapes.surface import Surface

BOX, PIXELS, CELLS, BINS = 2.25, 64, 6, 16
#: A slope of this much depth a pixel counts half as much as a cliff.
_HALF_SLOPE = 0.03


def _view_axes() -> Array:
    x, y, z = np.eye(3)
    square = [(x, y, z), (y, z, x), (z, x, y)]
    diagonal = [(a, (b - s * c) / np.sqrt(2), (s * b + c) / np.sqrt(2)) for a, b, c in square for s in (1, -1)]
    return np.array(square + diagonal)


_AXES = _view_axes()
_VIEWS = (_AXES[:, None] * np.array([[1, 1, 1], [1, 1, -1]])[:, :, None]).reshape(-1, 3, 3)
_ANGLES = np.arange(BINS) * 2 * np.pi / BINS
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)
_POOLING = pooling(PIXELS, CELLS)
_POOLING_BY_PIXEL = np.ascontiguousarray(np.pad(_POOLING.T, ((0, 0), (0, 8 - CELLS))))
SHAPE = (len(_VIEWS), BINS, CELLS, CELLS)


@inline
def _turns(x: Number, y: Number) -> Number:
    """The angle of (x, y) in turns, from 0 to 1, to 0.001: atan2 without a call or a branch."""
    one = np.float32(1)
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), np.float32(1e-30))
    angle = ratio * (np.float32(0.125) + np.float32(0.0434) * (one - ratio))
    angle = np.float32(0.25) - angle if abs(y) > abs(x) else angle
    angle = np.float32(0.5) - angle if x < 0 else angle
    return one - angle if y < 0 else angle


@kernel
def _histograms(images: Array, rows: Array) -> None:
    """rows (view, pixel row, bin, 8): each row's Sobel slopes, shared between two bins and pooled along it."""
    strengths, positions = np.zeros(PIXELS, np.float32), np.zeros(PIXELS, np.float32)
    for view in range(len(images)):
        for x in range(1, PIXELS - 1):
            above, here, below = images[view, x - 1], images[view, x], images[view, x + 1]
            for y in range(PIXELS - 2):
                slant, counter = below[y + 2] - above[y], below[y] - above[y + 2]
                down, right = below[y + 1] - above[y + 1], here[y + 2] - here[y]
                dx, dy = down + down + (slant + counter), right + right + (slant - counter)
                slope = np.sqrt(dx * dx + dy * dy)
                strengths[y] = slope / (slope + np.float32(8 * _HALF_SLOPE))
                positions[y] = _turns(dx, dy) * np.float32(BINS)
            row = (view * PIXELS + x) * BINS
            for y in range(PIXELS - 2):
                if strengths[y] > 0:
                    lower = int(positions[y])
                    upper_share = strengths[y] * (positions[y] - np.float32(lower))
                    cells = load8(_POOLING_BY_PIXEL, 8 * (y + 1))
                    first, second = 8 * (row + lower % BINS), 8 * (row + (lower + 1) % BINS)
                    store(rows, first, fma(strengths[y] - upper_share, cells, load8(rows, first)))
                    store(rows, second, fma(upper_share, cells, load8(rows, second)))


def contour_field(surface: Surface, frame: Array) -> Array:
    """SHAPE, from 0 to 1: the square roots of histograms of slope direction."""
    images = depth_images(surface.vertices, surface.faces, _AXES @ frame.T, PIXELS, BOX)
    rows = np.zeros((len(_VIEWS), PIXELS, BINS * 8), np.float32)
    _histograms(images.reshape(len(_VIEWS), PIXELS, -1), rows)
    cells = (_POOLING @ rows).reshape(len(_VIEWS), CELLS, BINS, 8)[..., :CELLS]
    return np.sqrt(cells.swapaxes(1, 2))


def pose_contour(field: Array, matrix: Array) -> Array:
    """A posed shape shows, in each view, a turned or mirrored copy of one of its own views."""
    posed = np.empty_like(field)
    for view, axes in enumerate(_VIEWS @ matrix):
        source = (_VIEWS[:, 2] @ axes[2]).argmax()
        turn = (axes @ _VIEWS[source].T)[:2, :2].round()
        image = field[source, (_DIRECTIONS @ turn @ _DIRECTIONS.T).argmax(1)]
        image = image if turn[0, 0] else image.swapaxes(1, 2)
        posed[view] = image[:, :: int(turn[0].sum()), :: int(turn[1].sum())]
    return posed
