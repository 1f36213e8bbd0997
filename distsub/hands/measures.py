"""The 28 geometric measures of thesis 3.5.1, in pixels of the standard frame."""

import numpy as np

from distsub.arrays import Array
from distsub.hands.normalisation import WRIST, Hand


def measures(hand: Hand) -> Array:
    """Five lengths, fifteen widths, five areas; and the palm's width, the hand's length and its area."""
    marks, widths, areas = hand.marks, [], []
    for tip, roots, axis, base, length in zip(
        marks.tips, marks.roots, marks.axes, marks.bases, marks.lengths, strict=True
    ):
        stations = length * np.append([0.1, 1 / 3, 2 / 3], (np.arange(20) + 0.5) / 20)
        sides = [(marks.outline[tip : root : np.sign(root - tip)] - base) / axis for root in roots]
        edges = [np.interp(-stations, np.maximum.accumulate(-side.real), side.imag) for side in sides]
        widths += np.abs(edges[0] - edges[1])[:3].tolist()
        areas.append(np.abs(edges[0] - edges[1])[3:].mean() * length)
    whole = [hand.silhouette[round(marks.pivots[4].imag)].sum(), WRIST - hand.contour.imag.min(), hand.silhouette.sum()]
    return np.concatenate([marks.lengths, widths, areas, whole], dtype=np.float32)
