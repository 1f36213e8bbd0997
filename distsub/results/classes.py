"""The result of `classify`."""

from typing import NotRequired, TypedDict

from distsub.report import Table
from distsub.results import Presentation, absent_remarks, first_rows, report_remarks


class Suggestion(TypedDict):
    """`suggested` is the `likeliest` class, or None for a model that is unlike any.

    `confidence` is the chance, from 0 to 1, that the likeliest class is right.
    """

    id: str
    suggested: str | None
    likeliest: str
    confidence: float


class Doubt(Suggestion):
    """A labelled model that the others put in another class than its `label`. `doubt` is only for ordering."""

    label: str
    doubt: float


class LearntClass(TypedDict):
    """How many models have this label, and how many others it is suggested for. `example` is its surest member."""

    label: str
    labelled: int
    suggested: int
    example: str


class Confusion(TypedDict):
    """The queries of one class that were given one wrong answer."""

    label: str
    suggested: str | None
    ids: list[str]


class ConfidenceBand(TypedDict):
    """The queries' suggestions from a confidence up to the next band's: their mean confidence, and per cent right."""

    at_least: float
    suggestions: int
    confidence: float
    accuracy: float


class Classification(TypedDict):
    """`suggestions` has every model without a label, and `doubtful` runs from the most doubtful label to the least.

    `held_out_accuracy` is that of each labelled model's likeliest class as the others give it, or None if no class has
    two members. With queries there is also their `accuracy`, for which none is right only if the query's class was not
    learnt. Accuracies are in per cent. `absent` counts the labelled models that the index or the method lacks.
    """

    method: str
    labelled: int
    absent: int
    held_out_accuracy: float | None
    classes: list[LearntClass]
    suggestions: list[Suggestion]
    doubtful: list[Doubt]
    queries: NotRequired[int]
    accuracy: NotRequired[float]
    class_mean_accuracy: NotRequired[float]
    confusions: NotRequired[list[Confusion]]
    calibration: NotRequired[list[ConfidenceBand]]
    report: NotRequired[str]


def class_text(suggested: str | None) -> str:
    return "none" if suggested is None else suggested


def classification_summary(result: Classification) -> str:
    nones = sum(each["suggested"] is None for each in result["suggestions"])
    learnt = f"Learnt {len(result['classes']):,} classes from {result['labelled']:,} models"
    if result["held_out_accuracy"] is not None:
        learnt += f", {result['held_out_accuracy']:.1f} % right when held out"
    counts = f"{len(result['suggestions']) - nones:,} suggested, {nones:,} none, {len(result['doubtful']):,} doubtful"
    return f"{learnt}; {counts}."


def accuracy_table(result: Classification) -> Table:
    row = (result["queries"], result["accuracy"], result["class_mean_accuracy"])
    return Table("", ["queries", "accuracy", "accuracy over classes"], [row])


def confusions_table(result: Classification) -> Table:
    rows = [(each["label"], class_text(each["suggested"]), len(each["ids"])) for each in result["confusions"]]
    return Table("Confusions", ["class", "suggested", "queries"], rows)


def classes_table(result: Classification) -> Table:
    rows = [(each["label"], each["labelled"], each["suggested"]) for each in result["classes"]]
    return Table("Classes", ["class", "labelled", "suggested"], rows)


def present_classification(result: Classification) -> Presentation:
    if "accuracy" in result:
        tables = [accuracy_table(result), confusions_table(result)]
        artifacts = tables.copy()
    else:
        rows = [(each["id"], class_text(each["suggested"]), each["confidence"]) for each in result["suggestions"]]
        tables = [Table("Suggestions", ["id", "class", "confidence"], rows, decimals=2)]
        artifacts = [classes_table(result)]
    doubts = [(each["id"], each["label"], class_text(each["suggested"])) for each in result["doubtful"]]
    tables.append(Table("Doubtful labels", ["id", "label", "suggested"], doubts))
    remarks = absent_remarks(result["absent"]) + report_remarks(result)
    if result["held_out_accuracy"] is None:
        remarks.append("no class has two labelled models, so confidences are not calibrated")
    output = [*(part for table in tables for part in first_rows(table)), classification_summary(result)]
    return Presentation(output, remarks, artifacts={"distsub-classes": artifacts})
