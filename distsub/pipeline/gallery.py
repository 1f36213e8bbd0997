"""An open index: one version's models, methods and labels, ready to be matched."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.errors import DistsubError
from distsub.kinds.base import Kind, kind_named
from distsub.kinds.registry import method_named
from distsub.labels.classes import Labels, folder_labels, read_labels
from distsub.labels.finder import Finder
from distsub.locations import Location
from distsub.matching import Matcher
from distsub.matching.neighbours import Neighbours
from distsub.pipeline.files.read import describe_file
from distsub.pipeline.files.source import Source
from distsub.pipeline.files.visibility import require_object
from distsub.pipeline.indexing.project import Projection
from distsub.pipeline.pairs.nearest import nearest
from distsub.pipeline.pairs.tiles import ModelSet
from distsub.runtime.cluster import Cluster
from distsub.store.manifest import StoredMethod
from distsub.store.rows import Rows
from distsub.store.versions import Snapshot, manifest_key


@dataclass(frozen=True)
class IndexedMethod:
    """One method of an index, with a rule for matching."""

    name: str
    rule: str
    projection: Projection
    matcher: Matcher
    models: ModelSet
    stored: StoredMethod


class Gallery:
    def __init__(self, location: Location, at: int | None = None) -> None:
        self.snapshot = Snapshot.open(location, at)
        self.manifest, self.url = self.snapshot.manifest, self.snapshot.storage.url
        self._experts: dict[tuple[str, str | None], IndexedMethod] = {}

    def __len__(self) -> int:
        count: int = self.manifest.summary["models"]
        return count

    @cached_property
    def ids(self) -> list[str]:
        ids: list[str] = self.snapshot.ids.tolist()
        return ids

    @cached_property
    def position_of(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.ids)}

    @cached_property
    def ids_with_failures(self) -> list[str]:
        return sorted({*self.ids, *(entry.id for entry in self.snapshot.failures)})

    @cached_property
    def kind(self) -> Kind:
        return kind_named(self.manifest.recipe.kind).configured(self.manifest.description.settings)

    @cached_property
    def source(self) -> Source:
        return Source.at(self.manifest.recipe.source)

    def require_on(self, cluster: Cluster) -> None:
        require_object(cluster, self.snapshot.storage, manifest_key(self.manifest.version))

    def method(self, name: str | None = None, rule: str | None = None) -> IndexedMethod:
        """A stored method; by default the kind's own if the index has it, else its first."""
        methods = self.manifest.methods
        name = name or (self.kind.default_method if self.kind.default_method in methods else next(iter(methods)))
        if name not in methods:
            raise DistsubError(f"{self.url} has no method {name!r}; it has {', '.join(methods)}")
        if (name, rule) not in self._experts:
            stored = methods[name]
            method = method_named(self.kind.name, name, stored.fitted.settings)
            if rule not in (None, *method.rules):
                raise DistsubError(f"method {name} has no rule {rule!r}; it has {', '.join(method.rules)}")
            projection, chosen = (Projection(method, self.snapshot.group(stored.fitted.basis)), rule or method.rules[0])
            models = ModelSet(Rows.of(self.snapshot.storage, stored.features), np.arange(len(self)))
            self._experts[name, rule] = IndexedMethod(
                name, chosen, projection, method.matcher(projection.basis, chosen), models, stored
            )
        return self._experts[name, rule]

    def has_seen(self, indexed: IndexedMethod, positions: Array) -> bool:
        """Whether the labels of any of these samples went into the method's supervised step."""
        seen = set(indexed.projection.basis["seen"].tolist()) if self.kind.biometric else set()
        return bool(seen) and any(self.snapshot.models[at].sha256 in seen for at in positions)

    def check_current(self, indexed: IndexedMethod) -> None:
        """Refuse to compare new fields or features with those of another revision."""
        revisions = self.manifest.description.revision, indexed.stored.fitted.revision
        if revisions != (self.kind.revision, indexed.projection.method.revision):
            raise DistsubError(
                f"{self.url} was made by a distsub that describes files differently; run distsub index on it "
                "again before querying by file (queries by --id still work)"
            )

    def describe(self, file: Location) -> Arrays:
        return describe_file(file, self.kind, self.snapshot.template, self.manifest.recipe.source)

    def labels(self, given: Location | None, level: int | None = None, ids: list[str] | None = None) -> Labels:
        """From a label file; or by folder, in the whole source or below the folder of it that is given."""
        level, ids = level or self.manifest.recipe.class_level, ids or self.ids
        if given is None:
            return folder_labels(ids, level)
        if not Path(given).is_file():
            under = str(Path(given).resolve()).removeprefix(self.source.url) if Path(given).is_dir() else str(given)
            for folder in (under, str(given)):
                if len((labels := folder_labels(ids, level, folder)).models):
                    return labels
        return read_labels(Path(given), ids, self.source.url, self.kind.view_column)

    def neighbours(self, indexed: IndexedMethod, k: int, cluster: Cluster) -> Neighbours:
        """Every model's nearest others: the stored lists if they are long enough."""
        default_rule = indexed.rule == indexed.projection.method.rules[0]
        if indexed.stored.neighbours and default_rule and self.manifest.recipe.top_k >= k:
            lists = self.snapshot.group(indexed.stored.neighbours)
            return Neighbours(lists["indices"][:, :k], lists["distances"][:, :k])
        self.require_on(cluster)
        return nearest(indexed.matcher, indexed.models, k, cluster)

    def positions(self, ids: list[str]) -> Array:
        finder = Finder(self.ids, self.source.url)
        found = [finder.find(each, self.url) for each in ids]
        if None in found:
            raise DistsubError(f"{self.url} has no model {ids[found.index(None)]!r}")
        return np.array(found, int)
