"""How wide a solid is in every direction. Sorted, the widths depend on no pose.

Surfaces that lie within d of each other differ by at most 2 d in every width, and so in every sorted width. That rules
out most look-alikes in microseconds, where a search for their best overlay takes milliseconds.
"""

from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, aligned_zeros
from distsub.kernels.jit import kernel
from distsub.kernels.simd import LANES, fma, greater, lesser, load, store
from distsub.shapes.surface import GOLDEN

_DIRECTIONS = 2048
#: Sorted widths are averaged in so many ranks, which evens out where the directions happen to fall.
_RANKS = 32
#: What is left of that between two meshes, from the narrowest rank to the largest width, as a share of the latter.
_SAMPLING_ERRORS = np.linspace(0.0045, 0.0012, _RANKS + 1)


def _directions() -> Array:
    """(coordinate, direction), evenly over half of the sphere. No change of a principal axis's sign alters them."""
    steps = np.arange(_DIRECTIONS // 4) + 0.5
    heights = steps / len(steps)
    angles = steps * GOLDEN % 1 * np.pi / 2
    radii = np.sqrt(1 - heights**2)
    octant = np.array([heights, radii * np.cos(angles), radii * np.sin(angles)])
    mirrored = [octant * [[1], [y], [z]] for y in (1, -1) for z in (1, -1)]
    return np.hstack(mirrored, dtype=np.float32)


_SPIRAL = _directions()


@kernel
def _reaches(points: Array, directions: Array, lows: Array, highs: Array) -> None:
    count = len(lows)
    for point in range(len(points)):
        x, y, z = np.float32(points[point, 0]), np.float32(points[point, 1]), np.float32(points[point, 2])
        for at in range(0, count, LANES):
            along = fma(load(directions, at), x, load(directions, count + at) * y)
            along = fma(load(directions, 2 * count + at), z, along)
            store(lows, at, lesser(load(lows, at), along))
            store(highs, at, greater(load(highs, at), along))


def _sorted_widths(points: Array) -> Array:
    """The mean of each rank, and then the largest. The points must surround the origin."""
    lows = aligned_zeros((_DIRECTIONS,))
    highs = aligned_zeros((_DIRECTIONS,))
    _reaches(points, _SPIRAL, lows, highs)
    widths = np.sort(highs - lows).astype(float)
    return np.append(widths.reshape(_RANKS, -1).mean(1), widths[-1])


class Widths(NamedTuple):
    """Bounds on a solid's sorted widths. A face without area may have some in a copy, so it counts for the upper."""

    least: Array
    most: Array

    @classmethod
    def of(cls, vertices: Array, faces: Array, all_faces: Array) -> "Widths":
        on_surface = np.bincount(faces.ravel(), minlength=len(vertices)) > 0
        in_any_face = np.bincount(all_faces.ravel(), minlength=len(vertices)) > 0
        least = most = _sorted_widths(vertices[on_surface])
        if (in_any_face != on_surface).any():
            most = _sorted_widths(vertices[in_any_face])
        error = _SAMPLING_ERRORS / 2 * most[-1]
        return cls(least - error, most + error)

    def allow(self, other: "Widths", deviation: float, scale: float | None) -> bool:
        """Whether the other may lie within a deviation of this one: at that scale or, given None, at any."""
        smallest = ((self.least - 2 * deviation) / other.most).max()
        largest = ((self.most + 2 * deviation) / other.least.clip(1e-12)).min()
        if scale is None:
            return bool(smallest <= largest)
        return bool(smallest <= scale <= largest)
