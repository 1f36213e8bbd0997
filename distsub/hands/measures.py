"""The 28 geometric measures of thesis 3.5.1, in pixels of the standard frame."""

import numpy as np

from distsub.arrays import Array
from distsub.hands.landmarks import FINGERS, LITTLE, Landmarks
from distsub.hands.normalisation import WRIST, Hand

#: As shares of a finger's length from its base: where its three widths are taken, and the slices of its area.
_WIDTH_STATIONS = np.array([0.1, 1 / 3, 2 / 3])
_AREA_STATIONS = (np.arange(20) + 0.5) / 20
_STATIONS = np.concatenate([_WIDTH_STATIONS, _AREA_STATIONS])


def _widths(marks: Landmarks, finger: int, heights: Array) -> Array:
    """A finger's width at these distances from its base."""
    tip = marks.tips[finger]
    offsets = []
    for root in marks.roots[finger]:
        from_tip = marks.outline[tip : root : np.sign(root - tip)]
        edge = (from_tip - marks.bases[finger]) / marks.axes[finger]
        descent = np.maximum.accumulate(-edge.real)  # interpolation needs it never to turn back
        offsets.append(np.interp(-heights, descent, edge.imag))
    widths: Array = np.abs(offsets[0] - offsets[1])
    return widths


def measures(hand: Hand) -> Array:
    """Five lengths, fifteen widths, five areas; and the palm's width, the hand's length and its area."""
    lengths = hand.marks.lengths
    profiles = np.array([_widths(hand.marks, finger, lengths[finger] * _STATIONS) for finger in range(FINGERS)])
    widths, slices = np.hsplit(profiles, [len(_WIDTH_STATIONS)])
    areas = slices.mean(1) * lengths

    knuckle_row = round(hand.marks.pivots[LITTLE].imag)
    palm_width = hand.silhouette[knuckle_row].sum()
    hand_length = WRIST - hand.contour.imag.min()
    hand_area = hand.silhouette.sum()
    return np.concatenate([lengths, widths.ravel(), areas, [palm_width, hand_length, hand_area]], dtype=np.float32)
