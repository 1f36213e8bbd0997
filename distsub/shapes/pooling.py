"""Gaussian pooling of fine grids into coarse cells."""

import numpy as np

from distsub.arrays import Array


def pooling(size: int, cells: int) -> Array:
    """(cell, size) float32 weights, half a cell wide (one sigma), so that a small shift changes little."""
    step = size / cells
    offsets = np.arange(size) + 0.5 - (np.arange(cells)[:, None] + 0.5) * step
    weights = np.exp(-2 * (offsets / step) ** 2)
    return np.asarray(weights / weights.sum(1).max(), np.float32)
