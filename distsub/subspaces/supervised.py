"""The small supervised step on features: QR normalisation (thesis 4.4.1.4) and LDA."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, groups

#: Samples are few if there are so many features to each.
_FEW = 4


def class_means(features: Array, classes: Array) -> Array:
    """One row for each distinct class, in ascending order."""
    return np.array([features[rows].mean(0) for rows in groups(classes)])


@dataclass(frozen=True)
class Step:
    """An affine map of features, learnt from their classes."""

    mean: Array
    matrix: Array

    def __call__(self, features: Array) -> Array:
        stepped: Array = (features - self.mean) @ self.matrix
        return stepped


def fit_step(features: Array, classes: Array, shrinkage: float, discriminant: bool, any_rotation: bool = False) -> Step:
    """Whiten the differences from the class means or, where no class has two samples, from the overall mean.

    `shrinkage` adds that share of the mean variance to every direction, since few samples leave some with none.
    With `discriminant`, only the directions in which the class means differ are kept: LDA.
    With `any_rotation`, the result may differ from QR's by a rotation, which for few samples is far quicker.
    """
    features = features.astype(np.float64)
    mean = features.mean(0)
    means = class_means(features, classes)
    _, class_numbers = np.unique(classes, return_inverse=True)
    differences = features - means[class_numbers]
    if not differences.any():
        differences = features - mean
    count, width = differences.shape
    ridge = shrinkage * np.square(differences).sum() / width or 1.0  # without any variance, any scale serves
    whitening = _by_svd if any_rotation and _FEW * count < width else _by_qr
    matrix = whitening(differences, ridge)
    matrix *= np.sqrt(count)
    if discriminant and 1 < len(means) <= features.shape[1]:
        _, _, axes = np.linalg.svd((means - mean) @ matrix, full_matrices=False)
        matrix = matrix @ axes[: len(means) - 1].T
    return Step(mean.astype(np.float32), np.ascontiguousarray(matrix, np.float32))


def _by_qr(differences: Array, ridge: float) -> Array:
    """The inverse of R in the differences' QR decomposition, which is the Cholesky factor of their scatter."""
    from scipy.linalg import cholesky, lapack

    scatter = differences.T @ differences
    scatter[np.diag_indices_from(scatter)] += ridge
    upper = cholesky(scatter.T, overwrite_a=True)  # the same matrix, in the order that LAPACK takes without a copy
    inverse: Array = lapack.dtrtri(upper, overwrite_c=True)[0]
    return inverse


def _by_svd(differences: Array, ridge: float) -> Array:
    """The inverse square root of their scatter. Outside their span, that is the ridge alone."""
    _, lengths, axes = np.linalg.svd(differences, full_matrices=False)
    outside = ridge**-0.5
    root: Array = (axes.T * ((lengths**2 + ridge) ** -0.5 - outside)) @ axes
    root[np.diag_indices_from(root)] += outside
    return root
