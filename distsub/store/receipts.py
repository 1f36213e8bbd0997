"""Receipts of finished batches, by which a run picks up the work of one that died."""

import json
from dataclasses import dataclass

from distsub.store.catalog import Entry
from distsub.store.storage import Storage

PENDING = "pending"


@dataclass(frozen=True)
class Receipt:
    segment: str
    entries: list[Entry]  #: one for each row of the segment

    def write(self, storage: Storage, identity: str) -> None:
        storage.put(f"{PENDING}/{self.segment}.{identity}.json", json.dumps(self.entries).encode())


def read_receipts(storage: Storage, identity: str) -> list[Receipt]:
    """The receipts that were written under this identity."""
    receipts = []
    for name in storage.children(PENDING):
        if not name.endswith(f".{identity}.json"):
            continue
        text = storage.get(f"{PENDING}/{name}")
        if text:  # another run may have dropped it since it was listed
            entries = [Entry(*entry) for entry in json.loads(text)]
            receipts.append(Receipt(_segment_of(name), entries))
    return receipts


def drop_receipts(storage: Storage, segments: set[str]) -> None:
    for name in storage.children(PENDING):
        if _segment_of(name) in segments:
            storage.remove(f"{PENDING}/{name}")


def _segment_of(name: str) -> str:
    return name.partition(".")[0]
