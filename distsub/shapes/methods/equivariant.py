"""Methods whose subspace is closed under the 48 poses, so that one vector stands for all. See docs/equivariant.md."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial

import numpy as np

from distsub.arrays import Array, Arrays, spans, unit
from distsub.geometry.poses import DEGREES, Orbits, Posing, Unmoved, pose_volume
from distsub.kinds.method import Basis, Method, Projector, Training
from distsub.matching.equivariant import EquivariantMatcher, flatten, unflatten
from distsub.settings import between
from distsub.shapes.methods.voxels import LEAST_TRAINING, VoxelMethod
from distsub.subspaces import agreement
from distsub.subspaces.equivariant import EquivariantBasis, Statistics, statistics

_MODELS_IN_CACHE = 32
#: In a gallery of near copies, whitening would blow up their rounding noise if nothing else were in the training set.
_ALWAYS_SYNTHETIC = 32


@dataclass(frozen=True)
class Part:
    """One field's share of the features."""

    posing: Posing | None  #: None for a field that needs no frame, and so has only one
    numbers: int
    weight: float


def _without_frames(field: Array) -> Array:
    """Each frame of a model becomes a row of its own."""
    return field.reshape(-1, *field.shape[2:])


@dataclass(frozen=True)
class _FittedPart:
    orbits: Orbits | Unmoved
    basis: EquivariantBasis
    weight: float

    @property
    def widths(self) -> Array:
        return np.array([projection.shape[1] for projection in self.basis.projections])

    def to_arrays(self, name: str) -> Arrays:
        arrays = {
            f"{name}_mean": self.basis.mean,
            f"{name}_projections": np.concatenate([each.ravel() for each in self.basis.projections]),
            f"{name}_widths": self.widths,
        }
        if isinstance(self.orbits, Orbits):
            visits = (self.orbits.positions + 1) * np.sign(self.orbits.weights)
            arrays[f"{name}_orbits"] = visits.astype(np.int32)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Basis, name: str, part: Part) -> "_FittedPart":
        orbits = Orbits.visiting(arrays[f"{name}_orbits"]) if part.posing else Unmoved()
        mean = arrays[f"{name}_mean"]
        widths = arrays[f"{name}_widths"]
        heights = np.multiply(DEGREES[: len(widths)], len(mean))
        pieces = np.split(arrays[f"{name}_projections"], np.cumsum(heights * widths)[:-1])
        projections = [
            piece.reshape(height, width) for piece, height, width in zip(pieces, heights, widths, strict=True)
        ]
        return cls(orbits, EquivariantBasis(mean, projections), part.weight)

    def project(self, field: Array, frames: int) -> list[Array]:
        """Blocks with a row for each frame of each model, whose squared norms add up to the part's weight."""
        blocks = self.basis.project(self.orbits.spectrum(_without_frames(field)))
        squared_norms = sum(np.square(block).sum((1, 2)) for block in blocks)
        scales = np.sqrt(np.float32(self.weight) / (squared_norms + 1e-30))
        repeats = frames // field.shape[1]
        return [(block * scales[:, None, None]).repeat(repeats, axis=0) for block in blocks]


def _joined(by_part: list[list[Array]]) -> list[Array]:
    """Each block with the columns of all the parts that have it."""
    return [np.concatenate([blocks[at] for blocks in by_part if at < len(blocks)], 2) for at in range(len(DEGREES))]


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

    def _statistics(self, orbits: dict[str, Orbits | Unmoved], stored: Arrays) -> list[Statistics]:
        return [statistics(each, _without_frames(self.field(name, stored))) for name, each in orbits.items()]

    def fit(self, training: Training) -> Arrays:
        parts = self.parts()
        first = training.fields.peek()
        shapes = {name: self.field(name, first).shape for name in parts}
        frames = max(shape[1] for shape in shapes.values())
        orbits = {
            name: Orbits.of(part.posing, shapes[name][2:]) if part.posing else Unmoved() for name, part in parts.items()
        }
        totals = training.fields.total(partial(self._statistics, orbits))
        arrays = {"widths": np.zeros(len(DEGREES), np.int64), "frames": np.array([frames])}
        for (name, part), total in zip(parts.items(), totals, strict=True):
            basis = EquivariantBasis.from_statistics(total, part.numbers, self.whitening)
            fitted = _FittedPart(orbits[name], basis, part.weight)
            arrays |= fitted.to_arrays(name)
            arrays["widths"][: len(fitted.widths)] += fitted.widths
        return arrays

    def projector(self, basis: Basis) -> Projector:
        fitted = {name: _FittedPart.from_arrays(basis, name, part) for name, part in self.parts().items()}
        return partial(self._project, fitted, int(basis["frames"][0]))

    def _project(self, fitted: dict[str, _FittedPart], frames: int, stored: Arrays) -> Array:
        features = []
        for span in spans(len(stored[self.inputs[0]]), _MODELS_IN_CACHE):
            some = {name: rows[span] for name, rows in stored.items()}
            by_part = [part.project(self.field(name, some), frames) for name, part in fitted.items()]
            vectors = unit(flatten(_joined(by_part)))
            features.append(vectors.reshape(-1, frames, vectors.shape[1]))
        return np.concatenate(features)

    def matcher(self, basis: Basis, rule: str) -> EquivariantMatcher:
        return EquivariantMatcher(tuple(basis["widths"].tolist()), int(basis["frames"][0]))

    def synthetic_count(self, count: int) -> int:
        return max(LEAST_TRAINING - count, _ALWAYS_SYNTHETIC)


@dataclass(frozen=True)
class Equivariant(EquivariantMethod):
    """The contour and orientation fields, each in the principal and the rectilinear frame, and the local field."""

    whitening: float = between(0.7, 0, 1)
    dimension: int = between(640, 24, 3072)
    #: The local field's share of the cosine.
    local: float = between(0.2, 0, 1)

    revision = 3

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("contour", "orientation", "local")

    def parts(self) -> dict[str, Part]:
        from distsub.shapes.contour import pose_contour
        from distsub.shapes.orientation import pose_orientation

        tenth = self.dimension // 10
        rigid = 1 - self.local
        return {
            "contour": Part(pose_contour, self.dimension - 4 * tenth, weight=0.6 * rigid),
            "orientation": Part(pose_orientation, 3 * tenth, weight=0.4 * rigid),
            "local": Part(None, tenth, weight=self.local),
        }

    def field(self, name: str, stored: Arrays) -> Array:
        levels = stored[name]
        if name == "local":
            levels = levels[:, None]
        by_frame = levels.reshape(*levels.shape[:2], -1).astype(np.float32)
        return unit(by_frame).reshape(levels.shape)

    def fit(self, training: Training) -> Arrays:
        basis = super().fit(training)
        sample = training.fields.sample(agreement.SAMPLE, seed=0, convert=super().projector(basis))
        weights = agreement.agreement_weights(self.matcher(basis, self.rules[0]), sample)
        return basis | {"agreement": np.concatenate([each.ravel() for each in weights])}

    def projector(self, basis: Basis) -> Projector:
        widths = basis["widths"]
        pieces = np.split(basis["agreement"], np.cumsum(widths**2)[:-1])
        weights = [piece.reshape(width, width) for piece, width in zip(pieces, widths, strict=True)]
        return partial(_weighted, super().projector(basis), weights)


def _weighted(projector: Projector, weights: list[Array], stored: Arrays) -> Array:
    blocks = unflatten(projector(stored), tuple(map(len, weights)))
    return unit(flatten([np.tensordot(block, each, 1) for block, each in zip(blocks, weights, strict=True)]))


@dataclass(frozen=True)
class EquivariantVoxels(VoxelMethod, EquivariantMethod):
    """A voxel function in the principal frame, pooled to 32 cubed if it is finer."""

    whitening: float = between(0.5, 0, 1)
    dimension: int = between(128, 8, 3072)

    def parts(self) -> dict[str, Part]:
        return {"volume": Part(pose_volume, self.dimension, weight=1.0)}

    def field(self, name: str, stored: Arrays) -> Array:
        return self.volumes(stored["occupancy"], finest=32)[:, None]
