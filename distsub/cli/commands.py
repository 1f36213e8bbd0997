"""One entry for each verb: its parameters, and how its result is shown. The work is in `distsub.api`."""

import json
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click
from click import Argument, Parameter

import distsub
from distsub.cli import options as shared
from distsub.cli import output
from distsub.cli.options import flag, option

#: So that `distsub verify ... && unlock` is safe.
REJECTED = 3


def given(values: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave, so that defaults live in one place."""
    return {key: value for key, value in values.items() if not (value is None or value is False or value in ((), {}))}


def take_compute(values: dict[str, Any]) -> dict[str, Any]:
    return {name: values.pop(name) for name in (str(each.name) for each in shared.COMPUTE) if name in values}


class Verb(click.Command):
    def __init__(
        self, name: str, help: str, arguments: Sequence[str | Argument], options: Sequence[Parameter],
        show: Callable[[Any], None], heavy: bool = True,
    ) -> None:  # fmt: skip
        positional = [Argument([each]) if isinstance(each, str) else each for each in arguments]
        parameters = [*positional, *options, *(shared.COMPUTE if heavy else ()), shared.JSON]
        super().__init__(name, callback=self._run, params=parameters, help=help)
        self.show, self.heavy = show, heavy

    def _run(self, **values: Any) -> None:
        values = given(values)
        as_json, compute = values.pop("json", False), take_compute(values)
        cluster = {"cluster": distsub.Cluster(**compute)} if self.heavy else {}
        self.print(getattr(distsub, str(self.name))(**values, **cluster), as_json)

    def print(self, result: Any, as_json: bool) -> None:
        if isinstance(result, dict):
            output.remarks(result)
        if as_json:
            click.echo(json.dumps(result, indent=1))
        else:
            self.show(result)
        if isinstance(result, dict) and result.get("accepted") is False:
            sys.exit(REJECTED)


_EVALUATION = [
    shared.LABELS,
    shared.QUERIES,
    shared.RULE,
    option("--fuse", "Also score the methods fused: sum, product, max, borda, vote or sfbs.", metavar="RULE"),
    shared.RERANK,
    shared.ENROL,
    option("--folds", "With --enrol: the most folds to run.  [default: 10]", type=int, metavar="N"),
    option("--hands", "With --enrol: left, right, or both fused by data, features, sum or max.", metavar="HOW"),
]

ALL = [
    Verb(
        "demo",
        "Synthesise a gallery, index it, evaluate it and write a report.",
        [Argument(["folder"], required=False)],
        [],
        output.scores,
    ),
    Verb(
        "index",
        "Create or update an index. SOURCE and INDEX are folders or s3:// URLs.",
        ["source", "index"],
        shared.INDEXING,
        output.summary,
    ),
    Verb(
        "info",
        "Describe an index and list its versions.",
        ["index"],
        [flag("--verify", "Read and check every chunk."), shared.AT],
        output.info,
        heavy=False,
    ),
    Verb(
        "query",
        "Find the models nearest to files or to indexed models.",
        ["index", Argument(["files"], nargs=-1)],
        [
            option("--id ids", "Query with an indexed model. Repeatable.", multiple=True, metavar="ID"),
            option("-k", "How many matches.  [default: 10]", type=int, metavar="N"),
            *(shared.METHOD, shared.RULE, shared.RERANK, shared.REPORT, shared.CSV, shared.AT),
        ],
        output.matches,
    ),
    Verb(
        "distances",
        "Write all pairs to OUT: a .zarr, PSB's .matrix, or with --top-k a .zarr or .csv.",
        ["index", "out"],
        [
            option("--top-k", "Keep only each model's K nearest.", type=int, metavar="K"),
            *(shared.LABELS, shared.QUERIES, shared.CLASS_LEVEL, shared.METHOD, shared.RULE, shared.AT),
        ],
        output.written,
    ),
    Verb(
        "evaluate",
        "Score retrieval or, with --enrol, recognition. A --method may be an outside FILE.matrix.",
        ["index"],
        [shared.METHODS, *_EVALUATION, shared.CLASS_LEVEL, shared.REPORT, shared.AT],
        output.scores,
    ),
    Verb(
        "duplicates",
        "Group identical files and copies of one geometry, within INDEX or between it and OTHER.",
        ["index", Argument(["other"], required=False)],
        [
            flag("--mirrored", "Group mirror images too."),
            flag("--rescaled", "Group other sizes too."),
            option(
                "--tolerance", "How far two surfaces may part, in mean radii.  [default: 0.01]", type=float, metavar="T"
            ),
            *(shared.REPORT, shared.CSV, shared.AT),
        ],
        output.duplicates,
    ),
    Verb(
        "compare",
        "Give two meshes' distance, and the transform that lays SECOND on FIRST.",
        ["first", "second"],
        [option("--index", "Measure the distance with this index's basis.", metavar="INDEX")],
        output.comparison,
        heavy=False,
    ),
    Verb(
        "verify",
        "Accept or reject the claim that FILE is PERSON's. A rejection exits with status 3.",
        ["index", "person", "file"],
        [shared.METHOD, shared.AT],
        output.verdict,
        heavy=False,
    ),
    Verb(
        "synth",
        "Write a labelled synthetic gallery.",
        ["out"],
        [
            option("--count", "How many samples.", type=int, required=True, metavar="N"),
            shared.KIND,
            flag("--both-hands", "Give each person left hands as well as right."),
            *shared.SYNTHESIS,
        ],
        output.synthesised,
    ),
    Verb(
        "prune",
        "Remove old versions, and data that no version needs.",
        ["index"],
        [
            option(
                "--grace-hours", "Spare whatever was in use this recently.  [default: 168]", type=float, metavar="H"
            ),
            option("--keep", "Always keep this many versions.  [default: 1]", type=int, metavar="N"),
        ],
        output.pruned,
        heavy=False,
    ),
    Verb(
        "restore",
        "Make an earlier version the latest again.",
        ["index", Argument(["version"], type=int)],
        [],
        output.summary,
        heavy=False,
    ),
    Verb(
        "sweep",
        "Index SOURCE under WORK and evaluate it, for every combination of settings.",
        ["source", "work"],
        [
            option(
                "--vary",
                "A setting and its values. Repeatable.",
                multiple=True,
                required=True,
                callback=shared.pairs(lambda text: text.split(",")),
                metavar="KEY=A,B,...",
            ),
            *(
                shared.KIND,
                shared.METHODS,
                shared.SETTINGS,
                shared.FIT_ON,
                shared.LANDMARKS,
                shared.CLASS_LEVEL,
                *_EVALUATION,
            ),
        ],
        output.scores,
    ),
    Verb(
        "scale",
        "Measure scores, time and memory on synthetic galleries of growing size.",
        ["work"],
        [
            option(
                "--size sizes", "A number of models. Repeatable.", type=int, multiple=True, required=True, metavar="N"
            ),
            shared.METHODS,
            *shared.SYNTHESIS,
        ],
        output.scaling,
    ),
    Verb(
        "tables",
        "Rebuild the thesis's tables from SOURCE (for shapes, a PSB folder), under WORK.",
        ["source", "work"],
        [shared.KIND, shared.LABELS, shared.QUERIES],
        output.tables,
    ),
]
