"""Matching as in thesis 6.6, of features (model, pose, feature) that hold all 48 poses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, aligned_zeros, unit
from distsub.geometry.poses import COUNT
from distsub.matching import Refined
from distsub.matching.assignment_kernel import COSINE, L1, L2, STEPS, greedy_cost, pose_distances

_METRICS = {"cosine": COSINE, "l1": L1, "l2": L2}
_NORM_ORDERS = {"l1": 1, "l2": 2}


def greedy(distances: Array) -> float:
    """The mean of the 48 distances that table 6.1 takes from a 48 x 48 matrix."""
    scale = STEPS / max(float(distances.max()), 1e-30)
    steps = (np.maximum(distances, 0) * scale).astype(np.int32)
    keys = np.ascontiguousarray(steps << 6)  # the kernel puts a pose in the low bits
    work = np.empty((3, COUNT), np.int32)
    return greedy_cost(keys, work) / COUNT / scale


def optimal(distances: Array) -> float:
    """The mean distance under the best one-to-one assignment."""
    from scipy.optimize import linear_sum_assignment

    return float(distances[linear_sum_assignment(distances)].mean())


#: How each rule makes one distance of the 48 x 48 between two models' poses.
_RULES: dict[str, Callable[[Array], float]] = {"assignment": greedy, "optimal": optimal, "min": np.min}


@dataclass(frozen=True)
class PoseMatcher(Refined):
    """Under the cosine metric the features must be unit vectors already."""

    rule: str  #: assignment, min or optimal
    metric: str  #: cosine, l1 or l2
    dimension: int

    @property
    def pair_seconds(self) -> float:
        if self.rule == "optimal":
            return 2e-4
        return 1.5e-6 + 4e-8 * self.dimension

    @property
    def row_bytes(self) -> int:
        return 4 * COUNT * self.dimension

    def pack(self, targets: Array) -> Array:
        packed = aligned_zeros((len(targets), self.dimension, COUNT))
        packed[:] = targets.swapaxes(1, 2)
        return packed

    def unpack(self, packed: Array, which: Array) -> Array:
        return packed[which].swapaxes(1, 2)

    def fast(self, queries: Array, packed: Array) -> Array:
        targets = packed.swapaxes(1, 2)
        out = np.empty((len(queries), len(targets)), np.float32)
        if self.rule == "optimal":  # SciPy solves this one, a pair at a time
            for row, query in zip(out, queries, strict=True):
                row[:] = [optimal(self._pose_matrix(query, target)) for target in targets]
            return out
        reach = (self._reach(queries), self._reach(targets))
        work = aligned_zeros((3 + COUNT, COUNT), np.int32)
        pose_distances(queries, packed, reach, _METRICS[self.metric], self.rule == "assignment", work, out)
        return out

    def exact(self, first: Array, second: Array) -> Array:
        rule = _RULES[self.rule]
        return np.array([rule(self._pose_matrix(*pair)) for pair in zip(first, second, strict=True)])

    def _reach(self, features: Array) -> Array:
        """For each model, its share of a bound on any distance. The kernel scales its integers by that bound."""
        if self.metric == "cosine":
            return np.ones(len(features))
        norms = np.linalg.norm(np.ascontiguousarray(features), _NORM_ORDERS[self.metric], axis=2)
        reach: Array = norms.max(1).astype(float) + 1e-20
        return reach

    def _pose_matrix(self, first: Array, second: Array) -> Array:
        """The distances between all poses of one model and all poses of another."""
        if self.metric == "cosine":
            return np.asarray(1 - unit(first) @ unit(second).T)
        return np.asarray(np.linalg.norm(first[:, None] - second, _NORM_ORDERS[self.metric], axis=2))
