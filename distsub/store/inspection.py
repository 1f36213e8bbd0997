"""What `info` reports: a version's summary, and the other versions."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from typing import cast

from distsub.errors import DistsubError, PassingError
from distsub.results import Problem
from distsub.results.distances import MeasuredRecall
from distsub.results.indexing import Failure, IndexInfo, IndexSummary, MethodInfo, VersionInfo
from distsub.store import coverage
from distsub.store.history import last_run
from distsub.store.storage import READ_THREADS, Storage
from distsub.store.versions import Snapshot, read_manifest, version_numbers


def summary(snapshot: Snapshot) -> IndexSummary:
    manifest = snapshot.manifest
    failed = [
        Failure(id=each.id, reason=each.reason, stale=snapshot.models.position(each.id) is not None)
        for each in snapshot.failures
    ]
    counts = {key: value for key, value in manifest.summary.items() if key != "last_run"}
    result = cast(IndexSummary, {"version": manifest.version, **counts, "failed": failed})
    for name, method in manifest.methods.items():
        if method.cells and method.cells.recall:
            result.setdefault("measured_recall", {})[name] = cast(MeasuredRecall, method.cells.recall)
        if method.own:
            problems = [Problem(id=each.id, reason=each.reason) for each in coverage.missing(snapshot, method)]
            result.setdefault("missing", {})[name] = problems
    if manifest.parts:
        unsplit = snapshot.table(manifest.parts.problems)
        result["parts_left_out"] = [Problem(id=each.id, reason=each.reason) for each in unsplit]
    return result


def version_info(storage: Storage, version: int) -> VersionInfo:
    try:
        manifest = read_manifest(storage, version)
    except PassingError:
        raise
    except DistsubError as error:  # damaged, or pruned this moment: the version asked for is still whole
        return {"version": version, "error": str(error)}
    counts = {key: manifest.summary[key] for key in ("models", "added", "changed", "removed")}
    return cast(VersionInfo, {"version": version, "created": manifest.created, **counts})


def is_overdue(last_run: str | None, max_age_hours: float) -> bool:
    if last_run is None:
        return True
    age = datetime.now(UTC) - datetime.fromisoformat(last_run)
    return age.total_seconds() > 3600 * max_age_hours


def describe_index(snapshot: Snapshot, verified: bool) -> IndexInfo:
    manifest = snapshot.manifest
    with ThreadPoolExecutor(READ_THREADS) as pool:
        versions = list(pool.map(partial(version_info, snapshot.storage), version_numbers(snapshot.storage)))
    methods = {
        name: MethodInfo(settings=method.fitted.settings, fitted_on=method.fitted.trained_on)
        for name, method in manifest.methods.items()
    }
    details = {
        "created": manifest.created,
        "last_run": last_run(snapshot.storage),
        "settings": manifest.description.settings,
        "methods": methods,
        "versions": versions,
        "verified": verified,
    }
    return cast(IndexInfo, {**summary(snapshot), **asdict(manifest.recipe), **details})
