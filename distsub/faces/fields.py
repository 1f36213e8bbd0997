"""From a scan to its stored fields, and from many of those to the average face."""

from collections.abc import Sequence

import numpy as np

from distsub.arrays import Array, Arrays, unit
from distsub.errors import BadFileError
from distsub.faces import grid
from distsub.faces.registration import DOUBTFUL, Model, pose_from_landmarks, registrations
from distsub.faces.resampling import corresponding_points, depth_image, relief
from distsub.faces.synthetic import face_depth
from distsub.geometry.mesh import affine

#: A registration stands only if this much of the face was seen, and it looks this much like the average face.
LEAST_SEEN, LEAST_LIKENESS = 0.62, 0.55
#: With this likeness and a good fit, the other ways that the scan might lie are not tried.
_SURE_LIKENESS = 0.75
_CORE = (np.abs(grid.X) < 44) & (grid.Y > -16) & (grid.Y < 56)


def _likeness(depth: Array, seen: Array, average: Array) -> float:
    """The correlation of the two reliefs around the nose and eyes, where the scan saw them; less if it is flat."""
    weights = seen[_CORE] + 1e-9
    reliefs = (relief(each)[_CORE] for each in (depth, average))
    first, second = ((each - np.average(each, weights=weights)) * np.sqrt(weights) for each in reliefs)
    return float(first @ unit(second) / max(np.linalg.norm(first), 0.6 * np.linalg.norm(second)))


def describe_scan(points: Array, millimetres: float, average: Array, landmarks: Array | None = None) -> Arrays:
    found, start = [], None if landmarks is None else pose_from_landmarks(landmarks)
    for placed, transform, misfit in registrations(points, Model.of(average), start):
        depth, seen = depth_image(placed, average)
        if seen[grid.INSIDE].mean() >= LEAST_SEEN and (likeness := _likeness(depth, seen, average)) >= LEAST_LIKENESS:
            found.append((likeness - 2 * misfit, likeness, depth, seen, transform))
            if likeness >= _SURE_LIKENESS and misfit < DOUBTFUL:
                break
    if not found:
        raise BadFileError("does not register: no part of it looks like a face, in metres or millimetres")
    _, likeness, depth, seen, transform = max(found, key=lambda each: each[0])
    return {
        "depth": depth.astype(np.float32),
        "seen": (255 * seen).astype(np.uint8),
        "points": corresponding_points(depth, average).astype(np.float16),
        "transform": transform @ affine(millimetres * np.eye(3)),
        "likeness": np.array(likeness),
    }


def average_face(described: Sequence[Arrays]) -> Array:
    """The mean of registered scans, symmetric and with its nose tip at the origin; of none, a procedural face."""
    if not described:
        return face_depth(grid.X, grid.Y).astype(np.float32)
    weights = np.array([each["seen"] for each in described]) + 1.0
    mean = np.average([each["depth"] for each in described], axis=0, weights=weights)
    mean = (mean + mean[:, ::-1]) / 2
    # Keep the grid where it is on the face, or each round would let it drift.
    profile = np.where(np.abs(grid.Y[:, 0]) < 12, mean[:, grid.COLUMNS // 2], -np.inf)
    centred = grid.sampled(mean, grid.X, grid.Y + grid.Y[profile.argmax(), 0]) - profile.max()
    return np.asarray(centred, np.float32)
