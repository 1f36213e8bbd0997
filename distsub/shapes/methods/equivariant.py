"""Methods whose subspace is closed under the 48 poses, so that one vector stands for all. See docs/equivariant.md."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial

import numpy as np

from distsub.arrays import Array, Arrays, spans, unit
from distsub.geometry.poses import DEGREES, Orbits, Posing, pose_volume
from distsub.kinds.method import Basis, Method, Projector, Training
from distsub.matching import Matcher
from distsub.matching.equivariant import EquivariantMatcher, flatten
from distsub.settings import between
from distsub.shapes.methods.voxels import LEAST_TRAINING, VoxelMethod
from distsub.subspaces.equivariant import EquivariantBasis, Statistics, statistics

_MODELS_IN_CACHE = 32
#: In a gallery of near copies, whitening would blow up their rounding noise if nothing else were in the training set.
_ALWAYS_SYNTHETIC = 32


@dataclass(frozen=True)
class Part:
    """One field's share of the features."""

    posing: Posing
    numbers: int
    weight: float


def _without_frames(field: Array) -> Array:
    """Each frame of a model becomes a row of its own."""
    return field.reshape(-1, *field.shape[2:])


@dataclass(frozen=True)
class _FittedPart:
    orbits: Orbits
    basis: EquivariantBasis
    weight: float

    @property
    def widths(self) -> Array:
        return np.array([projection.shape[1] for projection in self.basis.projections])

    def to_arrays(self, name: str) -> Arrays:
        visits = (self.orbits.positions + 1) * np.sign(self.orbits.weights)
        return {
            f"{name}_orbits": visits.astype(np.int32),
            f"{name}_mean": self.basis.mean,
            f"{name}_projections": np.concatenate([each.ravel() for each in self.basis.projections]),
            f"{name}_widths": self.widths,
        }

    @classmethod
    def from_arrays(cls, arrays: Basis, name: str, weight: float) -> "_FittedPart":
        orbits = Orbits.visiting(arrays[f"{name}_orbits"])
        heights = np.multiply(DEGREES, orbits.positions.shape[1])
        widths = arrays[f"{name}_widths"]
        pieces = np.split(arrays[f"{name}_projections"], np.cumsum(heights * widths)[:-1])
        projections = [
            piece.reshape(height, width) for piece, height, width in zip(pieces, heights, widths, strict=True)
        ]
        return cls(orbits, EquivariantBasis(arrays[f"{name}_mean"], projections), weight)

    def project(self, field: Array) -> list[Array]:
        """Ten blocks whose squared norms add up to the part's weight."""
        blocks = self.basis.project(self.orbits.spectrum(_without_frames(field)))
        squared_norms = sum(np.square(block).sum((1, 2)) for block in blocks)
        scales = np.sqrt(np.float32(self.weight) / (squared_norms + 1e-30))
        return [block * scales[:, None, None] for block in blocks]


@dataclass(frozen=True)
class EquivariantMethod(Method):
    """Equivariant PCA of each field, joined so that all fields must agree on the pose."""

    whitening: float

    rules = ("assignment", "min")  # they agree
    feature_dimensions = ("frame", "feature")
    features_meaning = (
        "one vector a frame, in an arbitrary one of 48 poses. Plain cosine or Euclidean distance between rows is "
        "wrong: use distsub.feature_distances or distsub.neighbour_graph"
    )

    @abstractmethod
    def parts(self) -> dict[str, Part]: ...

    @abstractmethod
    def field(self, name: str, stored: Arrays) -> Array:
        """The field of one part, as (model, frame, ...) float32."""

    def _statistics(self, orbits: dict[str, Orbits], stored: Arrays) -> list[Statistics]:
        return [statistics(each, _without_frames(self.field(name, stored))) for name, each in orbits.items()]

    def fit(self, training: Training) -> Arrays:
        parts = self.parts()
        first = training.fields.peek()
        orbits = {}
        for name, part in parts.items():
            _, frames, *shape = self.field(name, first).shape
            orbits[name] = Orbits.of(part.posing, tuple(shape))
        totals = training.fields.total(partial(self._statistics, orbits))
        arrays = {"widths": np.zeros(len(DEGREES), np.int64), "frames": np.array([frames])}
        for (name, part), total in zip(parts.items(), totals, strict=True):
            basis = EquivariantBasis.from_statistics(total, part.numbers, self.whitening)
            fitted = _FittedPart(orbits[name], basis, part.weight)
            arrays |= fitted.to_arrays(name)
            arrays["widths"] += fitted.widths
        return arrays

    def projector(self, basis: Basis) -> Projector:
        fitted = {name: _FittedPart.from_arrays(basis, name, part.weight) for name, part in self.parts().items()}
        return partial(self._project, fitted)

    def _project(self, fitted: dict[str, _FittedPart], stored: Arrays) -> Array:
        features = []
        for span in spans(len(stored[self.inputs[0]]), _MODELS_IN_CACHE):
            some = {name: rows[span] for name, rows in stored.items()}
            by_part = [part.project(self.field(name, some)) for name, part in fitted.items()]
            blocks = [np.concatenate(same_block, 2) for same_block in zip(*by_part, strict=True)]
            vectors = unit(flatten(blocks))
            features.append(vectors.reshape(span.stop - span.start, -1, vectors.shape[1]))
        return np.concatenate(features)

    def matcher(self, basis: Basis, rule: str) -> Matcher:
        return EquivariantMatcher(tuple(basis["widths"].tolist()), int(basis["frames"][0]))

    def synthetic_count(self, count: int) -> int:
        return max(LEAST_TRAINING - count, _ALWAYS_SYNTHETIC)


@dataclass(frozen=True)
class Equivariant(EquivariantMethod):
    """The contour and orientation fields, each in the principal and the rectilinear frame."""

    whitening: float = between(0.75, 0, 1)
    dimension: int = between(576, 24, 3072)

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("contour", "orientation")

    def parts(self) -> dict[str, Part]:
        from distsub.shapes.contour import pose_contour
        from distsub.shapes.orientation import pose_orientation

        third = self.dimension // 3
        return {
            "contour": Part(pose_contour, self.dimension - third, weight=1.5),
            "orientation": Part(pose_orientation, third, weight=1.0),
        }

    def field(self, name: str, stored: Arrays) -> Array:
        levels = stored[name]
        by_frame = levels.reshape(*levels.shape[:2], -1).astype(np.float32)
        return unit(by_frame).reshape(levels.shape)


@dataclass(frozen=True)
class EquivariantVoxels(VoxelMethod, EquivariantMethod):
    """A voxel function in the principal frame, pooled to 32 cubed if it is finer."""

    whitening: float = between(0.5, 0, 1)
    dimension: int = between(128, 8, 3072)

    def parts(self) -> dict[str, Part]:
        return {"volume": Part(pose_volume, self.dimension, weight=1.0)}

    def field(self, name: str, stored: Arrays) -> Array:
        return self.volumes(stored["occupancy"], finest=32)[:, None]
