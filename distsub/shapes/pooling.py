"""Gaussian pooling of fine grids into coarse cells."""

import numpy as np

from distsub.arrays import Array


def pooling(size: int, cells: int) -> Array:
    """(cell, size) float32 weights, half a cell wide (one sigma), so that a small shift changes little."""
    cell_width = size / cells
    sample_centres = np.arange(size) + 0.5
    cell_centres = (np.arange(cells) + 0.5) * cell_width
    offsets = (sample_centres - cell_centres[:, None]) / cell_width
    weights = np.exp(-2 * offsets**2)
    # One divisor for all cells: those at the border, which reach past the grid, are not made up to the others.
    return np.asarray(weights / weights.sum(1).max(), np.float32)
