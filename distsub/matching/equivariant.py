"""Matching of equivariant features: (model, frame, feature), each frame a unit vector of ten blocks."""

import math
from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, aligned_zeros, for_kernel, unit
from distsub.geometry import poses
from distsub.kernels.simd import LANES
from distsub.matching import Refined
from distsub.matching.equivariant_kernel import best_pose_distances, interleave


def flatten(blocks: list[Array]) -> Array:
    """Blocks (..., degree, width) as one vector, in which the entries of each column are adjacent."""
    parts = []
    for block in blocks:
        *leading, degree, width = block.shape
        parts.append(block.swapaxes(-1, -2).reshape(*leading, width * degree))
    return np.concatenate(parts, -1)


def unflatten(features: Array, widths: tuple[int, ...]) -> list[Array]:
    """The blocks that `flatten` made these features of."""
    ends = np.cumsum(np.multiply(widths, poses.DEGREES))
    parts = np.split(features, ends[:-1], axis=-1)
    return [
        part.reshape(*features.shape[:-1], width, degree).swapaxes(-1, -2)
        for part, width, degree in zip(parts, widths, poses.DEGREES, strict=True)
    ]


@dataclass(frozen=True)
class EquivariantMatcher(Refined):
    """One minus the best cosine over the 48 poses, in the best frame."""

    widths: tuple[int, ...]  #: the columns of each block
    frames: int

    @property
    def pair_seconds(self) -> float:
        multiplications = float(np.square(poses.DEGREES) @ self.widths)
        return self.frames * (6e-9 + 1.2e-11 * multiplications)

    @property
    def row_bytes(self) -> int:
        return 4 * self.frames * int(np.dot(poses.DEGREES, self.widths))

    def pack(self, targets: Array) -> Array:
        count, frames, size = targets.shape
        panels = aligned_zeros((math.ceil(count / LANES), frames * size, LANES))
        interleave(for_kernel(targets, np.float32).reshape(count, frames * size), panels)
        return panels

    def unpack(self, packed: Array, which: Array) -> Array:
        panel, lane = np.divmod(which, LANES)
        return packed[panel, :, lane].reshape(len(which), self.frames, -1)

    def fast(self, queries: Array, packed: Array) -> Array:
        out = np.empty((len(queries), len(packed) * LANES), np.float32)
        work = aligned_zeros((2, 24 * LANES))
        best_pose_distances(queries, packed, np.array(self.widths), work, out)
        return out

    def cosines(self, first: Array, second: Array) -> Array:
        """(row, frame, pose): the cosine of each row of `first` with each pose of that row of `second`."""
        first_blocks = unflatten(unit(first), self.widths)
        second_blocks = unflatten(unit(second), self.widths)
        products = [
            (ours @ theirs.swapaxes(-1, -2)).reshape(*first.shape[:2], -1)
            for ours, theirs in zip(first_blocks, second_blocks, strict=True)
        ]
        cosines: Array = np.concatenate(products, -1) @ poses.ENTRIES.T
        return cosines

    def turned(self, features: Array, onto: Array) -> Array:
        """Each row, and each frame of it, in the pose that lies best on that row of `onto`."""
        best = self.cosines(onto, features).argmax(2)
        blocks = zip(poses.IRREPS, unflatten(features, self.widths), strict=True)
        return flatten([irrep[best].astype(np.float32) @ block for irrep, block in blocks])

    def exact(self, first: Array, second: Array) -> Array:
        distances: Array = 1 - self.cosines(first, second).max((1, 2))
        return distances
