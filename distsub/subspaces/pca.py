"""PCA by randomised subspace iteration: each pass over the rows multiplies a thin sketch by their scatter."""

from functools import partial
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, spans
from distsub.subspaces.linear import Subspace
from distsub.subspaces.streams import Stream

MOST_PASSES = 12
_COLUMNS_AT_ONCE = 1024


class Eigenpairs(NamedTuple):
    values: Array  #: descending
    vectors: Array  #: as rows


def fit_pca(
    rows: Stream, dimension: int, centred: bool = False, seed: int = 0, tolerance: float = 1e-4
) -> tuple[Subspace, Array]:
    """The leading subspace and its variances. It has fewer dimensions if the rows span fewer.

    Passes stop when one adds less than `tolerance` to the variance of the weaker half of the subspace.
    """
    oversampling = max(dimension // 3, 16)
    mean, sketch = _first_sketch(rows, dimension + oversampling, centred, seed)
    weaker_half = 0.0
    for _ in range(MOST_PASSES):
        product = _times_scatter(rows, mean, sketch)
        if not (product * sketch).sum() > 0:  # no variance, as with one centred row: any direction serves
            values = np.zeros(1)
            sketch = np.eye(1, len(mean), dtype=mean.dtype)
            break
        values, sketch = _nystrom(sketch, product)
        values = values[:dimension]
        previous = weaker_half
        weaker_half = values[len(values) // 2 :].sum()
        if abs(weaker_half - previous) <= tolerance * weaker_half:
            break
    components = with_fixed_signs(sketch[:dimension])
    return Subspace(mean, components.T, components), values / len(rows)


def with_fixed_signs(vectors: Array) -> Array:
    """Rows signed by a fixed direction, since an eigensolver may give either sign."""
    direction = np.sin(np.arange(vectors.shape[1]) ** 2.0 + 1)  # irregular, so that no symmetry is square to it
    signs = np.where(vectors @ direction < 0, -1, 1).astype(vectors.dtype)
    signed: Array = vectors * signs[:, None]
    return signed


def _first_sketch(rows: Stream, size: int, centred: bool, seed: int) -> tuple[Array, Array]:
    """The mean, and the main directions of random mixtures of the rows: a pass with no matrix product."""
    rng = np.random.default_rng(seed)
    bucket_count = min(2 * size, len(rows))
    buckets = rng.permutation(len(rows)) % bucket_count
    weights = rng.choice([-1, 1], len(rows)) * rng.uniform(0.8, 1.2, len(rows))
    sums = rows.total(partial(_bucket_sums, bucket_count), buckets, weights)
    mixtures = sums[:-1]
    if centred:
        mean = sums[-1] / len(rows)
        mixtures -= np.bincount(buckets, weights).astype(mean.dtype)[:, None] * mean
    else:
        mean = np.zeros_like(sums[-1])
    return mean, _main_directions(mixtures, size)


def _bucket_sums(bucket_count: int, block: Array, buckets: Array, weights: Array) -> Array:
    """Each row, times its random weight, added to its bucket; and a last bucket with the plain sum of all."""
    from scipy.sparse import csc_array

    count = len(block)
    entries = np.column_stack([weights, np.ones(count)]).astype(block.dtype)
    destinations = np.column_stack([buckets, np.full(count, bucket_count)])
    column_starts = 2 * np.arange(count + 1)
    mixing = csc_array((entries.ravel(), destinations.ravel(), column_starts), shape=(bucket_count + 1, count))
    sums: Array = mixing @ block
    return sums


def _main_directions(vectors: Array, most: int) -> Array:
    """Orthonormal rows that span as much of these rows as `most` can."""
    values, mixtures = np.linalg.eigh(_gram(vectors, vectors))
    significant = values > np.finfo(vectors.dtype).eps ** 1.5 * values[-1]
    kept = np.flatnonzero(significant)[-most:]
    mixing = mixtures[:, kept] / np.sqrt(values[kept])
    directions: Array = mixing.T.astype(vectors.dtype) @ vectors
    return directions


def _times_scatter(rows: Stream, mean: Array, sketch: Array) -> Array:
    """One pass: the sketch times the rows' scatter about the mean, without a centred copy of any block."""
    product: Array
    product, weight_sums = rows.total(partial(_weighted_rows, sketch, sketch @ mean))
    product -= weight_sums[:, None] * mean
    return product


def _weighted_rows(sketch: Array, sketched_mean: Array, block: Array) -> list[Array]:
    """The sum of the rows, weighted by their centred coordinates in the sketch; and the sum of those weights."""
    weights = sketch @ block.T - sketched_mean[:, None]
    return [weights @ block, weights.sum(1)]


def _nystrom(sketch: Array, product: Array) -> Eigenpairs:
    """The scatter's eigenpairs, as far as its product with the sketch reveals them."""
    core_values, core_vectors = np.linalg.eigh(_gram(sketch, product))
    significant = core_values > 4 * np.finfo(product.dtype).eps * core_values[-1]
    # The scatter is about factor.T @ factor, with factor = inverse_root.T @ product.
    inverse_root = core_vectors[:, significant] / np.sqrt(core_values[significant])
    values, vectors = np.linalg.eigh(inverse_root.T @ _gram(product, product) @ inverse_root)
    mixing = inverse_root @ vectors / np.sqrt(values)
    return Eigenpairs(values[::-1], mixing[:, ::-1].T.astype(product.dtype) @ product)


def _gram(first: Array, second: Array) -> Array:
    """first @ second.T in float64, without a float64 copy of either."""
    total = np.zeros((len(first), len(second)))
    for span in spans(first.shape[1], _COLUMNS_AT_ONCE):
        left = first[:, span].astype(np.float64)
        # An array times its own transpose takes half the work.
        right = left if second is first else second[:, span].astype(np.float64)
        total += left @ right.T
    return total
