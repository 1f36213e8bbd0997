"""An index over time: what changed between versions, when it was last brought up to date, and going back."""

import posixpath
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from distsub.errors import DamagedIndexError, DistsubError, PassingError
from distsub.formats.names import format_of
from distsub.locations import Location
from distsub.results.indexing import ChangedIds, Move
from distsub.store import leases
from distsub.store.storage import Storage
from distsub.store.versions import Snapshot, commit, latest_number, read_manifest, version_numbers


def last_run(storage: Storage) -> str | None:
    """When `index` last committed. A restored version carries that time on, since its own is not that of a run."""
    for version in reversed(version_numbers(storage)):
        try:
            manifest = read_manifest(storage, version)
        except PassingError:
            raise
        except DistsubError:  # no run counts as successful whose version cannot be read
            continue
        if "restored" not in manifest.summary:
            return manifest.created
        if manifest.summary.get("last_run"):
            return str(manifest.summary["last_run"])
    return None


def restore(index: Location, version: int) -> Snapshot:
    storage = Snapshot.open(index, version).storage
    with leases.writing(storage):
        latest = latest_number(storage)
        wanted = read_manifest(storage, version)
        wanted.check_understood(storage.url)
        summary = wanted.summary | {"added": 0, "changed": 0, "removed": 0, "described": 0}
        summary |= {"restored": version, "last_run": last_run(storage)}
        summary.pop("repaired", None)
        return commit(storage, replace(wanted, summary=summary), latest)


def _digests(snapshot: Snapshot) -> dict[str, str]:
    """By id, in the order of the ids."""
    digests = snapshot.models.column("sha256")
    return dict(zip(snapshot.ids.tolist(), digests.tolist(), strict=True))


def _earlier_digests(storage: Storage, version: int) -> dict[str, str]:
    if not version:
        return {}
    try:
        return _digests(Snapshot(storage, read_manifest(storage, version)))
    except DamagedIndexError:  # a repair makes a new version, and would not mend this one
        raise DistsubError(f"version {version} of {storage.url} is damaged; give another to --since, or 0") from None


def _take_moves(gone: dict[str, str], new: dict[str, str], likeness: Callable[[str], str]) -> list[Move]:
    """Pair the ids that have the same digest and are alike, and take them out of both."""
    origins = defaultdict(list)
    for name, digest in reversed(gone.items()):
        origins[digest, likeness(name)].append(name)
    moves: list[Move] = []
    for name, digest in list(new.items()):
        if candidates := origins.get((digest, likeness(name))):
            origin = candidates.pop()
            moves.append({"from": origin, "to": name})
            del gone[origin], new[name]
    return moves


def _between(before: dict[str, str], after: dict[str, str], since: int) -> ChangedIds:
    gone = {name: digest for name, digest in before.items() if name not in after}
    new = {name: digest for name, digest in after.items() if name not in before}
    changed = [name for name, digest in after.items() if before.get(name, digest) != digest]
    # Among copies of one file, those that kept their file names are paired first.
    moved = _take_moves(gone, new, posixpath.basename) + _take_moves(gone, new, format_of)
    moved.sort(key=lambda move: move["from"])
    return ChangedIds(since=since, added=list(new), changed=changed, moved=moved, removed=list(gone))


def changes_since(snapshot: Snapshot, since: int | None) -> ChangedIds:
    """From that version to this one; by default from the one before. Version 0 is the empty index."""
    manifest = snapshot.manifest
    if manifest.recipe.kind != "shape":
        raise DistsubError(f"{snapshot.storage.url} holds {manifest.recipe.kind}s, and --changes is for shapes")
    if since is None:
        since = manifest.version - 1
    if not 0 <= since <= manifest.version:
        raise DistsubError(f"--since must be a version from 0 to {manifest.version}")
    return _between(_earlier_digests(snapshot.storage, since), _digests(snapshot), since)
