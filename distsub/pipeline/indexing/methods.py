"""One method's part of a run: its own field if it has one, its basis, its features and its neighbour lists."""

from dataclasses import asdict, dataclass, field, replace

from distsub.errors import DistsubError
from distsub.kinds.method import Method, PlugIn
from distsub.pipeline.indexing import own_fields
from distsub.pipeline.indexing.describe import Describer
from distsub.pipeline.indexing.fit import Fitter
from distsub.pipeline.indexing.layers import Inputs, LayerDraft
from distsub.pipeline.indexing.project import project
from distsub.pipeline.indexing.recipe import Plan
from distsub.pipeline.indexing.unfinished import Unfinished
from distsub.pipeline.indexing.vectors import VectorFile
from distsub.pipeline.projection import Projection
from distsub.runtime.cluster import Cluster
from distsub.settings import fingerprint
from distsub.store import coverage
from distsub.store.catalog import Entry, to_columns
from distsub.store.groups import Group
from distsub.store.manifest import OwnField, StoredMethod
from distsub.store.storage import Storage
from distsub.version import VERSION


@dataclass
class MethodBuilder:
    plan: Plan
    storage: Storage
    fields: Inputs  #: the kind's, for all models
    vectors: dict[str, VectorFile]
    describer: Describer
    fitter: Fitter
    cluster: Cluster
    #: What it has done so far, for the run's summary.
    fitted: list[str] = field(default_factory=list)
    neighbour_rows: int = 0
    receipts: set[str] = field(default_factory=set)

    def build(self, name: str, method: Method) -> StoredMethod:
        stage = self.cluster.stage
        inputs, own = self.fields, None
        if method.form:
            inputs, own = stage(f"describe {name}", self._own_field, name, method, method.form)
        old = self._comparable(name, inputs)
        recall = self.plan.recipe.recall
        unfinished = self._unfinished(name, method, inputs) if recall else None
        stored = (unfinished and unfinished.features()) or self._features(name, method, inputs, old)
        if old is None or stored.fitted != old.fitted:
            self.fitted.append(name)
            old = None
        stored = replace(stored, own=own)
        if not (self.plan.recipe.top_k or recall) or not stored.fitted.trained_on:
            return stored

        from distsub.pipeline.indexing.neighbours import NeighbourKeeper

        matcher = Projection(method, Group(self.storage, stored.fitted.basis)).matcher()
        keeper = NeighbourKeeper(self.plan, self.storage, stored, old, matcher, inputs.models, self.cluster)
        if recall and unfinished:
            stored = keeper.unchanged() or keeper.at_recall(recall, unfinished.scratch_for(stored))
        else:
            stored = stage(f"neighbours {name}", keeper.exact)
        self.neighbour_rows += keeper.rows
        return stored

    def _unfinished(self, name: str, method: Method, inputs: Inputs) -> Unfinished:
        plan = self.plan
        job = [VERSION, name, method.values, asdict(plan.recipe), plan.last_version, inputs.layer.identity]
        if self.fitter.refit or self.fitter.labels_given:
            job += [self.fitter.refit, self.fitter.origin(method)]
        if plan.basis_index:
            job.append(plan.basis_index.manifest.created)
        return Unfinished(self.storage, fingerprint(job), inputs.models)

    def _features(self, name: str, method: Method, inputs: Inputs, old: StoredMethod | None) -> StoredMethod:
        stage, previous = self.cluster.stage, self.plan.previous
        fitted = stage(f"fit {name}", self.fitter.basis, name, method, inputs, old.fitted if old else None)
        identity = fingerprint(inputs.layer.identity, fitted.revision, fitted.settings, fitted.basis)
        draft = LayerDraft(self.storage, identity, inputs.key, self.plan.kind.erases_removed)
        if previous and old and fitted == old.fitted:
            draft.inherit(old.features, coverage.covered_models(previous, old), previous.damaged)
        projection = Projection(method, Group(self.storage, fitted.basis))
        return StoredMethod(fitted, stage(f"project {name}", project, projection, draft, inputs, self.cluster))

    def _comparable(self, name: str, inputs: Inputs) -> StoredMethod | None:
        """The method as it was stored, if its inputs were of today's identity and its basis is sound."""
        previous = self.plan.previous
        if not previous or name not in previous.manifest.methods:
            return None
        old = previous.manifest.methods[name]
        if previous.manifest.inputs_of(name).identity != inputs.layer.identity or old.fitted.basis in previous.damaged:
            return None
        if old.neighbours in previous.damaged:
            return replace(old, neighbours=None, cells=None)
        if old.cells and not previous.damaged.isdisjoint(old.cells.groups()):
            return replace(old, neighbours=old.neighbours if old.has_exact_lists else None, cells=None)
        return old

    def _own_field(self, name: str, method: Method, form: str) -> tuple[Inputs, OwnField]:
        models, previous = self.fields.models, self.plan.previous
        if isinstance(method, PlugIn):
            drafted = own_fields.from_plug_in(name, method, models, previous, self.storage, self.describer)
        else:
            erase = self.plan.kind.erases_removed
            drafted = own_fields.from_vectors(name, self.vectors.get(name), models, previous, self.storage, erase)
        self.receipts |= drafted.receipts
        covered = models.where(drafted.draft.has(models))
        if drafted.missing and not len(covered) and (isinstance(method, PlugIn) or name in self.vectors):
            first = drafted.missing[0]
            raise DistsubError(f"{name} has a row for none of the {len(models):,} models; {first.id} {first.reason}")
        inputs = Inputs.published(drafted.draft, covered, own_fields.SEGMENT_ROWS, self.cluster)
        return inputs, OwnField(form, inputs.layer, self._missing_table(name, drafted.missing))

    def _missing_table(self, name: str, missing: list[Entry]) -> str:
        """The stored one, if it is sound and nothing in it has changed."""
        previous = self.plan.previous
        old = previous.manifest.methods.get(name) if previous else None
        if previous and old and old.own:
            stored = old.own.missing
            if stored not in previous.damaged and previous.table(stored) == missing:
                return stored
        return Group.write(self.storage, "missing", to_columns(missing)).name
