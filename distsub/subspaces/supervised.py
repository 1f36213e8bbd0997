"""The small supervised step on features: QR normalisation (thesis 4.4.1.4) and LDA."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, groups


def class_means(features: Array, classes: Array) -> Array:
    """One row for each distinct class, in ascending order."""
    return np.array([features[rows].mean(0) for rows in groups(classes)])


@dataclass(frozen=True)
class Step:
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
    from scipy.linalg import cholesky, solve_triangular

    features = features.astype(np.float64)
    means, mean, width = class_means(features, classes), features.mean(0), features.shape[1]
    within = features - means[np.unique(classes, return_inverse=True)[1]]
    differences = within if within.any() else features - mean
    scatter = differences.T @ differences
    ridge = shrinkage * np.trace(scatter) / width or 1.0
    # R of the QR decomposition of the differences is the Cholesky factor of their scatter.
    matrix = solve_triangular(cholesky(scatter + ridge * np.eye(width)), np.eye(width)) * np.sqrt(len(features))
    if discriminant and 1 < len(means) <= width:
        matrix = matrix @ np.linalg.svd((means - mean) @ matrix, full_matrices=False)[2][: len(means) - 1].T
    return Step(mean.astype(np.float32), matrix.astype(np.float32))
