"""`index`: the stages from a source to one new version, in order."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from distsub.arrays import Arrays
from distsub.errors import DistsubError, PassingError
from distsub.labels.classes import given_labels
from distsub.labels.landmarks import read_landmarks
from distsub.locations import Location
from distsub.pipeline.files.listing import Listing
from distsub.pipeline.files.source import Source
from distsub.pipeline.files.visibility import require_object, require_source
from distsub.pipeline.files.zip_cache import Contents, ZipCache
from distsub.pipeline.indexing.cataloguing import Catalogue, Cataloguer
from distsub.pipeline.indexing.changes import Landmarks
from distsub.pipeline.indexing.describe import Describer, fields_identity
from distsub.pipeline.indexing.fit import Fitter, check_same_fields
from distsub.pipeline.indexing.layers import Inputs, LayerDraft
from distsub.pipeline.indexing.losses import check_links
from distsub.pipeline.indexing.methods import MethodBuilder
from distsub.pipeline.indexing.recipe import IndexOptions, Plan, open_basis_index
from distsub.pipeline.indexing.repair import plan_repair
from distsub.pipeline.indexing.template import choose_template
from distsub.pipeline.indexing.vectors import VectorFile
from distsub.runtime.cluster import Cluster
from distsub.runtime.sandbox import Allowance
from distsub.settings import Json
from distsub.store import checking, leases
from distsub.store.catalog import Entry, to_columns
from distsub.store.groups import Group
from distsub.store.layout import SCRATCH
from distsub.store.manifest import Description, Manifest
from distsub.store.receipts import drop_receipts
from distsub.store.storage import Storage
from distsub.store.versions import Snapshot, check_usable, claimed, commit, explained_if_overtaken, latest_number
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
        with explained_if_overtaken(storage, plan.last_version):
            manifest = run.build()
        run.zip_cache.replace(run.zips)
        lease.check()
        snapshot = cluster.stage("commit", commit, storage, manifest, plan.last_version)
        drop_receipts(storage, run.receipts)
        storage.remove(SCRATCH)
    return snapshot


class _Run:
    def __init__(self, plan: Plan, storage: Storage, options: IndexOptions, cluster: Cluster) -> None:
        self.plan = plan
        self.storage = storage
        self.options = options
        self.cluster = cluster
        self.source = Source.at(plan.recipe.source)
        self.before = plan.earlier_models
        allowance = Allowance(options.file_seconds, options.file_gigabytes)
        self.describer = Describer(self.source, plan.kind, allowance, cluster)
        self.listing: Listing
        self.zips: dict[str, Contents] = {}
        self.unsupported: dict[str, int] = {}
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
        listing = self.source.scan(kind.accepts, recipe.include, recipe.exclude, self.before, self.zip_cache.contents)
        self.listing = listing
        self.zips = listing.zips
        self.unsupported = listing.unsupported
        if not len(listing) and not self.plan.may_empty(self.options):
            advice = "; if it really is empty now, run again with --confirm-removals" if len(self.before) else ""
            extensions = " ".join(sorted(kind.extensions))
            raise DistsubError(f"{self.source.url} has no {kind.name} files ({extensions}){advice}")
        if not self.options.confirm_removals:
            check_links(self.before, listing, self.source.url)
        if self.options.fit_on or recipe.landmarks or self.options.vectors:
            self._read_files_about(list(listing))
        require_source(self.cluster, self.source, listing)

    def _read_files_about(self, ids: list[str]) -> None:
        kind, recipe = self.plan.kind, self.plan.recipe
        if self.options.fit_on:
            given_labels(self.options.fit_on, ids, self.source.url, recipe.class_level)
        if recipe.landmarks:
            self.landmarks = read_landmarks(Path(recipe.landmarks), ids, kind.landmark_numbers)
        for name, path in (self.options.vectors or {}).items():
            if not isinstance(path, str | PathLike):
                raise DistsubError(f"vectors {name!r}: give the path of an .npz file with the arrays ids and vectors")
            self.vectors[name] = VectorFile.read(Path(path).expanduser(), ids, self.source.url)

    def build(self) -> Manifest:
        plan, stage = self.plan, self.cluster.stage
        description, template = self._description()
        draft = LayerDraft(self.storage, fields_identity(plan.kind, template), erase=plan.kind.erases_removed)
        if plan.previous:
            draft.inherit(plan.previous.manifest.fields, self.before, plan.previous.damaged)
        self._check_basis_index(draft)
        models, failures, counts, self.receipts = stage("describe", self._catalogue, draft, template)
        if not len(models) and plan.keeps_nothing_when_empty:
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
            models=models.stored,
            failures=self._failures_table(failures),
            description=description,
            fields=fields.layer,
            methods=methods,
            summary=counts | self._work(builder),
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

    def _catalogue(self, draft: LayerDraft, template: Arrays) -> Catalogue:
        cataloguer = Cataloguer(self.plan, self.options, self.listing, self.describer, draft)
        del self.listing  # it may be large, and no later stage needs it
        return cataloguer.catalogue(self.landmarks, template)

    def _failures_table(self, failures: list[Entry]) -> str:
        """The stored one, if it is sound and nothing in it has changed."""
        previous = self.plan.previous
        if previous and failures == previous.failures and previous.manifest.failures not in previous.damaged:
            return previous.manifest.failures
        return Group.write(self.storage, "failures", to_columns(failures)).name

    def _work(self, builder: MethodBuilder) -> Json:
        work: Json = {
            "fitted": builder.fitted,
            "neighbour_rows": builder.neighbour_rows,
            "unsupported": dict(sorted(self.unsupported.items())),
        }
        unknown_ids = {name: given.unknown_ids for name, given in self.vectors.items() if given.unknown_ids}
        if unknown_ids:
            work["unknown_ids"] = unknown_ids
        if self.options.repair:
            work["repaired"] = list(self.plan.damage)
        return work
