"""Matching of equivariant features: (model, frame, feature), each frame a unit vector of ten blocks."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, aligned_zeros, for_kernel, unit
from distsub.geometry import poses
from distsub.kernels.simd import LANES
from distsub.matching import Refined
from distsub.matching.equivariant_kernel import best_pose_distances, interleave


def flatten(blocks: list[Array]) -> Array:
    """Blocks (..., d, width) as one vector, with the d rows of each column side by side."""
    flat = [block.swapaxes(-1, -2).reshape(*block.shape[:-2], np.prod(block.shape[-2:])) for block in blocks]
    return np.concatenate(flat, -1)


def unflatten(features: Array, widths: tuple[int, ...]) -> list[Array]:
    parts = np.split(features, np.cumsum(np.multiply(widths, poses.DEGREES))[:-1], axis=-1)
    return [
        part.reshape(*features.shape[:-1], width, d).swapaxes(-1, -2)
        for part, width, d in zip(parts, widths, poses.DEGREES, strict=True)
    ]


@dataclass(frozen=True)
class EquivariantMatcher(Refined):
    """One minus the best cosine over the 48 poses, in the best frame."""

    widths: tuple[int, ...]
    frames: int

    @property
    def pair_seconds(self) -> float:
        return self.frames * (6e-9 + 1.2e-11 * float(np.square(poses.DEGREES) @ self.widths))

    @property
    def row_bytes(self) -> int:
        return 4 * self.frames * int(np.dot(poses.DEGREES, self.widths))

    def pack(self, targets: Array) -> Array:
        count, frames, size = targets.shape
        panels = aligned_zeros((-(-count // LANES), frames * size, LANES))
        interleave(for_kernel(targets, np.float32).reshape(count, frames * size), panels)
        return panels

    def unpack(self, packed: Array, which: Array) -> Array:
        return packed[which // LANES, :, which % LANES].reshape(len(which), self.frames, -1)

    def fast(self, queries: Array, packed: Array) -> Array:
        out = np.empty((len(queries), len(packed) * LANES), np.float32)
        best_pose_distances(queries, packed, np.array(self.widths), aligned_zeros((2, 24 * LANES)), out)
        return out

    def cosines(self, first: Array, second: Array) -> Array:
        """(row, frame, pose): the cosine of each row of `first` with each pose of that row of `second`."""
        blocks = zip(unflatten(unit(first), self.widths), unflatten(unit(second), self.widths), strict=True)
        products = [(a @ b.swapaxes(-1, -2)).reshape(*first.shape[:2], -1) for a, b in blocks]
        cosines: Array = np.concatenate(products, -1) @ poses.ENTRIES.T
        return cosines

    def exact(self, first: Array, second: Array) -> Array:
        distances: Array = 1 - self.cosines(first, second).max((1, 2))
        return distances
