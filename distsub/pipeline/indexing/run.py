"""`index`: the stages from a source to one new version, in order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from distsub.arrays import Arrays
from distsub.errors import DistsubError, PassingError
from distsub.labels.classes import given_labels
from distsub.labels.landmarks import read_landmarks
from distsub.locations import Location
from distsub.pipeline.files.clutter import is_clutter
from distsub.pipeline.files.source import Listing, Source
from distsub.pipeline.files.visibility import require_object, require_source
from distsub.pipeline.files.zip_cache import ZipCache
from distsub.pipeline.indexing.changes import Changes, Landmarks, check_links, check_loss, compare, counts, lost_models
from distsub.pipeline.indexing.describe import Describer, Destination, fields_identity
from distsub.pipeline.indexing.fit import Fitter, check_same_fields
from distsub.pipeline.indexing.layers import Inputs, LayerDraft
from distsub.pipeline.indexing.methods import MethodBuilder
from distsub.pipeline.indexing.recipe import IndexOptions, Plan, is_wanted, open_basis_index
from distsub.pipeline.indexing.repair import plan_repair
from distsub.pipeline.indexing.template import choose_template
from distsub.pipeline.indexing.vectors import VectorFile
from distsub.runtime.cluster import Cluster
from distsub.runtime.sandbox import Allowance
from distsub.settings import Json
from distsub.store import checking, leases
from distsub.store.catalog import Entry, to_columns
from distsub.store.groups import Group
from distsub.store.manifest import Description, Manifest
from distsub.store.receipts import drop_receipts, read_receipts
from distsub.store.storage import Storage
from distsub.store.versions import Snapshot, check_usable, claimed, commit, latest_number
from distsub.version import VERSION


def plan_run(source: Location, index: Location, options: IndexOptions) -> Plan:
    """Refuses whatever can be told without listing the source."""
    url = Source.at(source).url
    storage = Storage.at(index)
    check_usable(storage)
    return Plan.make(url, options, Snapshot.latest(storage))


def update_index(source: Location, index: Location, options: IndexOptions, cluster: Cluster) -> Snapshot:
    storage = Storage.at(index)
    if options.repair:
        plan = cluster.stage("verify", plan_repair, Source.at(source).url, storage, options)
    else:
        plan = plan_run(source, index, options)
    run = _Run(plan, storage, options, cluster)
    cluster.stage("scan", run.scan)
    with claimed(storage, plan.kind.private), leases.writing(storage) as lease:
        if latest_number(storage) != plan.last_version:  # one that is older than our lease may be pruned under us
            raise PassingError(f"another run committed to {storage.url} during the scan; run this one again")
        require_object(cluster, storage, lease.key)
        manifest = run.build()
        run.zip_cache.replace(run.listing.zips)
        lease.check()
        snapshot = cluster.stage("commit", commit, storage, manifest, plan.last_version)
        drop_receipts(storage, run.receipts)
    return snapshot


class _Run:
    def __init__(self, plan: Plan, storage: Storage, options: IndexOptions, cluster: Cluster) -> None:
        self.plan = plan
        self.storage = storage
        self.options = options
        self.cluster = cluster
        self.source = Source.at(plan.recipe.source)
        self.before = plan.previous.models if plan.previous else []
        allowance = Allowance(options.file_seconds, options.file_gigabytes)
        self.describer = Describer(self.source, plan.kind, allowance, cluster)
        self.listing = Listing()
        self.zip_cache = ZipCache(storage)
        self.landmarks: Landmarks = {}
        self.vectors: dict[str, VectorFile] = {}
        #: The segments whose receipts this run took up or wrote.
        self.receipts: set[str] = set()

    def scan(self) -> None:
        """List the source, and refuse whatever can be refused before anything is written."""
        kind, recipe = self.plan.kind, self.plan.recipe
        if self.plan.previous and not self.options.repair:
            checking.verify_share(self.plan.previous)
        self.listing = self.source.scan(kind.accepts, partial(is_wanted, recipe), self.before, self.zip_cache.contents)
        ids = list(self.listing.files)
        if not ids and not self._may_empty:
            advice = "; if it really is empty now, run again with --confirm-removals" if self.before else ""
            extensions = " ".join(sorted(kind.extensions))
            raise DistsubError(f"{self.source.url} has no {kind.name} files ({extensions}){advice}")
        if not self.options.confirm_removals:
            check_links(self.before, self.listing, self.source.url)
        if self.options.fit_on:
            given_labels(self.options.fit_on, ids, self.source.url, recipe.class_level)
        if recipe.landmarks:
            self.landmarks = read_landmarks(Path(recipe.landmarks), ids, kind.landmark_numbers)
        for name, path in (self.options.vectors or {}).items():
            if not isinstance(path, str | PathLike):
                raise DistsubError(f"vectors {name!r}: give the path of an .npz file with the arrays ids and vectors")
            self.vectors[name] = VectorFile.read(Path(path).expanduser(), ids, self.source.url)
        require_source(self.cluster, self.source, ids)

    @property
    def _may_empty(self) -> bool:
        return self.plan.previous is not None and self.options.confirm_removals

    def build(self) -> Manifest:
        plan, stage = self.plan, self.cluster.stage
        description, template = self._description()
        draft = LayerDraft(self.storage, fields_identity(plan.kind, template), erase=plan.kind.erases_removed)
        if plan.previous:
            draft.inherit(plan.previous.manifest.fields, self.before, plan.previous.damaged)
        self._check_basis_index(draft)
        changes = stage("describe", self._describe, draft, template)
        models = sorted(changes.models.values())
        if not models and plan.keeps_nothing_when_empty:
            description = Description(plan.kind.revision, plan.kind.values)
            draft = LayerDraft(self.storage, fields_identity(plan.kind, {}))
        fields = stage("compact", Inputs.published, draft, models, plan.kind.batch_size, self.cluster)

        fitter = Fitter(plan, models, self.cluster, self.options.refit, labels_given=bool(self.options.fit_on))
        builder = MethodBuilder(plan, self.storage, fields, self.vectors, self.describer, fitter, self.cluster)
        methods = {name: builder.build(name, method) for name, method in plan.methods.items()}
        self.receipts |= builder.receipts
        manifest = Manifest(
            version=0,
            created="",
            written_by=VERSION,
            recipe=plan.recipe,
            models=self._table("models", models),
            failures=self._table("failures", sorted(changes.failures.values())),
            description=description,
            fields=fields.layer,
            methods=methods,
            summary=counts(self.before, models) | self._work(changes, builder),
        )
        return self._with_parts(manifest, fields) if plan.parts else manifest

    def _with_parts(self, manifest: Manifest, fields: Inputs) -> Manifest:
        from distsub.pipeline.indexing.parts import PartsBuilder

        builder = PartsBuilder(self.plan, self.storage, fields, self.describer, self.options.retry_failed)
        parts = builder.build(manifest.methods)
        self.receipts |= builder.receipts
        summary = manifest.summary | {"parts": builder.count, "split": builder.split}
        return replace(manifest, parts=parts, summary=summary)

    def _description(self) -> tuple[Description, Arrays]:
        kind = self.plan.kind
        if not kind.template_rounds:
            return Description(kind.revision, kind.values), {}
        arguments = (self.plan, self.listing, self.landmarks, self.describer, self.storage, self.options.refit)
        return self.cluster.stage("template", choose_template, *arguments)

    def _check_basis_index(self, draft: LayerDraft) -> None:
        """Before the long stage: bases that are to be copied must be for fields like ours."""
        other = self.plan.basis_index
        if not other and self.plan.recipe.basis and not draft.base:
            other = open_basis_index(self.plan.recipe.basis)
        if other:
            check_same_fields(other, other.manifest.fields, draft.identity)

    def _describe(self, draft: LayerDraft, template: Arrays) -> Changes:
        kind, previous = self.plan.kind, self.plan.previous
        known: list[Entry] = []
        known_failures: list[Entry] = []
        if previous and draft.base:
            known = list(filter(draft.has, self.before)) if previous.damaged else self.before
            known_failures = [] if self.options.retry_failed else previous.failures
        receipts = read_receipts(self.storage, draft.identity)
        finished = [entry for receipt in receipts for entry in receipt.entries]
        changes = compare(self.source, self.listing, self.landmarks, known, known_failures, finished)
        self.describer.settle_known(changes, [*known, *finished])
        if draft.base and not self.options.repair:  # before the long stage, if moved files have been found by then
            self._check_loss(changes)

        destination = Destination.of(self.storage, draft.identity, kind.fields)
        describe = partial(kind.describe, template=template)
        written, failures = self.describer.store(describe, changes.candidates, destination)
        for entry in [entry for receipt in written for entry in receipt.entries] + failures:
            changes.record(entry)
        for receipt in receipts + written:
            draft.add(receipt.segment, receipt.entries)
            self.receipts.add(receipt.segment)
        self._check_any_read(changes)
        self._check_loss(changes)
        return changes

    def _check_any_read(self, changes: Changes) -> None:
        if changes.failures and not changes.models and not self._may_empty:
            first = min(changes.failures.values())
            files = f"{len(changes.failures):,} files in {self.source.url}"
            raise DistsubError(f"none of the {files} can be read; {first.id} {first.reason}")

    def _check_loss(self, changes: Changes) -> None:
        previous = self.plan.previous
        if not previous or self.options.confirm_removals:
            return
        count = previous.manifest.summary["models"]
        fate = f"are gone from {self.source.url} or can no longer be read"
        if not self.before:  # a repair may have no more than their number to go by
            check_loss(count - len(changes.models), count, self.options.max_loss, fate)
            return
        absent = lost_models(self.before, previous.failures, changes)
        # What an earlier release took from a recycle bin counts neither as lost nor as a model.
        lost = [name for name in absent if name in self.listing.files or not is_clutter(name)]
        if lost:
            count -= len(absent) - len(lost)
            check_loss(len(lost), count, self.options.max_loss, f"(such as {lost[0]}) {fate}")

    def _table(self, role: str, entries: Sequence[Entry]) -> str:
        """The group of the table `models` or `failures`: the stored one, if it is sound and nothing has changed."""
        previous = self.plan.previous
        if previous and entries == getattr(previous, role):
            stored: str = getattr(previous.manifest, role)
            if stored not in previous.damaged:
                return stored
        return Group.write(self.storage, role, to_columns(entries)).name

    def _work(self, changes: Changes, builder: MethodBuilder) -> Json:
        work: Json = {
            "described": len(changes.candidates),
            "fitted": builder.fitted,
            "neighbour_rows": builder.neighbour_rows,
            "unsupported": dict(sorted(self.listing.unsupported.items())),
        }
        unknown_ids = {name: given.unknown_ids for name, given in self.vectors.items() if given.unknown_ids}
        if unknown_ids:
            work["unknown_ids"] = unknown_ids
        if self.options.repair:
            work["repaired"] = list(self.plan.damage)
        return work
