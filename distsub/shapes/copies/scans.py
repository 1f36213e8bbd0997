"""Laying a scan on a model. A scan may be noisy or lack a part, so neither its centre nor its size is trusted."""

import numpy as np

from distsub.arrays import Array
from distsub.geometry.mesh import Mesh
from distsub.shapes.copies.overlay import MIRROR_HANDICAP, Overlay, best_overlay, frame_poses, moved, near_overlay
from distsub.shapes.copies.solid import Solid, solid_of
from distsub.shapes.copies.steps import stepped
from distsub.shapes.surface import with_faces

#: Round by round: how many of the best poses go on, with how many of the scan's points, for how many steps.
_ROUNDS = ((1000, 32, 6), (24, 128, 10), (4, 2048, 12))
#: The scan's mean radius over the model's. Without bounds, any scan could shrink into a corner.
_SIZES = (0.5, 1.25)
#: How much it counts that the model has parts where the scan has none, and from what gap on they count alike.
_UNCOVERED = 0.15
_MISSING = 0.1
#: Damps the steps that the points do not fix, such as a slide along a cylinder.
_DAMPING = 1e-3


def _sizes(poses: Array) -> Array:
    return np.asarray(np.linalg.norm(poses[:, :3, 0], axis=1))


def _moved_by_each(points: Array, poses: Array) -> Array:
    return np.asarray(points @ poses[:, :3, :3].swapaxes(1, 2) + poses[:, None, :3, 3])


def _offsets(solid: Solid, points: Array) -> Array:
    """From each point to the surface."""
    feet = solid.tree.nearest(points.reshape(-1, 3)).points
    return np.asarray(feet.reshape(points.shape) - points)


def _improved(model: Solid, probes: Array, poses: Array) -> Array:
    """One step of ICP for all poses at once, in which large gaps count less."""
    points = _moved_by_each(probes, poses)
    offsets = _offsets(model, points)
    gaps = np.linalg.norm(offsets, axis=2, keepdims=True) + 1e-12
    ways = offsets / gaps
    # Gaps are taken in the scan's units, or shrinking would always pay: hence the gap in the column for size.
    growth = (points * ways).sum(2, keepdims=True) + gaps
    system = np.concatenate([np.cross(points, ways), ways, growth], axis=2)
    weights = 1 / (1 + (gaps / (3 * gaps.mean(1, keepdims=True))) ** 2)
    weighted = (system * weights).swapaxes(1, 2)
    steps = np.linalg.solve(weighted @ system + _DAMPING * len(probes) * np.eye(7), weighted @ gaps)[..., 0]
    sizes = _sizes(poses)
    steps[:, 6] = steps[:, 6].clip(np.log(_SIZES[0] / sizes), np.log(_SIZES[1] / sizes))
    return stepped(poses, steps)


def _errors(model: Solid, scan: Solid, probes: Array, poses: Array) -> Array:
    off_the_model = np.linalg.norm(_offsets(model, _moved_by_each(probes, poses)), axis=2).mean(1) / _sizes(poses)
    back = _moved_by_each(model.probes[: len(probes)], np.linalg.inv(poses))
    off_the_scan = np.linalg.norm(_offsets(scan, back), axis=2).clip(max=_MISSING).mean(1)
    handicaps = np.where(np.linalg.det(poses) < 0, MIRROR_HANDICAP, 1)
    return np.asarray(handicaps * (off_the_model + _UNCOVERED * off_the_scan))


def _scan_pose(model: Solid, scan: Solid, points: Array) -> Array:
    """From the scan's coordinates to the model's. Every way to lay frame on frame gets a few steps."""
    poses = np.concatenate([frame_poses(model, scan, 1.0, mirrored) for mirrored in (False, True)])
    shuffled = np.random.default_rng(0).permutation(points)
    for kept, probe_count, steps in _ROUNDS:
        poses = poses[:kept]
        probes = shuffled[:probe_count]
        for _ in range(steps):
            poses = _improved(model, probes, poses)
        poses = poses[np.argsort(_errors(model, scan, probes, poses), kind="stable")]
    best: Array = poses[0]
    return best


def _laid_on(model: Solid, cloud: Mesh) -> Overlay:
    """The deviation is that of the scan's smoothed points from the model, so what the scan lacks does not count."""
    skin = with_faces(cloud)
    scan = Solid(skin)
    points = moved(skin.vertices, scan.from_file)
    pose = _scan_pose(model, scan, points)
    at, deviation = model.tree.farthest(points, pose, np.inf)
    return Overlay(model, scan, pose, deviation, moved(points[at], pose))


def _reversed(overlay: Overlay) -> Overlay:
    back = np.linalg.inv(overlay.pose)
    deviation = overlay.deviation * float(_sizes(back[None])[0])
    return Overlay(overlay.second, overlay.first, back, deviation, moved(overlay.farthest, back))


def overlay_of(first: Mesh, second: Mesh) -> Overlay:
    """The closest overlay of two meshes or clouds. Of two clouds that differ, the second is taken for the scan."""
    if len(first.faces) and len(second.faces):
        return best_overlay(Solid(first), Solid(second))
    if len(first.faces):
        return _laid_on(Solid(first), second)
    if len(second.faces):
        return _reversed(_laid_on(Solid(second), first))
    return near_overlay(solid_of(first), solid_of(second)) or _laid_on(Solid(with_faces(first)), second)
