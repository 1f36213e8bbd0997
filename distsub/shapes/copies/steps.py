"""Small changes of a pose. A step is a turn as a vector, a shift, and the logarithm of a change of size."""

import numpy as np

from distsub.arrays import Array, for_kernel
from distsub.kernels.jit import kernel
from distsub.kernels.vectors import cross, dot, plus, row, times

#: As a share of the trace. It holds still what the points do not fix, such as a slide along a cylinder.
_DAMPING = 1e-12


@kernel
def _take_steps(poses: Array, steps: Array) -> None:
    for at in range(len(poses)):
        half_turn = times(row(steps, at), 0.5)
        cayley = 2 / (1 + dot(half_turn, half_turn))  # Cayley's transform is exactly a rotation
        for column in range(4):
            before = poses[at, 0, column], poses[at, 1, column], poses[at, 2, column]
            across = cross(half_turn, before)
            turned = plus(before, times(plus(across, cross(half_turn, across)), cayley))
            poses[at, 0, column], poses[at, 1, column], poses[at, 2, column] = times(turned, np.exp(steps[at, 6]))
        for axis in range(3):
            poses[at, axis, 3] += steps[at, 3 + axis]


def stepped(poses: Array, steps: Array) -> Array:
    """Each pose and then its step."""
    result = np.array(poses, float, order="C")
    _take_steps(result, for_kernel(steps, float))
    return result


@kernel
def _fill_system(points: Array, ways: Array, weights: Array, resize: bool, system: Array) -> None:
    """How far each number of a step carries each point along its way."""
    for at in range(len(points)):
        point, way = row(points, at), times(row(ways, at), weights[at])
        system[at, 0], system[at, 1], system[at, 2] = cross(point, way)
        system[at, 3], system[at, 4], system[at, 5] = way
        system[at, 6] = dot(point, way) if resize else 0.0


def nudged(pose: Array, points: Array, ways: Array, gaps: Array, weights: Array, resize: bool) -> Array:
    """One Gauss-Newton step: the pose that carries each moved point by its gap along its way."""
    system = np.empty((len(points), 7))
    _fill_system(for_kernel(points, float), for_kernel(ways, float), for_kernel(weights, float), resize, system)
    normal = system.T @ system
    normal.flat[::8] += _DAMPING * normal.trace() + np.finfo(float).tiny
    step = np.linalg.solve(normal, (gaps * weights) @ system)
    better: Array = stepped(pose[None], step[None])[0]
    return better
