"""Finger tips, valleys and pivots on an outline. Points are complex; fingers run from the thumb to the little one."""

from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array
from distsub.hands.outlines import OPEN_NOTCHES, Palm, enclosed_areas, peaks, steps_for
from distsub.hands.points import direction, mirrored, principal_axis

THUMB, INDEX, MIDDLE, RING, LITTLE = range(5)
FINGERS = 5

#: In palm radii: a tip is tested against the two points this far from it along the outline. They must be
#: no further apart than a finger is wide, and the tip must stand this high above them and enclose this area.
_TIP_REACH = 0.7
_LEAST_TIP_AREA = 0.06
_WIDEST_FINGER = 0.8
_LEAST_TIP_HEIGHT = 0.42
_MOST_TIPS = 10
#: Points within about this share of a valley's depth belong to its floor.
_FLOOR = 0.04
#: The valleys between the four fingers that bound each of them. That of the thumb lies too far down the palm.
_VALLEYS_BESIDE = ([0], [0, 1], [1, 2], [2])
#: A finger turns about its knuckle, which lies this share of its length inside the palm.
_KNUCKLE = np.array([0.45, 0.25, 0.25, 0.25, 0.25])
#: A thumb that is not seen is taken to lie along the palm, with its valley, its tip and its root at these shares of
#: the way from the wrist to the index finger.
_HIDDEN_THUMB = np.array([0.9, 0.8, 0.7])


class Found(IntEnum):
    """How much of a hand was seen. The other landmarks are put where a usual hand has them."""

    ALL = 0
    NO_THUMB = 1
    NO_FINGERS = 2


@dataclass(frozen=True)
class Landmarks:
    """Of a hand that has been mirrored, if it was a right one, so that all hands run the same way."""

    outline: Array  #: from the wrist, round the thumb and the fingers, to the wrist
    tips: Array  #: (5,) positions in the outline
    valleys: Array  #: (4,) likewise
    roots: Array  #: (5, 2) likewise: where each finger leaves the palm, on both its edges
    webs: Array  #: (3,) points: where the four fingers join
    bases: Array  #: (5,) points
    axes: Array  #: (5,) unit directions from base to tip
    lengths: Array  #: (5,)
    left: bool
    found: Found

    @property
    def pivots(self) -> Array:
        pivots: Array = self.bases - _KNUCKLE * self.lengths * self.axes
        return pivots


class _Finger(NamedTuple):
    tip: int
    roots: tuple[int, int]
    axis: complex
    base: complex


def _tips(loop: Array, palm: Palm) -> Array:
    """Where the outline turns back on itself around something as narrow as a finger."""
    reach = steps_for(loop, _TIP_REACH * palm.radius)
    before = np.roll(loop, reach)
    after = np.roll(loop, -reach)
    solid = enclosed_areas(loop, reach) > _LEAST_TIP_AREA * palm.radius**2
    narrow = np.abs(after - before) < _WIDEST_FINGER * palm.radius
    heights = np.abs(loop - (before + after) / 2) / palm.radius
    return peaks(heights * (solid & narrow), _LEAST_TIP_HEIGHT, reach, _MOST_TIPS)


def _valley(outline: Array, start: int, end: int) -> int:
    """Between two tips, the middle of the stretch that is furthest from both: a valley's floor may be flat."""
    stretch = outline[start:end]
    depths = np.abs(stretch - outline[start]) + np.abs(stretch - outline[end])
    deepest = depths.max()
    weights = np.exp((depths - deepest) / (_FLOOR * deepest))
    return round(float(np.average(np.arange(start, end), weights=weights)))


def _finger(outline: Array, tip: int, valleys: Array) -> _Finger:
    """Both edges are taken as long as the shorter one that ends in a valley."""
    to_valley = np.abs(valleys - tip).min()
    span = min(to_valley, tip, len(outline) - 1 - tip)
    steps = np.arange(span // 4, 4 * span // 5 + 1)  # without the round tip and the flare at the root
    midline = (outline[tip - steps] + outline[tip + steps]) / 2
    centre = midline.mean()
    axis = principal_axis(midline - centre, towards=outline[tip] - centre)
    highest_valley = max(((outline[valleys] - centre) / axis).real)
    return _Finger(tip, (tip - span, tip + span), axis, centre + highest_valley * axis)


def _from_its_knuckle(finger: _Finger, outline: Array, valleys: Array, upright: complex) -> _Finger:
    """With its base as far from its knuckle as when it points upright, so that spreading does not lengthen it."""
    depth = _KNUCKLE[MIDDLE] * abs(outline[finger.tip] - finger.base)
    to_knuckle_line = max(((outline[valleys] - finger.base) / upright).real) - depth
    steepness = max((finger.axis / upright).real, 0.5)
    return finger._replace(base=finger.base + (to_knuckle_line / steepness + depth) * finger.axis)


def _four_fingers(outline: Array, tips: Array, valleys: Array) -> list[_Finger]:
    beside = [valleys[pair] for pair in _VALLEYS_BESIDE]
    fingers = [_finger(outline, *each) for each in zip(tips, beside, strict=True)]
    upright = direction(sum(finger.axis for finger in fingers[:3]))
    return [_from_its_knuckle(finger, outline, own, upright) for finger, own in zip(fingers, beside, strict=True)]


def _hidden_thumb(outline: Array, index: _Finger, radius: float) -> tuple[_Finger, int]:
    """With its valley."""
    valley, tip, root = np.rint(index.roots[0] * _HIDDEN_THUMB).astype(int)
    return _Finger(tip, (root, valley), index.axis, outline[tip] - radius * index.axis), valley


def _hand_with(outline: Array, tips: Array, radius: float, left: bool) -> Landmarks:
    """`tips` are ascending positions: of five fingers, or of four without the thumb."""
    # Seen from the palm with the fingers up, a left hand has its thumb on the left, where the loop starts.
    if not left:
        outline = mirrored(outline[::-1])
        tips = len(outline) - 1 - tips[::-1]
    valleys = np.array([_valley(outline, *pair) for pair in pairwise(tips)])
    between = valleys[-3:]
    four = _four_fingers(outline, tips[-4:], between)
    if len(tips) == FINGERS:
        found = Found.ALL
        thumb = _finger(outline, tips[THUMB], valleys[:1])
    else:
        found = Found.NO_THUMB
        thumb, valley = _hidden_thumb(outline, four[0], radius)
        valleys = np.append(valley, between)
    all_tips, roots, axes, bases = map(np.array, zip(thumb, *four, strict=True))
    lengths = ((outline[all_tips] - bases) / axes).real
    return Landmarks(outline, all_tips, valleys, roots, outline[between], bases, axes, lengths, left, found)


def _has_four_fingers(marks: Landmarks, radius: float) -> bool:
    """Whether they have a hand's proportions. Lengths are in palm radii, and angles in radians."""
    lengths = marks.lengths / radius
    long_fingers = lengths[[INDEX, MIDDLE, RING]]
    none_cut_short = long_fingers.min() > 0.6 * long_fingers.max() and lengths[LITTLE] > 0.4 * lengths[MIDDLE]
    suit_the_palm = 1 < lengths[MIDDLE] < 3

    to_next_finger = np.angle(marks.axes[MIDDLE:] / marks.axes[INDEX:LITTLE])
    side_by_side = to_next_finger.min() > -0.35 and to_next_finger.max() < 1

    spacings = np.abs(np.diff(marks.webs)) / radius
    rises = (np.diff(marks.webs) / marks.axes[INDEX:].mean()).real / radius
    evenly_spaced = spacings.max() < min(1, 2 * spacings.min()) and np.abs(rises).max() < 0.6

    # The little finger is the one whose tip is nearest to the heel of the palm.
    heel = marks.webs.mean() - 2 * radius * marks.axes[INDEX:].mean()
    ends_with_little = INDEX + np.abs(marks.outline[marks.tips[INDEX:]] - heel).argmin() == LITTLE
    return bool(none_cut_short and suit_the_palm and side_by_side and evenly_spaced and ends_with_little)


def _has_a_thumb(marks: Landmarks, radius: float) -> bool:
    """Likewise."""
    valley = (marks.outline[marks.valleys[THUMB]] - marks.webs.mean()) / (radius * marks.axes[INDEX:].mean())
    beside_the_palm = -2.2 < valley.real < -0.25 and -2 < valley.imag < -0.3
    suits_the_fingers = 0.2 < marks.lengths[THUMB] / marks.lengths[MIDDLE] < 1.25
    points_away = -0.7 < np.angle(marks.axes[INDEX] / marks.axes[THUMB]) < 2

    ends = marks.outline[marks.tips[[THUMB, LITTLE]]] + marks.outline[marks.valleys[[0, -1]]]
    thumb_height, little_height = (ends / marks.axes[INDEX:LITTLE].mean()).real
    return bool(thumb_height < little_height and beside_the_palm and suits_the_fingers and points_away)


def find_landmarks(loop: Array) -> Landmarks | None:
    """None if there are no four fingers. The corner of a sleeve can pass for a tip, so each run of tips is tried."""
    palm = Palm.within(loop, OPEN_NOTCHES)
    tips = _tips(loop, palm)
    if len(tips) < FINGERS - 1:
        return None
    directions = np.exp(1j * np.angle(loop[tips] - palm.centre))
    wrist = replace(palm, upright=direction(directions.sum())).wrist_on(loop)
    loop = np.roll(loop, -wrist)
    tips = np.sort((tips - wrist) % len(loop))
    beside_wrist = steps_for(loop, palm.radius)
    tips = tips[(tips > beside_wrist) & (tips < len(loop) - beside_wrist)]
    runs = [tips[first : first + count] for count in (FINGERS, FINGERS - 1) for first in range(len(tips) - count + 1)]
    for run, left in product(runs, (True, False)):
        marks = _hand_with(loop, run, palm.radius, left)
        if _has_four_fingers(marks, palm.radius) and (len(run) < FINGERS or _has_a_thumb(marks, palm.radius)):
            return marks
    return None
