"""The result of `evaluate`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict

from distsub.report import Table
from distsub.results import Presentation

Protocol = Literal["retrieval", "recognition"]
#: For each protocol, the keys of its main scores and their headings.
HEADINGS: dict[Protocol, dict[str, str]] = {
    "retrieval": {"nn": "NN", "ft": "FT", "st": "ST", "e": "E", "dcg": "DCG"},
    "recognition": {"rank1": "rank 1", "eer": "EER", "far": "FAR", "frr": "FRR"},
}


class RetrievalScores(TypedDict, total=False):
    nn: float
    ft: float
    st: float
    e: float
    dcg: float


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

    Retrieval gives `nn`, `ft`, `st`, `e` and `dcg` as means over queries, and in `class_mean` over classes.
    Recognition gives `rank1`, `eer`, `far`, `frr`, `cmc` and `roc` as means over folds.
    """

    method: str
    queries: int
    rule: NotRequired[str]
    reranked: NotRequired[bool]
    class_mean: NotRequired[RetrievalScores]


class Evaluation(TypedDict):
    """`absent` counts the labelled models that the index, or one of the methods, lacks.

    Retrieval adds `models`. Recognition adds `enrol`, `failed_samples` and, for the fusion `sfbs`, the methods that
    were `selected` for each half of the people.
    """

    protocol: Protocol
    classes: int
    absent: int
    results: list[Scores]
    models: NotRequired[int]
    enrol: NotRequired[int]
    failed_samples: NotRequired[int]
    selected: NotRequired[list[list[str]]]
    report: NotRequired[str]


def scores_table(protocol: Protocol, results: Sequence[Scores], columns: Mapping[str, Sequence[Any]] = {}) -> Table:
    """A row for each method. Any further columns come before the scores."""
    table: dict[str, Sequence[Any]] = {"method": [each["method"] for each in results], **columns}
    for key, heading in HEADINGS[protocol].items():
        table[heading] = [each.get(key) for each in results]
    if protocol == "retrieval":
        table["DCG over classes"] = [each["class_mean"]["dcg"] for each in results]
    rows = list(zip(*table.values(), strict=True))
    return Table("", list(table), rows, decimals=1 if protocol == "retrieval" else 2)


def present_evaluation(result: Evaluation) -> Presentation:
    protocol, results = result["protocol"], result["results"]
    queries = [each["queries"] for each in results]
    remarks = [
        f"{result['classes']:,} classes, {queries[0]:,} queries; {result['absent']:,} labelled models are absent"
    ]
    if "report" in result:
        remarks.append(f"report: {result['report']}")
    artifacts = {"distsub-scores": [scores_table(protocol, results, {"queries": queries})]}
    return Presentation([scores_table(protocol, results)], remarks, artifacts=artifacts)
