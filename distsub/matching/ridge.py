"""Class scores from a model's distances to some labelled models, the landmarks, by ridge regression.

Fitting needs only sums over the labelled models, so they can stream past. Leaving one out has a closed form.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from scipy.sparse import csr_array

from distsub.arrays import Array, spans

# These three were chosen by held-out scores on training sets.
_SHARPNESS = 2.5
_PENALTY = 0.05
#: The penalty shrinks a small class's scores most, so its target is raised by this power of its rarity.
_RARITY = 0.1
#: Of the Gram matrix's trace. It outweighs what single precision loses in the sums, however many there are.
_ROUNDING = 1e-7
#: Columns of the triangular factor at a time, so that few of its zeros are multiplied.
_PANEL = 512
_LEAST_RESIDUAL = 1e-4


def similarities(distances: Array) -> Array:
    """From (model, landmark) distances, on a scale on which unrelated models are 1 apart."""
    similar: Array = np.exp(np.float32(-_SHARPNESS) * distances)
    return similar


def sums(similar: Array, classes: Array, class_count: int) -> tuple[Array, Array]:
    """What these models add to the Gram matrix, and to each class's total."""
    count = len(classes)
    members = csr_array((np.ones(count, np.float32), (classes, np.arange(count))), (class_count, count))
    return similar.T @ similar, (members @ similar).T


@dataclass(frozen=True)
class Ridge:
    """A score is about 1 for a model's own class, and about 0 for any other."""

    weights: Array  #: (landmark, class)
    root: Array  #: upper triangular; times its transpose, it is the inverse of the penalised Gram matrix
    targets: Array  #: the score that each class aims at

    @classmethod
    def solved(cls, gram: Array, totals: Array, class_sizes: Array) -> "Ridge":
        targets = (class_sizes.mean() / class_sizes) ** _RARITY
        penalised = gram.astype(float)
        penalised[np.diag_indices(len(gram))] += _PENALTY + _ROUNDING * penalised.trace()
        factor = cholesky(penalised.T, overwrite_a=True, check_finite=False)
        root, _ = dtrtri(factor, overwrite_c=True)
        weights = root @ (root.T @ (totals * targets))
        return cls(weights.astype(np.float32), root.astype(np.float32, order="C"), targets)

    def held_out(self, similar: Array, classes: Array, landmarks: Array) -> Array:
        """The scores of labelled models, each as if it had been neither learnt from nor a landmark.

        `landmarks` has each model's number among them, or -1.
        """
        scores = similar @ self.weights
        whitened = np.empty_like(similar)
        for columns in spans(len(self.root), _PANEL):
            whitened[:, columns] = similar[:, : columns.stop] @ self.root[: columns.stop, columns]
        leverage = np.vecdot(whitened, whitened)

        # Take out its column, and then its row. Each is a change of rank one.
        rows = np.flatnonzero(landmarks >= 0)
        own = self.root[landmarks[rows]]
        along_own = np.vecdot(whitened[rows], own)
        share = along_own / np.vecdot(own, own)
        scores[rows] -= share[:, None] * self.weights[landmarks[rows]]
        leverage[rows] -= share * along_own
        scores[np.arange(len(classes)), classes] -= leverage * self.targets[classes]
        held_out: Array = scores / np.maximum(1 - leverage, _LEAST_RESIDUAL)[:, None]
        return held_out

    def errors(self, scores: Array, classes: Array) -> Array:
        """How far each model's scores are from its targets, squared."""
        gaps = scores.copy()
        gaps[np.arange(len(classes)), classes] -= self.targets[classes]
        squared: Array = np.vecdot(gaps, gaps)
        return squared
