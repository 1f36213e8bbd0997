"""Methods whose subspace is closed under the 48 poses, so that one vector stands for all of them."""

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

_BLOCKS = range(len(DEGREES))


@dataclass(frozen=True)
class _Part:
    posing: Posing
    numbers: int
    weight: float


@dataclass(frozen=True)
class _Joined(Method):
    """Equivariant PCA of each field, joined so that all fields must agree on the pose."""

    whitening: float

    rules = ("assignment", "min")  # they agree
    feature_dimensions = ("frame", "feature")

    def parts(self) -> dict[str, _Part]:
        raise NotImplementedError

    def field(self, name: str, stored: Arrays) -> Array:
        """(model, frame, ...) float32."""
        raise NotImplementedError

    def _statistics(self, orbits: dict[str, Orbits], stored: Arrays) -> list[Statistics]:
        fields = ((self.field(name, stored), table) for name, table in orbits.items())
        return [statistics(table, field.reshape(-1, *field.shape[2:])) for field, table in fields]

    def fit(self, training: Training) -> Arrays:
        first, parts = training.fields.peek(), self.parts()
        shapes = {name: self.field(name, first).shape for name in parts}
        orbits = {name: Orbits.of(part.posing, shapes[name][2:]) for name, part in parts.items()}
        totals = training.fields.total(partial(self._statistics, orbits))
        basis: Arrays = {"widths": np.zeros(len(DEGREES), np.int64)}
        for (name, part), total in zip(parts.items(), totals, strict=True):
            fitted = EquivariantBasis.from_statistics(total, part.numbers, self.whitening)
            widths = np.array([projection.shape[1] for projection in fitted.projections])
            basis |= {
                f"{name}_orbits": ((orbits[name].positions + 1) * np.sign(orbits[name].weights)).astype(np.int32),
                f"{name}_mean": fitted.mean,
                f"{name}_projections": np.concatenate([each.ravel() for each in fitted.projections]),
                f"{name}_widths": widths,
                "widths": basis["widths"] + widths,
                "frames": np.array([shapes[name][1]]),
            }
        return basis

    def projector(self, basis: Basis) -> Projector:
        fitted = {}
        for name, part in self.parts().items():
            orbits = Orbits.visiting(basis[f"{name}_orbits"])
            shapes = [(d * orbits.positions.shape[1], w) for d, w in zip(DEGREES, basis[f"{name}_widths"], strict=True)]
            flat = np.split(basis[f"{name}_projections"], np.cumsum(np.prod(shapes, 1))[:-1])
            projections = [values.reshape(shape) for values, shape in zip(flat, shapes, strict=True)]
            fitted[name] = orbits, EquivariantBasis(basis[f"{name}_mean"], projections), part.weight
        return partial(self._project, fitted)

    def _project(self, fitted: dict[str, tuple[Orbits, EquivariantBasis, float]], stored: Arrays) -> Array:
        features = []
        for span in spans(len(stored[self.inputs[0]]), 32):  # small enough to stay in the cache
            parts = []
            for name, (orbits, basis, weight) in fitted.items():
                field = self.field(name, {key: rows[span] for key, rows in stored.items()})
                blocks = basis.project(orbits.spectrum(field.reshape(-1, *field.shape[2:])))
                scale = np.sqrt(np.float32(weight) / (sum(np.square(block).sum((1, 2)) for block in blocks) + 1e-30))
                parts.append([block * scale[:, None, None] for block in blocks])
            joined = flatten([np.concatenate([part[block] for part in parts], 2) for block in _BLOCKS])
            features.append(unit(joined).reshape(*field.shape[:2], -1))
        return np.concatenate(features)

    def matcher(self, basis: Basis, rule: str) -> Matcher:
        return EquivariantMatcher(tuple(basis["widths"].tolist()), int(basis["frames"][0]))


@dataclass(frozen=True)
class Equivariant(_Joined):
    """The contour and orientation fields, each in the principal and the rectilinear frame."""

    whitening: float = between(0.75, 0, 1)
    dimension: int = between(576, 24, 3072)

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("contour", "orientation")

    def stock(self, count: int) -> int:
        # Always a few: in a gallery of near copies, whitening would otherwise blow up their rounding noise.
        return max(LEAST_TRAINING - count, 32)

    def parts(self) -> dict[str, _Part]:
        from distsub.shapes.contour import pose_contour
        from distsub.shapes.orientation import pose_orientation

        return {
            "contour": _Part(pose_contour, self.dimension - self.dimension // 3, 1.5),
            "orientation": _Part(pose_orientation, self.dimension // 3, 1.0),
        }

    def field(self, name: str, stored: Arrays) -> Array:
        levels = stored[name]
        return unit(levels.reshape(*levels.shape[:2], -1).astype(np.float32)).reshape(levels.shape)


@dataclass(frozen=True)
class EquivariantVoxels(VoxelMethod, _Joined):
    """A voxel function in the principal frame, pooled to 32 cubed if it is finer."""

    whitening: float = between(0.5, 0, 1)
    dimension: int = between(128, 8, 3072)

    def parts(self) -> dict[str, _Part]:
        return {"volume": _Part(pose_volume, self.dimension, 1.0)}

    def field(self, name: str, stored: Arrays) -> Array:
        return self.volumes(stored["occupancy"], finest=32)[:, None]
