"""Pieces that belong together, as the rings and balls of a bearing do. A plate has only their places to tell by.

Two pieces are linked if their convex hulls touch. Slicers keep the hulls of a plate's parts apart, and no turn of the
plate or of a part changes the answer.
"""

import numpy as np

from distsub.arrays import Array
from distsub.kernels.jit import inline, kernel
from distsub.kernels.vectors import Point, dot, minus, plus, row, times
from distsub.shapes.parts.graphs import root
from distsub.shapes.parts.pieces import Pieces

#: In the smaller piece's radii: hulls that come this near touch, but for rounding and tessellation.
_TOUCHING = 5e-3
#: Hulls that so many steps have not parted touch. So do boxes, once a round's steps have visited so many points.
_MOST_STEPS = 24
_MOST_VISITS = 500_000_000
_INNER_STEPS = 200
_MOST_ROUNDS = 4


@inline
def _lowest(points: Array, way: Point) -> Point:
    least, lowest = np.inf, 0
    for point in range(len(points)):
        height = dot(row(points, point), way)
        if height < least:
            least, lowest = height, point
    return row(points, lowest)


@inline
def _shortened(gap: Point, supports: Array) -> Point:
    """Towards the shortest vector in the hull of these. Steps zigzag, but those over a few points cost little."""
    for _ in range(_INNER_STEPS):
        way = minus(_lowest(supports, gap), gap)
        if dot(gap, way) >= 0:
            break
        gap = plus(gap, times(way, min(-dot(gap, way) / dot(way, way), 1.0)))
    return gap


@inline
def _hulls_touch(first: Array, second: Array, gap: Point, margin: float) -> tuple[bool, int]:
    """Gilbert's algorithm, from any `gap` between a point of each hull. It also gives the steps that it took."""
    supports = np.empty((_MOST_STEPS, 3))
    for step in range(_MOST_STEPS):
        length = np.sqrt(dot(gap, gap))
        if length <= margin:
            return True, step
        support = minus(_lowest(first, gap), _lowest(second, times(gap, -1.0)))
        if dot(support, gap) > margin * length:  # a plane across the gap parts them
            return False, step + 1
        supports[step, 0], supports[step, 1], supports[step, 2] = support
        gap = _shortened(gap, supports[: step + 1])
    return True, _MOST_STEPS


@kernel
def _link(points: Array, starts: Array, measures: Array, centres: Array, margins: Array, parents: Array) -> None:
    """The pieces are sorted by where their boxes start along the first axis."""
    visits = 0
    for one in range(len(measures)):
        box = measures[one]
        for other in range(one + 1, len(measures)):
            later = measures[other]
            if later.low[0] > box.high[0] + margins[one]:
                break
            margin = min(margins[one], margins[other])
            touch = True
            for axis in range(3):
                touch &= max(later.low[axis] - box.high[axis], box.low[axis] - later.high[axis]) <= margin
            if not touch or root(parents, one) == root(parents, other):
                continue
            if visits < _MOST_VISITS:
                first, second = points[starts[one] : starts[one + 1]], points[starts[other] : starts[other + 1]]
                touch, steps = _hulls_touch(first, second, minus(row(centres, one), row(centres, other)), margin)
                visits += steps * (len(first) + len(second) + _INNER_STEPS * steps)
            if touch:
                parents[root(parents, other)] = root(parents, one)
    for piece in range(len(parents)):
        parents[piece] = root(parents, piece)


def _linked(pieces: Pieces) -> Array:
    """A label for each piece, which is the same for those whose hulls touch."""
    order = np.argsort(pieces.measures["low"][:, 0], kind="stable")
    pieces = pieces[order]
    corners = pieces.mesh.vertices[pieces.mesh.faces[pieces.faces].ravel()]
    roots = np.arange(len(pieces))
    starts = np.append(0, 3 * np.cumsum(pieces.sizes))
    _link(corners, starts, pieces.measures, pieces.measures["centre"].copy(), _TOUCHING * pieces.radii, roots)
    labels: Array = np.unique(roots, return_inverse=True)[1]
    return labels[np.argsort(order)]


def clusters(pieces: Pieces) -> Array:
    """A label for each piece, from zero up. A cluster's hull may reach pieces that none of its members' hulls do."""
    labels = np.arange(len(pieces))
    for _ in range(_MOST_ROUNDS):
        linked = _linked(pieces)
        labels = linked[labels]
        if linked.max() + 1 in (1, len(pieces)):
            break
        pieces = pieces.merged(linked)
    return labels
