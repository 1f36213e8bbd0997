"""Finger tips, valleys and pivots on an outline. Points are complex; fingers run from the thumb to the little one."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.hands.points import evenly, mirrored

THUMB, INDEX, MIDDLE, RING, LITTLE = range(5)
FINGERS = 5

#: The outline is taken at so many even steps, and blurred by so many of them to lose the pixels' staircase.
_POINTS = 1400
_BLUR = 1.5
#: The palm's radius is measured on an image that is so many times smaller.
_COARSER = 4

#: In palm radii: a tip is tested against the two points this far from it along the outline. They must be
#: no further apart than a finger is wide, and the tip must stand this high above them.
_TIP_REACH = 0.75
_WIDEST_FINGER = 0.78
_LEAST_TIP_HEIGHT = 0.5
_MOST_TIPS = 10
#: Points within about this share of a valley's depth belong to its floor.
_FLOOR = 0.02
#: The valleys that bound each finger. That of the thumb lies too far down the palm to bound the index finger.
_VALLEYS_BESIDE = ([0], [1], [1, 2], [2, 3], [3])
#: A finger turns about its knuckle, which lies this share of its length inside the palm.
_KNUCKLE = np.array([0.45, 0.25, 0.25, 0.25, 0.25])


def _smoothed(loop: Array, sigma: float) -> Array:
    """A Gaussian blur along a closed curve."""
    gains = np.exp(-2 * (np.pi * sigma * np.fft.fftfreq(len(loop))) ** 2)
    return np.fft.ifft(np.fft.fft(loop) * gains)


def _area(loop: Array) -> float:
    """Positive if the loop runs from the real axis towards the imaginary one."""
    return float((loop.conj() * np.roll(loop, -1)).imag.sum() / 2)


def _even_loop(outline: Array) -> Array:
    """The outline at even steps, smooth, and running clockwise in the image."""
    closed = np.append(outline, outline[0])
    loop = _smoothed(evenly(closed, _POINTS + 1)[:-1], _BLUR)
    return loop if _area(loop) > 0 else loop[::-1]


def _palm_radius(loop: Array) -> float:
    """Of the largest circle within the outline."""
    from_corner = np.column_stack([loop.real - loop.real.min(), loop.imag - loop.imag.min()])
    corners = (from_corner / _COARSER + 1).astype(np.int32)
    last_column, last_row = corners.max(0)
    canvas = np.zeros((last_row + 2, last_column + 2), np.uint8)  # with an empty border
    filled = cv2.fillPoly(canvas, [corners[::_COARSER].copy()], (1,))
    return _COARSER * float(cv2.distanceTransform(filled, cv2.DIST_L2, cv2.DIST_MASK_5).max())


def _tips(loop: Array, radius: float) -> Array:
    """Where the outline turns back on itself around something as narrow as a finger."""
    step = np.abs(np.diff(loop)).mean()
    reach = max(1, round(_TIP_REACH * radius / step))
    before = np.roll(loop, reach)
    after = np.roll(loop, -reach)
    convex = ((loop - before).conj() * (after - loop)).imag > 0
    narrow = np.abs(after - before) < _WIDEST_FINGER * radius
    heights = np.abs(loop - (before + after) / 2) / radius
    heights[~(convex & narrow)] = 0
    tips: list[int] = []
    while len(tips) < _MOST_TIPS and heights.max() > _LEAST_TIP_HEIGHT:
        tip = int(heights.argmax())
        tips.append(tip)
        same_finger = np.arange(tip - reach, tip + reach) % len(loop)
        heights[same_finger] = 0
    return np.sort(tips)


@dataclass(frozen=True)
class Landmarks:
    """Of a hand that has been mirrored, if it was a right one, so that all hands run the same way."""

    outline: Array  #: from the wrist, round the thumb and the fingers, to the wrist
    tips: Array  #: (5,) positions in the outline
    valleys: Array  #: (4,) likewise
    roots: Array  #: (5, 2) where each finger leaves the palm, on both its edges
    axes: Array  #: (5,) unit directions from base to tip
    bases: Array  #: (5,) points
    left: bool

    @property
    def lengths(self) -> Array:
        lengths: Array = ((self.outline[self.tips] - self.bases) / self.axes).real
        return lengths

    @property
    def pivots(self) -> Array:
        pivots: Array = self.bases - _KNUCKLE * self.lengths * self.axes
        return pivots


def _valleys(outline: Array, tips: Array) -> Array:
    """Between two tips, the middle of the stretch that is furthest from both: a valley's floor may be flat."""
    valleys = []
    for start, end in pairwise(tips):
        stretch = outline[start:end]
        depths = np.abs(stretch - outline[start]) + np.abs(stretch - outline[end])
        deepest = depths.max()
        weights = np.exp((depths - deepest) / (_FLOOR * deepest))
        valleys.append(round(np.average(np.arange(start, end), weights=weights)))
    return np.array(valleys)


def _webs(outline: Array, valleys: Array) -> Array:
    """The three distances from one valley to the next."""
    distances: Array = np.abs(np.diff(outline[valleys]))
    return distances


def _finger(outline: Array, tip: int, valleys: Array) -> tuple[list[int], complex, complex]:
    """Its roots, axis and base. Both edges are taken as long as the shorter one that ends in a valley."""
    to_valley = np.abs(valleys - tip).min()
    span = min(to_valley, tip, len(outline) - 1 - tip)
    steps = np.arange(span // 4, 4 * span // 5 + 1)  # without the round tip and the flare at the root
    midline = (outline[tip - steps] + outline[tip + steps]) / 2
    centre = midline.mean()
    axis = np.sqrt(((midline - centre) ** 2).sum())  # the principal axis: squaring makes opposite offsets agree
    towards_tip = np.sign(((outline[tip] - centre) / axis).real)
    axis *= towards_tip / abs(axis)
    highest_valley = max(((outline[valleys] - centre) / axis).real)
    return [tip - span, tip + span], axis, centre + highest_valley * axis


def _from_the_wrist(loop: Array, tips: Array) -> tuple[Array, Array]:
    """The loop and its tips, counted from halfway between the last tip and the first."""
    gap = (tips[0] - tips[-1]) % len(loop)
    wrist = (tips[-1] + gap // 2) % len(loop)
    return np.roll(loop, -wrist), (tips - wrist) % len(loop)


def _hand_with(loop: Array, tips: Array) -> Landmarks:
    """`tips` are five positions, in order round the loop."""
    outline, tips = _from_the_wrist(loop, tips)
    # The thumb's web is the widest. Seen from the palm with the fingers up, a left hand has its thumb on the left,
    # where the loop starts.
    webs = _webs(outline, _valleys(outline, tips))
    left = bool(webs[0] > webs[-1])
    if not left:
        outline = mirrored(outline[::-1])
        tips = len(outline) - 1 - tips[::-1]
    valleys = _valleys(outline, tips)
    fingers = [_finger(outline, tip, valleys[beside]) for tip, beside in zip(tips, _VALLEYS_BESIDE, strict=True)]
    roots, axes, bases = zip(*fingers, strict=True)
    return Landmarks(outline, tips, valleys, np.array(roots), np.array(axes), np.array(bases), left)


def _is_plausible(marks: Landmarks, radius: float) -> bool:
    """Whether it has a hand's proportions. Lengths are in palm radii, and angles in radians."""
    lengths = marks.lengths / radius
    long_fingers = lengths[[INDEX, MIDDLE, RING]]
    none_cut_short = long_fingers.min() > 0.7 * long_fingers.max() and lengths.min() > 0.4 * lengths.max()
    suit_the_palm = 1 < lengths[MIDDLE] < 3

    to_next_finger = np.angle(marks.axes[1:] / marks.axes[:-1])
    none_crossed = to_next_finger.min() > -0.25
    none_splayed = to_next_finger[THUMB] < 1.9 and to_next_finger[INDEX:].max() < 0.9

    webs = _webs(marks.outline, marks.valleys) / radius
    evenly_spaced = 0.6 < webs[0] < 2 and webs[1:].max() < 0.9
    return bool(none_cut_short and suit_the_palm and none_crossed and none_splayed and evenly_spaced)


def find_landmarks(outline: Array) -> Landmarks:
    loop = _even_loop(outline)
    radius = _palm_radius(loop)
    tips = _tips(loop, radius)
    if len(tips) < FINGERS:
        advice = "fingers touch, are bent or are missing" if len(tips) else "there is no open hand"
        raise BadFileError(f"shows {len(tips)} separate fingers, not 5: {advice}")
    # The corner of a sleeve or a bracelet can pass for a tip, so each run of five is tried. The likeliest starts
    # after the widest gap, which is the wrist.
    gaps_before = (tips - np.roll(tips, 1)) % len(loop)
    for first in np.argsort(-gaps_before):
        marks = _hand_with(loop, np.roll(tips, -first)[:FINGERS])
        if _is_plausible(marks, radius):
            return marks
    raise BadFileError("shows no five fingers of a hand's proportions: fingers touch, or one is bent or cut off")
