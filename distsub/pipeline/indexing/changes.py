"""What a listing says has changed, and whether it can be believed."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from distsub.errors import BadFileError, DistsubError, PassingError
from distsub.formats.names import format_of
from distsub.pipeline.files.read import Candidate, failed
from distsub.pipeline.files.source import Listing, Source
from distsub.settings import fingerprint
from distsub.store.catalog import Entry

#: Losing this many models never needs confirming.
HARMLESS_LOSS = 20
Content = tuple[str, str]


def content(entry: Entry) -> Content:
    """Files with the same bytes in the same format share their rows."""
    return entry.sha256, format_of(entry.id)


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


def compare(
    source: Source,
    listing: Listing,
    landmarks: Mapping[str, tuple[float, ...]],
    models: Iterable[Entry],
    failures: Iterable[Entry],
    finished: Iterable[Entry],
) -> Changes:
    """Sort the listed files by their stamps alone. `finished` were read by a run that did not commit."""
    changes = Changes({entry.id: entry for entry in models})
    earlier = [{entry.id: entry for entry in entries} for entries in (finished, failures)] + [changes.known]

    def sides_unchanged(entry: Entry) -> bool:
        stamps = json.loads(entry.side_files).items()
        return all((listing.others.get(side) or source.stamp(side)) == tuple(stamped) for side, stamped in stamps)

    for name, (size, stamp) in sorted(listing.files.items()):
        now = Entry(name, size, f"{stamp}+{fingerprint(landmarks[name])}" if name in landmarks else stamp)
        if not name.isascii() and (safe := name.encode(errors="backslashreplace").decode()) != name:
            changes.record(failed(now._replace(id=safe), BadFileError("has a name that is not UTF-8; rename it")))
            continue
        for table in earlier:
            then = table.get(name)
            if (
                then
                and stamp
                and then[:3] == now[:3]
                and not then.retry
                and (not then.side_files or sides_unchanged(then))
            ):
                changes.record(then)
                break
        else:
            changes.candidates.append(Candidate(now, landmarks.get(name, ())))
    return changes


def check_links(before: Sequence[Entry], listing: Listing, source: str) -> None:
    """A linked folder whose target has gone, as when its mount is down, was not listed; that is no removal."""
    folders = tuple(f"{name}/" for name in listing.dangling)
    if cut_off := next((entry.id for entry in before if entry.id.startswith(folders)), None):
        raise PassingError(f"{source}/{cut_off} lies under a link that leads nowhere now; mend or delete the link")


def check_loss(before: Sequence[Entry], ids: set[str], digests: set[str], most: float, source: str) -> None:
    """Refuse to lose a large share of the models at once. One that was only moved is not lost."""
    lost = [entry.id for entry in before if entry.id not in ids and entry.sha256 not in digests]
    if len(lost) > HARMLESS_LOSS and len(lost) > most * len(before):
        raise DistsubError(
            f"{len(lost):,} of {len(before):,} models (such as {lost[0]}) are gone from {source}, so nothing was "
            "committed; if that is right, run again with --confirm-removals or a higher --max-loss"
        )


def counts(before: Sequence[Entry], after: Sequence[Entry]) -> dict[str, int]:
    old = {entry.id: entry.sha256 for entry in before}
    added = sum(entry.id not in old for entry in after)
    changed = sum(old.get(entry.id, entry.sha256) != entry.sha256 for entry in after)
    return {"models": len(after), "added": added, "changed": changed, "removed": len(before) - len(after) + added}
