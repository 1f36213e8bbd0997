"""A registered scan on the average face's grid: cropped, with its holes filled, and in dense correspondence."""

from functools import cache

import numpy as np

from distsub.arrays import Array
from distsub.faces import grid
from distsub.faces.grid import COLUMNS, ROWS, blurred, sampled

#: What lies further than so many millimetres from the average face is hair, a hand or the neck.
_REACH = 25.0
#: A scan with fewer points a pixel than this has mostly missed the face, and is not made up to full weight.
_LEAST_DENSITY = 0.05
#: Holes are filled by blurs of these widths, in pixels, each with the weight that the coarser result keeps.
_FILLING = ((8.0, 0.003), (3.0, 0.02), (1.3, 0.02))
#: The last blur, which leaves mirror images out.
_DETAIL = (0.7, 0.1)
#: What a point's mirror image counts beside a point that was really seen.
_MIRROR_WEIGHT = 0.1

_WARP_STEPS = 4
_STIFFNESS = 0.02
#: The warp's control points, and the standard deviation of the bump at each, in millimetres.
_CONTROL_X, _CONTROL_Y = np.meshgrid(np.linspace(-48, 48, 4), np.linspace(-60, 66, 6))
_BUMP_WIDTH = 20
#: A larger difference of relief, in millimetres, pulls no harder: it is an expression or hair.
_MOST_PULL = 2
#: The warp is fitted at every second row and column of the crop.
_FITTED = np.flatnonzero(grid.INSIDE & (np.indices(grid.INSIDE.shape) % 2 == 0).all(0))


def _splatted_offsets(points: Array, average: Array) -> Array:
    """(2, row, column): the weighted sum of the points' heights over the average face, and the sum of the weights.

    Each point is shared among its four pixels.
    """
    row, column = grid.row_and_column(points[:, 0], points[:, 1])
    within = (row >= 0) & (row < ROWS - 1) & (column >= 0) & (column < COLUMNS - 1)
    x, y, z = points[within].T
    row = row[within]
    column = column[within]
    offsets = z - sampled(average, x, y)
    on_the_face = np.abs(offsets) < _REACH
    top = row.astype(np.intp)
    left = column.astype(np.intp)
    sums = np.zeros((2, ROWS * COLUMNS), np.float32)
    for down, right in np.ndindex(2, 2):
        nearness = (1 - np.abs(row - top - down)) * (1 - np.abs(column - left - right))
        share = np.where(on_the_face, nearness, 0)
        cells = (top + down) * COLUMNS + left + right
        sums[0] += np.bincount(cells, share * offsets, ROWS * COLUMNS)
        sums[1] += np.bincount(cells, share, ROWS * COLUMNS)
    return sums.reshape(2, ROWS, COLUMNS)


def _refined(coarser: Array, sums: Array, sigma: float, coarser_weight: float) -> Array:
    """A finer blur overrules the coarser result wherever it has points."""
    total, weight = blurred(sums, sigma)
    finer: Array = (total + coarser_weight * coarser) / (weight + coarser_weight)
    return finer


def depth_image(points: Array, average: Array) -> tuple[Array, Array]:
    """Depth on the grid, and how well each pixel was seen, from 0 to 1."""
    # The difference from the average face is smooth, so it is that which is interpolated.
    sums = _splatted_offsets(points, average)
    usual_density = np.median(blurred(sums[1], 2.0)[grid.INSIDE])
    sums = sums / max(usual_density, _LEAST_DENSITY)

    # A hole takes its mirror image, if that was seen.
    with_mirror = sums + _MIRROR_WEIGHT * sums[..., ::-1]
    offsets = np.zeros((ROWS, COLUMNS), np.float32)
    for sigma, coarser_weight in _FILLING:
        offsets = _refined(offsets, with_mirror, sigma, coarser_weight)
    offsets = _refined(offsets, sums, *_DETAIL)

    seen = np.minimum(3 * blurred(sums[1], 1.0), 1)  # a third of the usual density is enough
    return average + offsets, seen


def relief(depth: Array) -> Array:
    """The features of a face without its overall curve."""
    features: Array = blurred(depth, 1.0) - blurred(depth, 5.0)
    return features


@cache
def _warp_basis() -> Array:
    """(pixel, control point): smooth bumps on a lattice."""
    across = grid.X.reshape(-1, 1) - _CONTROL_X.ravel()
    up = grid.Y.reshape(-1, 1) - _CONTROL_Y.ravel()
    bumps = np.exp(-(across**2 + up**2) / (2 * _BUMP_WIDTH**2))
    return np.asarray(bumps / bumps.sum(1, keepdims=True), np.float32)


def _control_shifts(own: Array, wanted: Array) -> Array:
    """(x or y, control point): the warp under which one relief looks like another, by damped Gauss-Newton steps."""
    basis = _warp_basis()[_FITTED]
    x = grid.X.ravel()[_FITTED]
    y = grid.Y.ravel()[_FITTED]
    targets = wanted.ravel()[_FITTED]
    # The slopes of the wanted relief stand in for the scan's noisy ones, so that one inverse serves every step.
    jacobian = np.hstack([slope.ravel()[_FITTED, None] * basis for slope in grid.slopes(wanted)]).astype(np.float64)
    unknowns = jacobian.shape[1]
    stiffness = _STIFFNESS * np.eye(unknowns)
    solver = np.linalg.inv(jacobian.T @ jacobian + stiffness)
    shifts = np.zeros(unknowns)
    for _ in range(_WARP_STEPS):
        across, up = shifts.reshape(2, -1) @ basis.T
        errors = (targets - sampled(own, x + across, y + up)).clip(-_MOST_PULL, _MOST_PULL)
        shifts += solver @ (jacobian.T @ errors - stiffness @ shifts)
    return shifts.reshape(2, -1)


def corresponding_points(depth: Array, average: Array) -> Array:
    """(row, column, 3): the scan's point for each of the average face's, by a smooth warp that matches their relief."""
    shifts = _control_shifts(relief(depth), relief(average))
    across, up = (shifts @ _warp_basis().T).reshape(2, ROWS, COLUMNS)
    x = grid.X + across
    y = grid.Y + up
    return np.dstack([x, y, sampled(depth, x, y)])
