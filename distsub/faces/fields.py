"""From a scan to its stored fields, and from many of those to the average face."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, Arrays, unit
from distsub.errors import BadFileError
from distsub.faces import grid
from distsub.faces.registration import DOUBTFUL, Model, pose_from_landmarks, registrations
from distsub.faces.resampling import corresponding_points, depth_image, relief
from distsub.faces.synthetic import face_depth
from distsub.geometry.mesh import affine

#: A registration stands only if this much of the face was seen, and it looks this much like the average face.
LEAST_SEEN = 0.62
LEAST_LIKENESS = 0.55
#: With this likeness and a good fit, the other ways that the scan might lie are not tried.
_SURE_LIKENESS = 0.75
#: A relief that is flatter than this share of the average face's loses likeness in proportion.
_FLAT = 0.6
#: The nose and the eyes.
_CORE = (np.abs(grid.X) < 44) & (grid.Y > -16) & (grid.Y < 56)
#: The rows in which the average face's nose tip is looked for.
_NOSE_ROWS = np.abs(grid.Y[:, 0]) < 12


@dataclass(frozen=True)
class _Candidate:
    """One way in which the scan passes for a face."""

    depth: Array
    seen: Array
    transform: Array
    likeness: float
    misfit: float

    @property
    def merit(self) -> float:
        return self.likeness - 2 * self.misfit

    @property
    def is_sure(self) -> bool:
        return self.likeness >= _SURE_LIKENESS and self.misfit < DOUBTFUL


def _core_relief(depth: Array, weights: Array) -> Array:
    """Centred and weighted, so that inner products are weighted covariances."""
    core = relief(depth)[_CORE]
    centred: Array = core - np.average(core, weights=weights)
    return np.asarray(centred * np.sqrt(weights))


def _likeness(depth: Array, seen: Array, average: Array) -> float:
    """The correlation of the two reliefs around the nose and eyes, where the scan saw them; less if it is flat."""
    weights = seen[_CORE] + 1e-9
    own = _core_relief(depth, weights)
    wanted = _core_relief(average, weights)
    length = max(np.linalg.norm(own), _FLAT * np.linalg.norm(wanted))
    return float(own @ unit(wanted) / length)


def _candidates(points: Array, average: Array, rough_pose: Array | None) -> Iterator[_Candidate]:
    for placed, transform, misfit in registrations(points, Model.of(average), rough_pose):
        depth, seen = depth_image(placed, average)
        if seen[grid.INSIDE].mean() < LEAST_SEEN:
            continue
        candidate = _Candidate(depth, seen, transform, _likeness(depth, seen, average), misfit)
        if candidate.likeness >= LEAST_LIKENESS:
            yield candidate
            if candidate.is_sure:
                return


def describe_scan(points: Array, millimetres: float, average: Array, landmarks: Array | None = None) -> Arrays:
    """`points` and `landmarks` are in millimetres, of which the file's unit has `millimetres`."""
    rough_pose = None if landmarks is None else pose_from_landmarks(landmarks)
    best = max(_candidates(points, average, rough_pose), key=lambda candidate: candidate.merit, default=None)
    if best is None:
        raise BadFileError("does not register: no part of it looks like a face, in metres or millimetres")
    return {
        "depth": best.depth.astype(np.float32),
        "seen": (255 * best.seen).astype(np.uint8),
        "points": corresponding_points(best.depth, average).astype(np.float16),
        "transform": best.transform @ affine(millimetres * np.eye(3)),
        "likeness": np.array(best.likeness),
    }


def _with_nose_at_origin(depth: Array) -> Array:
    profile = np.where(_NOSE_ROWS, depth[:, grid.COLUMNS // 2], -np.inf)
    nose_y = grid.Y[profile.argmax(), 0]
    moved: Array = grid.sampled(depth, grid.X, grid.Y + nose_y) - profile.max()
    return moved


def average_face(described: Sequence[Arrays]) -> Array:
    """The mean of registered scans, symmetric and with its nose tip at the origin; of none, a procedural face."""
    if not described:
        return face_depth(grid.X, grid.Y).astype(np.float32)
    weights = np.array([scan["seen"] for scan in described]) + 1.0  # a pixel that no scan saw still has a mean
    mean = np.average([scan["depth"] for scan in described], axis=0, weights=weights)
    symmetric = (mean + mean[:, ::-1]) / 2
    # Keep the grid where it is on the face, or each round would let it drift.
    return _with_nose_at_origin(symmetric).astype(np.float32)
