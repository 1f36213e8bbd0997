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
#: It is at most so many columns wide, and deeper than this in the logarithm of a colour.
_SEAM_WIDTH = 19
_SEAM_DEPTH = 0.14
_LOGARITHMS = np.log(np.arange(256, dtype=np.float32) + 8)
#: What a step to the side costs, where a row of plain skin costs one and a row of clear seam gains one.
_SWERVE = 0.4


@kernel
def _best_path(gains: Array) -> Array:
    """The column in each row of the path down from the first row that gains most. It ends where it gains no more."""
    rows, columns = gains.shape
    ahead = np.zeros((rows + 1, columns), np.float32)
    moves = np.zeros((rows, columns), np.int8)
    for row in range(rows - 1, -1, -1):
        for column in range(1, columns - 1):
            best = ahead[row + 1, column]
            for move in (-1, 1):
                swerving = ahead[row + 1, column + move] - _SWERVE
                if swerving > best:
                    best = swerving
                    moves[row, column] = move
            ahead[row, column] = max(gains[row, column] + best, 0)

    first = _STRIP_SIDE - _START_SIDE
    column = first + int(np.argmax(ahead[0, first : _STRIP_SIDE + _START_SIDE + 1]))
    path = np.empty(rows, np.int64)
    length = 0
    while ahead[length, column] > 0:
        path[length] = column
        column += moves[length, column]
        length += 1
    return path[:length]


def _dips(values: Array) -> Array:
    """How much lower each pixel of a strip is than the banks on both its sides."""
    return cv2.morphologyEx(values, cv2.MORPH_BLACKHAT, np.ones((1, _SEAM_WIDTH), np.uint8))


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
        from_centre = np.abs(strip - palm.centre) / palm.radius
        gains[(from_centre > _CLEAR_SEAM) & (gains < 0)] *= _ACROSS_FINGER
        gains[from_centre < _SEAM_NEAREST] = -1
        # The hand's own edge is a dark line too, and a cut that reached it would take a finger off.
        near_edge = cv2.erode(sampled(scene.hand, strip), np.ones((1, 2 * _START_SIDE - 1), np.uint8)) == 0
        near_edge[:_START_ROWS] = False
        gains[near_edge] = -np.inf
        columns = _best_path(gains)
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
