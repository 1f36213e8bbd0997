"""Pieces that belong together, as the rings and balls of a bearing do. A plate has only their places to tell by."""

import numpy as np

from distsub.arrays import Array
from distsub.kernels.jit import kernel
from distsub.shapes.parts.graphs import components

#: In the smaller piece's diagonals: boxes that come this near touch, but for rounding and tessellation.
_TOUCHING = 2e-3


@kernel
def _link_overlaps(lows: Array, highs: Array, margins: Array, links: Array) -> None:
    """Link each box to one that it touches, if an earlier one does. They are sorted along the first axis."""
    for box in range(len(lows)):
        for later in range(box + 1, len(lows)):
            if lows[later, 0] > highs[box, 0] + margins[box]:
                break
            gap = -np.inf
            for axis in range(3):
                gap = max(gap, lows[later, axis] - highs[box, axis], lows[box, axis] - highs[later, axis])
            if gap <= min(margins[box], margins[later]):
                links[later] = min(links[later], links[box])


def clusters(lows: Array, highs: Array) -> Array:
    """From the pieces' boxes, a label for each, such that no two labels' boxes touch."""
    labels = np.arange(len(lows))
    while True:
        count = labels.max() + 1
        low = np.full((count, 3), np.inf)
        high = np.full((count, 3), -np.inf)
        np.minimum.at(low, labels, lows)
        np.maximum.at(high, labels, highs)
        margins = _TOUCHING * np.linalg.norm(high - low, axis=1)
        order = np.argsort(low[:, 0], kind="stable")
        links = np.arange(count)
        _link_overlaps(low[order], high[order], margins[order], links)
        if (links == np.arange(count)).all():
            return labels
        labels = components(count, order, order[links])[labels]
