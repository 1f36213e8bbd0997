"""An open index: one version's models, methods and labels, ready to be matched."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.kinds.base import Kind, MeshKind
from distsub.kinds.method import KNOWN_POSES, Method, PlugIn
from distsub.kinds.registry import GIVEN, kind_named, method_named
from distsub.labels.classes import Labels, folder_labels, given_labels
from distsub.labels.finder import Finder
from distsub.locations import Location
from distsub.matching import Matcher
from distsub.matching.neighbours import Neighbours
from distsub.pipeline.files.read import Describe
from distsub.pipeline.files.source import Source
from distsub.pipeline.files.visibility import require_object
from distsub.pipeline.pairs.nearest import nearest
from distsub.pipeline.pairs.tiles import ModelSet
from distsub.pipeline.projection import Projection
from distsub.runtime.cluster import Cluster
from distsub.store import coverage
from distsub.store.catalog import Entry
from distsub.store.manifest import StoredMethod
from distsub.store.rows import Rows
from distsub.store.versions import Snapshot, manifest_key

#: The segment of a model that a method has no row for. There is no such group, so reading it fails loudly.
_NO_SEGMENT = "no-row"


@dataclass(frozen=True)
class IndexedMethod:
    """One method of an index, with a rule for matching."""

    name: str
    rule: str
    projection: Projection
    matcher: Matcher
    stored: StoredMethod
    #: The gallery positions of the models that it has rows for. A built-in method has rows for all.
    positions: Array
    #: Those models, numbered from zero.
    covered: ModelSet
    gallery_size: int

    @property
    def method(self) -> Method:
        return self.projection.method

    @cached_property
    def models(self) -> ModelSet:
        """By gallery position."""
        if len(self.positions) == self.gallery_size:
            return self.covered
        rows = self.covered.rows
        places = np.full((self.gallery_size, 2), (len(rows.segments), 0), np.int32)
        places[self.positions] = rows.places
        return ModelSet.of(Rows(rows.storage, [*rows.segments, _NO_SEGMENT], places))

    def covers(self, positions: Array) -> Array:
        """Whether it has a row for each of these models."""
        if len(self.positions) == self.gallery_size:
            return positions >= 0
        return np.isin(positions, self.positions)


def covered_by_all(labels: Labels, methods: Iterable[IndexedMethod]) -> Labels:
    """Without the models that any of the methods has no row for. Those count as absent."""
    kept = np.ones(len(labels.models), bool)
    for indexed in methods:
        kept &= indexed.covers(labels.models)
    absent = labels.absent + int((~kept).sum())
    return replace(labels, models=labels.models[kept], classes=labels.classes[kept], absent=absent)


class Gallery:
    def __init__(self, location: Location, at: int | None = None) -> None:
        self.snapshot = Snapshot.open(location, at)
        self.manifest = self.snapshot.manifest
        self.url = self.snapshot.storage.url
        self._methods: dict[tuple[str, str | None], IndexedMethod] = {}

    def __len__(self) -> int:
        count: int = self.manifest.summary["models"]
        return count

    @cached_property
    def ids(self) -> list[str]:
        return list(self.snapshot.models.all_ids())

    @cached_property
    def position_of(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.ids)}

    @cached_property
    def ids_with_failures(self) -> list[str]:
        return sorted({*self.ids, *self.failed_ids})

    @cached_property
    def failed_ids(self) -> set[str]:
        """A model whose id is among them is stale."""
        return set(self.snapshot.group(self.manifest.failures)["id"].tolist())

    @cached_property
    def kind(self) -> Kind:
        return kind_named(self.manifest.recipe.kind).configured(self.manifest.description.settings)

    def mesh_kind(self, purpose: str) -> MeshKind:
        if not isinstance(self.kind, MeshKind):
            raise DistsubError(f"{self.url} holds {self.kind.name}s, and {purpose} is for meshes")
        return self.kind

    @cached_property
    def source(self) -> Source:
        return Source.at(self.manifest.recipe.source)

    @cached_property
    def views(self) -> Array:
        """Of each model; all zero for a kind with one view."""
        if self.kind.view_field is None:
            return np.zeros(len(self), int)
        return self.snapshot.fields.read(self.kind.view_field).astype(int)

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.ids, self.source.url)

    def positions(self, ids: Iterable[str]) -> Array:
        """Ids may be shortened as in a label file. Only then are all the gallery's ids loaded."""
        positions = []
        for name in ids:
            position = self.snapshot.models.position(name)
            if position is None:
                position = self._finder.find(name, self.url)
            if position is None:
                raise DistsubError(f"{self.url} has no model {name!r}")
            positions.append(position)
        return np.array(positions, int)

    def ids_at(self, positions: Array | Sequence[int]) -> list[str]:
        """Of a few models, without loading the others'."""
        return self.snapshot.models.ids(positions)

    def entries(self, positions: Array | Sequence[int]) -> list[Entry]:
        """Of a few models, without making one for every model."""
        return self.snapshot.models.entries(positions)

    def require_on(self, cluster: Cluster) -> None:
        require_object(cluster, self.snapshot.storage, manifest_key(self.manifest.version))

    def method(self, name: str | None = None, rule: str | None = None) -> IndexedMethod:
        """A stored method; by default the kind's own if the index has it, else its first."""
        methods = self.manifest.methods
        if not name:
            name = self.kind.default_method if self.kind.default_method in methods else next(iter(methods))
        if name not in methods:
            raise DistsubError(f"{self.url} has no method {name!r}; it has {', '.join(methods)}")
        if (name, rule) not in self._methods:
            self._methods[name, rule] = self._open_method(name, methods[name], rule)
        return self._methods[name, rule]

    def search_method(self, name: str | None, rule: str | None) -> IndexedMethod:
        """As `method`, for uses that have no labels to choose poses by."""
        if rule == KNOWN_POSES:
            raise DistsubError(f"the rule {KNOWN_POSES!r} is for evaluate alone")
        return self.method(name, rule)

    def _open_method(self, name: str, stored: StoredMethod, rule: str | None) -> IndexedMethod:
        method = method_named(self.kind, name, stored.fitted.settings, stored.form)
        rule = rule or method.rules[0]
        if rule not in method.rules:
            raise DistsubError(f"method {name} has no rule {rule!r}; it has {', '.join(method.rules)}")
        projection = Projection(method, self.snapshot.group(stored.fitted.basis))
        positions = coverage.covered(self.snapshot, stored)
        covered = ModelSet.of(Rows.of(self.snapshot.storage, stored.features))
        return IndexedMethod(name, rule, projection, projection.matcher(rule), stored, positions, covered, len(self))

    def has_seen(self, indexed: IndexedMethod, positions: Array) -> bool:
        """Whether the labels of any of these samples went into the method's basis."""
        if not indexed.method.supervised:
            return False
        seen = set(indexed.projection.basis["seen"].tolist())
        return not seen.isdisjoint(self.snapshot.models.values("sha256", positions).tolist())

    def check_current(self, indexed: IndexedMethod) -> None:
        """Refuse to compare new fields or features with those of another revision."""
        method = indexed.method
        if isinstance(method, PlugIn):
            same_fields = self.manifest.inputs_of(indexed.name).identity == method.identity(self.kind)
        else:
            same_fields = self.manifest.description.revision == self.kind.revision
        if not same_fields or indexed.stored.fitted.revision != method.revision:
            raise DistsubError(
                f"{self.url} was made by a distsub or a plug-in that describes files differently; run distsub index "
                "on it again before querying by file (queries by --id still work)"
            )

    def describer(self, indexed: IndexedMethod) -> Describe:
        """What gives a new file the fields that this method reads."""
        if indexed.method.form == GIVEN:
            raise DistsubError(
                f"{indexed.name} has only the vectors that it was given, so it can be queried by id only"
            )
        self.check_current(indexed)
        if isinstance(indexed.method, PlugIn):
            return indexed.method.describe
        return partial(self.kind.describe, template=self.snapshot.template)

    def labels(self, given: Location | None, level: int | None = None, ids: list[str] | None = None) -> Labels:
        """From a label file or a glob; or by folder, in the whole source or below the folder of it that is given."""
        level = level or self.manifest.recipe.class_level
        ids = ids or self.ids
        if given is None:
            return folder_labels(ids, level)
        path = Path(given)
        folders = []
        if path.is_dir():
            folders.append(str(path.resolve()).removeprefix(self.source.url))
        if not path.is_file():
            folders.append(str(given))
        for folder in folders:
            labels = folder_labels(ids, level, folder)
            if len(labels.models):
                return labels
        return given_labels(given, ids, self.source.url, level, self.kind.view_column)

    def keeps_neighbours(self, indexed: IndexedMethod, k: int) -> bool:
        is_default_rule = indexed.rule == indexed.method.rules[0]
        return bool(indexed.stored.neighbours) and is_default_rule and self.manifest.recipe.top_k >= k

    def neighbours(self, indexed: IndexedMethod, k: int, cluster: Cluster) -> Neighbours:
        """The nearest others of each of `indexed.covered`: the stored lists if they are long enough."""
        if indexed.stored.neighbours and self.keeps_neighbours(indexed, k):
            lists = self.snapshot.group(indexed.stored.neighbours)
            return Neighbours(lists["indices"][:, :k], lists["distances"][:, :k])
        self.require_on(cluster)
        return nearest(indexed.matcher, indexed.covered, k, cluster)
