"""Robust point-to-plane ICP of the average face to a range image, from many starts at once."""

import numpy as np

from distsub.arrays import Array
from distsub.faces.range_image import PITCH
from distsub.kernels.jit import inline, kernel
from distsub.kernels.vectors import Point, cross, dot, minus, plus, row, times

#: A model point counts only if it faces the scanner at least this much.
_VISIBLE = 0.25
#: A hidden point counts as a poor fit, or poses that hide most of the face would win.
_HIDDEN_MISFIT = 0.8
#: Rotations are solved for about this point in the middle of the face, where they hardly mix with shifts.
_PIVOT = (0.0, 10.0, -30.0)
#: And as the movement of a point so many millimetres from it, so that one damping suits all six unknowns.
_ARM = 40.0
#: Of the weight that holds a shift. It keeps a face from sliding far along a flat surface.
_DAMPING = 1e-3


@inline
def _turned(pose: Array, point: Point) -> Point:
    return dot(row(pose, 0), point), dot(row(pose, 1), point), dot(row(pose, 2), point)


@inline
def _gather(model: Array, surface: Array, pose: Array, scale: float, system: Array) -> float:
    """Add up the upper half of the normal equations (6, 7). Returns the misfit, from 0 to 1."""
    shift, misfit, total = (pose[0, 3], pose[1, 3], pose[2, 3]), 0.0, 1e-9
    pivot = _turned(pose, _PIVOT)
    for at in range(len(model)):
        facing = _turned(pose, (model[at, 3], model[at, 4], model[at, 5]))
        turned, weight = _turned(pose, row(model, at)), model[at, 6]
        if facing[2] < _VISIBLE:
            total, misfit = total + weight, misfit + _HIDDEN_MISFIT * weight
            continue
        x, y, z = plus(turned, shift)
        u, v = x / PITCH, y / PITCH
        total, misfit = total + weight, misfit + weight  # a full misfit, until a partner is found
        if not (0 <= u < surface.shape[0] - 1 and 0 <= v < surface.shape[1] - 1):
            continue
        i, j = int(u + 0.5), int(v + 0.5)
        normal = times((surface[i, j, 1], surface[i, j, 2], surface[i, j, 3]), 1.0)  # as float64
        gap = dot(normal, ((i - u) * PITCH, (j - v) * PITCH, surface[i, j, 0] - z))
        if np.isnan(gap):
            continue
        agreement = max(dot(normal, facing), 0.0)
        trust = 1 / (1 + (gap / scale) ** 2)  # Cauchy's weight
        misfit -= weight * trust * agreement**8
        lever = times(cross(minus(turned, pivot), normal), 1 / _ARM)
        terms = (lever[0], lever[1], lever[2], normal[0], normal[1], normal[2], gap)
        for a in range(6):
            weighted = weight * trust * agreement * terms[a]
            for b in range(a, 7):
                system[a, b] += weighted * terms[b]
    return misfit / total


@inline
def _solve(system: Array) -> None:
    """By Gauss-Jordan elimination, in place and damped; the last column becomes the step."""
    damping = _DAMPING * (system[3, 3] + system[4, 4] + system[5, 5]) + 1e-9
    for a in range(6):
        system[a, a] += damping
        for b in range(a):
            system[a, b] = system[b, a]
    for a in range(6):
        for other in range(6):
            factor = system[other, a] / system[a, a] if other != a else 0.0
            for b in range(a, 7):
                system[other, b] -= factor * system[a, b]
    for a in range(6):
        system[a, 6] /= system[a, a]


@inline
def _move(pose: Array, spin: Point, step: Point) -> None:
    """Turn about the pivot by Cayley's formula, which stays a rotation, and then shift."""
    half, before = times(spin, 0.5), _turned(pose, _PIVOT)
    for column in range(3):
        axis = (pose[0, column], pose[1, column], pose[2, column])
        swing = cross(half, axis)
        axis = plus(axis, times(plus(swing, cross(half, swing)), 2 / (1 + dot(half, half))))
        pose[0, column], pose[1, column], pose[2, column] = axis
    drift = plus(step, minus(before, _turned(pose, _PIVOT)))
    pose[0, 3], pose[1, 3], pose[2, 3] = pose[0, 3] + drift[0], pose[1, 3] + drift[1], pose[2, 3] + drift[2]


@kernel
def align(model: Array, surface: Array, poses: Array, scales: Array, misfits: Array) -> None:
    """Improve each pose (3 x 4, from the model to the image's corner) once for each scale of trust, in mm.

    A row of `model` is a point, its normal and its weight.
    """
    system = np.empty((6, 7))
    for start in range(len(poses)):
        pose = poses[start]
        for scale in scales:
            system[:] = 0
            misfits[start] = _gather(model, surface, pose, scale, system)
            _solve(system)
            spin = times((system[0, 6], system[1, 6], system[2, 6]), 1 / _ARM)
            _move(pose, spin, (system[3, 6], system[4, 6], system[5, 6]))
