"""Finger tips, valleys and pivots on an outline. Points are complex; fingers run from the thumb to the little one."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError

_POINTS = 1400
#: A finger turns about its knuckle, which lies this share of its length inside the palm.
_KNUCKLE = np.array([0.45, 0.25, 0.25, 0.25, 0.25])


def evenly(curve: Array, count: int) -> Array:
    """Points at equal steps along an open curve, both ends included."""
    along = np.append(0, np.cumsum(np.abs(np.diff(curve))))
    points: Array = np.interp(np.linspace(0, along[-1], count), along, curve)
    return points


def _smoothed(loop: Array, sigma: float) -> Array:
    return np.fft.ifft(np.fft.fft(loop) * np.exp(-2 * (np.pi * sigma * np.fft.fftfreq(len(loop))) ** 2))


def _area(loop: Array) -> float:
    """Positive if the loop runs from the real axis towards the imaginary one."""
    return float((loop.conj() * np.roll(loop, -1)).imag.sum() / 2)


def _palm_radius(loop: Array) -> float:
    """Of the largest circle within the outline."""
    corners = (np.column_stack([loop.real - loop.real.min(), loop.imag - loop.imag.min()]) / 4 + 1).astype(np.int32)
    filled = cv2.fillPoly(np.zeros(corners.max(0)[::-1] + 2, np.uint8), [corners[::4].copy()], (1,))
    return 4 * float(cv2.distanceTransform(filled, cv2.DIST_L2, 5).max())


def _tips(loop: Array, radius: float) -> Array:
    """Where the outline turns back on itself around something as narrow as a finger."""
    reach = max(1, round(0.75 * radius / np.abs(np.diff(loop)).mean()))
    before, after = np.roll(loop, reach), np.roll(loop, -reach)
    convex = ((loop - before).conj() * (after - loop)).imag > 0
    height = np.abs(loop - (before + after) / 2) / radius * (convex & (np.abs(after - before) < 0.78 * radius))
    tips: list[int] = []
    while len(tips) < 10 and height.max() > 0.5:
        tips.append(int(height.argmax()))
        height[np.arange(tips[-1] - reach, tips[-1] + reach) % len(loop)] = 0
    return np.sort(tips)


@dataclass(frozen=True)
class Landmarks:
    """Of a hand that has been mirrored, if it was a right one, so that all hands run the same way."""

    outline: Array  #: from the wrist, round the thumb and the fingers, to the wrist
    tips: Array  #: (5,) positions in the outline
    valleys: Array  #: (4,)
    roots: Array  #: (5, 2) where each finger leaves the palm, on both its sides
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
    for a, b in pairwise(tips):
        depth = np.abs(outline[a:b] - outline[a]) + np.abs(outline[a:b] - outline[b])
        valleys.append(round(np.average(np.arange(a, b), weights=np.exp((depth - depth.max()) / (0.02 * depth.max())))))
    return np.array(valleys)


def _finger(outline: Array, tip: int, valleys: list[int]) -> tuple[list[int], complex, complex]:
    """Its roots, axis and base. Both sides are taken as long as the shorter one that ends in a valley."""
    span = min(min(abs(valley - tip) for valley in valleys), tip, len(outline) - 1 - tip)
    steps = np.arange(span // 4, 4 * span // 5 + 1)
    middles = (outline[tip - steps] + outline[tip + steps]) / 2
    offsets = middles - middles.mean()
    axis = np.sqrt((offsets**2).sum())
    axis *= np.sign(((outline[tip] - middles.mean()) / axis).real) / abs(axis)
    depth = max(((outline[valleys] - middles.mean()) / axis).real)
    return [tip - span, tip + span], axis, middles.mean() + depth * axis


def _hand_with(loop: Array, tips: Array) -> Landmarks:
    """`tips` are five positions, in order round the loop."""
    wrist = (tips[-1] + (tips[0] - tips[-1]) % len(loop) // 2) % len(loop)
    loop, tips = np.roll(loop, -wrist), (tips - wrist) % len(loop)
    webs = np.abs(np.diff(loop[_valleys(loop, tips)]))
    # Seen from the palm with the fingers up, a left hand has its thumb on the left, where the loop starts.
    if not (left := webs[0] > webs[-1]):
        loop, tips = -loop[::-1].conj(), len(loop) - 1 - tips[::-1]
    valleys = _valleys(loop, tips)
    beside = [[valleys[0]], [valleys[1]], [*valleys[1:3]], [*valleys[2:]], [valleys[3]]]
    fingers = (_finger(loop, tip, near) for tip, near in zip(tips, beside, strict=True))
    roots, axes, bases = map(np.array, zip(*fingers, strict=True))
    return Landmarks(loop, tips, valleys, roots, axes, bases, bool(left))


def _is_plausible(marks: Landmarks, radius: float) -> bool:
    lengths, webs = marks.lengths / radius, np.abs(np.diff(marks.outline[marks.valleys])) / radius
    fan = np.angle(marks.axes[1:] / marks.axes[:-1])
    long_enough = lengths[1:4].min() > 0.7 * lengths[1:4].max() and lengths.min() > 0.4 * lengths.max()
    in_a_fan = fan.min() > -0.25 and fan[0] < 1.9 and fan[1:].max() < 0.9
    return bool(long_enough and in_a_fan and 1 < lengths[2] < 3 and 0.6 < webs[0] < 2 and webs[1:].max() < 0.9)


def find_landmarks(outline: Array) -> Landmarks:
    loop = _smoothed(evenly(np.append(outline, outline[0]), _POINTS + 1)[:-1], 1.5)
    loop = loop if _area(loop) > 0 else loop[::-1]
    radius = _palm_radius(loop)
    if len(tips := _tips(loop, radius)) < 5:
        advice = "fingers touch, are bent or are missing" if len(tips) else "there is no open hand"
        raise BadFileError(f"shows {len(tips)} separate fingers, not 5: {advice}")
    # The corner of a sleeve or a bracelet can pass for a tip, so each run of five is tried.
    hands = (
        _hand_with(loop, np.roll(tips, -first)[:5]) for first in np.argsort(-((tips - np.roll(tips, 1)) % len(loop)))
    )
    if not (found := next((each for each in hands if _is_plausible(each, radius)), None)):
        raise BadFileError("shows no five fingers of a hand's proportions: fingers touch, or one is bent or cut off")
    return found
