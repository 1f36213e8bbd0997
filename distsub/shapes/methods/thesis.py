"""The methods of thesis chapter 6: a voxel function, a subspace, and a feature vector for each of 48 poses."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from distsub.arrays import Array, Arrays, spans, unit
from distsub.geometry.poses import COUNT, MATRICES, Orbits, pose_volume, posed_products
from distsub.geometry.volumes import resolution_of
from distsub.kinds.method import Basis, Projector, Training
from distsub.matching import Converted, Distances, Matcher
from distsub.matching.assignment import PoseMatcher
from distsub.matching.plain import PlainMatcher
from distsub.settings import between, one_of
from distsub.shapes.methods.voxels import VoxelMethod
from distsub.subspaces import alignment
from distsub.subspaces.ica import fit_ica
from distsub.subspaces.linear import Subspace
from distsub.subspaces.nmf import fit_nmf
from distsub.subspaces.pca import fit_pca
from distsub.subspaces.streams import Stream

#: Finer grids are pooled to this side before a subspace is fitted, or its basis would take gigabytes.
FINEST = 64


def _flat(volumes: Array) -> Array:
    return volumes.reshape(len(volumes), -1)


def _first_pose(features: Array) -> Array:
    return features[:, 0]


@dataclass(frozen=True)
class _Subspace48(VoxelMethod):
    dimension: int = between(100, 1, 1000)
    poses: str = one_of("mbarr", "cbarr", "none")
    metric: str = one_of("cosine", "l1", "l2")
    seed: int = between(0, 0, 2**32 - 1)

    rules = ("assignment", "min", "optimal", "cpca", "known")
    feature_dimensions = ("pose", "feature")

    def subspace(self, rows: Stream, dimension: int) -> Subspace:
        raise NotImplementedError

    def _volumes(self, stored: Arrays) -> Array:
        return self.volumes(stored["occupancy"], FINEST)

    def fit(self, training: Training) -> Arrays:
        volumes = training.fields.map(self._volumes)
        if self.poses != "none":
            by_class = partial(alignment.class_based_poses, classes=training.classes)
            choose = alignment.mean_based_poses if self.poses == "mbarr" else by_class
            chosen = training.once((self.poses, self.function, self.sigma, self.k), partial(choose, volumes))
            volumes = volumes.map(alignment.posed, chosen)
        # Whitening near full rank ruins retrieval, so a third of the training set is the most.
        fitted = self.subspace(volumes.map(_flat), min(self.dimension, len(volumes) // 3))
        return {
            "projection": fitted.projection,
            "offset": fitted.mean @ fitted.projection,
            "components": fitted.components,
        }

    def projector(self, basis: Basis) -> Projector:
        projection = basis["projection"]
        orbits = Orbits.of(pose_volume, (round(len(projection) ** (1 / 3)),) * 3)
        spectrum = [np.ascontiguousarray(block) for block in orbits.spectrum(projection.T)]
        return partial(self._project, orbits, spectrum, basis["offset"])

    def _project(self, orbits: Orbits, spectrum: list[Array], offset: Array, stored: Arrays) -> Array:
        """Through the poses' Fourier transform, all 48 projections cost three and no posed copy is made."""
        bits = stored["occupancy"]
        products = [
            posed_products(spectrum, orbits.spectrum(self.volumes(bits[span], FINEST))) for span in spans(len(bits), 32)
        ]
        features = np.concatenate(products, 1).transpose(1, 2, 0) - offset
        return np.ascontiguousarray(unit(features) if self.metric == "cosine" else features)

    def matcher(self, basis: Basis, rule: str) -> Matcher:
        dimension = len(basis["offset"])
        if rule in ("cpca", "known"):
            return Converted(_first_pose, PlainMatcher(self.metric, dimension))
        return PoseMatcher(rule, self.metric, dimension)

    def posed(self, features: Array, chosen: Array) -> Array:
        posed: Array = features[np.arange(len(features)), chosen][:, None]
        return posed


@dataclass(frozen=True)
class Pca(_Subspace48):
    centred: bool = one_of(False, True)

    def subspace(self, rows: Stream, dimension: int) -> Subspace:
        return fit_pca(rows, dimension, self.centred, self.seed)[0]


@dataclass(frozen=True)
class Ica(Pca):
    architecture: int = one_of(2, 1)

    def subspace(self, rows: Stream, dimension: int) -> Subspace:
        return fit_ica(rows, super().subspace(rows, dimension), self.architecture, self.seed)


@dataclass(frozen=True)
class Nmf(_Subspace48):
    def subspace(self, rows: Stream, dimension: int) -> Subspace:
        return fit_nmf(rows, dimension, self.seed)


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
class Direct(VoxelMethod):
    """No subspace: the L1 distance of voxel functions (thesis 6.4). The features are the occupancy bits."""

    rules = ("cpca", "min", "known")
    feature_dimensions = ("voxel_byte",)

    def stock(self, count: int) -> int:
        return 0

    def fit(self, training: Training) -> Arrays:
        return {"resolution": np.array([resolution_of(training.fields.peek()["occupancy"])])}

    def projector(self, basis: Basis) -> Projector:
        return lambda stored: stored["occupancy"]

    def matcher(self, basis: Basis, rule: str) -> Matcher:
        plain = PlainMatcher("l1", int(basis["resolution"][0]) ** 3)
        return Converted(self.volumes, _BestPose(plain) if rule == "min" else plain)

    def posed(self, features: Array, chosen: Array) -> Array:
        grids = np.unpackbits(features, axis=1).reshape(-1, *(resolution_of(features),) * 3)
        return np.packbits(_flat(alignment.posed(grids, chosen)), axis=1)
