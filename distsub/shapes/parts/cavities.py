"""The inner shells of hollow solids, which are no parts of their own."""

import numpy as np

from distsub.arrays import Array
from distsub.kernels.jit import inline, kernel
from distsub.kernels.vectors import Point, corners, cross, dot, minus, row
from distsub.shapes.parts.pieces import Pieces

#: Telling whether one shell lies in another takes a pass over that one's faces. After so many faces, boxes alone tell.
_MOST_FACES_WALKED = 50_000_000


@inline
def _winding_number(vertices: Array, faces: Array, point: Point) -> float:
    """Plus or minus one inside a closed surface, and zero outside: the solid angle that it fills, in spheres."""
    total = 0.0
    for face in range(len(faces)):
        a, b, c = corners(vertices, faces, face)
        a, b, c = minus(a, point), minus(b, point), minus(c, point)
        to_a, to_b, to_c = np.sqrt(dot(a, a)), np.sqrt(dot(b, b)), np.sqrt(dot(c, c))
        below = to_a * to_b * to_c + dot(a, b) * to_c + dot(b, c) * to_a + dot(c, a) * to_b
        total += np.arctan2(dot(a, cross(b, c)), below)
    return total / (2 * np.pi)


@inline
def _box_holds(outer: Array, inner: Array) -> bool:
    holds = True
    for axis in range(3):
        holds &= outer["low"][axis] < inner["low"][axis] and inner["high"][axis] < outer["high"][axis]
    return holds


@kernel
def _find_owners(vertices: Array, faces: Array, starts: Array, measures: Array, owners: Array) -> None:
    """The shells come by the volume that they enclose, largest first, so an owner is settled before its cavities."""
    walked = 0
    for inner in range(len(measures)):
        point = row(vertices, faces[starts[inner], 0])
        for outer in range(inner - 1, -1, -1):
            is_opposed = measures[outer].volume * measures[inner].volume < 0
            if is_opposed and owners[outer] == outer and _box_holds(measures[outer], measures[inner]):
                wall = faces[starts[outer] : starts[outer + 1]]
                walked += len(wall)
                if walked > _MOST_FACES_WALKED or abs(_winding_number(vertices, wall, point)) > 0.9:
                    owners[inner] = outer
                    break


def with_cavities(shells: Pieces) -> Pieces:
    """Each shell together with those inside it that face the other way. A ball in a rattle faces outwards."""
    volumes = shells.measures["volume"]
    if (volumes >= 0).all() or (volumes <= 0).all():
        return shells
    shells = shells[np.argsort(-np.abs(volumes), kind="stable")]
    owners = np.arange(len(shells))
    starts = np.append(0, np.cumsum(shells.sizes))
    _find_owners(shells.mesh.vertices, shells.mesh.faces[shells.faces], starts, shells.measures, owners)
    return shells.merged(owners)
