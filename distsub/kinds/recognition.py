"""Methods that recognise people: a representation, a subspace, a supervised step and a metric."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from distsub.arrays import Array, Arrays, groups, unit
from distsub.evaluation.biometric import enrolments
from distsub.kinds.method import Basis, Method, Projector, Training
from distsub.matching import Converted, Matcher
from distsub.matching.fusion import fuse
from distsub.matching.plain import PlainMatcher
from distsub.settings import between, one_of
from distsub.subspaces import transforms
from distsub.subspaces.ica import fit_ica
from distsub.subspaces.linear import Subspace
from distsub.subspaces.nmf import fit_nmf
from distsub.subspaces.pca import fit_pca
from distsub.subspaces.streams import Stream
from distsub.subspaces.supervised import Step, class_means, fit_step

_FITTED = ("pca", "ica", "nmf")
#: The supervised step and the thresholds are fitted in memory, on the first samples up to this many.
MOST_SUPERVISED = 8000
#: Longer features get no supervised step, whose matrix would be square; they need a subspace first.
_WIDEST_STEP = 4096
_CALIBRATION_FOLDS, _ENOUGH_IMPOSTORS = 4, 20_000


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

    rules = ("nearest",)
    feature_dimensions = ("feature",)
    block_grid = (4, 3)

    def represent(self, stored: Arrays) -> list[Array]:
        """One or more parts (sample, ...), each of which gets a subspace of its own."""
        raise NotImplementedError

    def variants(self, stored: Arrays) -> Array:
        """Samples of one person that are not alike, such as left and right hands, differ in this number."""
        return np.zeros(len(stored[self.inputs[0]]), int)

    def _part(self, number: int, stored: Arrays) -> Array:
        part = self.represent(stored)[number]
        return part.reshape(len(part), -1)

    def _fit_subspace(self, rows: Stream, people: int) -> Subspace:
        # Directions past the number of people are mostly noise, which whitening would blow up.
        dimension = max(1, min(self.dimension, people, len(rows) // 2, rows.peek().shape[1]))
        if self.subspace == "nmf":
            least = rows.map(partial(np.min, axis=1)).collect().min()
            found = fit_nmf(rows.map(lambda block: block - least), dimension, self.seed)
            return Subspace(found.mean + least, found.projection, found.components)
        principal, variances = fit_pca(rows, dimension, centred=True, seed=self.seed, tolerance=1e-3)
        if self.subspace == "ica":
            return fit_ica(rows, principal, seed=self.seed)
        scales = (variances + 1e-20) ** -self.whitening
        return Subspace(principal.mean, principal.projection * scales.astype(np.float32), principal.components)

    def _features(self, basis: Basis, stored: Arrays) -> Array:
        name, features = self.subspace.removeprefix("block-"), []
        for number, part in enumerate(self.represent(stored)):
            if name in _FITTED:
                part = (part.reshape(len(part), -1) - basis[f"mean{number}"]) @ basis[f"projection{number}"]
            elif name == "art":
                part = transforms.art(part, self.order)
            elif name != "raw":
                signals = part if name == self.subspace else transforms.blocks(part, *self.block_grid)
                part = {"dft": transforms.dft, "dct": transforms.dct}[name](signals, self.order, part.ndim - 1)
            features.append(part.reshape(len(part), -1))
        return np.concatenate(features, 1, dtype=np.float32)

    def projector(self, basis: Basis) -> Projector:
        return partial(self._features, {name: basis[name] for name in basis if name.startswith(("mean", "projection"))})

    def fit(self, training: Training) -> Arrays:
        basis: Arrays = {}
        for number in range(len(self.represent(training.fields.peek())) if self.subspace in _FITTED else 0):
            found = self._fit_subspace(
                training.fields.map(partial(self._part, number)), len(np.unique(training.classes))
            )
            basis |= {f"mean{number}": found.mean, f"projection{number}": found.projection}
        width = self._features(basis, training.fields.peek()).shape[1]
        kept = np.argsort(np.argsort(training.classes, kind="stable")) < min(MOST_SUPERVISED, (1 << 26) // width)
        features = training.fields.map(partial(self._features, basis)).collect(kept)
        people, variants = training.classes[kept], training.fields.map(self.variants).collect(kept)
        step = self.fit_step(features, people, variants)
        basis |= {"step_mean": step.mean, "step_matrix": step.matrix} if step else {}
        return basis | {"width": np.array([width]), "impostors": self._impostors(features, people, variants)}

    def fit_step(self, features: Array, people: Array, variants: Array) -> Step | None:
        if self.step == "none" or features.shape[1] > _WIDEST_STEP or len(features) < 2:
            return None
        if not self.blocks_vote:
            return fit_step(features, 2 * people + variants, self.shrinkage, self.step == "lda")
        from scipy.linalg import block_diag

        parts = np.split(features, np.prod(self.block_grid), 1)
        steps = [fit_step(part, 2 * people + variants, self.shrinkage, False) for part in parts]
        return Step(np.concatenate([each.mean for each in steps]), block_diag(*(each.matrix for each in steps)))

    def stored_step(self, basis: Basis) -> Step | None:
        return Step(basis["step_mean"], basis["step_matrix"]) if "step_mean" in basis else None

    def _impostors(self, features: Array, people: Array, variants: Array) -> Array:
        """Distances of strangers from enrolled people, under a step that has not seen the strangers."""
        numbers, found = np.unique(people, return_inverse=True)[1], [np.empty(0, np.float32)]
        for fold in range(min(_CALIBRATION_FOLDS, numbers.max() + 1) if numbers.max() >= 2 else 0):
            known = numbers % _CALIBRATION_FOLDS != fold
            step = self.fit_step(features[known], people[known], variants[known])
            enrolled = known & enrolments(people, 4, 1)[0]
            templates = self.templates(step, features[enrolled], people[enrolled], variants[enrolled])
            found.append(templates.distances(features[~known][:500]).ravel())
            if sum(map(len, found)) >= _ENOUGH_IMPOSTORS:
                break
        impostors = np.sort(np.concatenate(found))
        return impostors[:: len(impostors) // (10 * _ENOUGH_IMPOSTORS) + 1]

    def templates(self, step: Step | None, features: Array, people: Array, variants: Array) -> "Templates":
        stepped, units = step(features) if step else features, 2 * people + variants
        means = class_means(unit(stepped) if self.metric == "cosine" else stepped, units)
        return Templates(self, step, means, np.unique(units) // 2)

    def matcher(self, basis: Basis, rule: str) -> Matcher:
        if step := self.stored_step(basis):
            return Converted(step, PlainMatcher(self.metric, step.matrix.shape[1]))
        return PlainMatcher(self.metric, int(basis["width"][0]))


@dataclass(frozen=True)
class Templates:
    """Enrolled people: the mean of each one's samples, or one mean for each variant."""

    method: Recognition
    step: Step | None
    means: Array
    owners: Array

    def distances(self, features: Array, blocks: int = 1) -> Array:
        """(probe, person), with people in ascending order. Several blocks give the sum of their ranks."""
        pairs = zip(
            np.split(self.step(features) if self.step else features, blocks, 1),
            np.split(self.means, blocks, 1),
            strict=True,
        )
        firsts = [rows[0] for rows in groups(self.owners)]
        found = [
            np.minimum.reduceat(PlainMatcher(self.method.metric, means.shape[1]).against(means)(probes), firsts, 1)
            for probes, means in pairs
        ]
        return found[0] if blocks == 1 else fuse(found, "borda")
