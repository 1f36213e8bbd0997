"""Three-vectors as tuples, which kernels keep in registers."""

from distsub.arrays import Array
from distsub.kernels.jit import inline

Point = tuple[float, float, float]


@inline
def row(array: Array, at: int) -> Point:
    return array[at, 0], array[at, 1], array[at, 2]


@inline
def corners(vertices: Array, faces: Array, face: int) -> tuple[Point, Point, Point]:
    return row(vertices, faces[face, 0]), row(vertices, faces[face, 1]), row(vertices, faces[face, 2])


@inline
def plus(a: Point, b: Point) -> Point:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def minus(a: Point, b: Point) -> Point:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def times(a: Point, factor: float) -> Point:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def dot(a: Point, b: Point) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Point, b: Point) -> Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
