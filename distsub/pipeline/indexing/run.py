"""`index`: the stages from a source to one new version, in order."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from distsub.arrays import Arrays
from distsub.errors import DistsubError, PassingError
from distsub.kinds.method import Method
from distsub.labels.classes import read_labels
from distsub.labels.landmarks import read_landmarks
from distsub.locations import Location
from distsub.matching.neighbours import Neighbours
from distsub.pipeline.files.read import Reader
from distsub.pipeline.files.source import Listing, Source
from distsub.pipeline.files.visibility import require_object, require_source
from distsub.pipeline.indexing.changes import Changes, check_links, check_loss, compare, content, counts
from distsub.pipeline.indexing.describe import Describer, describe, fields_identity, recognise
from distsub.pipeline.indexing.fit import Fitter, check_basis_index
from distsub.pipeline.indexing.layers import LayerDraft
from distsub.pipeline.indexing.project import Projection, project
from distsub.pipeline.indexing.recipe import IndexOptions, is_wanted, kind_of, make_recipe, methods_of
from distsub.pipeline.indexing.template import Templates
from distsub.pipeline.pairs import nearest
from distsub.pipeline.pairs.tiles import ModelSet
from distsub.runtime.cluster import Cluster
from distsub.runtime.sandbox import Allowance
from distsub.settings import Json, fingerprint
from distsub.store import leases
from distsub.store.catalog import Entry, to_columns
from distsub.store.groups import Group
from distsub.store.manifest import Description, Fitted, Layer, Manifest, Recipe, StoredMethod
from distsub.store.receipts import drop_receipts, read_receipts
from distsub.store.rows import Rows
from distsub.store.storage import Storage
from distsub.store.upkeep import summary
from distsub.store.versions import Snapshot, check_usable, claimed, commit
from distsub.version import VERSION


def update_index(source: Location, index: Location, options: IndexOptions, cluster: Cluster) -> Json:
    files, storage = Source.at(source), Storage.at(index)
    check_usable(storage)
    previous = Snapshot.latest(storage)
    basis_index = Snapshot.open(options.basis) if options.basis else None
    recipe = make_recipe(files.url, options, previous, basis_index)
    run = _Run(files, storage, recipe, options, cluster, previous, basis_index)
    cluster.stage("scan", run.scan)
    with claimed(storage, run.kind.biometric), leases.writing(storage) as lease:
        if previous != Snapshot.latest(storage):  # one that is older than our lease may be pruned under us
            raise PassingError(f"another run committed to {storage.url} during the scan; run this one again")
        require_object(cluster, storage, lease.key)
        manifest = run.build()
        lease.check()
        snapshot = cluster.stage("commit", commit, storage, manifest, previous.manifest.version if previous else 0)
        drop_receipts(storage, run.batches)
    return summary(snapshot)


@dataclass
class _Run:
    source: Source
    storage: Storage
    recipe: Recipe
    options: IndexOptions
    cluster: Cluster
    previous: Snapshot | None
    basis_index: Snapshot | None
    listing: Listing = field(default_factory=Listing)
    landmarks: dict[str, tuple[float, ...]] = field(default_factory=dict)
    batches: set[str] = field(default_factory=set)  #: segments whose receipts this run took up or wrote
    work: Json = field(default_factory=lambda: {"described": 0, "fitted": [], "neighbour_rows": 0})

    def __post_init__(self) -> None:
        self.kind = kind_of(self.recipe)
        self.before = self.previous.models if self.previous else []
        allowance = Allowance(self.options.file_seconds, self.options.file_gigabytes)
        self.describer = Describer(Reader(self.source, self.kind, {}), allowance, self.storage)

    def scan(self) -> None:
        """List the source, and refuse whatever can be refused before anything is written."""
        self.listing = self.source.scan(self.kind.accepts, partial(is_wanted, self.recipe))
        ids = list(self.listing.files)
        if not ids and not (self.before and self.options.confirm_removals):
            advice = "; if it really is empty now, run again with --confirm-removals" if self.before else ""
            raise DistsubError(
                f"{self.source.url} has no {self.kind.name} files ({' '.join(sorted(self.kind.extensions))}){advice}"
            )
        if not self.options.confirm_removals:
            check_links(self.before, self.listing, self.source.url)
        if self.options.fit_on:
            read_labels(Path(self.options.fit_on), ids, self.source.url)
        if self.recipe.landmarks:
            self.landmarks = read_landmarks(Path(self.recipe.landmarks), ids, self.kind.landmark_numbers)
        require_source(self.cluster, self.source, ids)

    def build(self) -> Manifest:
        stage, old = self.cluster.stage, self.previous.manifest if self.previous else None
        description, template = Description(self.kind.revision, self.kind.values), Arrays()
        if self.kind.template_rounds:
            chooser = Templates(self.describer, self.recipe, self.listing, self.landmarks, self.cluster)
            description, template = stage(
                "template", chooser.choose, self.previous, self.basis_index, self.options.refit
            )
        draft = LayerDraft(self.storage, fields_identity(self.kind, template))
        if self.recipe.basis and not (old and old.fields.identity == draft.identity and not self.basis_index):
            self.basis_index = self.basis_index or Snapshot.open(self.recipe.basis)
            check_basis_index(self.basis_index, draft.identity)
        changes = stage("describe", self._describe, draft, template)
        models = sorted(changes.models.values())
        fields = stage("compact", draft.publish, models, self.kind.batch_size, self.kind.biometric, self.cluster)
        rows = Rows.of(self.storage, fields)
        refit, labels_given = self.options.refit, bool(self.options.fit_on)
        fitter = Fitter(
            self.recipe, self.kind, models, rows, fields.identity, self.cluster, self.basis_index, refit, labels_given
        )
        methods = {name: self._method(name, method, fitter, fields) for name, method in methods_of(self.recipe).items()}
        self.work["unsupported"] = dict(sorted(self.listing.unsupported.items()))
        return Manifest(
            version=0,
            created="",
            written_by=VERSION,
            recipe=self.recipe,
            models=self._table("models", models),
            failures=self._table("failures", sorted(changes.failures.values())),
            description=description,
            fields=fields,
            methods=methods,
            summary=counts(self.before, models) | self.work,
        )

    def _table(self, label: str, entries: Sequence[Entry]) -> str:
        if self.previous and entries == getattr(self.previous, label):
            return str(getattr(self.previous.manifest, label))
        return Group.write(self.storage, label, to_columns(entries)).name

    def _describe(self, draft: LayerDraft, template: Arrays) -> Changes:
        if self.previous:
            draft.inherit(self.previous, self.previous.manifest.fields)
        known = self.before if draft.base else []
        failures = self.previous.failures if self.previous and draft.base and not self.options.retry_failed else []
        receipts = read_receipts(self.storage, draft.identity)
        finished = [entry for receipt in receipts for entry in receipt.entries]
        changes = compare(self.source, self.listing, self.landmarks, known, failures, finished)
        describer = self.describer.with_template(template)
        recognise(describer, changes, [*known, *finished], self.cluster)
        if draft.base:  # before the long stage, if it can be told by then
            self._check_loss(set(self.listing.files), changes)
        self.work["described"] = len(changes.candidates)
        for receipt in (*receipts, *describe(describer, changes, self.cluster)):
            draft.add(receipt.segment, list(map(content, receipt.entries)))
            self.batches.add(receipt.segment)
        if changes.failures and not changes.models and not (self.before and self.options.confirm_removals):
            first = min(changes.failures.values())
            raise DistsubError(
                f"none of the {len(changes.failures):,} files in {self.source.url} can be read; {first.id} "
                f"{first.reason}"
            )
        self._check_loss(set(changes.models), changes)
        return changes

    def _check_loss(self, ids: set[str], changes: Changes) -> None:
        if not self.options.confirm_removals:
            digests = {entry.sha256 for entry in changes.models.values()}
            check_loss(self.before, ids, digests, self.options.max_loss, self.source.url)

    def _method(self, name: str, method: Method, fitter: Fitter, fields: Layer) -> StoredMethod:
        stage, previous = self.cluster.stage, self.previous
        comparable = previous and previous.manifest.fields.identity == fields.identity
        old = previous.manifest.methods.get(name) if previous and comparable else None
        fitted: Fitted = stage(f"fit {name}", fitter.basis, name, method, old.fitted if old else None)
        if old is None or fitted != old.fitted:
            self.work["fitted"].append(name)
        draft = LayerDraft(self.storage, fingerprint(fields.identity, fitted.revision, fitted.settings, fitted.basis))
        if previous and old:
            draft.inherit(previous, old.features)
        projection = Projection(method, Group(self.storage, fitted.basis))
        arguments = projection, draft, fitter.models, fitter.fields, self.kind.biometric, self.cluster
        stored = StoredMethod(fitted, stage(f"project {name}", project, *arguments))
        if not self.recipe.top_k:
            return stored
        lists = old.neighbours if old and draft.base else None
        neighbours = stage(f"neighbours {name}", self._neighbours, projection, stored.features, fitter.models, lists)
        return replace(stored, neighbours=neighbours)

    def _neighbours(self, projection: Projection, features: Layer, models: Sequence[Entry], old: str | None) -> str:
        matcher = projection.method.matcher(projection.basis, projection.method.rules[0])
        rows = Rows.of(self.storage, features)
        operand, k = ModelSet(rows, np.arange(len(rows))), self.recipe.top_k
        if old and self.previous and self.previous.manifest.recipe.top_k == k:
            earlier = Neighbours(**Group(self.storage, old))
            lists, computed = nearest.updated(matcher, operand, models, earlier, self.before, self.cluster)
            if not computed and len(models) == len(self.before):
                return old
        else:
            lists, computed = nearest.nearest(matcher, operand, k, self.cluster), len(models)
        self.work["neighbour_rows"] += computed
        return Group.write(self.storage, "neighbours", vars(lists), dict.fromkeys(vars(lists), ("model", "rank"))).name
