"""The nearest point of a mesh, through a tree of bounding boxes.

Libraries answer each query exactly and from the root. Here a query starts at the face that answered the one before,
may stop at the first face that is near enough, and may be held to faces that lie a given way.
"""

from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, for_kernel
from distsub.kernels.jit import inline, kernel
from distsub.kernels.vectors import Point, corners, cross, dot, minus, plus, row, times

_LEAF_FACES = 4
#: Copies tend to keep the order of their faces, so a search starts with the last answer and the faces after it.
_HINTED_FACES = 8
#: Below this depth boxes are split by count instead of by position, so that no tree is deeper than _STACK.
_FREE_DEPTH = 64
_STACK = 128
#: A squared distance that single precision cannot tell from none, on a mesh of about unit size.
_TOUCHING = 5e-7**2
_ANY_WAY = (0.0, 0.0, 0.0)


class _Nodes(NamedTuple):
    vertices: Array
    faces: Array
    order: Array  #: the faces' numbers leaf by leaf, and then again as the file has them
    normals: Array  #: zero for a face without area
    boxes: Array  #: (node, 6): the lowest corner and the highest
    spans: Array  #: (node, 2): a leaf's start and length in `order`; or the first of two children, and 0


class Feet(NamedTuple):
    """Where a surface is nearest to each of some points."""

    faces: Array  #: -1 where no face was within reach
    points: Array
    distances: Array


def point_faces(count: int) -> Array:
    """A face without area at each of so many points, so that a tree can hold them."""
    return np.arange(count, dtype=np.int32).repeat(3).reshape(-1, 3)


class FaceTree:
    def __init__(self, vertices: Array, faces: Array) -> None:
        order = np.tile(np.arange(len(faces), dtype=np.int32), 2)
        spans = np.empty((2 * len(faces), 2), np.int32)
        count = _split(vertices, faces, order, spans)
        normals = np.zeros((len(faces), 3))
        self._nodes = _Nodes(vertices, faces, order, normals, np.empty((count, 6)), spans[:count].copy())
        _enclose(self._nodes)

    def nearest(self, points: Array) -> Feet:
        return self.nearest_parallel(points, np.zeros_like(points), 0.0, np.inf)

    def nearest_parallel(self, points: Array, normals: Array, cosine: float, reach: float) -> Feet:
        """Among faces whose normals, of either sign, are within an angle of each point's. Zero stands for any."""
        feet = Feet(np.empty(len(points), np.int32), np.empty((len(points), 3)), np.empty(len(points)))
        _nearest(self._nodes, for_kernel(points, float), for_kernel(normals, float), cosine, reach, feet)
        return feet

    def farthest(self, points: Array, matrix: Array, limit: float) -> tuple[int, float]:
        """The point that lies farthest once moved by a 4 x 4 matrix, and how far; or the first beyond the limit."""
        return _farthest(self._nodes, points, for_kernel(matrix, float), float(limit))


@kernel
def _split(vertices: Array, faces: Array, order: Array, spans: Array) -> int:
    """Halve the box of the faces' centres along its longest side, again and again. Returns the number of nodes."""
    centres = np.empty((len(faces), 3), np.float32)
    for face in range(len(faces)):
        a, b, c = corners(vertices, faces, face)
        centres[face, 0], centres[face, 1], centres[face, 2] = plus(plus(a, b), c)
    depths = np.zeros(len(spans), np.uint8)
    spans[0, 0], spans[0, 1] = 0, len(faces)
    node, count = 0, 1
    while node < count:
        start, stop = spans[node, 0], spans[node, 0] + spans[node, 1]
        if stop - start > _LEAF_FACES:
            middle = _partition(centres, order, start, stop)
            if not start < middle < stop or depths[node] > _FREE_DEPTH:
                middle = (start + stop) // 2
            spans[count, 0], spans[count, 1] = start, middle - start
            spans[count + 1, 0], spans[count + 1, 1] = middle, stop - middle
            spans[node, 0], spans[node, 1] = count, 0
            depths[count] = depths[count + 1] = depths[node] + 1
            count += 2
        node += 1
    return count


@inline
def _least(a: Point, b: Point) -> Point:
    return min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2])


@inline
def _most(a: Point, b: Point) -> Point:
    return max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2])


@inline
def _partition(centres: Array, order: Array, start: int, stop: int) -> int:
    low = high = row(centres, start)
    for at in range(start + 1, stop):
        low, high = _least(low, row(centres, at)), _most(high, row(centres, at))
    x, y, z = minus(high, low)
    axis = 0 if x >= max(y, z) else 1 if y >= z else 2
    cut, middle = (low[axis] + high[axis]) / 2, start
    for at in range(start, stop):
        below = centres[at, axis] < cut
        order[at], order[middle] = order[middle], order[at]  # always swapped: a branch here is mispredicted
        for k in range(3):
            centres[at, k], centres[middle, k] = centres[middle, k], centres[at, k]
        middle += below
    return middle


@inline
def _box(boxes: Array, node: int) -> tuple[Point, Point]:
    return row(boxes, node), (boxes[node, 3], boxes[node, 4], boxes[node, 5])


@kernel
def _enclose(nodes: _Nodes) -> None:
    """Fill in the normals and, from the leaves up, the boxes."""
    vertices, faces, order, normals, boxes, spans = nodes
    for node in range(len(spans) - 1, -1, -1):
        first, count = spans[node, 0], spans[node, 1]
        low, high = (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf)
        for at in range(first, first + count):
            face = order[at]
            a, b, c = corners(vertices, faces, face)
            low, high = _least(_least(low, a), _least(b, c)), _most(_most(high, a), _most(b, c))
            ab, ac = minus(b, a), minus(c, a)
            normal = cross(ab, ac)
            if dot(normal, normal) > 1e-20 * dot(ab, ab) * dot(ac, ac):
                normals[face, 0], normals[face, 1], normals[face, 2] = times(normal, 1 / np.sqrt(dot(normal, normal)))
        if count == 0:
            left, right = _box(boxes, first), _box(boxes, first + 1)
            low, high = _least(left[0], right[0]), _most(left[1], right[1])
        boxes[node, 0], boxes[node, 1], boxes[node, 2] = low
        boxes[node, 3], boxes[node, 4], boxes[node, 5] = high


@inline
def _to_box(boxes: Array, node: int, point: Point) -> float:
    low, high = _box(boxes, node)
    outside = _most(_most(minus(low, point), minus(point, high)), (0.0, 0.0, 0.0))
    return dot(outside, outside)


@inline
def _to_segment(start: Point, along: Point) -> Point:
    """The offset from the origin to a segment."""
    share = -dot(start, along) / max(dot(along, along), 1e-300)
    return plus(start, times(along, min(max(share, 0.0), 1.0)))


@inline
def _to_face(a: Point, b: Point, c: Point, normal: Point) -> Point:
    """The offset from the origin to a triangle."""
    ab, bc, ca = minus(b, a), minus(c, b), minus(a, c)
    if min(dot(cross(a, ab), normal), dot(cross(b, bc), normal), dot(cross(c, ca), normal)) > 0:
        return times(normal, dot(a, normal))
    best = _to_segment(a, ab)
    for offset in (_to_segment(b, bc), _to_segment(c, ca)):
        if dot(offset, offset) < dot(best, best):
            best = offset
    return best


@kernel
def _search(
    nodes: _Nodes, stack: Array, point: Point, way: Point, cosine: float, hint: int, enough: float, reach: float
) -> tuple[int, Point]:
    """The nearest face within reach, and the offset to it; or the first that is near enough. Lengths are squared."""
    vertices, faces, order, normals, boxes, spans = nodes
    best, best_offset, least = -1, (0.0, 0.0, 0.0), reach
    first, count, waiting = len(faces) + hint, min(_HINTED_FACES, len(faces) - hint), 1
    stack[0] = 0
    while True:
        for at in range(first, first + count):
            face = order[at]
            normal = row(normals, face)
            height = dot(minus(row(vertices, faces[face, 0]), point), normal)
            if height * height >= least or abs(dot(normal, way)) < cosine * dot(way, way):
                continue
            a, b, c = corners(vertices, faces, face)
            offset = _to_face(minus(a, point), minus(b, point), minus(c, point), normal)
            if dot(offset, offset) < least:
                best, best_offset, least = face, offset, dot(offset, offset)
                if least <= enough:
                    return best, best_offset
        if waiting == 0:
            return best, best_offset
        waiting -= 1
        node = stack[waiting]
        gap = _to_box(boxes, node, point)
        while gap < least and spans[node, 1] == 0:  # down to a leaf by the nearer child, leaving the other for later
            left = spans[node, 0]
            to_left, to_right = _to_box(boxes, left, point), _to_box(boxes, left + 1, point)
            node, other = (left, left + 1) if to_left <= to_right else (left + 1, left)
            gap = min(to_left, to_right)
            if max(to_left, to_right) < least:
                stack[waiting] = other
                waiting += 1
        first = spans[node, 0]
        count = spans[node, 1] if gap < least else 0


@kernel
def _nearest(nodes: _Nodes, points: Array, ways: Array, cosine: float, reach: float, feet: Feet) -> None:
    stack, face = np.empty(_STACK, np.int32), 0
    for at in range(len(points)):
        point = row(points, at)
        face, offset = _search(nodes, stack, point, row(ways, at), cosine, max(face, 0), _TOUCHING, reach * reach)
        feet.faces[at] = face
        feet.points[at, 0], feet.points[at, 1], feet.points[at, 2] = plus(point, offset)
        feet.distances[at] = np.sqrt(dot(offset, offset)) if face >= 0 else np.inf


@kernel
def _farthest(nodes: _Nodes, points: Array, matrix: Array, limit: float) -> tuple[int, float]:
    """A point needs no exact distance once a face is found that is nearer than the farthest so far."""
    stack, face = np.empty(_STACK, np.int32), 0
    farthest, most = 0, 0.0
    x, y, z, shift = row(matrix, 0), row(matrix, 1), row(matrix, 2), (matrix[0, 3], matrix[1, 3], matrix[2, 3])
    for at in range(len(points)):
        point = row(points, at)
        point = plus((dot(x, point), dot(y, point), dot(z, point)), shift)
        face, offset = _search(nodes, stack, point, _ANY_WAY, 0.0, max(face, 0), max(most, _TOUCHING), np.inf)
        if dot(offset, offset) > most:
            farthest, most = at, dot(offset, offset)
            if most > limit * limit:
                break
    return farthest, np.sqrt(most)
