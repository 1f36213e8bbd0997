"""Looking after an index: restoring an old version, and pruning."""

from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

from distsub.errors import DistsubError
from distsub.locations import Location
from distsub.results.indexing import Pruned
from distsub.store import leases
from distsub.store.groups import DATA, age
from distsub.store.inspection import version_info
from distsub.store.manifest import Manifest
from distsub.store.receipts import drop_receipts
from distsub.store.versions import VERSIONS, Snapshot, commit, manifest_key, read_manifest, version_numbers


def restore(index: Location, version: int) -> Snapshot:
    storage = Snapshot.open(index, version).storage
    with leases.writing(storage):
        latest = version_numbers(storage)[-1]
        wanted = read_manifest(storage, version)
        counts = wanted.summary | {"added": 0, "changed": 0, "removed": 0, "described": 0, "restored": version}
        return commit(storage, replace(wanted, summary=counts), latest)


def _replaced_long_ago(manifests: list[Manifest], keep: int, grace_seconds: float) -> list[int]:
    now = datetime.now(UTC)
    successions = list(pairwise(manifests))[: max(len(manifests) - keep, 0)]
    return [
        manifest.version
        for manifest, successor in successions
        if (now - datetime.fromisoformat(successor.created)).total_seconds() >= grace_seconds
    ]


def prune(index: Location, grace_hours: float, keep: int) -> Pruned:
    if keep < 1 or grace_hours < 0:
        raise DistsubError("prune keeps at least one version, and its grace period cannot be negative")
    storage = Snapshot.open(index).storage
    grace_seconds = 3600 * grace_hours
    with leases.Lease.held(storage, "pruner") as lease:
        if leases.anyone_is(storage, "writer"):
            return {"versions": [], "groups": 0, "busy": True}
        versions = version_numbers(storage)
        unreadable = [version for version in versions[:-1] if "error" in version_info(storage, version)]
        manifests = [read_manifest(storage, version) for version in versions if version not in unreadable]
        old = unreadable + _replaced_long_ago(manifests, keep, grace_seconds)
        needed = {name for manifest in manifests if manifest.version not in old for name in manifest.groups()}
        orphans = [name for name in storage.children(DATA) if name[0].isdigit() and name not in needed]
        unneeded = {name for name in orphans if age(name) >= grace_seconds}
        # References go first, so that a crash leaves orphans and never a version with holes.
        drop_receipts(storage, unneeded)
        keys = [manifest_key(version) for version in old]
        keys += [f"{VERSIONS}/{name}" for name in storage.children(VERSIONS) if "#" in name]  # torn writes
        keys += [f"{DATA}/{name}" for name in unneeded]
        for key in keys:
            lease.check()
            storage.remove(key)
    return {"versions": old, "groups": len(unneeded), "busy": False}
