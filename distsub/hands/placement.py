"""Where the standard frame lies in a photograph: the turn, scale and shift that make all hands upright and alike."""

from dataclasses import dataclass, replace

import numpy as np

from distsub.arrays import Array
from distsub.hands.landmarks import INDEX, LITTLE, Landmarks
from distsub.hands.points import direction, mirrored

#: Where the middle of the fingers' valleys goes, and the hand's size there, which is about a finger's length.
_ORIGIN = 112 + 93j
_HAND_SIZE = 62.0
#: In radians: the line of the valleys slopes towards the little finger.
_VALLEYS_SLOPE = 0.25
#: Beside that line, how much each finger says about which way is up. The little one strays furthest.
_FINGERS_SAY = np.array([0.5, 0.7, 0.5, 0.3])
#: In hand sizes from the origin: the palm's edge is looked for between these depths, and its middle is usually here.
_EDGE_TOP = 0.3
_EDGE_BOTTOM = 0.95
_USUAL_EDGE = -0.63 + 0.55j
#: In radians: no more of the edge's offset is put down to a turn. Half of that is undone, since palms differ too.
_MOST_LEAN = 0.3


def _lean(edge: Array) -> float:
    """The turn that the palm's edge asks for. It runs from the little finger's tip; the real axis points upwards."""
    depths = -edge.real
    is_above_wrist = np.maximum.accumulate(depths) < _EDGE_BOTTOM
    beside_palm = edge[is_above_wrist & (depths > _EDGE_TOP) & (edge.imag > _USUAL_EDGE.imag / 2)]
    if not len(beside_palm):
        return 0
    offset = beside_palm.imag.mean() - _USUAL_EDGE.imag
    return float(np.clip(offset / _USUAL_EDGE.real, -_MOST_LEAN, _MOST_LEAN)) / 2


@dataclass(frozen=True)
class Placement:
    """From the standard frame to the photograph, which is mirrored for a right hand."""

    origin: complex
    factor: complex  #: turns and scales
    left: bool

    @classmethod
    def of(cls, marks: Landmarks) -> "Placement":
        """The thumb moves too freely to have a say."""
        across = marks.webs[-1] - marks.webs[0]
        origin = marks.webs.mean()
        # The valleys lie close together and the fingers sway, so the direction is a blend of both and of the palm's.
        by_valleys = -1j * direction(across) * np.exp(-1j * _VALLEYS_SLOPE)
        by_fingers = marks.axes[INDEX:] @ _FINGERS_SAY
        size = 0.8 * marks.lengths[INDEX:LITTLE].mean() + 0.25 * abs(across)
        upwards = size * direction(by_valleys + by_fingers)
        upwards *= np.exp(1j * _lean((marks.outline[marks.tips[LITTLE] :] - origin) / upwards))
        return cls(origin, 1j * upwards / _HAND_SIZE, marks.left)

    def _in_frame(self, points: Array) -> Array:
        return (points - self.origin) / self.factor + _ORIGIN

    def standard(self, marks: Landmarks) -> Landmarks:
        return replace(
            marks,
            outline=self._in_frame(marks.outline),
            webs=self._in_frame(marks.webs),
            bases=self._in_frame(marks.bases),
            lengths=marks.lengths / abs(self.factor),
            axes=marks.axes * abs(self.factor) / self.factor,
        )

    def photographed(self, points: Array) -> Array:
        placed: Array = (points - _ORIGIN) * np.complex64(self.factor) + np.complex64(self.origin)
        return placed if self.left else mirrored(placed)
