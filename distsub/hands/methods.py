"""The methods for hands: ours, and all of thesis 3.5."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.hands import creases, representations
from distsub.kinds.method import Basis, Method, Projector, Training
from distsub.kinds.recognition import Recognition
from distsub.settings import between
from distsub.subspaces.streams import Stream

#: The stored fields that each representation reads.
_INPUTS = {
    "log-measures": ("measures",),
    "silhouette": ("silhouette",),
    "appearance": ("silhouette", "texture"),
    "lines": ("silhouette", "texture"),
    "contour": ("contour",),
    "complex-contour": ("contour",),
    "distances": ("contour",),
    "palm": ("palm",),
    "thumbnail": ("thumbnail",),
    "active": ("contour", "texture"),
}
#: The name in the basis of the mean hand, by the representations that have one.
_USUAL = {"active": "contour", "lines": "images"}


@dataclass(frozen=True)
class HandMethod(Recognition):
    alpha: float = between(0.3, 0, 10)
    #: The mean hand, for the representations that depend on it.
    usual: Array = field(default_factory=lambda: np.empty(0), compare=False)

    caution = 1.4  # palms fall into a few patterns of main lines, so look-alikes are commoner than among faces

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*_INPUTS[self.representation], "side")

    def represent(self, stored: Arrays) -> list[Array]:
        match self.representation:
            case "log-measures":
                return [np.log1p(stored["measures"])]
            case "silhouette":
                return [representations.silhouettes(stored)]
            case "appearance":
                return [representations.appearances(stored, self.alpha)]
            case "lines":
                return list(creases.departures(stored, self.alpha, self.usual).swapaxes(0, 1))
            case "contour":
                return [stored["contour"]]
            case "complex-contour":
                return [stored["contour"] @ np.array([1, 1j], np.complex64)]
            case "distances":
                return [representations.distance_signatures(stored)]
            case "palm":
                return [stored["palm"] / np.float32(representations.TEXTURE_STEPS)]
            case "active":
                return [stored["contour"], representations.warped_textures(stored, self.usual)]
        return [stored["thumbnail"].astype(np.float32)]

    def views(self, stored: Arrays) -> Array:
        return stored["side"].astype(int)

    def _usual_hand(self, fields: Stream) -> Array:
        if self.representation == "active":
            return fields.map(lambda stored: stored["contour"]).mean().astype(np.float32)
        return creases.usual_images(fields.map(partial(creases.sightings, alpha=self.alpha)).mean())

    def fit(self, training: Training) -> Arrays:
        if self.representation not in _USUAL:
            return super().fit(training)
        usual = self._usual_hand(training.fields)
        return Recognition.fit(replace(self, usual=usual), training) | {_USUAL[self.representation]: usual}

    def projector(self, basis: Basis) -> Projector:
        if self.representation not in _USUAL:
            return super().projector(basis)
        return Recognition.projector(replace(self, usual=basis[_USUAL[self.representation]]), basis)


def _method(representation: str, subspace: str = "raw", **settings: Any) -> HandMethod:
    """As in the thesis, no labels are used unless a method says so."""
    settings = {"step": "none", "dimension": 300, **settings}
    return HandMethod(representation=representation, subspace=subspace, **settings)


METHODS: dict[str, Method] = {
    "hand": _method("lines", "dct", order=22, step="qr", shrinkage=1.0),
    "geometry": _method("log-measures", step="lda", metric="l2"),
    **{f"{name}-pixels": _method(name, metric="l1") for name in ("silhouette", "appearance")},
    **{f"{name}-pca": _method(name, "pca", metric="l2") for name in ("silhouette", "appearance", "palm")},
    **{f"{name}-ica": _method(name, "ica") for name in ("silhouette", "appearance", "palm")},
    **{f"{name}-art": _method(name, "art", order=16, metric="l1") for name in ("silhouette", "appearance")},
    "contour-points": _method("contour", metric="l1"),
    "contour-pca": _method("contour", "pca", dimension=60, whitening=0.25, metric="squared"),
    "contour-dft": _method("complex-contour", "dft", order=40, step="lda"),
    "distance-transform": _method("distances", metric="l1"),
    "active-appearance": _method("active", "pca", dimension=100, whitening=0.25, metric="squared"),
    "thumbnail": _method("thumbnail", metric="l2"),
}
