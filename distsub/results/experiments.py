"""The results of experiments."""

from collections.abc import Sequence
from typing import Any, TypedDict

from distsub.report import Table
from distsub.results import Presentation, Problem, problem_remarks
from distsub.results.scores import PairedTest, Protocol, Scores, scores_table, with_tests


class Synthesised(TypedDict):
    out: str
    models: int
    classes: int
    failed: list[Problem]


class SweptScores(Scores):
    """The scores of one combination, with its settings and the index that holds it."""

    settings: dict[str, Any]
    index: str


class Sweep(TypedDict):
    protocol: Protocol
    results: list[SweptScores]
    paired_tests: list[PairedTest]


class Usage(TypedDict):
    """Peak memory of the client, and of the largest local worker with its reader process."""

    client_mb: float
    worker_mb: float
    seconds: float


class ScaleRun(TypedDict):
    models: int
    index_mb: float
    stages: dict[str, Usage]
    results: list[Scores]


class Scaling(TypedDict):
    runs: list[ScaleRun]
    report: str


class ThesisTable(TypedDict):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str
    folded: bool
    decimals: int


class ThesisTables(TypedDict):
    tables: list[ThesisTable]
    report: str


def present_synthesised(result: Synthesised) -> Presentation:
    line = f"wrote {result['models']:,} samples in {result['classes']:,} classes to {result['out']}"
    return Presentation([line], problem_remarks("failed", result["failed"]))


def present_sweep(result: Sweep) -> Presentation:
    results = result["results"]
    # A method's name shows its own settings, so only those of the kind need a column.
    unnamed = {key for each in results for key in each["settings"] if f"{key}=" not in each["method"]}
    columns = {key: [each["settings"].get(key) for each in results] for key in sorted(unnamed)}
    table = scores_table(result["protocol"], results, columns)
    return Presentation(
        with_tests(table, result["protocol"], result["paired_tests"]), artifacts={"distsub-scores": [table]}
    )


def usage_table(runs: Sequence[ScaleRun], title: str = "") -> Table:
    rows = []
    for run in runs:
        for stage, usage in run["stages"].items():
            cost = (usage["seconds"], usage["client_mb"], usage["worker_mb"], run["index_mb"])
            rows.append((run["models"], stage, *cost, run["results"][0]["dcg"]))
    return Table(title, ["models", "stage", "seconds", "client MB", "worker MB", "index MB", "DCG"], rows)


def present_scaling(result: Scaling) -> Presentation:
    return Presentation([usage_table(result["runs"])], [f"report: {result['report']}"])


def present_tables(result: ThesisTables) -> Presentation:
    output: list[str | Table] = []
    for table in result["tables"]:
        output += [Table(**table), ""]
    return Presentation(output, [f"report: {result['report']}"])
