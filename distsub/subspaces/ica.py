"""ICA within a PCA subspace, by scikit-learn's FastICA with the cubic contrast."""

import warnings

import numpy as np

from distsub.arrays import Array
from distsub.subspaces.linear import Subspace
from distsub.subspaces.streams import Stream

#: FastICA holds its input in memory, so it sees a seeded sample of at most this many rows.
MOST_SAMPLES = 20_000
#: Architecture 1 takes the columns as its samples, and thins them out evenly to about this many.
_MOST_COLUMNS = 100_000


def fit_ica(rows: Stream, principal: Subspace, architecture: int = 2, seed: int = 0) -> Subspace:
    """Architecture 2 makes the features independent; architecture 1, the components."""
    if architecture == 1:
        return _independent_components(principal, seed)
    return _independent_features(rows, principal, seed)


def _independent_components(principal: Subspace, seed: int) -> Subspace:
    step = max(1, principal.components.shape[1] // _MOST_COLUMNS)
    columns = principal.components[:, ::step].T.astype(np.float64)
    unmixing = _unmixing(columns - columns.mean(0), seed)
    return _in_new_basis(principal, np.linalg.pinv(unmixing).T, principal.mean)


def _independent_features(rows: Stream, principal: Subspace, seed: int) -> Subspace:
    features = rows.map(principal.transform).sample(MOST_SAMPLES, seed).astype(np.float64)
    if len(features) < 3 or not np.ptp(features, axis=0).any():
        return principal  # too few distinct rows to centre and whiten
    centre = features.mean(0)
    mean = principal.mean + (centre @ principal.components).astype(principal.mean.dtype)
    return _in_new_basis(principal, _unmixing(features - centre, seed), mean)


def _in_new_basis(principal: Subspace, change: Array, mean: Array) -> Subspace:
    """The subspace whose features are the principal ones, about a new mean, times `change`."""
    dtype = principal.components.dtype
    projection = principal.projection @ change.astype(dtype)
    components = np.linalg.pinv(change).astype(dtype) @ principal.components
    return Subspace(mean, projection, components)


def _unmixing(samples: Array, seed: int) -> Array:
    """(dimension, source): centred samples times this are white and as independent as FastICA gets them."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    _, spreads, axes = np.linalg.svd(samples, full_matrices=False)
    significant = spreads > 1e-6 * spreads[0]
    whitening: Array = axes[significant].T / spreads[significant] * np.sqrt(len(samples))
    if significant.sum() < 2:
        return whitening
    with warnings.catch_warnings():
        # An unsettled rotation is still a rotation, and cosine and L2 distances do not depend on it.
        warnings.simplefilter("ignore", ConvergenceWarning)
        ica = FastICA(whiten=False, fun="cube", random_state=seed).fit(samples @ whitening)
    unmixing: Array = whitening @ ica.components_.T
    return unmixing
