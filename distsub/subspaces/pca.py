"""PCA by randomised subspace iteration: each pass over the rows multiplies a thin sketch by their scatter."""

from functools import partial

import numpy as np

from distsub.arrays import Array, spans
from distsub.subspaces import Subspace
from distsub.subspaces.streams import Stream

MOST_PASSES = 12


def _scatter_times(sketch: Array, mean: Array | None, block: Array) -> Array:
    centred = block if mean is None else block - mean
    product: Array = (sketch @ centred.T) @ centred
    return product


def _gram(first: Array, second: Array) -> Array:
    """first @ second.T in float64, without a float64 copy of either."""
    slices = spans(first.shape[1], 4096)
    return np.sum([first[:, s].astype(np.float64) @ second[:, s].astype(np.float64).T for s in slices], axis=0)


def _nystrom(sketch: Array, product: Array) -> tuple[Array, Array]:
    """Eigenvalues, descending, and eigenvectors (rows) of the scatter, as far as this product reveals them."""
    values, vectors = np.linalg.eigh(_gram(sketch, product))
    real = values > 4 * np.finfo(product.dtype).eps * values[-1]
    mixing = vectors[:, real] / np.sqrt(values[real])
    values, vectors = np.linalg.eigh(mixing.T @ _gram(product, product) @ mixing)
    mixing = (mixing @ vectors / np.sqrt(values))[:, ::-1]
    return values[::-1], mixing.T.astype(product.dtype) @ product


def with_fixed_signs(vectors: Array) -> Array:
    """Rows signed by a fixed direction, since an eigensolver may give either sign."""
    signed: Array = vectors * np.where(vectors @ np.sin(np.arange(vectors.shape[1]) ** 2.0 + 1) < 0, -1, 1)[:, None]
    return signed.astype(vectors.dtype)


def fit_pca(
    rows: Stream, dimension: int, centred: bool = False, seed: int = 0, tolerance: float = 1e-4
) -> tuple[Subspace, Array]:
    """The leading subspace and its variances. It has fewer dimensions if the rows span fewer.

    Passes stop when one adds less than `tolerance` to the variance of the weaker half of the subspace.
    """
    first = rows.peek()
    width, dtype = first.shape[1], first.dtype
    mean = rows.mean().astype(dtype) if centred else np.zeros(width, dtype)
    size = min(dimension + max(dimension // 2, 16), width, len(rows) + 4)
    sketch = np.random.default_rng(seed).standard_normal((size, width), dtype)
    found = 0.0
    for _ in range(MOST_PASSES):
        product = rows.total(partial(_scatter_times, sketch, mean if centred else None))
        if not product.any():  # no variance, as with one centred row: any direction serves
            values, sketch = np.zeros(1), np.eye(1, width, dtype=dtype)
            break
        values, sketch = _nystrom(sketch, product)
        kept = values[:dimension]
        found, before = kept[len(kept) // 2 :].sum(), found
        if abs(found - before) <= tolerance * found:
            break
    components = with_fixed_signs(sketch[:dimension])
    return Subspace(mean, components.T, components), values[:dimension] / len(rows)
