"""`query --distinct`: the copies among the first of a ranking, by the rule of `duplicates`."""

from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.kinds.base import MeshKind
from distsub.kinds.copies import CopyOptions
from distsub.pipeline.files.limited import is_small_and_plain, limited
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.search.duplicates.grouping import Candidates, least_distances, models_at, sort_candidates
from distsub.store.catalog import content

#: Beyond twice the matches that are wanted, so many more are looked at first; and then so many times as many.
_SPARE = 8
_GROWTH = 4


def _has_partner(readings: Array, order: float) -> Array:
    return np.array([np.count_nonzero(least_distances(own, readings, order) <= 1) > 1 for own in readings], bool)


def _same_geometry(gallery: Gallery, kind: MeshKind, positions: Array) -> list[list[int]]:
    """Groups among models of different contents, each in the order given. Only likely copies are read."""
    test = kind.copy_test(CopyOptions())
    keys = test.keys(gallery.snapshot.fields[positions].read_all(test.key_fields))
    likely = _has_partner(keys, np.inf)
    if not likely.any():
        return []
    signatures = test.signatures(gallery.snapshot.fields[positions[likely]].read_all(test.signature_fields))
    models = models_at([gallery], 0, positions[likely])
    candidates = Candidates(models, keys[likely], signatures).take(np.flatnonzero(_has_partner(signatures, 2)))
    if not candidates.models:
        return []
    is_harmless = all(is_small_and_plain(kind, model.entry.id, model.entry.size) for model in candidates.models)
    findings = limited(partial(sort_candidates, kind, test), candidates, is_harmless)
    if isinstance(findings, BadFileError):
        raise type(findings)(f"--distinct cannot compare {candidates.models[0].entry.id} and its like: {findings}")
    return [gallery.positions(model.entry.id for model, _ in group).tolist() for group in findings.groups]


def _grouped(gallery: Gallery, positions: Array) -> list[list[int]]:
    """Groups of places in this ranking, in the order of their first."""
    by_content: dict[Hashable, list[int]] = {}
    for place, entry in enumerate(gallery.entries(positions.tolist())):
        by_content.setdefault(content(entry), []).append(place)
    by_first = {int(positions[places[0]]): places for places in by_content.values()}
    if isinstance(gallery.kind, MeshKind) and len(by_first) > 1:
        for first, *others in _same_geometry(gallery, gallery.kind, np.array(list(by_first))):
            for other in others:
                by_first[first] += by_first.pop(other)
    return [sorted(places) for places in by_first.values()]


def distinct(gallery: Gallery, first: Callable[[int], Array], k: int) -> list[Array]:
    """The first k groups of copies, as positions. `first` gives the first so many positions of the ranking."""
    count = 2 * k + _SPARE
    while True:
        positions = first(count)
        groups = _grouped(gallery, positions)
        if len(groups) > k or len(positions) < count:
            return [positions[places] for places in groups[:k]]
        count *= _GROWTH
