"""One method's part of a run: its own field if it has one, its basis, its features and its neighbour lists."""

from dataclasses import dataclass, field, replace

from distsub.errors import DistsubError
from distsub.kinds.method import Method, PlugIn
from distsub.matching.neighbours import Neighbours
from distsub.pipeline.indexing import own_fields
from distsub.pipeline.indexing.describe import Describer
from distsub.pipeline.indexing.fit import Fitter
from distsub.pipeline.indexing.layers import Inputs, LayerDraft
from distsub.pipeline.indexing.project import project
from distsub.pipeline.indexing.recipe import Plan
from distsub.pipeline.indexing.vectors import VectorFile
from distsub.pipeline.pairs.nearest import nearest, updated
from distsub.pipeline.pairs.tiles import ModelSet
from distsub.pipeline.projection import Projection
from distsub.runtime.cluster import Cluster
from distsub.settings import fingerprint
from distsub.store import coverage
from distsub.store.catalog import Entry, to_columns
from distsub.store.groups import Group
from distsub.store.manifest import OwnField, StoredMethod
from distsub.store.rows import Rows
from distsub.store.storage import Storage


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
        fitted = stage(f"fit {name}", self.fitter.basis, name, method, inputs, old.fitted if old else None)
        if old is None or fitted != old.fitted:
            self.fitted.append(name)
            old = None

        identity = fingerprint(inputs.layer.identity, fitted.revision, fitted.settings, fitted.basis)
        draft = LayerDraft(self.storage, identity, inputs.key, self.plan.kind.erases_removed)
        if self.plan.previous and old:
            previous = self.plan.previous
            draft.inherit(old.features, coverage.covered_models(previous, old), previous.damaged)
        projection = Projection(method, Group(self.storage, fitted.basis))
        features = stage(f"project {name}", project, projection, draft, inputs, self.cluster)
        stored = StoredMethod(fitted, features, own=own)
        if not self.plan.recipe.top_k or not fitted.trained_on:
            return stored
        return replace(
            stored, neighbours=stage(f"neighbours {name}", self._neighbours, projection, stored, inputs, old)
        )

    def _comparable(self, name: str, inputs: Inputs) -> StoredMethod | None:
        """The method as it was stored, if its inputs were of today's identity and its basis is sound."""
        previous = self.plan.previous
        if not previous or name not in previous.manifest.methods:
            return None
        old = previous.manifest.methods[name]
        if previous.manifest.inputs_of(name).identity != inputs.layer.identity or old.fitted.basis in previous.damaged:
            return None
        if old.neighbours in previous.damaged:
            return replace(old, neighbours=None)
        return old

    def _own_field(self, name: str, method: Method, form: str) -> tuple[Inputs, OwnField]:
        models, previous = self.fields.models, self.plan.previous
        if isinstance(method, PlugIn):
            drafted = own_fields.from_plug_in(name, method, models, previous, self.storage, self.describer)
        else:
            erase = self.plan.kind.erases_removed
            drafted = own_fields.from_vectors(name, self.vectors.get(name), models, previous, self.storage, erase)
        self.receipts |= drafted.receipts
        covered = [model for model in models if drafted.draft.has(model)]
        if drafted.missing and not covered and (isinstance(method, PlugIn) or name in self.vectors):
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

    def _neighbours(self, projection: Projection, new: StoredMethod, inputs: Inputs, old: StoredMethod | None) -> str:
        k, previous = self.plan.recipe.top_k, self.plan.previous
        matcher = projection.matcher()
        models = ModelSet.of(Rows.of(self.storage, new.features))
        if previous and old and old.neighbours and previous.manifest.recipe.top_k == k:
            before = coverage.covered_models(previous, old)
            old_lists = Neighbours(**previous.group(old.neighbours))
            lists, computed = updated(matcher, models, inputs.models, old_lists, before, self.cluster)
            if not computed and len(models) == len(before):
                return old.neighbours
        else:
            lists = nearest(matcher, models, k, self.cluster)
            computed = len(models)
        self.neighbour_rows += computed
        arrays = {"indices": lists.indices, "distances": lists.distances}
        return Group.write(self.storage, "neighbours", arrays, dict.fromkeys(arrays, ("model", "rank"))).name
