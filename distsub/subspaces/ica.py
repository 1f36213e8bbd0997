"""ICA within a PCA subspace, by scikit-learn's FastICA with the cubic contrast."""

import warnings

import numpy as np

from distsub.arrays import Array
from distsub.subspaces.linear import Subspace
from distsub.subspaces.streams import Stream

#: FastICA holds its input in memory, so it sees a seeded sample of at most this many rows.
MOST_SAMPLES = 20_000


def _unmixing(samples: Array, seed: int) -> Array:
    """(dimension, source): centred samples times this are white and as independent as FastICA gets them."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    _, spreads, axes = np.linalg.svd(samples, full_matrices=False)
    real = spreads > 1e-6 * spreads[0]
    whitening: Array = axes[real].T / spreads[real] * np.sqrt(len(samples))
    if real.sum() < 2:
        return whitening
    with warnings.catch_warnings():
        # An unsettled rotation is still a rotation, and cosine and L2 distances do not depend on it.
        warnings.simplefilter("ignore", ConvergenceWarning)
        ica = FastICA(whiten=False, fun="cube", random_state=seed).fit(samples @ whitening)
    unmixing: Array = whitening @ ica.components_.T
    return unmixing


def fit_ica(rows: Stream, principal: Subspace, architecture: int = 2, seed: int = 0) -> Subspace:
    """Architecture 2 makes the features independent; architecture 1, the components."""
    components, mean = principal.components, principal.mean
    if architecture == 1:
        step = max(1, components.shape[1] // (5 * MOST_SAMPLES))
        positions = components[:, ::step].T.astype(np.float64)
        mixing = np.linalg.pinv(_unmixing(positions - positions.mean(0), seed)).T
    else:
        samples = rows.map(principal.transform).sample(MOST_SAMPLES, seed).astype(np.float64)
        if len(samples) < 3 or not np.ptp(samples, axis=0).any():
            return principal  # too few distinct rows to centre and whiten
        mean = mean + (samples.mean(0) @ components).astype(mean.dtype)
        mixing = _unmixing(samples - samples.mean(0), seed)
    inverse = np.linalg.pinv(mixing).astype(components.dtype)
    return Subspace(mean, principal.projection @ mixing.astype(components.dtype), inverse @ components)
