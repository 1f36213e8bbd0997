"""What a listing says has changed, and whether it can be believed."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from distsub.errors import BadFileError, DistsubError, PassingError
from distsub.pipeline.files.read import Candidate, failed
from distsub.pipeline.files.source import Listing, Source
from distsub.settings import fingerprint
from distsub.store.catalog import Entry

#: Losing this many models needs no confirming, unless they are half of the gallery.
HARMLESS_LOSS = 20
Landmarks = Mapping[str, tuple[float, ...]]


@dataclass
class Changes:
    """Starts with the files that need no reading; each candidate joins `models` or `failures` once it is read."""

    known: Mapping[str, Entry]
    models: dict[str, Entry] = field(default_factory=dict)
    failures: dict[str, Entry] = field(default_factory=dict)
    candidates: list[Candidate] = field(default_factory=list)

    def record(self, entry: Entry) -> None:
        if not entry.reason:
            self.models[entry.id] = entry
            return
        self.failures[entry.id] = entry
        if entry.id in self.known:  # perhaps half uploaded: its last good entry stays, as stale
            self.models[entry.id] = self.known[entry.id]


def _by_id(entries: Iterable[Entry]) -> dict[str, Entry]:
    return {entry.id: entry for entry in entries}


def _is_unchanged(then: Entry, size: int, stamp: str, source: Source, listing: Listing) -> bool:
    if then.retry or then.size != size or then.stamp != stamp:
        return False
    if not then.side_files:
        return True
    for name, stamped in json.loads(then.side_files).items():
        now = listing.others.get(name) or source.stamp(name)
        if now != tuple(stamped):
            return False
    return True


def compare(
    source: Source,
    listing: Listing,
    landmarks: Landmarks,
    models: Iterable[Entry] = (),
    failures: Iterable[Entry] = (),
    finished: Iterable[Entry] = (),
) -> Changes:
    """Sort the listed files by their stamps alone. `finished` were read by a run that did not commit."""
    changes = Changes(_by_id(models))
    newest_first = (_by_id(finished), _by_id(failures), changes.known)
    for name, (size, listed_stamp) in sorted(listing.files.items()):
        stamp = listed_stamp
        if name in landmarks:
            stamp += f"+{fingerprint(landmarks[name])}"
        printable = name.encode(errors="backslashreplace").decode()
        if printable != name:
            error = BadFileError("has a name that is not UTF-8; rename it")
            changes.record(failed(Entry(printable, size, stamp), error))
            continue
        for entries in newest_first:
            then = entries.get(name)
            if then and listed_stamp and _is_unchanged(then, size, stamp, source, listing):
                changes.record(then)
                break
        else:
            changes.candidates.append(Candidate(Entry(name, size, stamp), landmarks.get(name, ())))
    return changes


def check_links(before: Sequence[Entry], listing: Listing, source: str) -> None:
    """A linked folder whose target has gone, as when its mount is down, was not listed; that is no removal."""
    folders = tuple(f"{name}/" for name in listing.dangling)
    for entry in before:
        if entry.id.startswith(folders):
            raise PassingError(f"{source}/{entry.id} lies under a link that leads nowhere now; mend or delete the link")


def _is_harmless(lost: int, models: int) -> bool:
    if lost == 1:
        return models > 1
    return lost <= HARMLESS_LOSS and 2 * lost < models


def check_loss(lost: int, models: int, most: float, fate: str) -> None:
    """Refuse to lose a large share of the models at once."""
    if lost > most * models and not _is_harmless(lost, models):
        raise DistsubError(
            f"{lost:,} of {models:,} models {fate}, so nothing was committed; if that is right, run again with "
            "--confirm-removals or a higher --max-loss"
        )


def lost_models(before: Sequence[Entry], failed_before: Sequence[Entry], changes: Changes) -> list[str]:
    """Those that are gone or newly stale. One that was only moved is not lost, nor is one that is yet to be read."""
    stale_before = {entry.id for entry in failed_before}
    newly_failed = changes.failures.keys() - stale_before
    present = changes.models.keys() - newly_failed
    present.update(candidate.entry.id for candidate in changes.candidates if candidate.entry.id not in changes.failures)
    absent = [entry for entry in before if entry.id not in present]
    if not absent:
        return []
    digests = {entry.sha256 for entry in changes.models.values() if entry.id not in changes.failures}
    return [entry.id for entry in absent if entry.sha256 not in digests]


def counts(before: Sequence[Entry], after: Sequence[Entry]) -> dict[str, int]:
    old = {entry.id: entry.sha256 for entry in before}
    kept = [entry for entry in after if entry.id in old]
    changed = sum(old[entry.id] != entry.sha256 for entry in kept)
    return {"models": len(after), "added": len(after) - len(kept), "changed": changed, "removed": len(old) - len(kept)}
