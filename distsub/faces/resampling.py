"""A registered scan on the average face's grid: cropped, with its holes filled, and in dense correspondence."""

from functools import cache

import numpy as np

from distsub.arrays import Array
from distsub.faces import grid
from distsub.faces.grid import COLUMNS, PITCH, ROWS, blurred, sampled

#: What lies further than this from the average face is hair, a hand or the neck.
_REACH = 25.0
_WARP_STEPS, _STIFFNESS = 4, 0.02


def depth_image(points: Array, average: Array) -> tuple[Array, Array]:
    """Depth on the grid, and how well each pixel was seen, from 0 to 1."""
    row, column = (grid.TOP - points[:, 1]) / PITCH, points[:, 0] / PITCH + (COLUMNS - 1) / 2
    within = (row >= 0) & (row < ROWS - 1) & (column >= 0) & (column < COLUMNS - 1)
    points, row, column = points[within], row[within], column[within]
    # The difference from the average face is smooth, so it is that which is interpolated.
    offsets = points[:, 2] - sampled(average, points[:, 0], points[:, 1])
    near, i, j = np.abs(offsets) < _REACH, row.astype(np.intp), column.astype(np.intp)
    sums = np.zeros((2, ROWS * COLUMNS), np.float32)
    for down, right in np.ndindex(2, 2):
        share = near * (1 - np.abs(row - i - down)) * (1 - np.abs(column - j - right))
        cells = (i + down) * COLUMNS + j + right
        sums += [np.bincount(cells, share * offsets, ROWS * COLUMNS), np.bincount(cells, share, ROWS * COLUMNS)]
    sums = sums.reshape(2, ROWS, COLUMNS) / max(
        np.median(blurred(sums[1].reshape(ROWS, COLUMNS), 2.0)[grid.INSIDE]), 0.05
    )
    # Each finer scale overrules the coarser where it has points. A hole takes its mirror image, if that was seen.
    filled = np.zeros((ROWS, COLUMNS), np.float32)
    both_sides = sums + 0.1 * sums[..., ::-1]
    for source, sigma, doubt in (
        (both_sides, 8.0, 0.003),
        (both_sides, 3.0, 0.02),
        (both_sides, 1.3, 0.02),
        (sums, 0.7, 0.1),
    ):
        total, weight = blurred(source, sigma)
        filled = (total + doubt * filled) / (weight + doubt)
    return average + filled, np.minimum(3 * blurred(sums[1], 1.0), 1)


def relief(depth: Array) -> Array:
    """The features of a face without its overall curve."""
    features: Array = blurred(depth, 1.0) - blurred(depth, 5.0)
    return features


@cache
def _warp_basis() -> Array:
    """(pixel, control point): smooth bumps on a lattice."""
    across, up = np.meshgrid(np.linspace(-48, 48, 4), np.linspace(-60, 66, 6))
    bumps = np.exp(-((grid.X.reshape(-1, 1) - across.ravel()) ** 2 + (grid.Y.reshape(-1, 1) - up.ravel()) ** 2) / 800)
    return np.asarray(bumps / bumps.sum(1, keepdims=True), np.float32)


def corresponding_points(depth: Array, average: Array) -> Array:
    """(row, column, 3): the scan's point for each of the average face's, by a smooth warp that matches their relief."""
    some = np.flatnonzero(grid.INSIDE & (np.indices(depth.shape) % 2 == 0).all(0))
    wanted, own, basis = relief(average), relief(depth), _warp_basis()[some]
    jacobian = np.hstack([slope.ravel()[some, None] * basis for slope in grid.slopes(wanted)]).astype(np.float64)
    stiffness = _STIFFNESS * np.eye(jacobian.shape[1])
    solver, weights = np.linalg.inv(jacobian.T @ jacobian + stiffness), np.zeros(jacobian.shape[1])
    for _ in range(_WARP_STEPS):
        across, up = weights.reshape(2, -1) @ basis.T
        error = wanted.ravel()[some] - sampled(own, grid.X.ravel()[some] + across, grid.Y.ravel()[some] + up)
        weights += solver @ (jacobian.T @ error.clip(-2, 2) - stiffness @ weights)
    x, y = np.stack([grid.X, grid.Y]) + (weights.reshape(2, -1) @ _warp_basis().T).reshape(2, ROWS, COLUMNS)
    return np.dstack([x, y, sampled(depth, x, y)])
