"""The result of `evaluate`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict

from distsub.report import Table
from distsub.results import Presentation, report_remarks

Protocol = Literal["retrieval", "recognition"]
#: For each protocol, the keys of its main scores and their headings.
HEADINGS: dict[Protocol, dict[str, str]] = {
    "retrieval": {"nn": "NN", "ft": "FT", "st": "ST", "e": "E", "dcg": "DCG", "map": "mAP"},
    "recognition": {"rank1": "rank 1", "eer": "EER", "far": "FAR", "frr": "FRR"},
}
#: The score whose interval and paired tests are printed. JSON and CSV have those of every score.
MAIN_SCORE: dict[Protocol, str] = {"retrieval": "dcg", "recognition": "rank1"}
#: Ends the name of a method's second result.
RERANKED = ", re-ranked"
#: Ends the name of the result that `learn` adds.
LEARNT = ", learnt"
_MOST_PRINTED_TESTS = 28


class RetrievalScores(TypedDict, total=False):
    """`precision_at` has the precision among the top k, by k."""

    nn: float
    ft: float
    st: float
    e: float
    dcg: float
    map: float
    precision_at: dict[str, float]


class ClassMean(RetrievalScores):
    """Means over classes, with their 95 % intervals."""

    intervals: dict[str, list[float]]


class QueryRow(RetrievalScores):
    """One query's scores. Its `map` is its average precision."""

    id: str
    label: str


class ClassRow(RetrievalScores):
    """The means over one class's queries."""

    label: str
    queries: int


class PrecisionRecall(TypedDict):
    """At each recall, the best precision reached there or later, as a mean over queries."""

    recall: list[float]
    precision: list[float]


class Roc(TypedDict):
    far: list[float]
    frr: list[float]


class RecognitionRates(TypedDict, total=False):
    folds: int
    rank1: float
    eer: float
    far: float
    frr: float
    cmc: list[float]
    roc: Roc


class Scores(RetrievalScores, RecognitionRates):
    """One method's scores, in per cent.

    Retrieval gives `nn`, `ft`, `st`, `e`, `dcg`, `map` and `precision_at` as means over queries. Recognition gives
    `rank1`, `eer`, `far`, `frr`, `cmc` and `roc` as means over folds. `intervals` has the 95 % interval of each single
    score, where precision at 10 is called `p@10`.
    """

    method: str
    queries: int
    intervals: dict[str, list[float]]
    rule: NotRequired[str]
    reranked: NotRequired[bool]
    class_mean: NotRequired[ClassMean]
    precision_recall: NotRequired[PrecisionRecall]
    per_query: NotRequired[list[QueryRow]]
    per_class: NotRequired[list[ClassRow]]


class PairedTest(TypedDict):
    """By score: the first method's less the second's, and the chance of so large a difference between equals."""

    first: str
    second: str
    difference: dict[str, float]
    p: dict[str, float]


class Evaluation(TypedDict):
    """`absent` counts the labelled models that the index, or one of the methods, lacks.

    Retrieval adds `models`. Recognition adds `enrol`, `failed_samples` and, for the fusion `sfbs`, the methods that
    were `selected` for each half of the people.
    """

    protocol: Protocol
    classes: int
    absent: int
    results: list[Scores]
    paired_tests: list[PairedTest]
    models: NotRequired[int]
    enrol: NotRequired[int]
    failed_samples: NotRequired[int]
    selected: NotRequired[list[list[str]]]
    report: NotRequired[str]


def flat_scores(protocol: Protocol, scores: Mapping[str, Any]) -> dict[str, float]:
    """The single scores of a row, by the names that intervals, tests and CSV columns have for them."""
    precisions = {f"p@{k}": value for k, value in scores.get("precision_at", {}).items()}
    return {key: scores[key] for key in HEADINGS[protocol]} | precisions


def _decimals(protocol: Protocol) -> int:
    return 1 if protocol == "retrieval" else 2


def scores_table(protocol: Protocol, results: Sequence[Scores], columns: Mapping[str, Sequence[Any]] = {}) -> Table:
    """A row for each method. Any further columns come before the scores."""
    headings, decimals = HEADINGS[protocol], _decimals(protocol)
    table: dict[str, Sequence[Any]] = {"method": [each["method"] for each in results], **columns}
    flat = [flat_scores(protocol, each) for each in results]
    for key in flat[0]:
        table[headings.get(key, key.upper())] = [scores[key] for scores in flat]
    if protocol == "retrieval":
        table["DCG over classes"] = [each["class_mean"]["dcg"] for each in results]
    bounds = [each["intervals"][MAIN_SCORE[protocol]] for each in results]
    main = headings[MAIN_SCORE[protocol]]
    table[f"{main}, 95 % interval"] = [f"{low:.{decimals}f} to {high:.{decimals}f}" for low, high in bounds]
    return Table("", list(table), list(zip(*table.values(), strict=True)), decimals=decimals)


def tests_table(protocol: Protocol, tests: Sequence[PairedTest]) -> Table:
    score = MAIN_SCORE[protocol]
    shown = tests[:_MOST_PRINTED_TESTS]
    rows = [(test["first"], test["second"], test["difference"][score], f"{test['p'][score]:.2g}") for test in shown]
    note = f"The first {len(shown)} of {len(tests):,}; --json has them all." if len(shown) < len(tests) else ""
    header = ["first", "second", f"difference in {HEADINGS[protocol][score]}", "p"]
    return Table("Paired tests", header, rows, note, decimals=_decimals(protocol))


def with_tests(scores: Table, protocol: Protocol, tests: Sequence[PairedTest]) -> list[str | Table]:
    return [scores, "", tests_table(protocol, tests)] if tests else [scores]


def present_evaluation(result: Evaluation) -> Presentation:
    protocol, results = result["protocol"], result["results"]
    queries = [each["queries"] for each in results]
    counts = f"{result['classes']:,} classes, {queries[0]:,} queries"
    remarks = [f"{counts}; {result['absent']:,} labelled models are absent", *report_remarks(result)]
    output = with_tests(scores_table(protocol, results), protocol, result["paired_tests"])
    artifacts = {"distsub-scores": [scores_table(protocol, results, {"queries": queries})]}
    return Presentation(output, remarks, artifacts=artifacts)
