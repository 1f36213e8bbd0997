"""Files become fields, a batch to a task. Workers read the source and write the index themselves."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from distsub.arrays import Arrays, spans
from distsub.errors import BadFileError, UnavailableFileError
from distsub.kinds.base import Kind
from distsub.pipeline.files.read import Candidate, Reader, failed
from distsub.pipeline.indexing.changes import Changes, content
from distsub.runtime.cluster import Cluster
from distsub.runtime.sandbox import Allowance, run_each
from distsub.settings import fingerprint
from distsub.store.catalog import Entry
from distsub.store.groups import Group
from distsub.store.receipts import Receipt
from distsub.store.storage import Storage

_SECONDS_A_BYTE = 3e-8


def fields_identity(kind: Kind, template: Arrays) -> str:
    hashes = {name: hashlib.sha256(values.tobytes()).hexdigest() for name, values in template.items()}
    return fingerprint(kind.name, kind.revision, kind.values, hashes)


def stacked(rows: Sequence[Arrays]) -> Arrays:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


@dataclass(frozen=True)
class Describer:
    reader: Reader
    allowance: Allowance
    storage: Storage

    def read(self, batch: Sequence[Candidate]) -> list[tuple[Entry, Arrays]]:
        outcomes = run_each(self.reader, batch, self.allowance)
        if any(isinstance(each, UnavailableFileError) for each in outcomes):
            self.reader.source.check_present()
        return [
            (failed(candidate.entry, outcome), {}) if isinstance(outcome, BadFileError) else outcome
            for candidate, outcome in zip(batch, outcomes, strict=True)
        ]

    def store(self, batch: Sequence[Candidate]) -> tuple[Receipt | None, list[Entry]]:
        """The receipt for a new segment of the readable files, and the failures."""
        outcomes, kind = self.read(batch), self.reader.kind
        good = [(entry, fields) for entry, fields in outcomes if not entry.reason]
        receipt = None
        if good:
            dimensions = {name: ("model", *field.dimensions) for name, field in kind.fields.items()}
            segment = Group.write(self.storage, "fields", stacked([fields for _, fields in good]), dimensions)
            receipt = Receipt(segment.name, [entry for entry, _ in good])
            receipt.write(self.storage, fields_identity(kind, self.reader.template or {}))
        return receipt, [entry for entry, _ in outcomes if entry.reason]

    def with_template(self, template: Arrays | None) -> "Describer":
        return replace(self, reader=replace(self.reader, template=template))

    def batches(self, candidates: Sequence[Candidate], cluster: Cluster) -> tuple[list[Sequence[Candidate]], float]:
        """Batches of at most the kind's size and of similar work, and the seconds that all should take."""
        kind = self.reader.kind
        costs = np.array([kind.file_seconds + _SECONDS_A_BYTE * each.entry.size for each in candidates])
        costs = costs / 20 if self.reader.template is None else costs
        shares = cluster.width * (1 if costs.sum() < 8 else 4) if costs.sum() > 0.5 else 1
        ends = np.searchsorted(np.cumsum(costs), costs.sum() * np.arange(1, shares) / shares).tolist()
        parts = [candidates[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True)]
        even = [(part, -(-len(part) // -(-len(part) // kind.batch_size))) for part in parts if part]
        return [part[span] for part, size in even for span in spans(len(part), size)], float(costs.sum())


def recognise(describer: Describer, changes: Changes, known: Collection[Entry], cluster: Cluster) -> None:
    """Settle the candidates whose contents the index already has: touched, renamed or copied files."""
    sizes, contents = {entry.size for entry in known}, set(map(content, known))
    hashing = describer.with_template(None)
    same_size = [each for each in changes.candidates if each.entry.size in sizes]
    settled = set()
    for _, batch in cluster.map(hashing.read, *hashing.batches(same_size, cluster)) if same_size else ():
        for entry, _ in batch:
            if entry.reason or content(entry) in contents:
                changes.record(entry)
                settled.add(entry.id)
    changes.candidates = [each for each in changes.candidates if each.entry.id not in settled]


def describe(describer: Describer, changes: Changes, cluster: Cluster) -> list[Receipt]:
    receipts = []
    batches = (
        cluster.gather(describer.store, *describer.batches(changes.candidates, cluster)) if changes.candidates else []
    )
    for receipt, failures in batches:
        receipts += [receipt] if receipt else []
        for entry in (*(receipt.entries if receipt else ()), *failures):
            changes.record(entry)
    return receipts
