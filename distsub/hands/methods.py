"""The methods for hands: ours, and all of thesis 3.5."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.hands import representations as of
from distsub.kinds.method import Basis, Projector, Training
from distsub.kinds.recognition import Recognition
from distsub.settings import between

#: name -> the stored fields that it reads, and its parts.
_REPRESENTATIONS: dict[str, tuple[tuple[str, ...], Callable[[Arrays, "HandMethod"], list[Array]]]] = {
    "log-measures": (("measures",), lambda stored, _: [np.log1p(stored["measures"])]),
    "silhouette": (("silhouette",), lambda stored, _: [of.silhouettes(stored)]),
    "appearance": (("silhouette", "texture"), lambda stored, method: [of.appearances(stored, method.alpha)]),
    "lines": (
        ("silhouette", "texture"),
        lambda stored, method: [of.appearances(stored, method.alpha) / 4, *of.line_directions(stored)],
    ),
    "contour": (("contour",), lambda stored, _: [stored["contour"]]),
    "complex-contour": (("contour",), lambda stored, _: [stored["contour"] @ np.array([1, 1j], np.complex64)]),
    "distances": (("contour",), lambda stored, _: [of.distance_signatures(stored)]),
    "palm": (("palm",), lambda stored, _: [stored["palm"] / np.float32(of.TEXTURE_STEPS)]),
    "thumbnail": (("thumbnail",), lambda stored, _: [stored["thumbnail"].astype(np.float32)]),
    "active": (
        ("contour", "texture"),
        lambda stored, method: [stored["contour"], of.warped_textures(stored, method.mean_contour)],
    ),
}


@dataclass(frozen=True)
class HandMethod(Recognition):
    alpha: float = between(0.3, 0, 10)
    mean_contour: Array = field(default_factory=lambda: np.empty(0), compare=False)

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*_REPRESENTATIONS[self.representation][0], "side")

    def represent(self, stored: Arrays) -> list[Array]:
        return _REPRESENTATIONS[self.representation][1](stored, self)

    def variants(self, stored: Arrays) -> Array:
        return stored["side"].astype(int)

    def fit(self, training: Training) -> Arrays:
        if self.representation != "active":
            return super().fit(training)
        mean = training.fields.map(lambda stored: stored["contour"]).mean().astype(np.float32)
        return Recognition.fit(replace(self, mean_contour=mean), training) | {"contour": mean}

    def projector(self, basis: Basis) -> Projector:
        active = self.representation == "active"
        return Recognition.projector(replace(self, mean_contour=basis["contour"]) if active else self, basis)


def _method(representation: str, subspace: str = "raw", **settings: Any) -> HandMethod:
    """As in the thesis, no labels are used unless a method says so."""
    settings = {"step": "none", "dimension": 300, **settings}
    return HandMethod(representation=representation, subspace=subspace, **settings)


METHODS = {
    "hand": _method("lines", "dct", order=25, alpha=1.0, step="qr", shrinkage=0.3),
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
