"""Looking after an index: its report, verification, restoring and pruning."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain, pairwise

from distsub.arrays import spans
from distsub.errors import DamagedIndexError, DistsubError, PassingError
from distsub.locations import Location
from distsub.settings import Json
from distsub.store import leases
from distsub.store.groups import DATA, Group, age
from distsub.store.receipts import drop_receipts
from distsub.store.storage import Storage
from distsub.store.versions import VERSIONS, Snapshot, commit, manifest_key, read_manifest, version_numbers


def summary(snapshot: Snapshot) -> Json:
    """What `index` prints, and `info` starts with."""
    manifest = snapshot.manifest
    known = set(snapshot.ids.tolist()) if snapshot.failures else set()
    failed = [{"id": each.id, "reason": each.reason, "stale": each.id in known} for each in snapshot.failures]
    return {"version": manifest.version, **manifest.summary, "failed": failed}


def _faults(group: Group) -> list[str]:
    faults = []
    try:
        for name in group:
            array = group.array(name)
            for span in spans(array.shape[0], array.chunks[0]):
                try:
                    group.read(name, span)
                except DamagedIndexError as error:
                    faults.append(str(error))
    except DamagedIndexError as error:
        faults.append(str(error))
    return faults


def info(index: Location, at: int | None = None, verify: bool = False) -> Json:
    """Describe an index. With `verify`, read every chunk of the version and raise if any is damaged."""
    snapshot = Snapshot.open(index, at)
    manifest = snapshot.manifest
    with ThreadPoolExecutor(8) as pool:
        if verify and (faults := list(chain(*pool.map(_faults, map(snapshot.group, manifest.groups()))))):
            raise DamagedIndexError("\n".join(faults))
        versions = list(pool.map(partial(_version_line, snapshot.storage), version_numbers(snapshot.storage)))
    methods = {
        name: {"settings": method.fitted.settings, "fitted_on": method.fitted.trained_on}
        for name, method in manifest.methods.items()
    }
    return summary(snapshot) | {
        **asdict(manifest.recipe),
        "created": manifest.created,
        "settings": manifest.description.settings,
        "methods": methods,
        "versions": versions,
        "verified": verify,
    }


def _version_line(storage: Storage, version: int) -> Json:
    try:
        manifest = read_manifest(storage, version)
    except PassingError:
        raise
    except DistsubError as error:  # damaged, or pruned this moment: the version asked for is still whole
        return {"version": version, "error": str(error)}
    counts = {key: manifest.summary[key] for key in ("models", "added", "changed", "removed")}
    return {"version": version, "created": manifest.created, **counts}


def restore(index: Location, version: int) -> Json:
    """Make an earlier version the latest again, as a new version. Nothing is lost."""
    storage = Snapshot.open(index, version).storage
    with leases.writing(storage):
        latest, wanted = version_numbers(storage)[-1], read_manifest(storage, version)
        counts = wanted.summary | {"added": 0, "changed": 0, "removed": 0, "described": 0, "restored": version}
        return summary(commit(storage, replace(wanted, summary=counts), latest))


def prune(index: Location, grace_hours: float = 168, keep: int = 1) -> Json:
    """Remove versions that were replaced, and orphans that were written, more than the grace period ago.

    The last `keep` versions always stay. While a run is writing, nothing is removed and `busy` is true.
    """
    if keep < 1 or grace_hours < 0:
        raise DistsubError("prune keeps at least one version, and its grace period cannot be negative")
    storage, grace = Snapshot.open(index).storage, 3600 * grace_hours
    with leases.Lease.held(storage, "pruner") as lease:
        if leases.anyone_is(storage, "writer"):
            return {"versions": [], "groups": 0, "busy": True}
        *earlier, latest = version_numbers(storage)
        readable = {each["version"] for each in map(partial(_version_line, storage), earlier) if "error" not in each}
        manifests = [read_manifest(storage, version) for version in (*sorted(readable), latest)]
        now = datetime.now(UTC)
        old = [version for version in earlier if version not in readable] + [
            manifest.version
            for manifest, successor in pairwise(manifests[: max(len(manifests) - keep + 1, 0)])
            if (now - datetime.fromisoformat(successor.created)).total_seconds() >= grace
        ]
        needed = {name for manifest in manifests if manifest.version not in old for name in manifest.groups()}
        names = [name for name in storage.children(DATA) if name[0].isdigit() and name not in needed]
        unneeded = {name for name in names if age(name) >= grace}
        # References go first, so that a crash leaves orphans and never a version with holes.
        drop_receipts(storage, unneeded)
        torn = [f"{VERSIONS}/{name}" for name in storage.children(VERSIONS) if "#" in name]
        for key in (*map(manifest_key, old), *torn, *(f"{DATA}/{name}" for name in unneeded)):
            lease.check()
            storage.remove(key)
    return {"versions": old, "groups": len(unneeded), "busy": False}
