"""The methods of thesis chapter 6: a voxel function, a subspace, and a feature vector for each of 48 poses."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from distsub.arrays import Array, Arrays, spans, unit
from distsub.geometry.poses import Orbits, pose_volume, posed_products
from distsub.kinds.method import KNOWN_POSES, Basis, Projector, Training
from distsub.matching import Converted, Matcher
from distsub.matching.assignment import PoseMatcher
from distsub.matching.plain import PlainMatcher
from distsub.report import Strips, Thumbnail
from distsub.settings import between, one_of
from distsub.shapes.methods.voxels import ThesisMethod
from distsub.subspaces import alignment
from distsub.subspaces.fit import fit_subspace
from distsub.subspaces.streams import Stream

#: Finer grids are pooled to this resolution before a subspace is fitted, or its basis would take gigabytes.
FINEST = 64
_MODELS_IN_CACHE = 32
_SHOWN_COMPONENTS = 5
_ISOSURFACE_LEVELS = (0.3, 0.5, 0.7)


def _flat(volumes: Array) -> Array:
    return volumes.reshape(len(volumes), -1)


def _first_pose(features: Array) -> Array:
    return features[:, 0]


def _cube_shape(voxels: int) -> tuple[int, int, int]:
    resolution = round(voxels ** (1 / 3))
    return resolution, resolution, resolution


def _component_pictures(component: Array) -> list[Thumbnail]:
    from distsub.shapes import pictures

    strongest = component[np.abs(component).argmax()]
    volume = component.reshape(_cube_shape(len(component))) * np.sign(strongest)
    peak = float(volume.max()) or 1.0
    thumbnails = []
    for axis, letter in enumerate("xyz"):
        middle = volume.take(len(volume) // 2, axis)
        thumbnails.append(Thumbnail(pictures.of_slice(middle, peak), f"{letter} = 0"))
    for level in _ISOSURFACE_LEVELS:
        thumbnails.append(Thumbnail(pictures.of_isosurface(volume, level * peak), f"{level:.0%} of the peak"))
    return thumbnails


@dataclass(frozen=True)
class _AllPoses(ThesisMethod):
    dimension: int = between(100, 1, 1000)
    poses: str = one_of("mbarr", "cbarr", "none")
    metric: str = one_of("cosine", "l1", "l2")
    seed: int = between(0, 0, 2**32 - 1)

    subspace: ClassVar[str]
    #: The settings that `fit_subspace` takes too.
    subspace_settings: ClassVar[tuple[str, ...]]
    rules = ("assignment", "min", "optimal", "cpca", KNOWN_POSES)
    feature_dimensions = ("pose", "feature")
    features_meaning = "a vector for each of 48 poses; compare rows with distsub.feature_distances"

    def _volumes(self, stored: Arrays) -> Array:
        return self.volumes(stored["occupancy"], FINEST)

    def _in_training_poses(self, training: Training) -> Stream:
        volumes = training.fields.map(self._volumes)
        if self.poses == "none":
            return volumes
        if self.poses == "mbarr":
            choose = partial(alignment.mean_based_poses, volumes)
        else:
            choose = partial(alignment.class_based_poses, volumes, training.classes)
        chosen = training.once((self.poses, self.function, self.sigma, self.k), choose)
        return volumes.map(alignment.posed, chosen)

    def fit(self, training: Training) -> Arrays:
        rows = self._in_training_poses(training).map(_flat)
        # Whitening near full rank ruins retrieval, so a third of the training set is the most.
        dimension = min(self.dimension, len(rows) // 3)
        settings = {name: self.values[name] for name in self.subspace_settings}
        fitted = fit_subspace(self.subspace, rows, dimension, **settings)
        return {
            "projection": fitted.projection,
            "offset": fitted.mean @ fitted.projection,
            "components": fitted.components,
        }

    def projector(self, basis: Basis) -> Projector:
        projection = basis["projection"]
        orbits = Orbits.of(pose_volume, _cube_shape(len(projection)))
        spectrum = [np.ascontiguousarray(block) for block in orbits.spectrum(projection.T)]
        return partial(self._project, orbits, spectrum, basis["offset"])

    def _project(self, orbits: Orbits, spectrum: list[Array], offset: Array, stored: Arrays) -> Array:
        """Through the poses' Fourier transform, all 48 projections cost three and no posed copy is made."""
        occupancy = stored["occupancy"]
        products = []
        for span in spans(len(occupancy), _MODELS_IN_CACHE):
            volumes = self.volumes(occupancy[span], FINEST)
            products.append(posed_products(spectrum, orbits.spectrum(volumes)))
        features = np.concatenate(products, 1).transpose(1, 2, 0) - offset
        if self.metric == "cosine":
            features = unit(features)
        return np.ascontiguousarray(features)

    def matcher(self, basis: Basis, rule: str) -> Matcher:
        dimension = len(basis["offset"])
        if rule in ("cpca", KNOWN_POSES):
            return Converted(_first_pose, PlainMatcher(self.metric, dimension))
        return PoseMatcher(rule, self.metric, dimension)

    def posed(self, features: Array, chosen: Array) -> Array:
        posed: Array = features[np.arange(len(features)), chosen][:, None]
        return posed

    def basis_pictures(self, name: str, basis: Basis) -> list[Strips]:
        """Thesis figures 6.6 to 6.9."""
        components = enumerate(basis["components"][:_SHOWN_COMPONENTS], 1)
        rows = [(f"Component {number}", _component_pictures(component)) for number, component in components]
        note = "Three central slices, dark where the component is positive, and three isosurfaces."
        return [Strips(f"Basis shapes of {name}", rows, note)]


@dataclass(frozen=True)
class Pca(_AllPoses):
    centred: bool = one_of(False, True)

    subspace = "pca"
    subspace_settings: ClassVar[tuple[str, ...]] = ("seed", "centred")


@dataclass(frozen=True)
class Ica(Pca):
    architecture: int = one_of(2, 1)

    subspace = "ica"
    subspace_settings = ("seed", "centred", "architecture")


@dataclass(frozen=True)
class Nmf(_AllPoses):
    subspace = "nmf"
    subspace_settings = ("seed",)
