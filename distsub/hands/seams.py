"""From a mask of skin to an outline that runs between the fingers, even where they touch.

The mask is first closed, which mends what a ring has cut, and fuses any fingers that are near each other. It is then
cut from each notch of its outline along the seam: the dark line or the narrow gap that leads towards the palm.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.hands import masks
from distsub.hands.outlines import CLOSED_NOTCHES, Palm, bends, even_loop, peaks, steps_for
from distsub.hands.points import sampled
from distsub.kernels.jit import kernel

#: A hand covers at least this share of the image.
_LEAST_HAND = 0.005
#: Half the width of the widest ring, as a share of the square root of the skin's area.
_RING = 0.035

#: In palm radii: a notch is a bend of so many radians within this reach, at least this far up from the palm's centre.
_NOTCH_BEND = 0.4
_NOTCH_REACH = 0.15
_NOTCH_LOWEST = 0.2
_MOST_NOTCHES = 16
#: A blunt end is at least this far up, and at least this share of its length runs across the hand.
_END_LOWEST = 1.5
_BLUNT = 0.85
#: Seams at the end of the outline that has fewer notches count only if they are this much longer in all.
_CLOSED_SEAMS = 1
#: No seam comes nearer to the palm's centre, where lines are creases.
_SEAM_NEAREST = 0.6
#: Beyond this, no ring or peg breaks a seam. Plain skin costs so many times more there, as it lies across a finger.
_CLEAR_SEAM = 1.8
_ACROSS_FINGER = 3

#: A seam is looked for in a strip from its notch towards the wrist, with so many columns to a palm radius and on
#: either side of the middle. Rows are twice as far apart, so that a path cannot cut straight across a finger.
_STRIP_SCALE = 64
_STRIP_SIDE = 36
_ROW_STEP = 2
#: A seam starts within so many columns of its notch. After so many rows it keeps that far from the background.
_START_SIDE = 5
_START_ROWS = 8
_EDGE_MARGIN = np.ones((1, 2 * _START_SIDE - 1), np.uint8)
#: It is at most so many columns wide, and deeper than this in the logarithm of a colour.
_SEAM_WIDTH = 19
_SEAM_DEPTH = 0.14
_BANKS = np.ones((1, _SEAM_WIDTH), np.uint8)
_LOGARITHMS = np.log(np.arange(256, dtype=np.float32) + 8)
#: What a step to the side costs, where a row of plain skin costs one and a row of clear seam gains one.
_SWERVE = 0.4


@kernel
def _restrict(gains: Array, offsets: Array, hand: Array, radius: float) -> None:
    """By where each point of a strip is: its offset from the palm's centre, and whether it is well within the hand."""
    clear, nearest = np.float32((_CLEAR_SEAM * radius) ** 2), np.float32((_SEAM_NEAREST * radius) ** 2)
    for row in range(len(gains)):
        for column in range(gains.shape[1]):
            offset, gain = offsets[row, column], gains[row, column]
            squared = offset.real * offset.real + offset.imag * offset.imag
            gain = gain * np.float32(_ACROSS_FINGER) if (squared > clear) & (gain < 0) else gain
            gain = np.float32(-1) if squared < nearest else gain
            # The hand's own edge is a dark line too, and a cut that reached it would take a finger off.
            gains[row, column] = np.float32(-np.inf) if (row >= _START_ROWS) & (hand[row, column] == 0) else gain


@kernel
def _best_path(gains: Array, ahead: Array, path: Array) -> int:
    """The column in each row of the path down from the first row that gains most, and its length.

    It ends where it gains no more. `ahead` starts as zeros, with one row more than the gains.
    """
    rows, columns = gains.shape
    for row in range(rows - 1, -1, -1):
        for column in range(1, columns - 1):
            swerving = max(ahead[row + 1, column - 1], ahead[row + 1, column + 1]) - _SWERVE
            ahead[row, column] = max(gains[row, column] + max(ahead[row + 1, column], swerving), 0)

    column = _STRIP_SIDE - _START_SIDE
    for start in range(column, _STRIP_SIDE + _START_SIDE + 1):
        column = start if ahead[0, start] > ahead[0, column] else column
    length = 0
    while ahead[length, column] > 0:
        path[length] = column
        length += 1
        aside = column + 1 if ahead[length, column + 1] > ahead[length, column - 1] else column - 1
        column = aside if ahead[length, aside] - _SWERVE > ahead[length, column] else column
    return length


def _dips(values: Array) -> Array:
    """How much lower each pixel of a strip is than the banks on both its sides."""
    return cv2.morphologyEx(values, cv2.MORPH_BLACKHAT, _BANKS)


@dataclass(frozen=True)
class _Scene:
    """A photograph, and masks that start at a corner within it. Points are measured from that corner."""

    image: Array
    corner: complex
    skin: Array
    hand: Array  #: the skin's largest part, closed and without holes

    def gains(self, strip: Array) -> Array:
        """For (row, column) points, with columns across the fingers: from -1 on plain skin to about 1 in a seam."""
        colours = sampled(self.image, strip + self.corner)
        red, green, _ = cv2.split(cv2.blur(cv2.LUT(colours, _LOGARITHMS), (3, 3)))
        # Creases are faintest in the red. A narrow gap takes on the fingers' tint, but is still less red than they are.
        lines = np.maximum(_dips(red), _dips(red - green)) / _SEAM_DEPTH
        gaps = 1 - sampled(self.skin, strip).astype(np.float32)
        best_in_the_middle = gaps * (1.2 + cv2.blur(gaps, (_SEAM_WIDTH, 1)))
        gains: Array = np.maximum(np.minimum(lines, 2), best_in_the_middle) - 1
        return gains


def _mouths(scene: _Scene, loop: Array, palm: Palm) -> Array:
    """Where seams may start: in notches, and at lines that meet a blunt end, as when the frame cuts the tips off."""
    local = palm.local(loop)
    notches = -bends(local, _NOTCH_REACH) * (local.real > _NOTCH_LOWEST)
    steps = steps_for(local, _NOTCH_REACH)
    onwards = np.roll(local, -steps) - np.roll(local, steps)
    is_blunt_end = (local.real > _END_LOWEST) & (onwards.imag > _BLUNT * 2 * _NOTCH_REACH)
    [lines] = scene.gains(palm.placed(local - _NOTCH_REACH)[None])
    # A line just counts as a notch, so that a true notch beside it goes first.
    strengths = np.where(is_blunt_end, np.maximum(notches, _NOTCH_BEND + lines / 10), notches)
    return np.asarray(loop[peaks(strengths, _NOTCH_BEND, steps, _MOST_NOTCHES)])


def _strip(mouth: complex, palm: Palm) -> Array:
    """(row, column) points, with the mouth in the middle of the first row."""
    inwards = palm.wrist - mouth
    to_centre = abs(inwards) - abs(palm.wrist - palm.centre)
    step = inwards / abs(inwards) * palm.radius / _STRIP_SCALE
    along = mouth + step * np.arange(0, to_centre / abs(step), _ROW_STEP)
    across = step * 1j * np.arange(-_STRIP_SIDE, _STRIP_SIDE + 1)
    return np.add.outer(along.astype(np.complex64), across.astype(np.complex64))


def _seams_towards(scene: _Scene, loop: Array, palm: Palm) -> Iterator[Array]:
    """Lines of points, each from just outside the outline inwards."""
    for mouth in _mouths(scene, loop, palm):
        strip = _strip(mouth, palm)
        gains = scene.gains(strip)
        well_within = cv2.erode(sampled(scene.hand, strip), _EDGE_MARGIN)
        _restrict(gains, strip - np.complex64(palm.centre), well_within, palm.radius)
        columns = np.empty(len(strip), np.int64)
        columns = columns[: _best_path(gains, np.zeros((len(strip) + 1, strip.shape[1]), np.float32), columns)]
        if len(columns):
            path = strip[np.arange(len(columns)), columns]
            outside = 2 * mouth - strip[1, _STRIP_SIDE]
            yield np.concatenate([[outside], path[1::2], path[-1:]])


def _seams(scene: _Scene, loop: Array) -> list[Array]:
    """At the end of the outline that has the fingers."""
    palm = Palm.within(loop, CLOSED_NOTCHES)
    best: list[Array] = []
    to_beat = 0.0
    for aimed in palm.aims(loop):
        seams = list(_seams_towards(scene, loop, aimed))
        length = sum(abs(seam[-1] - seam[0]) for seam in seams) / palm.radius
        if length >= to_beat:
            best = seams
            to_beat = length + _CLOSED_SEAMS
    return best


def parted_outline(image: Array, skin: Array) -> Array:
    """An even loop round the largest part of the mask."""
    least_area = _LEAST_HAND * skin.size
    area = cv2.countNonZero(skin)
    if area < least_area:
        raise BadFileError(masks.TOO_SMALL)
    ring = round(_RING * np.sqrt(area))
    skin, corner = masks.cropped(skin, ring + 2)
    corners = masks.largest_part(masks.closed(skin, ring), least_area)
    hand: Array = cv2.fillPoly(np.zeros_like(skin), [corners], (1,))
    seams = _seams(_Scene(image, corner, skin, hand), even_loop(corners @ [1, 1j]))

    # Cuts along both sides of a shadow leave a sliver, which would pass for a finger.
    hand = masks.opened(hand & ~masks.stroked(seams, skin.shape, 2), 2 * ring // 3)
    gaps = masks.stroked(seams, skin.shape, 2 * ring + 1) & ~skin
    hand = masks.opened(hand & ~gaps, 2)
    return even_loop(masks.largest_part(hand, least_area) @ [1, 1j] + corner)
