"""Receipts of finished batches, by which a run picks up the work of one that died."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from distsub.arrays import spans
from distsub.store.catalog import Entry
from distsub.store.checking import faults_of
from distsub.store.groups import Group
from distsub.store.layout import DATA, NAME, PENDING
from distsub.store.storage import Storage

_RECEIPTS_AT_ONCE = 64


@dataclass(frozen=True)
class Receipt:
    segment: str
    entries: list[Entry]  #: one for each row of the segment

    def write(self, storage: Storage, identity: str) -> None:
        text = json.dumps(self.entries).encode()
        storage.put(f"{PENDING}/{self.segment}.{_checksum(text)}.{identity}.json", text)


def _checksum(text: bytes) -> str:
    return f"{zlib.crc32(text):08x}"


def _segment_of(name: str) -> str:
    return name.partition(".")[0]


def _read(storage: Storage, name: str) -> Receipt | None:
    """None if it is torn, or if another run has dropped it since it was listed."""
    text = storage.get(f"{PENDING}/{name}")
    if not text or f".{_checksum(text)}." not in name:
        return None
    return Receipt(_segment_of(name), [Entry(*entry) for entry in json.loads(text)])


def read_receipts(storage: Storage, identity: str) -> Iterator[Receipt]:
    """Those written under this identity. One that is torn, or whose segment is damaged, is dropped instead."""
    names = [name for name in storage.children(PENDING) if name.endswith(f".{identity}.json")]
    if not names:
        return
    stored = set(storage.children(DATA))
    useless = set(map(_segment_of, names))
    for span in spans(len(names), _RECEIPTS_AT_ONCE):
        receipts = [_read(storage, name) for name in names[span]]
        whole = [receipt for receipt in receipts if receipt and receipt.segment in stored]
        faults = faults_of([Group(storage, each.segment, len(each.entries)) for each in whole], decode=False)
        sound = [receipt for receipt in whole if receipt.segment not in faults]
        useless -= {receipt.segment for receipt in sound}
        yield from sound
    drop_receipts(storage, useless)


def pending_segments(storage: Storage) -> set[str]:
    """The segments that have a receipt, of any identity."""
    return set(filter(NAME.fullmatch, map(_segment_of, storage.children(PENDING))))


def torn_receipts(storage: Storage) -> set[str]:
    """The segments whose receipts are of no use to any run."""
    names = [name for name in storage.children(PENDING) if name.endswith(".json")]
    return {_segment_of(name) for name in names if not _read(storage, name)}


def drop_receipts(storage: Storage, segments: set[str]) -> None:
    for name in storage.children(PENDING):
        if _segment_of(name) in segments:
            storage.remove(f"{PENDING}/{name}")
