"""The contour field: which way depth falls off, cell by cell, in views from a cube's 6 faces and 12 edges."""

import numpy as np

from distsub.arrays import Array, Number
from distsub.kernels.jit import inline, kernel
from distsub.kernels.simd import fma, load8, store
from distsub.shapes.depth import depth_images
from distsub.shapes.pooling import pooling
from distsub.shapes.surface import Surface

#: A view is a depth image, PIXELS square, of a box that reaches BOX times as far as the surface, along each axis.
BOX = 1.73
PIXELS = 64
#: The surface's reach is a soft maximum, whose sharpness is this many per standard deviation.
_SHARPNESS = 4
#: In mean radii. These keep a flat sheet from being stretched until its noise fills the view.
_LEAST_DEVIATION = 0.01
_LEAST_REACH = 0.14
#: It is summed up by CELLS x CELLS histograms, each of BINS directions.
CELLS = 6
BINS = 16
#: A slope of this much depth a pixel counts half as much as a cliff.
_HALF_SLOPE = 0.03
#: What Sobel's filter makes of a slope of one.
_SOBEL_GAIN = 8
#: A row of cells is padded to the width of `load8`, so that one instruction adds to all of them.
_PADDED_CELLS = 8


def _lines_of_sight() -> Array:
    """(9, 3, 3): for each line through opposite faces or edges of a cube, the image's two axes and the line."""
    x, y, z = np.eye(3)
    through_faces = [(x, y, z), (y, z, x), (z, x, y)]
    through_edges = []
    for hinge, across, eye in through_faces:
        for sign in (1, -1):  # 45 degrees either way about the image's first axis
            through_edges.append((hinge, (across - sign * eye) / np.sqrt(2), (sign * across + eye) / np.sqrt(2)))
    return np.array(through_faces + through_edges)


_LINES = _lines_of_sight()
#: (18, 3, 3): each line from the front and then from the back, with the same image axes.
_VIEWS = np.stack([_LINES, np.diag([1, 1, -1]) @ _LINES], axis=1).reshape(-1, 3, 3)
_BIN_ANGLES = np.arange(BINS) * 2 * np.pi / BINS
_BIN_DIRECTIONS = np.column_stack([np.cos(_BIN_ANGLES), np.sin(_BIN_ANGLES)])
_POOLING = pooling(PIXELS, CELLS)
_POOLING_BY_PIXEL = np.ascontiguousarray(np.pad(_POOLING.T, ((0, 0), (0, _PADDED_CELLS - CELLS))))
SHAPE = (len(_VIEWS), BINS, CELLS, CELLS)


@inline
def _turns(x: Number, y: Number) -> Number:
    """The angle of (x, y) in turns, from 0 to 1, to 0.001: atan2 without a call or a branch."""
    one = np.float32(1)
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), np.float32(1e-30))
    angle = ratio * (np.float32(0.125) + np.float32(0.0434) * (one - ratio))  # a parabola through the first octant
    angle = np.float32(0.25) - angle if abs(y) > abs(x) else angle
    angle = np.float32(0.5) - angle if x < 0 else angle
    return one - angle if y < 0 else angle


@kernel
def _histograms(images: Array, strengths: Array, positions: Array, rows: Array) -> None:
    """rows (view, pixel row, bin, padded cell): Sobel slopes, shared between two bins and pooled along the row."""
    for view in range(len(images)):
        for x in range(1, PIXELS - 1):
            above, here, below = images[view, x - 1], images[view, x], images[view, x + 1]
            for y in range(PIXELS - 2):
                slant, counter = below[y + 2] - above[y], below[y] - above[y + 2]
                down, right = below[y + 1] - above[y + 1], here[y + 2] - here[y]
                dx, dy = down + down + (slant + counter), right + right + (slant - counter)
                slope = np.sqrt(dx * dx + dy * dy)
                strengths[y] = slope / (slope + np.float32(_SOBEL_GAIN * _HALF_SLOPE))
                positions[y] = _turns(dx, dy) * np.float32(BINS)
            row = (view * PIXELS + x) * BINS
            for y in range(PIXELS - 2):
                if strengths[y] > 0:
                    lower = int(positions[y])
                    upper_share = strengths[y] * (positions[y] - np.float32(lower))
                    cells = load8(_POOLING_BY_PIXEL, _PADDED_CELLS * (y + 1))
                    first = _PADDED_CELLS * (row + lower % BINS)
                    second = _PADDED_CELLS * (row + (lower + 1) % BINS)
                    store(rows, first, fma(strengths[y] - upper_share, cells, load8(rows, first)))
                    store(rows, second, fma(upper_share, cells, load8(rows, second)))


def _bounds(surface: Surface, frame: Array) -> tuple[Array, Array]:
    """The middle and the half lengths of a box around the surface. A thin aerial or a stray bit hardly moves it."""
    variances = np.einsum("ia,ij,ja->a", frame, surface.covariance, frame)
    softness = np.sqrt(variances + _LEAST_DEVIATION**2) / _SHARPNESS
    exponents = (frame / softness).T.astype(np.float32) @ surface.columns[:3]
    growth = np.exp(exponents.clip(-40, 40, out=exponents), out=exponents)  # single precision would overflow beyond
    weights = surface.columns[3]
    high = softness * np.log(growth @ weights)
    low = -softness * np.log(np.reciprocal(growth, out=growth) @ weights)
    return (high + low) / 2, np.hypot((high - low) / 2, _LEAST_REACH)


def contour_field(surface: Surface, frame: Array) -> Array:
    """(view, bin, cell, cell): the square roots of histograms of slope direction.

    The surface is stretched to fill a cube, so that a long table and a square one have their legs in the same cells.
    Its proportions are left to the orientation field.
    """
    views = len(_VIEWS)
    middle, reaches = _bounds(surface, frame)
    images = depth_images(surface.vertices, surface.faces, _LINES @ (frame / reaches).T, PIXELS, BOX, frame @ middle)
    rows = np.zeros((views, PIXELS, BINS * _PADDED_CELLS), np.float32)
    strengths, positions = np.zeros((2, PIXELS), np.float32)
    _histograms(images.reshape(views, PIXELS, -1), strengths, positions, rows)
    padded = (_POOLING @ rows).reshape(views, CELLS, BINS, _PADDED_CELLS)
    histograms = padded[..., :CELLS].swapaxes(1, 2)
    return np.sqrt(histograms)


def _turned_view(histograms: Array, turn: Array) -> Array:
    """One view's (bin, cell, cell) after a symmetry of the square, given as a 2 x 2 matrix."""
    source_bins = (_BIN_DIRECTIONS @ turn @ _BIN_DIRECTIONS.T).argmax(1)
    turned = histograms[source_bins]
    if turn[0, 0] == 0:
        turned = turned.swapaxes(1, 2)
    row_step, column_step = turn.sum(1).astype(int)
    flipped: Array = turned[:, ::row_step, ::column_step]
    return flipped


def pose_contour(field: Array, matrix: Array) -> Array:
    """A posed shape shows, in each view, a turned or mirrored copy of one of its own views."""
    posed = np.empty_like(field)
    for view, axes in enumerate(_VIEWS @ matrix):
        source = (_VIEWS[:, 2] @ axes[2]).argmax()  # the view with the same eye
        turn = (axes @ _VIEWS[source].T)[:2, :2].round()
        posed[view] = _turned_view(field[source], turn)
    return posed
