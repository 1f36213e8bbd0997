"""An outline as a loop of complex points, and the palm within it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from distsub.arrays import Array
from distsub.hands.points import direction, evenly, principal_axis

#: The outline is taken at so many even steps, and blurred by so many of them to lose the pixels' staircase.
_POINTS = 1400
_BLUR = 1.5
#: The palm is looked for in an image that is so many times smaller.
_COARSER = 4
#: A circle counts as smaller by this share of how much too far it is from the fingers: a forearm is no palm.
_FAR_FROM_FINGERS = 0.5
#: In palm radii: how far the notches between fingers may be from the palm, where fingers touch and where they do not.
CLOSED_NOTCHES = 2.5
OPEN_NOTCHES = 1.6
#: In palm radii from its centre: where the fingers start, and where their lines meet.
FINGERS_START = 1.3
_WRIST = 1.5


def _smoothed(loop: Array, sigma: float) -> Array:
    """A Gaussian blur along a closed curve."""
    gains = np.exp(-2 * (np.pi * sigma * np.fft.fftfreq(len(loop))) ** 2)
    return np.fft.ifft(np.fft.fft(loop) * gains)


def _area(loop: Array) -> float:
    """Positive if the loop runs from the real axis towards the imaginary one."""
    return float((loop.conj() * np.roll(loop, -1)).imag.sum() / 2)


def even_loop(polygon: Array) -> Array:
    """At even steps, smooth, and running clockwise in the image."""
    closed = np.append(polygon, polygon[0])
    loop = _smoothed(evenly(closed, _POINTS + 1)[:-1], _BLUR)
    return loop if _area(loop) > 0 else loop[::-1]


def steps_for(loop: Array, length: float) -> int:
    """How many steps along an even loop make this length."""
    return max(1, round(length / np.abs(np.diff(loop)).mean()))


def bends(loop: Array, reach: float) -> Array:
    """The angle at each point between the chords of this length before and after it. It is negative in a notch."""
    steps = steps_for(loop, reach)
    arriving = loop - np.roll(loop, steps)
    angles: Array = np.angle(np.roll(arriving, -steps) * arriving.conj())
    return angles


def enclosed_areas(loop: Array, steps: int) -> Array:
    """Between the outline and its chord, from so many steps before each point to as many after. A notch has less
    than none."""
    stretch = np.concatenate([loop[-steps:], loop, loop[:steps]])
    swept = np.append(0, np.cumsum((stretch[:-1].conj() * stretch[1:]).imag))
    chords = (stretch[2 * steps :].conj() * stretch[: -2 * steps]).imag
    areas: Array = (swept[2 * steps :] - swept[: -2 * steps] + chords) / 2
    return areas


def peaks(values: Array, above: float, apart: int, most: int) -> Array:
    """The ascending positions of the highest values round a loop, of which no two are near each other."""
    left = values.copy()
    found: list[int] = []
    while len(found) < most and left.max() > above:
        peak = int(left.argmax())
        found.append(peak)
        left[np.arange(peak - apart, peak + apart) % len(left)] = above
    return np.sort(np.array(found, int))


@dataclass(frozen=True)
class Palm:
    """The largest circle within an outline, near its fingers."""

    centre: complex
    radius: float
    upright: complex  #: roughly the direction of the fingers, or else of the arm

    @classmethod
    def within(cls, loop: Array, to_notches: float) -> "Palm":
        """The notches between its fingers are expected within so many radii of its centre."""
        corner = complex(loop.real.min(), loop.imag.min()) - _COARSER * (1 + 1j)  # leaves an empty border
        small = (loop - corner) / _COARSER
        corners = np.rint(np.column_stack([small.real, small.imag])).astype(np.int32)
        canvas = np.zeros(corners.max(0)[::-1] + 2, np.uint8)
        filled = cv2.fillPoly(canvas, [corners[::_COARSER].copy()], (1,))
        depths = cv2.distanceTransform(filled, cv2.DIST_L2, cv2.DIST_MASK_5)
        rows, columns = np.nonzero(depths > depths.max() / 2)
        centres = columns + 1j * rows
        radii = depths[rows, columns]

        # The outline has its sharpest notches between the fingers.
        notches = bends(small, radii.max() / 4).clip(max=0) ** 2
        fingers = np.average(small, weights=notches + 1e-9)
        too_far = (np.abs(centres - fingers) - to_notches * radii).clip(0)
        best = np.argmax(radii - _FAR_FROM_FINGERS * too_far)
        offsets = small - centres[best]
        upright = principal_axis(np.sqrt(notches) * offsets, towards=(notches * offsets * np.abs(offsets)).sum())
        return cls(corner + _COARSER * centres[best], _COARSER * float(radii[best]), upright)

    def aims(self, loop: Array) -> list["Palm"]:
        """Aimed at each of the outline's long ends, the likelier first: a cuff may have more notches than fingers."""
        heights = self.local(loop).real
        ends = [loop[heights > FINGERS_START], loop[heights < -FINGERS_START]]
        return [replace(self, upright=direction(end.mean() - self.centre)) for end in ends if len(end)]

    def local(self, points: Array) -> Array:
        """In radii from the centre: towards the fingers, and to their right in the image."""
        return (points - self.centre) / (self.radius * self.upright)

    def placed(self, local: Array) -> Array:
        """The reverse of `local`."""
        return self.centre + self.radius * self.upright * local

    @property
    def wrist(self) -> complex:
        return self.centre - _WRIST * self.radius * self.upright

    def wrist_on(self, loop: Array) -> int:
        """A position that is behind all the fingers."""
        return int(np.argmin(np.abs(loop - self.wrist)))
