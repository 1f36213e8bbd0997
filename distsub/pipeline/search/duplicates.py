"""`duplicates`: features propose candidates, and the files' own geometry confirms each one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple, cast

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from distsub.arrays import Array, groups, spans
from distsub.errors import BadFileError, DistsubError
from distsub.formats import read_mesh
from distsub.formats.names import format_of
from distsub.kinds.base import Kind
from distsub.labels.csv import as_csv
from distsub.matching.neighbours import NOBODY, Neighbours
from distsub.pipeline.files.read import original
from distsub.pipeline.files.source import Source
from distsub.pipeline.files.visibility import require_source
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.pairs.nearest import add_nearest
from distsub.pipeline.pairs.tiles import ModelSet, Tiling
from distsub.results.duplicates import Duplicates
from distsub.runtime.cluster import Cluster
from distsub.runtime.sandbox import Allowance, run_each
from distsub.settings import Json
from distsub.shapes.congruence import Solid, congruent
from distsub.store.catalog import Entry, content

NOTE = "Only geometry was compared: materials, colours and textures may differ. Nothing was deleted."
_CANDIDATES, _CANDIDATE_DISTANCE = 12, 0.15
_RADIUS, _METRES, _FORMAT, _SPREADS = 0, 1, 2, slice(3, 6)


@dataclass(frozen=True)
class DuplicateOptions:
    mirrored: bool = False
    rescaled: bool = False
    tolerance: float = 0.01  #: of a model's mean radius

    def size_ratio(self, a: Array, b: Array) -> Array:
        """b's size over a's. Converters often keep the numbers and drop the unit, so either reading may match."""
        numbers = b[..., _RADIUS] / a[..., _RADIUS]
        metres = numbers * b[..., _METRES] / a[..., _METRES]
        converted = (a[..., _FORMAT] != b[..., _FORMAT]) & self.same_size(numbers)
        return np.where(np.isnan(metres) | converted, numbers, metres)

    def same_size(self, ratio: Array) -> Array:
        same: Array = np.abs(np.log(ratio)) <= self.tolerance / 2
        return same

    def plausible(self, a: Array, b: Array) -> Array:
        """By stored measures alone. Spreads tell a thin sheet from a thicker one, which distance would not."""
        first, second = a[..., _SPREADS], b[..., _SPREADS]
        alike: Array = (np.abs(first - second) <= 3 * self.tolerance * np.maximum(first, second) + 1e-4).all(-1)
        return alike if self.rescaled else alike & self.same_size(self.size_ratio(a, b))


class _Model(NamedTuple):
    url: str
    source: Source
    entry: Entry
    measures: Array
    near: frozenset[tuple[str, str]] = frozenset()  #: its candidates, by index and id


def _screen(options: DuplicateOptions, measures: Array, distances: Array, rows: Array, columns: Array) -> None:
    i, j = np.nonzero(distances < _CANDIDATE_DISTANCE)
    kept = np.where(options.plausible(measures[rows[i]], measures[columns[j]]), distances[i, j], np.nan)
    distances[:] = np.nan
    distances[i, j] = kept


def _measures(galleries: Sequence[Gallery]) -> Array:
    stored = [each.snapshot.fields.read_all(("radius", "unit", "spread")) for each in galleries]
    formats = np.unique(
        [format_of(name).removesuffix(".gz") for each in galleries for name in each.ids], return_inverse=True
    )[1]
    radius, unit, spread = (np.concatenate([each[name] for each in stored]) for name in stored[0])
    return np.column_stack([radius, unit, formats, spread])


def _candidate_sets(
    galleries: Sequence[Gallery], measures: Array, options: DuplicateOptions, cluster: Cluster
) -> tuple[list[Array], Neighbours]:
    indexed, lists = galleries[0].method(), Neighbours.empty(len(measures), _CANDIDATES)
    others = None
    for other in galleries[1:]:  # its features rest on another basis, so project its fields on ours
        galleries[0].check_current(indexed)
        others = ModelSet(other.snapshot.fields, len(galleries[0]) + np.arange(len(other)), indexed.projection.features)
    add_nearest(
        lists,
        Tiling(indexed.matcher, indexed.models, others),
        cluster,
        others is not None,
        partial(_screen, options, measures),
    )
    rows, ranks = np.nonzero(lists.indices != NOBODY)
    links = coo_array((np.ones(len(rows), bool), (rows, lists.indices[rows, ranks])), shape=(len(measures),) * 2)
    return [members for members in groups(connected_components(links, directed=False)[1]) if len(members) > 1], lists


@dataclass
class _Group:
    models: list[_Model]
    marks: list[Json] = field(
        default_factory=lambda: [{"relation": "first", "scale": 1.0, "mirrored": False, "deviation": 0.0}]
    )


def _worth_trying(found: list[_Group], model: _Model, options: DuplicateOptions) -> list[_Group]:
    """Groups that hold one of its candidates, and a few more, since many copies can crowd a candidate out."""
    firsts = np.array([group.models[0].measures for group in found]).reshape(len(found), len(model.measures))
    plausible = [found[at] for at in np.flatnonzero(options.plausible(firsts, model.measures))]
    linked = [any((each.url, each.entry.id) in model.near for each in group.models) for group in plausible]
    order = np.argsort(np.logical_not(linked), kind="stable")
    return [plausible[at] for at in order[: sum(linked) + _CANDIDATES // 2]]


def _confirm(kind: Kind, options: DuplicateOptions, candidates: list[_Model]) -> tuple[list[list[Json]], list[Json]]:
    """Groups in which every two members are within the tolerance; and the models that could not be checked."""
    models, unchecked = dict[object, _Model](), list[Json]()
    for model in candidates:
        try:
            original(model.source, kind, model.entry)
            models.setdefault(model.source.identity(model.entry.id), model)
        except BadFileError as error:
            unchecked.append({"id": model.entry.id, "reason": str(error)})

    @lru_cache(16)
    def solid(source: Source, entry: Entry) -> Solid:
        file = original(source, kind, entry)
        return Solid(read_mesh(file.name, file.data, file.side_files))

    def mark(a: _Model, b: _Model) -> Json | None:
        if content(a.entry) == content(b.entry):
            return {"relation": "identical", "scale": 1.0, "mirrored": False, "deviation": 0.0}
        if not options.plausible(a.measures, b.measures):
            return None
        if not (
            fit := congruent(solid(a.source, a.entry), solid(b.source, b.entry), options.tolerance, options.mirrored)
        ):
            return None
        ratio = options.size_ratio(a.measures, b.measures)
        scale = 1.0 if options.same_size(ratio) else float(ratio)
        relation = " and ".join(["mirrored"] * fit.mirrored + ["rescaled"] * (scale != 1)) or "same geometry"
        return {"relation": relation, "scale": scale, "mirrored": fit.mirrored, "deviation": fit.deviation}

    found: list[_Group] = []
    placed: dict[object, tuple[_Group, Json]] = {}
    for model in models.values():
        twin = placed.get(content(model.entry))
        for group in () if twin else _worth_trying(found, model, options):
            # Being near the first member bounds the distance to the others; where it cannot, measure that too.
            if (first := mark(group.models[0], model)) and all(
                first["deviation"] + its["deviation"] <= options.tolerance or mark(member, model)
                for member, its in zip(group.models[1:], group.marks[1:], strict=True)
            ):
                twin = placed[content(model.entry)] = group, first
                break
        if twin:
            twin[0].models.append(model)
            twin[0].marks.append(twin[1])
        else:
            found.append(_Group([model]))
            placed[content(model.entry)] = found[-1], found[-1].marks[0] | {"relation": "identical"}
    described = [
        [
            {"id": m.entry.id, "index": m.url, "sha256": m.entry.sha256, **its}
            for m, its in zip(each.models, each.marks, strict=True)
        ]
        for each in found
    ]
    return [members for members in described if len(members) > 1], unchecked


def find_duplicates(galleries: Sequence[Gallery], options: DuplicateOptions, cluster: Cluster) -> Duplicates:
    """Within one index or, given two, between them."""
    if not 0 < options.tolerance <= 0.2:
        raise DistsubError("--tolerance must be above 0 and at most 0.2")
    for gallery in galleries:
        if gallery.kind.name != "shape":
            raise DistsubError(f"{gallery.url} holds {gallery.kind.name}s; duplicates are found among shapes only")
        if gallery.manifest.fields.identity != galleries[0].manifest.fields.identity:
            raise DistsubError(
                f"{gallery.url} and {galleries[0].url} were described with different settings or releases"
            )
        gallery.source.check_present()  # duplicates are confirmed on the files themselves
        require_source(cluster, gallery.source, gallery.ids)
        gallery.require_on(cluster)
    found, unchecked = list[list[Json]](), list[Json]()
    if all(map(len, galleries)):
        measures = _measures(galleries)
        entries = [(each.url, each.source, entry) for each in galleries for entry in each.snapshot.models]
        sets, lists = cluster.stage("candidates", _candidate_sets, galleries, measures, options, cluster)

        def model_at(at: int) -> _Model:
            near = frozenset(
                (entries[other][0], entries[other][2].id) for other in lists.indices[at] if other != NOBODY
            )
            return _Model._make((*entries[at], measures[at], near))

        jobs = [list(map(model_at, members)) for members in sets]
        allowance = Allowance(seconds=Allowance.seconds * max(map(len, jobs), default=1))
        work = partial(run_each, partial(_confirm, galleries[0].kind, options), allowance=allowance)
        batches = [jobs[span] for span in spans(len(jobs), 8)]
        outcomes = cluster.stage("confirm", cluster.gather, work, batches, 0.02 * sum(map(len, jobs)))
        for job, outcome in zip(jobs, (each for batch in outcomes for each in batch), strict=True):
            if isinstance(outcome, BadFileError):
                unchecked += [{"id": model.entry.id, "reason": str(outcome)} for model in job]
            else:
                found += outcome[0]
                unchecked += outcome[1]
    found = [members for members in found if len({member["index"] for member in members}) == len(galleries)]
    found.sort(key=lambda members: members[0]["id"])
    details = [
        {
            "kind": "identical" if all(each["relation"] == "identical" for each in members[1:]) else "geometry",
            "members": members,
        }
        for members in found
    ]
    result = {
        "groups": [[each["id"] for each in members] for members in found],
        "details": details,
        "unchecked": unchecked,
        "note": NOTE,
    }
    return cast(Duplicates, result)


def groups_csv(found: Duplicates) -> str:
    keys = ("id", "relation", "scale", "mirrored", "deviation", "sha256", "index")
    rows = (
        (number, *(each.get(key) for key in keys))
        for number, group in enumerate(found["details"], 1)
        for each in group["members"]
    )
    return as_csv(("group", *keys), rows)
