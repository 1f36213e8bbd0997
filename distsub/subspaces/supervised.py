"""The small supervised step on features: QR normalisation (thesis 4.4.1.4) and LDA."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, groups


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


def fit_step(features: Array, classes: Array, shrinkage: float, discriminant: bool) -> Step:
    """Whiten the differences from the class means or, where no class has two samples, from the overall mean.

    `shrinkage` adds that share of the mean variance to every direction, since few samples leave some with none.
    With `discriminant`, only the directions in which the class means differ are kept: LDA.
    """
    features = features.astype(np.float64)
    mean = features.mean(0)
    means = class_means(features, classes)
    _, class_numbers = np.unique(classes, return_inverse=True)
    differences = features - means[class_numbers]
    if not differences.any():
        differences = features - mean
    matrix = _whitening(differences, shrinkage)
    if discriminant and 1 < len(means) <= features.shape[1]:
        _, _, axes = np.linalg.svd((means - mean) @ matrix, full_matrices=False)
        matrix = matrix @ axes[: len(means) - 1].T
    return Step(mean.astype(np.float32), matrix.astype(np.float32))


def _whitening(differences: Array, shrinkage: float) -> Array:
    """The inverse of R in the differences' QR decomposition, which is the Cholesky factor of their scatter."""
    from scipy.linalg import cholesky, solve_triangular

    count, width = differences.shape
    identity = np.eye(width)
    scatter = differences.T @ differences
    ridge = shrinkage * np.trace(scatter) / width
    if not ridge:  # without any variance, any scale serves
        ridge = 1.0
    upper = cholesky(scatter + ridge * identity)
    inverse: Array = solve_triangular(upper, identity) * np.sqrt(count)
    return inverse
