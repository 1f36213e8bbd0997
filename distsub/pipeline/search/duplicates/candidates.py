"""Sets of models that may hold copies of each other. No method is used, and no number of copies crowds one out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from distsub.arrays import Array
from distsub.kinds.copies import CopyTest
from distsub.matching.linking import linked_sets, main_axes
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.search.duplicates.grouping import Candidates, Model, models_at
from distsub.runtime.cluster import Cluster
from distsub.store.rows import Rows

_KEY_SECONDS = 1e-5
_SIGNATURE_SECONDS = 5e-5
#: The whole signatures of more models than this are not held. A first round then takes them along a few axes.
_MOST_HELD = 100_000
_SKETCH_AXES = 32
#: Those axes come from so many stretches of so many models.
_STRETCHES = 16
_STRETCH = 128


def candidate_sets(galleries: Sequence[Gallery], test: CopyTest[Any], cluster: Cluster) -> list[Candidates]:
    """No model of one set can be a copy or a near copy of a model of another. Each set draws on every gallery."""
    pool = _Pool(galleries, cluster)
    across = len(galleries) > 1
    keys = pool.read(np.arange(len(pool.sides)), partial(_read_keys, test), _KEY_SECONDS)
    chosen = np.flatnonzero(_has_partner(keys))
    if len(chosen) > _MOST_HELD:
        chosen = _close_in_sketch(pool, chosen, keys[chosen], test)
    if not len(chosen):
        return []
    signatures = pool.read(chosen, partial(_read_signatures, test), _SIGNATURE_SECONDS)
    # Across galleries a set reaches further, so as to take in the copies that a model has in its own.
    sets = linked_sets(keys[chosen], signatures, pool.sides[chosen], wide=across)
    sets = [members for members in sets if len(set(pool.sides[chosen[members]])) == len(galleries)]
    if not sets:
        return []
    linked = chosen[np.sort(np.concatenate(sets))]
    model_of = dict(zip(linked.tolist(), pool.models(linked), strict=True))
    found = []
    for members in sets:
        numbers = chosen[members]
        models = [model_of[number] for number in numbers.tolist()]
        found.append(Candidates(models, keys[numbers], signatures[members]))
    return found


@dataclass
class _Pool:
    """The models of all galleries, numbered one gallery after another."""

    galleries: Sequence[Gallery]
    cluster: Cluster

    def __post_init__(self) -> None:
        sizes = [len(gallery) for gallery in self.galleries]
        self.sides = np.arange(len(sizes)).repeat(sizes)
        self._positions = np.concatenate([np.arange(size) for size in sizes])

    def _by_gallery(self, ascending: Array) -> list[tuple[int, Array]]:
        sides = self.sides[ascending]
        return [(side, self._positions[ascending[sides == side]]) for side in np.unique(sides).tolist()]

    def read(self, ascending: Array, compute: Callable[[Rows], Array], row_seconds: float) -> Array:
        parts = [self.galleries[side].snapshot.fields[positions] for side, positions in self._by_gallery(ascending)]
        found = [_computed(rows, compute, row_seconds, self.cluster) for rows in parts]
        return found[0] if len(found) == 1 else np.concatenate(found)

    def models(self, ascending: Array) -> list[Model]:
        models = []
        for side, positions in self._by_gallery(ascending):
            models += models_at(self.galleries, side, positions)
        return models


def _computed(rows: Rows, compute: Callable[[Rows], Array], row_seconds: float, cluster: Cluster) -> Array:
    """A row of numbers for each row of fields, from the workers."""
    blocks = rows.blocks()
    out = np.empty(0)
    for at, found in cluster.map(compute, (rows[block] for block in blocks), row_seconds * len(rows), len(blocks)):
        if not len(out):
            out = np.empty((len(rows), *found.shape[1:]), found.dtype)
        out[blocks[at]] = found
    return out


def signatures_of(rows: Rows, test: CopyTest[Any], cluster: Cluster) -> Array:
    return _computed(rows, partial(_read_signatures, test), _SIGNATURE_SECONDS, cluster)


def _read_keys(test: CopyTest[Any], rows: Rows) -> Array:
    return test.keys(rows.read_all(test.key_fields))


def _read_signatures(test: CopyTest[Any], rows: Rows) -> Array:
    return test.signatures(rows.read_all(test.signature_fields))


def _read_sketches(test: CopyTest[Any], axes: Array, rows: Rows) -> Array:
    sketches: Array = _read_signatures(test, rows) @ axes
    return sketches


def _close_in_sketch(pool: _Pool, chosen: Array, keys: Array, test: CopyTest[Any]) -> Array:
    """Those of the chosen that may be in a set."""
    some = np.concatenate([stretch[:_STRETCH] for stretch in np.array_split(chosen, _STRETCHES)])
    axes = main_axes(pool.read(some, partial(_read_signatures, test), _SIGNATURE_SECONDS), _SKETCH_AXES)
    sketches = pool.read(chosen, partial(_read_sketches, test, axes), _SIGNATURE_SECONDS)
    is_linked = np.zeros(len(chosen), bool)
    for members in linked_sets(keys, sketches, wide=len(pool.galleries) > 1):
        is_linked[members] = True
    return chosen[is_linked]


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
