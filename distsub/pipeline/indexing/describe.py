"""Files become fields, a batch to a task. Workers read the source and write the index themselves."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from distsub.arrays import Array, Arrays, split_evenly, stacked
from distsub.errors import BadFileError, DistsubError, UnavailableFileError
from distsub.kinds.base import Field, Kind
from distsub.pipeline.files.read import Describe, FilesToRead, FileToRead, Reader, failed
from distsub.pipeline.files.source import Source
from distsub.runtime.cluster import Cluster
from distsub.runtime.sandbox import Allowance, run_each
from distsub.settings import fingerprint
from distsub.store.catalog import Entry
from distsub.store.groups import Group
from distsub.store.receipts import Receipt
from distsub.store.storage import Storage

Result = TypeVar("Result")
_SECONDS_A_BYTE = 3e-8
#: Of the time that describing a file takes.
_HASHING_SHARE = 0.05
#: Work under these core-seconds is one part, or one part a worker. More is cut finer, so that none waits long.
_ONE_PART_SECONDS = 0.5
_FEW_PARTS_SECONDS = 8.0
_PARTS_A_WORKER = 4


def fields_identity(kind: Kind, template: Arrays) -> str:
    hashes = {name: hashlib.sha256(values.tobytes()).hexdigest() for name, values in template.items()}
    return fingerprint(kind.name, kind.revision, kind.values, hashes)


class Destination(NamedTuple):
    """The layer that described files go to."""

    storage: Storage
    identity: str
    dimensions: Mapping[str, tuple[str, ...]]

    @classmethod
    def of(cls, storage: Storage, identity: str, fields: Mapping[str, Field]) -> "Destination":
        return cls(storage, identity, {name: ("model", *field.dimensions) for name, field in fields.items()})


def _equal_parts(costs: Array, workers: int) -> list[range]:
    total = costs.sum()
    if total <= _ONE_PART_SECONDS:
        return [range(len(costs))]
    parts = workers if total < _FEW_PARTS_SECONDS else workers * _PARTS_A_WORKER
    cuts = np.searchsorted(np.cumsum(costs), total * np.arange(1, parts) / parts).tolist()
    return [range(start, end) for start, end in pairwise([0, *cuts, len(costs)])]


def _read(reader: Reader, allowance: Allowance, batch: Sequence[FileToRead]) -> list[tuple[Entry, Arrays]]:
    outcomes = run_each(reader, batch, allowance)
    if any(isinstance(each, UnavailableFileError) for each in outcomes):
        reader.source.check_present()
    described = []
    for candidate, outcome in zip(batch, outcomes, strict=True):
        if isinstance(outcome, BadFileError):
            outcome = (failed(candidate.entry, outcome), {})
        described.append(outcome)
    return described


def _check_shapes(described: Sequence[tuple[Entry, Arrays]]) -> None:
    """Only a plug-in can get this wrong."""
    first, wanted = described[0]
    for entry, fields in described:
        for name, values in fields.items():
            if values.shape != wanted[name].shape:
                raise DistsubError(
                    f"a plug-in must give all files one shape of array, but {first.id} got {wanted[name].shape} and "
                    f"{entry.id} got {values.shape}"
                )


def _store(
    reader: Reader, allowance: Allowance, destination: Destination, batch: Sequence[FileToRead]
) -> tuple[Receipt | None, list[Entry]]:
    """The receipt for a new segment of the readable files, and the failures."""
    outcomes = _read(reader, allowance, batch)
    failures = [entry for entry, _ in outcomes if entry.reason]
    described = [(entry, fields) for entry, fields in outcomes if not entry.reason]
    if not described:
        return None, failures
    _check_shapes(described)
    entries, rows = zip(*described, strict=True)
    segment = Group.write(destination.storage, "fields", stacked(rows), destination.dimensions)
    receipt = Receipt(segment.name, list(entries))
    receipt.write(destination.storage, destination.identity)
    return receipt, failures


@dataclass(frozen=True)
class Describer:
    """Runs a function on files of one source, on the cluster and in the sandbox."""

    source: Source
    kind: Kind
    allowance: Allowance
    cluster: Cluster

    def in_batches(
        self, work: Callable[[Sequence[FileToRead]], Result], candidates: FilesToRead, share: float = 1.0
    ) -> Iterator[Result]:
        """The work's result for each batch, as it finishes. A file takes this share of the time of describing it."""
        if not len(candidates):
            return
        costs = share * (self.kind.file_seconds + _SECONDS_A_BYTE * candidates.sizes)
        parts = _equal_parts(costs, self.cluster.width)
        ranges = [batch for part in parts for batch in split_evenly(part, at_most=self.kind.batch_size)]
        batches = (candidates.take(slice(batch[0], batch[-1] + 1)) for batch in ranges)
        for _, result in self.cluster.map(work, batches, float(costs.sum()), len(ranges)):
            yield result

    def read(self, describe: Describe | None, candidates: FilesToRead) -> Iterator[list[tuple[Entry, Arrays]]]:
        """Each file's entry and fields, a batch at a time. With no function, files are only hashed."""
        work = partial(_read, Reader(self.source, self.kind, describe), self.allowance)
        return self.in_batches(work, candidates, 1.0 if describe else _HASHING_SHARE)

    def store(
        self, describe: Describe, candidates: FilesToRead, destination: Destination
    ) -> Iterator[tuple[Receipt | None, list[Entry]]]:
        """For each batch, the receipt of its new segment and the files that failed."""
        work = partial(_store, Reader(self.source, self.kind, describe), self.allowance, destination)
        return self.in_batches(work, candidates)
