"""What `info` reports: a version's summary, the other versions, and any damage."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from itertools import chain
from typing import cast

from distsub.arrays import spans
from distsub.errors import DamagedIndexError, DistsubError, PassingError
from distsub.results import Problem
from distsub.results.indexing import Failure, IndexInfo, IndexSummary, MethodInfo, VersionInfo
from distsub.store import coverage
from distsub.store.groups import Group
from distsub.store.storage import Storage
from distsub.store.versions import Snapshot, read_manifest, version_numbers

_THREADS = 8


def summary(snapshot: Snapshot) -> IndexSummary:
    manifest = snapshot.manifest
    known = set(snapshot.ids.tolist()) if snapshot.failures else set()
    failed = [Failure(id=each.id, reason=each.reason, stale=each.id in known) for each in snapshot.failures]
    result = cast(IndexSummary, {"version": manifest.version, **manifest.summary, "failed": failed})
    for name, method in manifest.methods.items():
        if method.own:
            problems = [Problem(id=each.id, reason=each.reason) for each in coverage.missing(snapshot, method)]
            result.setdefault("missing", {})[name] = problems
    return result


def _array_faults(group: Group, name: str) -> list[str]:
    faults = []
    array = group.array(name)
    for span in spans(array.shape[0], array.chunks[0]):
        try:
            group.read(name, span)
        except DamagedIndexError as error:
            faults.append(str(error))
    return faults


def _faults(group: Group) -> list[str]:
    faults = []
    try:
        for name in group:
            faults += _array_faults(group, name)
    except DamagedIndexError as error:
        faults.append(str(error))
    return faults


def verify(snapshot: Snapshot) -> None:
    """Read every chunk of the version, and raise with a line for each that is damaged."""
    groups = map(snapshot.group, snapshot.manifest.groups())
    with ThreadPoolExecutor(_THREADS) as pool:
        faults = list(chain.from_iterable(pool.map(_faults, groups)))
    if faults:
        raise DamagedIndexError("\n".join(faults))


def version_info(storage: Storage, version: int) -> VersionInfo:
    try:
        manifest = read_manifest(storage, version)
    except PassingError:
        raise
    except DistsubError as error:  # damaged, or pruned this moment: the version asked for is still whole
        return {"version": version, "error": str(error)}
    counts = {key: manifest.summary[key] for key in ("models", "added", "changed", "removed")}
    return cast(VersionInfo, {"version": version, "created": manifest.created, **counts})


def describe_index(snapshot: Snapshot, verified: bool) -> IndexInfo:
    manifest = snapshot.manifest
    with ThreadPoolExecutor(_THREADS) as pool:
        versions = list(pool.map(partial(version_info, snapshot.storage), version_numbers(snapshot.storage)))
    methods = {
        name: MethodInfo(settings=method.fitted.settings, fitted_on=method.fitted.trained_on)
        for name, method in manifest.methods.items()
    }
    details = {
        "created": manifest.created,
        "settings": manifest.description.settings,
        "methods": methods,
        "versions": versions,
        "verified": verified,
    }
    return cast(IndexInfo, {**summary(snapshot), **asdict(manifest.recipe), **details})
