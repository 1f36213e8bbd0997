"""Methods whose features are the user's own vectors, under cosine distance."""

from dataclasses import dataclass
from operator import itemgetter
from typing import ClassVar

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.kinds.method import OWN_FIELD, Basis, Method, Projector, Training
from distsub.kinds.recognition import Recognition
from distsub.kinds.registry import GIVEN
from distsub.matching import Matcher
from distsub.matching.plain import PlainMatcher

#: The most numbers in one model's vector or field.
MOST_NUMBERS = 65_536


def vector_faults(vectors: Array) -> dict[int, str]:
    """By row: why a vector has no cosine with any other."""
    flat = vectors.reshape(len(vectors), -1)
    zero = dict.fromkeys(np.flatnonzero(~flat.any(1)).tolist(), "is all zeros")
    not_finite = dict.fromkeys(np.flatnonzero(~np.isfinite(flat).all(1)).tolist(), "holds NaN or infinity")
    return zero | not_finite


@dataclass(frozen=True)
class Vectors(Method):
    form: ClassVar[str | None] = GIVEN
    rules = ("nearest",)
    feature_dimensions = ("feature",)
    features_meaning = "plain vectors, under cosine distance"

    @property
    def inputs(self) -> tuple[str, ...]:
        return (OWN_FIELD,)

    def fit(self, training: Training) -> Arrays:
        return {"width": np.array(training.fields.peek()[OWN_FIELD].shape[1:])}

    def projector(self, basis: Basis) -> Projector:
        return itemgetter(OWN_FIELD)

    def matcher(self, basis: Basis, rule: str) -> Matcher:
        return PlainMatcher("cosine", int(basis["width"][0]))


@dataclass(frozen=True)
class PeopleVectors(Recognition):
    """The same with thresholds, so that `query` can name a person. Nothing about it can be set."""

    step: str = "none"
    metric: str = "cosine"

    form = GIVEN

    @property
    def inputs(self) -> tuple[str, ...]:
        return (OWN_FIELD,)

    def represent(self, stored: Arrays) -> list[Array]:
        return [stored[OWN_FIELD]]
