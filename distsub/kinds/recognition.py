"""Methods that recognise people: a representation, a subspace, a supervised step and a metric."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.errors import DistsubError
from distsub.kinds.calibration import calibrate
from distsub.kinds.enrolment import Enrolment, view_classes
from distsub.kinds.method import Basis, Method, Projector, Training
from distsub.matching import Converted, Matcher
from distsub.matching.plain import PlainMatcher
from distsub.settings import between, one_of
from distsub.subspaces import transforms
from distsub.subspaces.fit import SUBSPACES, fit_subspace
from distsub.subspaces.streams import Stream
from distsub.subspaces.supervised import Step, fit_step

#: The supervised step and the thresholds are fitted in memory, on the first samples up to this many.
MOST_SUPERVISED = 8000
_MOST_SUPERVISED_NUMBERS = 1 << 26
#: Longer features get no supervised step, whose matrix would be square; they need a subspace first.
_WIDEST_STEP = 4096
#: Rows and columns of the blocks of thesis 4.4.1.2.
_BLOCK_GRID = (4, 3)
#: The metrics that a rotation of the features leaves alone.
_BLIND_TO_TURNS = ("cosine", "l2", "squared")
_TRANSFORMS = {"dft": transforms.dft, "dct": transforms.dct}


def _flat(samples: Array) -> Array:
    return samples.reshape(len(samples), -1)


@dataclass(frozen=True)
class Recognition(Method):
    representation: str = ""
    subspace: str = "raw"  #: raw, pca, ica, nmf, dft, dct, art, block-dft or block-dct
    #: Thesis 4.4.1.2: each block ranks the people, and the ranks are added.
    blocks_vote: bool = False
    #: Features are divided by this power of their variance (thesis equation 3.3 has 1/4).
    whitening: float = 0.0
    dimension: int = between(50, 1, 2000)
    order: int = between(8, 1, 1000)
    step: str = one_of("qr", "lda", "none")
    shrinkage: float = between(0.01, 1e-9, 1e6)
    metric: str = one_of("cosine", "l1", "l2", "squared", "points")
    seed: int = between(0, 0, 2**32 - 1)

    #: Thresholds allow for impostors that spread this much further than those held out, as some galleries' do.
    caution: ClassVar[float] = 1.2

    revision = 2
    rules = ("nearest",)
    feature_dimensions = ("feature",)
    supervised = True
    features_meaning = "before the supervised step; compare rows with distsub.feature_distances"

    @abstractmethod
    def represent(self, stored: Arrays) -> list[Array]:
        """One or more parts (sample, ...), each of which gets a subspace of its own."""

    def views(self, stored: Arrays) -> Array:
        """Samples of one person that are not alike, such as left and right hands, differ in this number."""
        return np.zeros(len(stored[self.inputs[0]]), int)

    @property
    def voting_blocks(self) -> int:
        """Into how many parts the features fall that each rank the people."""
        return math.prod(_BLOCK_GRID) if self.blocks_vote else 1

    def fit(self, training: Training) -> Arrays:
        first = training.fields.peek()
        basis = self._fit_subspaces(training, first)
        width = self._features(basis, first).shape[1]
        if self.metric == "points" and (width % 3 or self.step == "lda" or self.blocks_vote):
            raise DistsubError(
                "the metric points is for features that are 3D points, as those of cloud and normals are"
            )
        place_by_class = np.argsort(np.argsort(training.classes, kind="stable"))
        kept = place_by_class < min(MOST_SUPERVISED, _MOST_SUPERVISED_NUMBERS // width)
        rows = training.fields.map(partial(self._view_and_features, basis)).collect(kept)
        views = rows[:, 0].astype(int)
        features = rows[:, 1:]
        people = training.classes[kept]
        if step := self.fit_step(features, people, views):
            basis |= {"step_mean": step.mean, "step_matrix": step.matrix}
        impostors = calibrate(self.metric, self.fit_step, self.caution, features, people, views)
        return basis | impostors | {"width": np.array([width])}

    def _view_and_features(self, basis: Basis, stored: Arrays) -> Array:
        """Side by side, so that one pass over the fields gives both."""
        return np.hstack([self.views(stored)[:, None], self._features(basis, stored)], dtype=np.float32)

    def _part(self, number: int, stored: Arrays) -> Array:
        return _flat(self.represent(stored)[number])

    def _fit_subspaces(self, training: Training, first: Arrays) -> Arrays:
        basis: Arrays = {}
        if self.subspace not in SUBSPACES:
            return basis
        people = len(np.unique(training.classes))
        for number, part in enumerate(self.represent(first)):
            rows: Stream = training.fields.map(partial(self._part, number))
            # Directions past the number of people are mostly noise, which whitening would blow up.
            dimension = max(1, min(self.dimension, people, len(rows) // 2, part.size))
            found = fit_subspace(
                self.subspace, rows, dimension, seed=self.seed, centred=True, tolerance=1e-3, whitening=self.whitening
            )
            basis |= {f"mean{number}": found.mean, f"projection{number}": found.projection}
        return basis

    def projector(self, basis: Basis) -> Projector:
        subspaces = {name: basis[name] for name in basis if name.startswith(("mean", "projection"))}
        return partial(self._features, subspaces)

    def _features(self, basis: Basis, stored: Arrays) -> Array:
        parts = [self._part_features(basis, number, part) for number, part in enumerate(self.represent(stored))]
        return np.concatenate([_flat(part) for part in parts], 1, dtype=np.float32)

    def _part_features(self, basis: Basis, number: int, part: Array) -> Array:
        if self.subspace == "raw":
            return part
        if self.subspace in SUBSPACES:
            projected: Array = (_flat(part) - basis[f"mean{number}"]) @ basis[f"projection{number}"]
            return projected
        if self.subspace == "art":
            return transforms.art(part, self.order)
        axes = part.ndim - 1
        if self.subspace.startswith("block-"):
            part = transforms.blocks(part, *_BLOCK_GRID)
        transform = _TRANSFORMS[self.subspace.removeprefix("block-")]
        return transform(part, self.order, axes)

    def fit_step(self, features: Array, people: Array, views: Array, firmer: float = 1) -> Step | None:
        """`firmer` multiplies the shrinkage."""
        if self.step == "none" or features.shape[1] > _WIDEST_STEP or len(features) < 2:
            return None
        classes = view_classes(people, views)
        shrinkage = firmer * self.shrinkage
        if not self.blocks_vote:
            return fit_step(features, classes, shrinkage, self.step == "lda", self.metric in _BLIND_TO_TURNS)
        from scipy.linalg import block_diag

        steps = [fit_step(part, classes, shrinkage, False) for part in np.split(features, self.voting_blocks, 1)]
        return Step(np.concatenate([each.mean for each in steps]), block_diag(*(each.matrix for each in steps)))

    def stored_step(self, basis: Basis) -> Step | None:
        if "step_mean" not in basis:
            return None
        return Step(basis["step_mean"], basis["step_matrix"])

    def enrol(self, step: Step | None, features: Array, people: Array, views: Array) -> Enrolment:
        return Enrolment.of(self.metric, step, features, people, views)

    def matcher(self, basis: Basis, rule: str) -> Matcher:
        if step := self.stored_step(basis):
            return Converted(step, PlainMatcher(self.metric, step.matrix.shape[1]))
        return self.unsupervised_matcher(basis, rule)

    def unsupervised_matcher(self, basis: Basis, rule: str) -> Matcher:
        return PlainMatcher(self.metric, int(basis["width"][0]))
