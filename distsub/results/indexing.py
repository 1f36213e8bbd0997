"""The results of making an index and looking after it."""

from typing import Any, NotRequired, TypedDict

from distsub.errors import PassingError
from distsub.report import Table
from distsub.results import Presentation, Problem, first_few, problem_remarks
from distsub.results.distances import MeasuredRecall, recall_in_words

#: The exit status of `info` when the last run is too old.
OVERDUE = 3


class Failure(Problem):
    """A file that could not be read. It is `stale` if the index still has it as it was before."""

    stale: bool


class IndexSummary(TypedDict):
    """One version, and what the run that made it did.

    `described` counts the files that were read in full, `fitted` names the methods whose basis is new, and
    `unsupported` counts other files by extension. For plug-ins and vectors, `missing` lists by method the models that
    have no row, and `unknown_ids` counts the vectors that named no model. `repaired` names the damaged groups and
    files that a repair replaced. `measured_recall` has the methods whose neighbour lists were found through cells.
    From `index`, `notes` lists the samples that could be described only in part.

    An index with parts counts its distinct `parts` and the files that the run `split`. `parts_left_out` lists the
    models that could not be split, or are over a limit; each is still indexed as a whole.
    """

    version: int
    models: int
    added: int
    changed: int
    removed: int
    described: int
    fitted: list[str]
    neighbour_rows: int
    unsupported: dict[str, int]
    failed: list[Failure]
    notes: NotRequired[list[Problem]]
    missing: NotRequired[dict[str, list[Problem]]]
    unknown_ids: NotRequired[dict[str, int]]
    measured_recall: NotRequired[dict[str, MeasuredRecall]]
    parts: NotRequired[int]
    split: NotRequired[int]
    parts_left_out: NotRequired[list[Problem]]
    restored: NotRequired[int]
    repaired: NotRequired[list[str]]


class MethodInfo(TypedDict):
    settings: dict[str, Any]
    fitted_on: int


class VersionInfo(TypedDict):
    """It has `error` in place of its counts if it cannot be read."""

    version: int
    created: NotRequired[str]
    models: NotRequired[int]
    added: NotRequired[int]
    changed: NotRequired[int]
    removed: NotRequired[int]
    error: NotRequired[str]


Move = TypedDict("Move", {"from": str, "to": str})


class ChangedIds(TypedDict):
    """The ids that differ from those of version `since`. A moved model is neither added nor removed here."""

    since: int
    added: list[str]
    changed: list[str]
    moved: list[Move]
    removed: list[str]


class IndexInfo(IndexSummary):
    """The summary of a version, with the options that it remembers and the other versions.

    `last_run` is when `index` last committed any version, and `overdue` whether that was over `max_age` ago.
    """

    source: str
    kind: str
    methods: dict[str, MethodInfo]
    settings: dict[str, Any]
    include: list[str]
    exclude: list[str]
    fit_on: str | None
    basis: str | None
    landmarks: str | None
    class_level: int
    top_k: int
    recall: float | None
    created: str
    versions: list[VersionInfo]
    verified: bool
    last_run: str | None
    overdue: NotRequired[bool]
    changes: NotRequired[ChangedIds]


class Pruned(TypedDict):
    """The versions, and the number of groups of arrays, that were removed.

    If `busy`, a run was writing. `unreadable` lists the versions that could not be read, and so were kept with all
    that they may need.
    """

    versions: list[int]
    groups: int
    busy: bool
    unreadable: NotRequired[list[VersionInfo]]


def _headline(result: IndexSummary) -> str:
    changes = f"{result['added']:,} added, {result['changed']:,} changed, {result['removed']:,} removed"
    line = f"version {result['version']}: {result['models']:,} models ({changes}, {len(result['failed']):,} failed)"
    return f"{line}, with {result['parts']:,} parts" if "parts" in result else line


def _recalls(result: IndexSummary) -> list[str]:
    return [f"{name}: {recall_in_words(recall)}" for name, recall in result.get("measured_recall", {}).items()]


def _remarks(result: IndexSummary) -> list[str]:
    states = {True: "stale", False: "failed"}
    remarks = first_few(f"{states[each['stale']]}: {each['id']}: {each['reason']}" for each in result["failed"])
    remarks += problem_remarks("note", result.get("notes", []))
    for method, problems in result.get("missing", {}).items():
        remarks += problem_remarks(f"not in {method}", problems)
    for method, count in result.get("unknown_ids", {}).items():
        remarks.append(f"{count:,} vectors of {method} name no model")
    remarks += problem_remarks("parts left out", result.get("parts_left_out", []))
    if "repaired" in result:
        remarks += first_few(f"repaired: {name}" for name in result["repaired"]) or ["nothing was damaged"]
    if result["unsupported"]:
        counts = (f"{count:,} {extension}" for extension, count in result["unsupported"].items())
        remarks.append(f"passed over: {', '.join(counts)}")
    return remarks


def present_summary(result: IndexSummary) -> Presentation:
    header = ["version", "models", "added", "changed", "removed", "failed"]
    counts = [result["version"], result["models"], result["added"], result["changed"], result["removed"]]
    tables = [Table("", header, [[*counts, len(result["failed"])]])]
    if result["failed"]:
        tables.append(Table("", ["failed", "reason"], [(each["id"], each["reason"]) for each in result["failed"]]))
    return Presentation([_headline(result), *_recalls(result)], _remarks(result), artifacts={"distsub-summary": tables})


def _changes_table(changes: ChangedIds) -> Table:
    rows = [("added", name, "") for name in changes["added"]]
    rows += [("changed", name, "") for name in changes["changed"]]
    rows += [("moved", move["to"], move["from"]) for move in changes["moved"]]
    rows += [("removed", name, "") for name in changes["removed"]]
    return Table(f"{len(rows):,} changes since version {changes['since']}", ["change", "id", "from"], rows)


def _versions_table(versions: list[VersionInfo]) -> Table:
    header = ["version", "created", "models", "added", "changed", "removed"]
    return Table("", header, [[version.get(key) for key in header] for version in versions])


def _unreadable_remarks(versions: list[VersionInfo]) -> list[str]:
    unreadable = [each for each in versions if "error" in each]
    return first_few(f"version {each['version']} cannot be read: {each['error']}" for each in unreadable)


def present_info(result: IndexInfo) -> Presentation:
    settings = [f"{key} {value}" for key, value in result["settings"].items()]
    lines = [_headline(result), ", ".join([f"{result['kind']}s from {result['source']}", *settings])]
    for name, method in result["methods"].items():
        own = " ".join(f"{key}={value}" for key, value in method["settings"].items())
        lines.append(f"{name}: fitted on {method['fitted_on']:,} models; {own}".removesuffix("; "))
    lines += _recalls(result)
    if result["verified"]:
        lines.append("every chunk and all metadata are present and pass their checks")
    if "changes" in result:
        table = _changes_table(result["changes"])
    else:
        table = _versions_table(result["versions"])
    remarks = _remarks(result) + _unreadable_remarks(result["versions"])
    if not result.get("overdue"):
        return Presentation([*lines, table], remarks)
    remarks.append(f"overdue: the last successful run was at {result['last_run'] or 'an unknown time'}")
    return Presentation([*lines, table], remarks, OVERDUE)


def present_pruned(result: Pruned) -> Presentation:
    if result["busy"]:
        return Presentation(["a run is writing to the index, so nothing was removed"], status=PassingError.status)
    removed = f"removed {len(result['versions']):,} versions and {result['groups']:,} groups of arrays"
    if "unreadable" not in result:
        return Presentation([removed])
    kept = "versions that cannot be read were kept, with all the data that they may need"
    return Presentation([removed, kept], _unreadable_remarks(result["unreadable"]), PassingError.status)
