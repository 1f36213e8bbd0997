"""A method's distances in the forms that scikit-learn and UMAP take as `precomputed`."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from distsub.arrays import Array, spans
from distsub.errors import DistsubError
from distsub.matching.neighbours import NOBODY
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.pairs.nearest import MOST_NEIGHBOURS
from distsub.pipeline.pairs.tiles import tile_size
from distsub.runtime.cluster import Cluster


def _as_rows(values: Any, like: Array, method: str) -> Array:
    """Rows in the stored shape, from that shape, from flattened rows or from a single model's features."""
    rows = np.asarray(values)
    row_shape = like.shape[1:]
    is_flat = rows.ndim in (1, 2) and rows.shape[-1] == like[0].size
    if not (is_flat or row_shape in (rows.shape, rows.shape[1:])):
        raise DistsubError(f"the features of {method} have the shape {row_shape} for each model, not {rows.shape}")
    if not np.isfinite(rows).all():
        raise DistsubError(f"the features hold NaN or infinity, as those of a model that {method} has no row for do")
    return rows.reshape(-1, *row_shape).astype(like.dtype, copy=False)


def feature_distances(indexed: IndexedMethod, first: Any, second: Any | None) -> Array:
    if not len(indexed.covered):
        raise DistsubError(f"{indexed.name} has no models")
    like = indexed.covered[:1].read()
    queries = _as_rows(first, like, indexed.name)
    targets = queries if second is None else _as_rows(second, like, indexed.name)
    distances = np.empty((len(queries), len(targets)), np.float32)
    size = tile_size(indexed.matcher)
    for columns in spans(len(targets), size):
        against = indexed.matcher.against(targets[columns])
        for rows in spans(len(queries), size):
            distances[rows, columns] = against(queries[rows])
    return distances


def neighbour_graph(
    gallery: Gallery, indexed: IndexedMethod, k: int, skip_missing: bool, cluster: Cluster
) -> csr_matrix:
    if not 1 <= k <= MOST_NEIGHBOURS:
        raise DistsubError(f"k must be from 1 to {MOST_NEIGHBOURS}")
    count = len(indexed.positions)
    if count < len(gallery) and not skip_missing:  # scikit-learn and UMAP refuse a row without neighbours
        first = np.setdiff1d(np.arange(len(gallery)), indexed.positions)[0]
        raise DistsubError(
            f"{indexed.name} has no row for {len(gallery) - count:,} of the models, such as {gallery.ids[first]}; "
            "give skip_missing=True for the graph of the others"
        )
    lists = cluster.stage("match", gallery.neighbours, indexed, k, cluster)
    queries, ranks = np.nonzero(lists.indices != NOBODY)
    targets = lists.indices[queries, ranks].astype(np.int64)
    distances = lists.distances[queries, ranks]

    # scikit-learn wants each model among its own neighbours, and UMAP wants each pair both ways.
    itself = np.arange(count)
    pairs = np.concatenate([itself * count + itself, queries * count + targets, targets * count + queries])
    pairs, firsts = np.unique(pairs, return_index=True)
    values = np.concatenate([np.zeros(count, np.float32), distances, distances])[firsts]
    rows, columns = np.divmod(pairs, count)
    # It also wants rows in the order of distance. A model comes before its copies, which are at zero too.
    order = np.lexsort((rows != columns, values, rows))
    starts = np.searchsorted(rows, np.arange(count + 1))
    return csr_matrix((values[order], columns[order], starts), shape=(count, count))
