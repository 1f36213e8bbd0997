"""Laying one solid on another. A pose is a 4 x 4 similarity from the second's coordinates to the first's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from distsub.arrays import Array
from distsub.geometry.mesh import affine
from distsub.geometry.poses import MATRICES
from distsub.shapes.copies.solid import Solid
from distsub.shapes.copies.steps import nudged

#: In mean radii: how far near copies may lie from each other.
NEAR = 0.01
#: A mirror image must fit so many times better, since most things are nearly symmetric.
MIRROR_HANDICAP = 1.1
_SCREENING_PROBES = 24
_TRIAL_PROBES = 40
#: In mean radii: how much worse than at best the spreads may agree under a start.
_WORST_MISMATCH = 0.15
#: The mean error, in mean radii, of a start from which ICP may still come to a close fit.
_WORST_START = 0.05
#: So many starts are refined where none is close.
_ROUGH_STARTS = 6
_MOST_STEPS = 15
#: In deviations, and the points that are tried within each.
_CLIMBING_REACHES = (4, 2, 1, 0.3, 0.1)
_LATTICE = np.indices((5, 5, 5)).reshape(3, -1).T / 2 - 1
#: In mean radii: the error of single precision, below which a fit cannot improve.
_EXACT = 5e-7


@dataclass(frozen=True)
class Overlay:
    first: Solid
    second: Solid
    pose: Array
    deviation: float  #: the largest distance from either surface to the other, in the first's mean radii
    farthest: Array  #: where that is, in the first's coordinates

    @property
    def transform(self) -> Array:
        """4 x 4, from the second file's coordinates to the first's."""
        transform: Array = np.linalg.inv(self.first.from_file) @ self.pose @ self.second.from_file
        return transform

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.pose) < 0)

    @property
    def scale(self) -> float:
        """The second's size over the first's, in the files' own numbers."""
        return 1 / scale_of(self.transform)

    @cached_property
    def mean_error(self) -> float:
        return float(self.first.tree.nearest(moved(self.second.probes, self.pose)).distances.mean())


def scale_of(pose: Array) -> float:
    return float(np.linalg.norm(pose[:3, 0]))


def moved(points: Array, pose: Array) -> Array:
    result: Array = points @ pose[:3, :3].T + pose[:3, 3]
    return result


def measured(first: Solid, second: Solid, pose: Array, limit: float = np.inf) -> Overlay:
    """With the Hausdorff distance, or with some value over the limit as soon as it is sure to be."""
    at, deviation = first.tree.farthest(second.points, pose, limit)
    farthest = moved(second.points[at], pose)
    if deviation <= limit:
        scale = scale_of(pose)
        at, back = second.tree.farthest(first.points, np.linalg.inv(pose), limit / scale)
        if back * scale > deviation:
            return Overlay(first, second, pose, back * scale, first.points[at])
    return Overlay(first, second, pose, deviation, farthest)


def climbed(overlay: Overlay) -> Overlay:
    """With a closer look around the largest deviation, whose peak may lie between samples, as over a small hole."""
    pose = overlay.pose
    for reach in _CLIMBING_REACHES:
        around = overlay.farthest + reach * overlay.deviation * _LATTICE
        on_first = overlay.first.tree.nearest(around).points
        on_second = moved(overlay.second.tree.nearest(moved(around, np.linalg.inv(pose))).points, pose)
        from_first = overlay.second.tree.nearest(moved(on_first, np.linalg.inv(pose))).distances * scale_of(pose)
        distances = np.concatenate([from_first, overlay.first.tree.nearest(on_second).distances])
        if distances.max() > overlay.deviation:
            farthest = np.vstack([on_first, on_second])[distances.argmax()]
            overlay = replace(overlay, deviation=float(distances.max()), farthest=farthest)
    return overlay


def refined(
    first: Solid, second: Solid, pose: Array, resize: bool = False, probes: int | None = None
) -> tuple[Array, float]:
    """By ICP along the offsets from so many probes to the first's surface; and the mean distance that is left."""
    best = pose
    least = np.inf
    for _ in range(_MOST_STEPS):
        points = moved(second.probes[:probes], pose)
        feet = first.tree.nearest(points)
        error = float(feet.distances.mean())
        if error >= least:
            break
        has_settled = error > 0.95 * least or error < _EXACT
        best = pose
        least = error
        if has_settled:
            break
        ways = (feet.points - points) / np.maximum(feet.distances, 1e-300)[:, None]
        pose = nudged(pose, points, ways, feet.distances, np.ones(len(points)), resize)
    return best, least


def known_poses(first: Solid, second: Solid, scale: float, mirrored: bool) -> Iterator[Array]:
    """Poses that the files themselves suggest. They find what frames cannot, such as a small mark on a round part."""
    if first.all_faces.shape == second.all_faces.shape:  # perhaps the same faces in the same order
        some = slice(None, None, max(1, len(first.all_faces) // 500))
        targets = first.vertices[first.all_faces[some]].mean(1)
        sources = second.vertices[second.all_faces[some]].mean(1)
        left, _, right = np.linalg.svd(targets.T @ sources)
        if (np.linalg.det(left @ right) < 0) != mirrored:
            left[:, 2] *= -1
        in_order = affine(scale * left @ right)
        if np.linalg.norm(moved(sources, in_order) - targets, axis=1).mean() <= _WORST_START:
            yield in_order
    if not mirrored:  # perhaps not turned at all
        unmoved = first.from_file @ np.linalg.inv(second.from_file)
        yield affine(unmoved[:3, :3] * scale / scale_of(unmoved))


def frame_poses(first: Solid, second: Solid, scale: float, mirrored: bool) -> Array:
    """Every distinct way to lay a frame of one on a frame of the other."""
    turns = (first.frames[:, None, None] @ MATRICES @ second.frames.swapaxes(1, 2)[:, None]).reshape(-1, 3, 3)
    turns = turns[(np.linalg.det(turns) < 0) == mirrored]
    flat = turns.reshape(-1, 9)
    turns = turns[~np.tril(flat @ flat.T > 3 - 1e-4, -1).any(1)]
    poses = np.tile(np.eye(4), (len(turns), 1, 1))
    poses[:, :3, :3] = scale * turns
    return poses


def rough_errors(first: Solid, second: Solid, poses: Array) -> Array:
    """For each pose, the mean distance of a few probes."""
    points = second.probes[:_SCREENING_PROBES] @ poses[:, :3, :3].swapaxes(1, 2)
    errors: Array = first.tree.nearest(points.reshape(-1, 3)).distances.reshape(len(poses), -1).mean(1)
    return errors


def fitted_poses(
    first: Solid, second: Solid, scale: float, mirrored: bool, tolerance: float, resize: bool = False
) -> Iterator[Array]:
    """Each that may be within the tolerance, best first. A small feature may be all that tells them apart.

    Ask for mirrored ones only after the others, since a symmetric part is not searched twice.
    """
    if not first.widths.allow(second.widths, tolerance, None if resize else scale):
        return
    tried: list[Array] = []
    for start in known_poses(first, second, scale, mirrored):
        if _is_new(start, tried) and first.tree.farthest(second.probes, start, tolerance)[1] <= tolerance:
            tried.append(start)
            yield refined(first, second, start, resize)[0]
    if mirrored and first.is_symmetric:
        return
    starts = _with_like_spreads(first, second, frame_poses(first, second, scale, mirrored), tolerance)
    errors = rough_errors(first, second, starts)
    is_promising = errors <= min(2 * errors.min() + NEAR, _WORST_START + tolerance)
    order = np.argsort(errors, kind="stable")
    if errors.min() > 2 * NEAR:
        order = order[:_ROUGH_STARTS]
    for at in order:
        if is_promising[at] and _is_new(starts[at], tried):
            pose = _fitted(first, second, starts[at], errors[at], tolerance, resize)
            if pose is not None:
                yield pose
            else:  # starts of the same error differ by a symmetry of the part, and would end the same way
                is_promising &= np.abs(errors - errors[at]) > 1e-3 * errors[at]


def _with_like_spreads(first: Solid, second: Solid, poses: Array, tolerance: float) -> Array:
    """Those that lay long axes on long ones, and short on short."""
    turns = poses[:, :3, :3] / scale_of(poses[0])
    turned = (turns * second.spreads) @ turns.swapaxes(1, 2)
    mismatches = np.linalg.norm(turned - np.diag(first.spreads), axis=(1, 2))
    kept: Array = poses[mismatches <= mismatches.min() + _WORST_MISMATCH + tolerance]
    return kept


def _fitted(first: Solid, second: Solid, start: Array, error: float, tolerance: float, resize: bool) -> Array | None:
    """The refined start, if it may be within the tolerance. Most that are not show it on a few probes."""
    if error > tolerance and refined(first, second, start, resize, _TRIAL_PROBES)[1] > tolerance:
        return None
    pose, error = refined(first, second, start, resize)
    return pose if error < tolerance / 2 else None


def _is_new(pose: Array, tried: list[Array]) -> bool:
    return all(np.abs(pose - each).max() > 1e-3 for each in tried)


def overlay_within(first: Solid, second: Solid, tolerance: float, mirrored: bool) -> Overlay | None:
    """At equal mean radii: one that leaves no point further than the tolerance."""
    for pose in fitted_poses(first, second, 1.0, mirrored, tolerance):
        overlay = measured(first, second, pose, tolerance)
        if overlay.deviation <= tolerance:
            return overlay
    return None


def near_overlay(first: Solid, second: Solid) -> Overlay | None:
    """Of near copies, mirrored if need be."""
    return overlay_within(first, second, NEAR, mirrored=False) or overlay_within(first, second, NEAR, mirrored=True)


def best_overlay(first: Solid, second: Solid) -> Overlay:
    """The closest overlay that is found at equal mean radii; a mirror image only if it fits clearly better."""
    if close := near_overlay(first, second):
        return close
    fits = []
    for mirrored, handicap in ((False, 1.0), (True, MIRROR_HANDICAP)):
        poses = frame_poses(first, second, 1.0, mirrored)
        for start in poses[np.argsort(rough_errors(first, second, poses), kind="stable")[:_ROUGH_STARTS]]:
            pose, error = refined(first, second, start)
            back = second.tree.nearest(moved(first.probes, np.linalg.inv(pose))).distances.mean()
            fits.append((handicap * (error + back), pose))
    _, pose = min(fits, key=lambda fit: fit[0])
    return measured(first, second, pose)
