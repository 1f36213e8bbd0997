"""PCA, ICA or NMF by name. The methods of every kind, and the estimators, all come through here."""

from dataclasses import replace
from functools import partial

import numpy as np

from distsub.subspaces.ica import fit_ica
from distsub.subspaces.linear import Subspace
from distsub.subspaces.nmf import PASSES, fit_nmf
from distsub.subspaces.pca import fit_pca
from distsub.subspaces.streams import Stream

SUBSPACES = ("pca", "ica", "nmf")


def fit_subspace(
    name: str,
    rows: Stream,
    dimension: int,
    *,
    seed: int = 0,
    centred: bool = False,
    tolerance: float = 1e-4,
    whitening: float = 0.0,
    architecture: int = 2,
    passes: int = PASSES,
) -> Subspace:
    """Fit one of SUBSPACES. Each takes the options that apply to it.

    Args:
        centred: Take the mean off the rows. NMF needs them non-negative, so it takes off their least value.
        tolerance: When the passes of PCA stop; ICA starts from PCA.
        whitening: PCA's features are divided by this power of their variance.
        architecture: ICA makes the features independent (2), or the components (1).
        passes: How often NMF reads the rows.
    """
    if name == "nmf":
        fit = _fit_shifted_nmf if centred else fit_nmf
        return fit(rows, dimension, seed, passes)
    principal, variances = fit_pca(rows, dimension, centred, seed, tolerance)
    if name == "ica":
        return fit_ica(rows, principal, architecture, seed)
    scales = (variances + 1e-20) ** -whitening
    projection = principal.projection * scales.astype(principal.projection.dtype)
    return replace(principal, projection=projection, variances=variances)


def _fit_shifted_nmf(rows: Stream, dimension: int, seed: int, passes: int) -> Subspace:
    least = rows.map(partial(np.min, axis=1)).collect().min()
    found = fit_nmf(rows.map(lambda block: block - least), dimension, seed, passes)
    return replace(found, mean=found.mean + least)
