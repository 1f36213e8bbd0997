"""Sets of models that may hold copies of each other. No method is used, and no number of copies crowds one out."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from distsub.arrays import Array, groups
from distsub.kinds.copies import CopyTest
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.search.duplicates.grouping import Candidates, Model, least_distances
from distsub.runtime.cluster import Cluster
from distsub.store.rows import Rows

#: A model within this distance of another needs no search of its own, if that one's reaches so much further.
_COVERED = 0.25
_SIGNATURE_SECONDS = 3e-4


def candidate_sets(galleries: Sequence[Gallery], test: CopyTest[Any], cluster: Cluster) -> list[Candidates]:
    """No model of one set can be a copy or a near copy of a model of another. Each set draws on every gallery."""
    keys = np.concatenate([test.keys(each.snapshot.fields.read_all(test.key_fields)) for each in galleries])
    paired = _has_partner(keys)
    if not paired.any():
        return []
    models = []
    signatures = []
    paired_by_gallery = np.split(paired, np.cumsum([len(each) for each in galleries[:-1]], dtype=int))
    for number, gallery in enumerate(galleries):
        positions = np.flatnonzero(paired_by_gallery[number])
        models += [Model(number, gallery.source, entry) for entry in gallery.entries(positions.tolist())]
        signatures += signatures_of(gallery.snapshot.fields[positions], test, cluster)
    everyone = Candidates(models, keys[paired], np.array(signatures))
    return [everyone.take(members) for members in _linked(everyone, len(galleries) > 1) if len(members) > 1]


def _has_partner(keys: Array) -> Array:
    """For each model, whether another's key lies within 1 of its own."""
    count, readings, _ = keys.shape
    # Equal points are taken once, since a k-d tree would compare each with all.
    points, point_of = np.unique(keys.reshape(count * readings, -1), axis=0, return_inverse=True)
    point_of = point_of.reshape(count, readings)
    holdings = np.unique(point_of * count + np.arange(count)[:, None])
    is_shared = np.bincount(holdings // count) > 1
    to_nearest_other = KDTree(points).query(points, k=[2], p=np.inf, distance_upper_bound=1)[0][:, 0]
    has_partner: Array = (is_shared | np.isfinite(to_nearest_other))[point_of].any(1)
    return has_partner


def signatures_of(rows: Rows, test: CopyTest[Any], cluster: Cluster) -> list[Array]:
    batches = rows.blocks()
    seconds = _SIGNATURE_SECONDS * len(rows)
    found = cluster.gather(partial(_read_signatures, test), [rows[batch] for batch in batches], seconds)
    by_position: dict[int, Array] = {}
    for batch, signatures in zip(batches, found, strict=True):
        by_position.update(zip(batch.tolist(), signatures, strict=True))
    return [by_position[position] for position in range(len(rows))]


def _read_signatures(test: CopyTest[Any], rows: Rows) -> Array:
    return test.signatures(rows.read_all(test.signature_fields))


def _linked(candidates: Candidates, across: bool) -> list[Array]:
    """Connected components, without listing the pairs within a crowd of copies."""
    keys = candidates.keys
    signatures = candidates.signatures
    galleries = np.array([model.gallery for model in candidates.models])
    count, readings, _ = keys.shape
    tree = KDTree(keys.reshape(count * readings, -1))
    components = DisjointSet(range(count))
    joined_to = np.arange(count)
    covered = np.zeros(count, bool)
    for model in range(count):
        if covered[model]:
            continue
        around = np.unique(np.concatenate(tree.query_ball_point(keys[model], 1 + _COVERED, p=np.inf)) // readings)
        near = around[least_distances(signatures[model], signatures[around], order=2) <= 1 + _COVERED]
        is_fellow = galleries[near] == galleries[model]
        key_gaps = np.abs(keys[near] - keys[model]).max((1, 2))
        signature_gaps = np.linalg.norm(signatures[near] - signatures[model], axis=2).max(1)
        is_covered = is_fellow & (np.maximum(key_gaps, signature_gaps) <= _COVERED)
        covered[near[is_covered]] = True
        if across:
            if is_fellow.all():
                continue
            near = near[is_covered | ~is_fellow]
        for other in np.unique(joined_to[near]).tolist():
            components.merge(model, other)
        joined_to[near] = model
    return groups(np.array([components[model] for model in range(count)]))
