"""Choosing one of 48 poses for each volume, by L1 distance to a reference (thesis 6.5.4)."""

from functools import partial

import numpy as np

from distsub.arrays import Array, groups
from distsub.geometry import poses
from distsub.matching.plain import PlainMatcher
from distsub.subspaces.streams import Stream

MOST_ROUNDS = 12
#: MbARR stops when a round moves the mean by less than this share: ties would keep it going for ever.
SETTLED = 2e-3


def all_poses(volume: Array) -> Array:
    return np.stack([poses.pose_volume(volume, matrix) for matrix in poses.MATRICES])


def posed(volumes: Array, chosen: Array) -> Array:
    return np.stack([poses.pose_volume(v, poses.MATRICES[g]) for v, g in zip(volumes, chosen, strict=True)])


def nearest_poses(reference: Array, volumes: Array) -> Array:
    """For each volume, the pose that brings it nearest the reference. Only the reference is posed 48 times."""
    distances = PlainMatcher("l1", reference.size).against(all_poses(reference)[poses.INVERSES])(volumes)
    # Of poses that tie up to rounding, as those of a symmetric shape do, take the first.
    chosen: Array = (distances <= distances.min(1, keepdims=True) * (1 + 1e-6)).argmax(1)
    return chosen


def _toward(reference: Array, volumes: Array) -> Array:
    return posed(volumes, nearest_poses(reference, volumes))


def mean_based_poses(volumes: Stream) -> Array:
    """MbARR: pose every volume to the mean, update the mean, and repeat."""
    mean = volumes.mean().astype(np.float32)
    for _ in range(MOST_ROUNDS - 1):
        mean, before = volumes.map(partial(_toward, mean)).mean().astype(np.float32), mean
        if np.abs(mean - before).sum() <= SETTLED * np.abs(mean).sum():
            break
    return volumes.map(partial(nearest_poses, mean)).collect()


def class_based_poses(volumes: Stream, classes: Array, classes_at_once: int = 128) -> Array:
    """CbARR: pose every volume to the first member of its class."""
    members = groups(classes)
    chosen = np.zeros(len(volumes), np.int64)
    for start in range(0, len(members), classes_at_once):
        batch = sorted(members[start : start + classes_at_once], key=min)
        reference_of, first = np.full(len(volumes), -1), np.zeros(len(volumes), bool)
        for number, rows in enumerate(batch):
            reference_of[rows], first[rows[0]] = number, True
        chosen += volumes.map(partial(_poses_to_references, volumes.collect(first)), reference_of).collect()
    return chosen


def _poses_to_references(references: Array, volumes: Array, reference_of: Array) -> Array:
    chosen = np.zeros(len(volumes), np.int64)
    for rows in groups(reference_of):
        if reference_of[rows[0]] >= 0:
            chosen[rows] = nearest_poses(references[reference_of[rows[0]]], volumes[rows])
    return chosen
