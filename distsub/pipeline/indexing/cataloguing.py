"""From a listing to the next version's catalogue, by reading the files that have changed."""

from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from distsub.arrays import Arrays
from distsub.errors import DistsubError
from distsub.pipeline.files.listing import Listing
from distsub.pipeline.indexing.changes import Changes, Landmarks
from distsub.pipeline.indexing.describe import Describer, Destination
from distsub.pipeline.indexing.layers import LayerDraft
from distsub.pipeline.indexing.losses import check_loss
from distsub.pipeline.indexing.recipe import IndexOptions, Plan
from distsub.store.catalog import Entry
from distsub.store.receipts import read_receipts
from distsub.store.table import Table


class Catalogue(NamedTuple):
    models: Table
    failures: list[Entry]
    counts: dict[str, int]
    receipts: set[str]  #: the segments whose receipts were taken up or written


@dataclass
class Cataloguer:
    """It adds a row to the draft for each model that lacks one."""

    plan: Plan
    options: IndexOptions
    listing: Listing
    describer: Describer
    draft: LayerDraft
    _receipts: set[str] = field(default_factory=set)

    def catalogue(self, landmarks: Landmarks, template: Arrays) -> Catalogue:
        draft, previous = self.draft, self.plan.previous
        before = self.plan.earlier_models
        changes = Changes(self.describer.source, self.listing, landmarks, before, usable=draft.has(before))
        if previous and draft.base and not self.options.retry_failed:
            changes.take_up(previous.failures)
        self._settle_known(changes)
        if draft.base and not self.options.repair:  # before the long stage, if moved files have been found by then
            self._check_loss(changes)
        described = self._describe(changes, template)
        self._check_any_read(changes)
        self._check_loss(changes)
        counts = changes.counts() | {"described": described}
        return Catalogue(changes.catalogue(draft.storage), sorted(changes.failures.values()), counts, self._receipts)

    def _settle_known(self, changes: Changes) -> None:
        """Files whose contents the index has already: those of a run that died, and touched, moved or copied ones."""
        draft = self.draft
        sizes = set()
        for receipt in read_receipts(draft.storage, draft.identity):
            self._receipts.add(draft.take_up(receipt))
            changes.take_up(receipt.entries)
            sizes |= {entry.size for entry in receipt.entries}
        if not len(changes.unread()):
            return
        known_sizes = np.fromiter(sizes, np.int64)
        if draft.base:
            known_sizes = np.union1d(known_sizes, changes.before.column("size"))
        for batch in self.describer.read(None, changes.unread(known_sizes)):
            hashed = [entry for entry, _ in batch]
            for entry, is_known in zip(hashed, draft.has(Table.of(hashed)), strict=True):
                if entry.reason or is_known:
                    changes.record(entry)

    def _describe(self, changes: Changes, template: Arrays) -> int:
        """All files that are still unread. Gives their number."""
        kind, draft = self.plan.kind, self.draft
        candidates = changes.unread()
        destination = Destination.of(draft.storage, draft.identity, kind.fields)
        describe = partial(kind.describe, template=template)
        for receipt, failures in self.describer.store(describe, candidates, destination):
            for entry in chain(receipt.entries if receipt else (), failures):
                changes.record(entry)
            if receipt:
                self._receipts.add(draft.take_up(receipt))
        return len(candidates)

    def _check_any_read(self, changes: Changes) -> None:
        if changes.failures and not changes.model_count and not self.plan.may_empty(self.options):
            first = min(changes.failures.values())
            files = f"{len(changes.failures):,} files in {self.describer.source.url}"
            raise DistsubError(f"none of the {files} can be read; {first.id} {first.reason}")

    def _check_loss(self, changes: Changes) -> None:
        if self.plan.previous and not self.options.confirm_removals:
            check_loss(self.plan.previous, changes, self.listing, self.describer.source.url, self.options.max_loss)
