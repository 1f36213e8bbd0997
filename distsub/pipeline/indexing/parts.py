"""`index --parts`: one more layer of fields, with a row for each distinct part of each model, and its features."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from distsub.arrays import Arrays, spans, stacked
from distsub.errors import BadFileError, UnavailableFileError
from distsub.kinds.base import MeshKind
from distsub.kinds.parts import PART_FIELDS, DescribedParts
from distsub.pipeline.files.read import FilesToRead, FileToRead, failed, original
from distsub.pipeline.files.source import Source
from distsub.pipeline.indexing.describe import Describer, Destination
from distsub.pipeline.indexing.layers import Inputs, LayerDraft
from distsub.pipeline.indexing.project import project
from distsub.pipeline.indexing.recipe import Plan
from distsub.pipeline.parts import parts_identity
from distsub.pipeline.projection import Projection
from distsub.runtime.sandbox import Allowance, run_each
from distsub.settings import fingerprint
from distsub.store.catalog import Entry, content, to_columns
from distsub.store.groups import Group
from distsub.store.manifest import Layer, StoredMethod, StoredParts
from distsub.store.receipts import Receipt, read_receipts
from distsub.store.storage import Storage
from distsub.store.table import Table
from distsub.store.versions import Snapshot

#: Splitting a file and describing its parts takes about so many times as long as describing it whole.
_COST = 3.0
#: The parts of so many files are in memory at once, beside those that wait for a segment to fill.
_FILES_AT_ONCE = 8


def _part(model: Entry, number: int) -> Entry:
    """To a layer, a part is a model with contents of its own."""
    return Entry(model.id, 0, "", sha256=f"{model.sha256}/{number}")


def _parts_of(models: Iterable[Entry], counts: Iterable[int]) -> Table:
    pairs = zip(models, counts, strict=True)
    return Table.of(_part(model, number) for model, count in pairs for number in range(count))


def _split(source: Source, kind: MeshKind, model: Entry) -> DescribedParts:
    try:
        file = original(source, kind, model)
    except BadFileError as error:  # a stale model, whose file may yet come back
        raise UnavailableFileError(str(error)) from None
    return kind.splitter().describe(file)


def _written(destination: Destination, owners: list[Entry], rows: list[Arrays]) -> Receipt:
    segment = Group.write(destination.storage, "fields", stacked(rows), destination.dimensions)
    receipt = Receipt(segment.name, owners)
    receipt.write(destination.storage, destination.identity)
    return receipt


def _store(
    source: Source, kind: MeshKind, allowance: Allowance, destination: Destination, batch: Sequence[FileToRead]
) -> tuple[list[Receipt], list[Entry]]:
    """Receipts that list a model once for each of its parts; and the models whose parts are not all there."""
    receipts = []
    problems = []
    owners: list[Entry] = []
    rows: list[Arrays] = []
    for span in spans(len(batch), _FILES_AT_ONCE):
        models = [candidate.entry for candidate in batch[span]]
        for model, outcome in zip(models, run_each(partial(_split, source, kind), models, allowance), strict=True):
            if isinstance(outcome, BadFileError):
                problems.append(failed(model, outcome)._replace(sha256=model.sha256))
                continue
            noted = model._replace(reason=outcome.left_out)
            if outcome.left_out:
                problems.append(noted)
            owners += [noted] * len(outcome.rows)
            rows += outcome.rows
        if len(rows) >= kind.batch_size or (rows and span.stop == len(batch)):
            receipts.append(_written(destination, owners, rows))
            owners = []
            rows = []
    return receipts, problems


class _Earlier(NamedTuple):
    """The parts of the version that a run builds on."""

    stored: StoredParts
    models: Table
    counts: list[int]
    parts: Table
    problems: list[Entry]
    damaged: frozenset[str]

    @classmethod
    def of(cls, previous: Snapshot | None, identity: str) -> "_Earlier | None":
        """If they are of this identity, and it is still known whose they are."""
        stored = previous.manifest.parts if previous else None
        if not previous or not stored or stored.fields.identity != identity:
            return None
        models = previous.models
        if len(models) != previous.manifest.summary["models"] or previous.damaged & {stored.counts, stored.problems}:
            return None
        counts = previous.group(stored.counts)["counts"].tolist()
        return cls(stored, models, counts, _parts_of(models, counts), previous.table(stored.problems), previous.damaged)


@dataclass
class PartsBuilder:
    plan: Plan
    storage: Storage
    fields: Inputs  #: of the whole models
    describer: Describer
    retry_failed: bool
    #: What it has done so far: the files that it split, their parts, and the segments that have receipts.
    split: int = 0
    count: int = 0
    receipts: set[str] = field(default_factory=set)
    _old: _Earlier | None = None
    #: By contents: how many parts a file has, and why those are not all.
    _counts: dict[Hashable, int] = field(default_factory=dict)
    _problems: dict[Hashable, Entry] = field(default_factory=dict)

    def build(self, methods: Mapping[str, StoredMethod]) -> StoredParts:
        cluster, models = self.describer.cluster, self.fields.models
        draft = LayerDraft(self.storage, parts_identity(self._kind, self.fields.layer))
        self._old = _Earlier.of(self.plan.previous, draft.identity)
        if self._old:
            self._inherit(draft, self._old)
        cluster.stage("parts", self._describe, draft)
        counts = [self._counts[content(model)] for model in models]
        self.count = sum(counts)
        parts = _parts_of(models, counts)
        inputs = cluster.stage("compact parts", Inputs.published, draft, parts, self._kind.batch_size, cluster)
        features = {}
        for name, stored in methods.items():
            if not stored.own:
                features[name] = cluster.stage(f"project parts {name}", self._project, name, stored, inputs)
        return StoredParts(self._counts_table(counts), self._problems_table(), inputs.layer, features)

    @property
    def _kind(self) -> MeshKind:
        assert isinstance(self.plan.kind, MeshKind)
        return self.plan.kind

    def _inherit(self, draft: LayerDraft, old: _Earlier) -> None:
        draft.inherit(old.stored.fields, old.parts, old.damaged)
        owners = np.arange(len(old.models)).repeat(old.counts)
        incomplete = set(owners[~draft.has(old.parts)].tolist())
        for position, (model, count) in enumerate(zip(old.models, old.counts, strict=True)):
            if position not in incomplete:
                self._counts[content(model)] = count
        for problem in old.problems:
            key = content(problem)
            has_failed = not self._counts.get(key)
            if has_failed and (problem.retry or self.retry_failed):
                self._counts.pop(key, None)
            else:
                self._problems[key] = problem

    def _take_up(self, draft: LayerDraft, receipt: Receipt) -> None:
        counts: Counter[Hashable] = Counter()
        parts = []
        for model in receipt.entries:
            parts.append(_part(model, counts[content(model)]))
            counts[content(model)] += 1
            self._problems.pop(content(model), None)
            if model.reason:
                self._problems[content(model)] = model
        draft.add(receipt.segment, Table.of(parts).keys(draft.key))
        self._counts |= counts
        self.receipts.add(receipt.segment)

    def _describe(self, draft: LayerDraft) -> None:
        for receipt in read_receipts(self.storage, draft.identity):
            self._take_up(draft, receipt)
        models = self.fields.models
        lacking = {content(model): at for at, model in enumerate(models) if content(model) not in self._counts}
        candidates = FilesToRead.of(models, np.array(list(lacking.values()), int))
        self.split = len(lacking)
        self._counts |= dict.fromkeys(lacking, 0)
        destination = Destination.of(self.storage, draft.identity, {**self._kind.fields, **PART_FIELDS})
        work = partial(_store, self.describer.source, self._kind, self.describer.allowance, destination)
        for receipts, problems in self.describer.in_batches(work, candidates, _COST):
            for receipt in receipts:
                self._take_up(draft, receipt)
            self._problems |= {content(problem): problem for problem in problems}

    def _project(self, name: str, stored: StoredMethod, inputs: Inputs) -> Layer:
        draft = LayerDraft(self.storage, fingerprint(inputs.layer.identity, stored.features.identity))
        if self._old and name in self._old.stored.features:
            draft.inherit(self._old.stored.features[name], self._old.parts, self._old.damaged)
        projection = Projection(self.plan.methods[name], Group(self.storage, stored.fitted.basis))
        return project(projection, draft, inputs, self.describer.cluster)

    def _counts_table(self, counts: list[int]) -> str:
        if self._old and counts == self._old.counts:
            return self._old.stored.counts
        return Group.write(self.storage, "parts", {"counts": np.array(counts, np.int32)}).name

    def _problems_table(self) -> str:
        problems = []
        for model in self.fields.models if self._problems else ():
            if problem := self._problems.get(content(model)):
                problems.append(Entry(model.id, model.size, "", "", model.sha256, problem.reason, problem.retry))
        if self._old and problems == self._old.problems:
            return self._old.stored.problems
        return Group.write(self.storage, "unsplit", to_columns(problems)).name
