"""Removing old versions, and the data that no version needs."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from distsub.errors import DamagedIndexError, DistsubError, PassingError
from distsub.locations import Location
from distsub.results.indexing import Pruned
from distsub.store import leases
from distsub.store.layout import DATA, NAME, SCRATCH, VERSIONS, named_at
from distsub.store.manifest import Manifest
from distsub.store.receipts import drop_receipts, pending_segments, torn_receipts
from distsub.store.storage import Storage
from distsub.store.versions import check_latest_remains, existing_index, manifest_key, read_manifest, version_numbers

#: By so much, the clock of a worker that named a group may be ahead of the clock that dated a version.
_CLOCK_SKEW_SECONDS = 3600


@dataclass(frozen=True)
class _Version:
    number: int
    #: When the next version that can be read was committed.
    replaced_at: float
    #: None if that cannot be told.
    groups: frozenset[str] | None = None
    #: Why it cannot be read here, though it may be whole. A damaged manifest is of no use anywhere, and has none.
    obstacle: str = ""


@dataclass(frozen=True)
class _Retention:
    keep: int
    grace_seconds: float

    def is_past(self, moment: float) -> bool:
        """With no grace even a time from a clock that is ahead, since an erasure must leave nothing."""
        return max(time.time() - moment, 0) >= self.grace_seconds

    def expired(self, newest_first: list[_Version]) -> list[int]:
        """Versions that cannot be read do not count towards those to keep."""
        expired = []
        readable = 0
        for version in newest_first:
            if readable >= self.keep and not version.obstacle and self.is_past(version.replaced_at):
                expired.append(version.number)
            if version.groups is not None:
                readable += 1
        return sorted(expired)


def _groups_of(storage: Storage, manifest: Manifest) -> frozenset[str]:
    if not manifest.unknown_keys:
        return frozenset(manifest.groups())
    text = storage.get(manifest_key(manifest.version)) or b""
    return frozenset(NAME.findall(text.decode()))  # an unknown key may name one too


def _newest_first(storage: Storage) -> list[_Version]:
    """Raises if the latest cannot be read."""
    versions: list[_Version] = []
    replaced_at = math.inf
    for number in reversed(version_numbers(storage)):
        try:
            manifest = read_manifest(storage, number)
        except DistsubError as error:
            if not versions or isinstance(error, PassingError):
                raise
            obstacle = "" if isinstance(error, DamagedIndexError) else str(error)
            versions.append(_Version(number, replaced_at, obstacle=obstacle))
            continue
        versions.append(_Version(number, replaced_at, _groups_of(storage, manifest)))
        replaced_at = datetime.fromisoformat(manifest.created).timestamp()
    return versions


def _unneeded(storage: Storage, kept: list[_Version]) -> set[str]:
    """A version that cannot be read may need any group that was written before it was replaced."""
    needed = {name for version in kept for name in version.groups or ()}
    unsure_until = max((each.replaced_at + _CLOCK_SKEW_SECONDS for each in kept if each.groups is None), default=0)
    stored = filter(NAME.fullmatch, storage.children(DATA))
    return {name for name in stored if name not in needed and named_at(name) > unsure_until}


def _abandoned_scratch(storage: Storage, retention: _Retention) -> Iterator[str]:
    """A job's working files are as old as the last run that took them up, which left a dated name among them."""
    for job in storage.children(SCRATCH):
        names = filter(NAME.fullmatch, storage.children(f"{SCRATCH}/{job}"))
        if retention.is_past(max(map(named_at, names), default=0)):
            yield f"{SCRATCH}/{job}"


def _make_room(storage: Storage, retention: _Retention) -> list[int]:
    """If a disk cannot take even an empty lease, remove the expired manifests. Unlike groups, they need none."""
    if not storage.folder:
        return []
    with suppress(DistsubError), leases.Lease.held(storage, "pruner"):
        return []
    if leases.anyone_is(storage, "writer"):
        return []
    expired = retention.expired(_newest_first(storage))
    for version in expired:
        storage.remove(manifest_key(version))
    return expired


def check_retention(grace_hours: float = 0, keep: int = 1) -> None:
    if keep < 1 or not grace_hours >= 0:
        raise DistsubError("--keep is at least 1, and --grace-hours cannot be negative")


def prune(index: Location, grace_hours: float, keep: int) -> Pruned:
    check_retention(grace_hours, keep)
    storage = existing_index(index)
    retention = _Retention(keep, 3600 * grace_hours)
    check_latest_remains(storage)
    removed_for_room = _make_room(storage, retention)
    with leases.Lease.held(storage, "pruner") as lease:
        if leases.anyone_is(storage, "writer"):
            return Pruned(versions=removed_for_room, groups=0, busy=True)
        versions = _newest_first(storage)
        expired = retention.expired(versions)
        kept = [version for version in versions if version.number not in expired]
        groups = {name for name in _unneeded(storage, kept) if retention.is_past(named_at(name))}
        old_receipts = {name for name in pending_segments(storage) if retention.is_past(named_at(name))}
        # References go first, so that a crash leaves orphans and never a version with holes.
        drop_receipts(storage, old_receipts | torn_receipts(storage))
        keys = [manifest_key(version) for version in expired]
        keys += [f"{VERSIONS}/{name}" for name in storage.children(VERSIONS) if "#" in name]  # torn writes
        keys += _abandoned_scratch(storage, retention)
        keys += [f"{DATA}/{name}" for name in groups]
        for key in keys:
            lease.check()
            storage.remove(key)
    result = Pruned(versions=sorted(removed_for_room + expired), groups=len(groups), busy=False)
    if unreadable := [version for version in reversed(kept) if version.obstacle]:
        result["unreadable"] = [{"version": each.number, "error": each.obstacle} for each in unreadable]
    return result
