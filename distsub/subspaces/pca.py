"""PCA by randomised subspace iteration: each pass over the rows multiplies a thin sketch by their scatter."""

from functools import partial

import numpy as np

from distsub.arrays import Array, spans
from distsub.subspaces.linear import Subspace
from distsub.subspaces.streams import Stream

MOST_PASSES = 12


def _mixtures(count: int, block: Array, buckets: Array, weights: Array) -> Array:
    """Each row, times its random weight, added to its bucket; and a last bucket with the plain sum of all."""
    from scipy.sparse import csc_array

    entries = np.column_stack([weights, np.ones(len(block))]).astype(block.dtype).ravel()
    rows = np.column_stack([buckets, np.full(len(block), count)]).ravel()
    mixed: Array = csc_array((entries, rows, 2 * np.arange(len(block) + 1)), (count + 1, len(block))) @ block
    return mixed


def _first_sketch(rows: Stream, size: int, centred: bool, seed: int) -> tuple[Array, Array]:
    """The mean, and the main directions of random mixtures of the rows: a pass with no matrix product."""
    rng, count = np.random.default_rng(seed), min(2 * size, len(rows))
    buckets, weights = (
        rng.permutation(len(rows)) % count,
        rng.choice([-1, 1], len(rows)) * rng.uniform(0.8, 1.2, len(rows)),
    )
    mixed = rows.total(partial(_mixtures, count), buckets, weights)
    mean, mixed = mixed[-1] / len(rows) * centred, mixed[:-1]
    if centred:
        mixed -= np.bincount(buckets, weights).astype(mean.dtype)[:, None] * mean
    values, vectors = np.linalg.eigh(_gram(mixed, mixed))
    kept = np.flatnonzero(values > np.finfo(mean.dtype).eps ** 1.5 * values[-1])[-size:]
    return mean, (vectors[:, kept] / np.sqrt(values[kept])).T.astype(mean.dtype) @ mixed


def _scatter_times(sketch: Array, offsets: Array, block: Array) -> list[Array]:
    """Without a centred copy of the block: the caller takes the second item times the mean off the first."""
    weights = sketch @ block.T - offsets[:, None]
    return [weights @ block, weights.sum(1)]


def _gram(first: Array, second: Array) -> Array:
    """first @ second.T in float64, without a float64 copy of either."""
    total = np.zeros((len(first), len(second)))
    for span in spans(first.shape[1], 1024):
        part = first[:, span].astype(np.float64)
        total += part @ (part if second is first else second[:, span].astype(np.float64)).T
    return total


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
    mean, sketch = _first_sketch(rows, dimension + max(dimension // 3, 16), centred, seed)
    found = 0.0
    for _ in range(MOST_PASSES):
        product, sums = rows.total(partial(_scatter_times, sketch, sketch @ mean))
        product -= sums[:, None] * mean
        if not (product * sketch).sum() > 0:  # no variance, as with one centred row: any direction serves
            values, sketch = np.zeros(1), np.eye(1, len(mean), dtype=mean.dtype)
            break
        values, sketch = _nystrom(sketch, product)
        kept = values[:dimension]
        found, before = kept[len(kept) // 2 :].sum(), found
        if abs(found - before) <= tolerance * found:
            break
    components = with_fixed_signs(sketch[:dimension])
    return Subspace(mean, components.T, components), values[:dimension] / len(rows)
