"""No subspace: the L1 distance of voxel functions (thesis 6.4). The features are the occupancy bits."""

from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.geometry.poses import COUNT, MATRICES, pose_volume
from distsub.geometry.volumes import resolution_of
from distsub.kinds.method import KNOWN_POSES, Basis, Projector, Training
from distsub.matching import Converted, Distances, Matcher
from distsub.matching.plain import PlainMatcher
from distsub.shapes.methods.voxels import ThesisMethod
from distsub.subspaces import alignment


@dataclass(frozen=True)
class _BestPose:
    """The least distance over all poses of the query's volume."""

    inner: PlainMatcher

    @property
    def pair_seconds(self) -> float:
        return COUNT * self.inner.pair_seconds

    @property
    def row_bytes(self) -> int:
        return 2 * self.inner.row_bytes

    def against(self, targets: Array) -> Distances:
        distances = self.inner.against(targets)
        return lambda queries: np.min([distances(pose_volume(queries, pose)) for pose in MATRICES], 0)


@dataclass(frozen=True)
class Direct(ThesisMethod):
    rules = ("cpca", "min", KNOWN_POSES)
    feature_dimensions = ("voxel_byte",)
    features_meaning = "packed voxels; compare rows with distsub.feature_distances"

    def synthetic_count(self, count: int) -> int:
        return 0

    def fit(self, training: Training) -> Arrays:
        occupancy = training.fields.peek()["occupancy"]
        return {"resolution": np.array([resolution_of(occupancy)])}

    def projector(self, basis: Basis) -> Projector:
        return itemgetter("occupancy")

    def matcher(self, basis: Basis, rule: str) -> Matcher:
        plain = PlainMatcher("l1", int(basis["resolution"][0]) ** 3)
        return Converted(self.volumes, _BestPose(plain) if rule == "min" else plain)

    def posed(self, features: Array, chosen: Array) -> Array:
        resolution = resolution_of(features)
        grids = np.unpackbits(features, axis=1).reshape(-1, resolution, resolution, resolution)
        return np.packbits(alignment.posed(grids, chosen).reshape(len(grids), -1), axis=1)
