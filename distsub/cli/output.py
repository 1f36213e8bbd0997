"""Results as text for people."""

from collections.abc import Sequence
from typing import Any

import click

Json = dict[str, Any]
_MOST_FAILURES = 50
_MEASURES = {
    "nn": "NN",
    "ft": "FT",
    "st": "ST",
    "e": "E",
    "dcg": "DCG",
    "rank1": "rank 1",
    "eer": "EER",
    "far": "FAR",
    "frr": "FRR",
}


def _line(text: str, err: bool = False) -> None:
    from distsub.report.text import printable

    click.echo(printable(text), err=err)


def say(text: str) -> None:
    _line(text, err=True)


def _table(header: Sequence[str], rows: Sequence[Sequence[object]], decimals: int = 1) -> None:
    from distsub.report.text import as_text

    click.echo(as_text(header, rows, decimals))


def remarks(result: Json) -> None:
    """What a user should hear even when the result goes to a program."""
    problems = [*result.get("failed", []), *result.get("unchecked", [])]
    for each in problems[:_MOST_FAILURES]:
        state = "stale" if each.get("stale") else "not checked" if "unchecked" in result else "failed"
        say(f"{state}: {each['id']}: {each['reason']}")
    if len(problems) > _MOST_FAILURES:
        say(f"and {len(problems) - _MOST_FAILURES:,} more; --json lists them all")
    if passed := result.get("unsupported"):
        say("passed over: " + ", ".join(f"{count:,} {extension}" for extension, count in passed.items()))
    if "classes" in result and "results" in result:
        queries = result["results"][0]["queries"]
        say(f"{result['classes']:,} classes, {queries:,} queries; {result['absent']:,} labelled models are absent")
    elif result.get("absent"):
        say(f"{result['absent']:,} labelled models are absent")
    if "report" in result:
        say(f"report: {result['report']}")


def summary(result: Json) -> None:
    counts = ", ".join(f"{result[key]:,} {key}" for key in ("added", "changed", "removed"))
    _line(f"version {result['version']}: {result['models']:,} models ({counts}, {len(result['failed']):,} failed)")


def info(result: Json) -> None:
    summary(result)
    _line(
        f"{result['kind']}s from {result['source']}"
        + "".join(f", {key} {value}" for key, value in result["settings"].items())
    )
    for name, method in result["methods"].items():
        settings = " ".join(f"{key}={value}" for key, value in method["settings"].items())
        _line(f"{name}: fitted on {method['fitted_on']:,} models; {settings}")
    if result["verified"]:
        _line("every chunk is present and passes its checksum")
    keys = ["version", "created", "models", "added", "changed", "removed"]
    _table(keys, [[each.get(key) for key in keys] for each in result["versions"]])


def matches(answers: list[Json]) -> None:
    for answer in answers:
        verdict = f": {answer['person'] or answer.get('undecided', 'nobody matches')}" if "person" in answer else ""
        _line(f"{answer['query']}{verdict}")
        for rank, match in enumerate(answer["matches"], 1):
            _line(f"{rank:4}  {match['distance']:.4f}  {match['id']}")


def written(result: Json) -> None:
    _line(f"wrote {result['out']}: {result['queries']:,} queries, {result['targets']:,} targets, by {result['method']}")


def scores(result: Json) -> None:
    results = result["results"]
    keys = [key for key in _MEASURES if key in results[0]]
    shared = sorted({key for each in results for key in each.get("settings", {}) if f"{key}=" not in each["method"]})
    rows = [
        [each["method"], *(each["settings"].get(key) for key in shared), *(each[key] for key in keys)]
        for each in results
    ]
    header = ["method", *shared, *(_MEASURES[key] for key in keys)]
    if "class_mean" in results[0]:
        header, rows = (
            [*header, "DCG over classes"],
            [[*row, each["class_mean"]["dcg"]] for row, each in zip(rows, results, strict=True)],
        )
    _table(header, rows, 2 if "rank1" in keys else 1)


def duplicates(result: Json) -> None:
    for number, group in enumerate(result["details"], 1):
        members, first_with = group["members"], dict[str, str]()
        _line(f"group {number}: {'identical files' if group['kind'] == 'identical' else 'copies of one geometry'}")
        for member in members:
            name = (
                f"{member['index']}: {member['id']}" if len({each["index"] for each in members}) > 1 else member["id"]
            )
            twin = first_with.setdefault(member["sha256"], name)
            relation = member["relation"] + (f" x {member['scale']:.5g}" if member["scale"] != 1 else "")
            _line(
                f"  {name}"
                + ("" if relation == "first" else f"  (identical to {twin})" if twin != name else f"  ({relation})")
            )
    _line(f"{len(result['groups']):,} groups. {result['note']}")


def comparison(result: Json) -> None:
    _line(f"distance   {result['distance']:.6f}")
    _line(f"scale      {result['scale']:.6g}{' (mirrored)' if result['mirrored'] else ''}")
    _line(f"deviation  {result['deviation']:.6f} mean radii")
    _line("transform from the second to the first:")
    for row in result["transform"]:
        _line("".join(f"{value:18.10g}" for value in row))


def verdict(result: Json) -> None:
    outcome = "accepted" if result["accepted"] else "rejected"
    _line(f"{outcome}: distance {result['distance']:.4f} from {result['person']}, threshold {result['threshold']:.4f}")


def synthesised(result: Json) -> None:
    _line(f"wrote {result['models']:,} samples in {result['classes']:,} classes to {result['out']}")


def pruned(result: Json) -> None:
    removed = f"removed {len(result['versions']):,} versions and {result['groups']:,} groups of arrays"
    _line("a run is writing to the index, so nothing was removed" if result["busy"] else removed)


def scaling(result: Json) -> None:
    rows = [
        (
            run["models"],
            name,
            stage["seconds"],
            stage["client_mb"],
            stage["worker_mb"],
            run["index_mb"],
            run["results"][0]["dcg"],
        )
        for run in result["runs"]
        for name, stage in run["stages"].items()
    ]
    _table(["models", "stage", "seconds", "client MB", "worker MB", "index MB", "DCG"], rows)


def tables(result: Json) -> None:
    for table in result["tables"]:
        _line(table["title"])
        _table(table["header"], table["rows"], table["decimals"])
        click.echo(f"{table['note']}\n" if table["note"] else "")
