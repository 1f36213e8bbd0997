"""Options that several commands share. An option that is not given is not passed on."""

import json
from collections.abc import Callable
from typing import Any

from click import BadParameter, Context, Option, Parameter


def option(names: str, help: str, **more: Any) -> Option:
    return Option(names.split(), help=help, **more)


def flag(name: str, help: str) -> Option:
    return option(name, help, is_flag=True)


def pairs(convert: Callable[[str], object]) -> Callable[[Context, Parameter, tuple[str, ...]], dict[str, object]]:
    def parse(context: Context, parameter: Parameter, given: tuple[str, ...]) -> dict[str, object]:
        if strays := [each for each in given if "=" not in each]:
            raise BadParameter(f"{strays[0]!r} is not KEY=VALUE")
        return {key.strip(): convert(value) for key, _, value in (each.partition("=") for each in given)}

    return parse


def _json_or_text(value: str) -> object:
    try:
        return json.loads(value)
    except ValueError:
        return value


JSON = flag("--json", "Print the result as JSON.")
AT = option("--at", "Read this version instead of the latest.", type=int, metavar="VERSION")
KIND = option("--kind", "What the files are.  [default: shape]", metavar="shape|face|hand")
METHOD = option("--method", "The method to match with.  [default: the kind's own]", metavar="M")
METHODS = option(
    "--method methods", "A method, perhaps with settings: ica:dimension=40. Repeatable.", multiple=True, metavar="M"
)
RULE = option("--rule", "How poses are matched: assignment, min, optimal, cpca or known.", metavar="RULE")
CLASS_LEVEL = option(
    "--class-level", "Which folder of an id is its class: 1 is the top, -1 the last.", type=int, metavar="N"
)
LABELS = option(
    "--labels", "A .cla or CSV file, or a folder of the source.  [default: class folders]", metavar="LABELS"
)
QUERIES = option("--queries", "Labels of a query set apart from the targets.", metavar="LABELS")
REPORT = option("--report", "Write a self-contained HTML page.", metavar="FILE.html")
CSV = option("--csv", "Also write the result as CSV.", metavar="FILE.csv")
RERANK = flag("--rerank", "Re-rank over the nearest-neighbour graph.")
ENROL = option("--enrol", "Identify and verify people, with N samples of each enrolled.", type=int, metavar="N")
SETTINGS = option(
    "--set settings",
    "A setting of the kind or the methods. Repeatable.",
    multiple=True,
    callback=pairs(str),
    metavar="KEY=VALUE",
)
FIT_ON = option("--fit-on", "Fit on the models that these labels list.", metavar="LABELS")
LANDMARKS = option("--landmarks", "A CSV of seven landmarks for each face scan.", metavar="FILE")

COMPUTE = [
    option("--workers", "Workers of a local cluster; 0 runs serially.  [default: all cores]", type=int, metavar="N"),
    option("--scheduler", "Use a running Dask scheduler.", metavar="ADDRESS"),
    option("--cluster factory", "Start a cluster of this class, such as dask_jobqueue.SLURMCluster.", metavar="CLASS"),
    option(
        "--cluster-option options",
        "An argument of the cluster class; JSON or text. Repeatable.",
        multiple=True,
        callback=pairs(_json_or_text),
        metavar="KEY=VALUE",
    ),
]
INDEXING = [
    KIND,
    METHODS,
    option("--drop-method drop_methods", "Remove a method from the index. Repeatable.", multiple=True, metavar="M"),
    SETTINGS,
    FIT_ON,
    option("--basis", "Take the bases of another index.", metavar="OTHER_INDEX"),
    LANDMARKS,
    flag("--refit", "Fit the bases again."),
    flag("--retry-failed", "Read the files that failed before, even if they are unchanged."),
    option("--include", "Index only paths that match. Repeatable.", multiple=True, metavar="GLOB"),
    option("--exclude", "Pass over paths that match. Repeatable.", multiple=True, metavar="GLOB"),
    CLASS_LEVEL,
    option("--top-k", "Keep each model's K nearest in the index; 0 drops the lists.", type=int, metavar="K"),
    option(
        "--max-loss", "Stop if more than this share of the models is gone.  [default: 0.1]", type=float, metavar="SHARE"
    ),
    flag("--confirm-removals", "Commit however many models are gone."),
    option("--file-seconds", "The time that reading one file may take.  [default: 120]", type=float, metavar="S"),
    option("--file-gigabytes", "The memory that reading one file may take.  [default: 12]", type=float, metavar="GB"),
]
SYNTHESIS = [
    option("--classes", "How many classes.  [default: the square root of the count]", type=int, metavar="C"),
    option("--seed", "The same seed gives the same files.  [default: 0]", type=int, metavar="S"),
    option("--difficulty", "How much the members of a class differ.  [default: 1]", type=float, metavar="D"),
    option("--from source", "Write deformed variants of the meshes here.", metavar="SOURCE"),
    option(
        "--labels", "With --from: the meshes to vary, and their classes.  [default: their folders]", metavar="LABELS"
    ),
]
