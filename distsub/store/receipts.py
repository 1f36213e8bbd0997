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
    receipts = []
    for name in storage.children(PENDING):
        if name.endswith(f".{identity}.json") and (text := storage.get(f"{PENDING}/{name}")):
            receipts.append(Receipt(name.partition(".")[0], [Entry(*entry) for entry in json.loads(text)]))
    return receipts


def drop_receipts(storage: Storage, segments: set[str]) -> None:
    for name in storage.children(PENDING):
        if name.partition(".")[0] in segments:
            storage.remove(f"{PENDING}/{name}")
