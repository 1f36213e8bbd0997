"""The result of `evaluate` as CSV: a row for each method, and for each of its queries, classes or recalls if asked."""

from collections.abc import Iterator
from typing import Any

from distsub.labels.csv import as_csv
from distsub.results.scores import Evaluation, Protocol, Scores, flat_scores

LEVELS = ("query", "class", "recall")


def _summary(protocol: Protocol, scores: Scores) -> dict[str, Any]:
    row: dict[str, Any] = {"queries": scores["queries"]}
    for name, value in flat_scores(protocol, scores).items():
        low, high = scores["intervals"][name]
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return row


def _rows(protocol: Protocol, scores: Scores, per: str | None) -> Iterator[dict[str, Any]]:
    if per == "query":
        for query in scores["per_query"]:
            yield {"id": query["id"], "class": query["label"], **flat_scores(protocol, query)}
    elif per == "class":
        for members in scores["per_class"]:
            yield {"class": members["label"], "queries": members["queries"], **flat_scores(protocol, members)}
    elif per == "recall":
        curve = scores["precision_recall"]
        for recall, precision in zip(curve["recall"], curve["precision"], strict=True):
            yield {"recall": recall, "precision": precision}
    else:
        yield _summary(protocol, scores)


def scores_csv(result: Evaluation, per: str | None) -> str:
    protocol, results = result["protocol"], result["results"]
    header = ["method", *next(_rows(protocol, results[0], per))]
    rows = ([scores["method"], *row.values()] for scores in results for row in _rows(protocol, scores, per))
    return as_csv(header, rows)
