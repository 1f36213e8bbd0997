"""Choosing one of 48 poses for each volume, by L1 distance to a reference (thesis 6.5.4)."""

from functools import partial

import numpy as np

from distsub.arrays import Array, groups, spans
from distsub.geometry import poses
from distsub.matching.plain import PlainMatcher
from distsub.subspaces.streams import Stream

MOST_ROUNDS = 12
#: MbARR stops when a round moves the mean by less than this share: ties would keep it going for ever.
SETTLED = 2e-3
_NO_REFERENCE = -1


def all_poses(volume: Array) -> Array:
    return np.stack([poses.pose_volume(volume, matrix) for matrix in poses.MATRICES])


def posed(volumes: Array, chosen: Array) -> Array:
    """Each volume in its chosen pose."""
    pairs = zip(volumes, poses.MATRICES[chosen], strict=True)
    return np.stack([poses.pose_volume(volume, matrix) for volume, matrix in pairs])


def nearest_poses(reference: Array, volumes: Array) -> Array:
    """For each volume, the pose that brings it nearest the reference. Only the reference is posed 48 times."""
    unposed_references = all_poses(reference)[poses.INVERSES]
    distances = PlainMatcher("l1", reference.size).against(unposed_references)(volumes)
    # Of poses that tie up to rounding, as those of a symmetric shape do, take the first.
    tied = distances <= distances.min(1, keepdims=True) * (1 + 1e-6)
    chosen: Array = tied.argmax(1)
    return chosen


def _toward(reference: Array, volumes: Array) -> Array:
    return posed(volumes, nearest_poses(reference, volumes))


def mean_based_poses(volumes: Stream) -> Array:
    """MbARR: pose every volume to the mean, update the mean, and repeat."""
    mean = volumes.mean().astype(np.float32)
    for _ in range(MOST_ROUNDS - 1):
        previous = mean
        mean = volumes.map(partial(_toward, previous)).mean().astype(np.float32)
        if np.abs(mean - previous).sum() <= SETTLED * np.abs(mean).sum():
            break
    return volumes.map(partial(nearest_poses, mean)).collect()


def class_based_poses(volumes: Stream, classes: Array, classes_at_once: int = 128) -> Array:
    """CbARR: pose every volume to the first member of its class."""
    members = groups(classes)
    chosen = np.zeros(len(volumes), np.int64)
    for span in spans(len(members), classes_at_once):  # every worker holds the references of a batch
        chosen += _poses_in_classes(volumes, members[span])
    return chosen


def _poses_in_classes(volumes: Stream, members: list[Array]) -> Array:
    """The poses of these classes' members, and pose 0 for all other volumes."""
    is_reference = np.zeros(len(volumes), bool)
    reference_of = np.full(len(volumes), _NO_REFERENCE)
    for number, rows in enumerate(sorted(members, key=min)):  # the order in which the references are collected
        is_reference[rows[0]] = True
        reference_of[rows] = number
    references = volumes.collect(is_reference)
    return volumes.map(partial(_poses_to_references, references), reference_of).collect()


def _poses_to_references(references: Array, volumes: Array, reference_of: Array) -> Array:
    chosen = np.zeros(len(volumes), np.int64)
    for rows in groups(reference_of):
        reference = reference_of[rows[0]]
        if reference != _NO_REFERENCE:
            chosen[rows] = nearest_poses(references[reference], volumes[rows])
    return chosen
