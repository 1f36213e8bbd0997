"""`classify`: suggestions for the other models, doubts about the labelled ones, and the score on any queries."""

from collections import Counter

import numpy as np

from distsub.arrays import Array, groups
from distsub.errors import DistsubError
from distsub.evaluation.confidence import Shortlist
from distsub.labels.classes import Labels
from distsub.labels.csv import as_csv
from distsub.locations import Location
from distsub.pipeline.gallery import Gallery, IndexedMethod, covered_by_all
from distsub.pipeline.organising.learning import Learnt, check_apart, labels_to_learn, learn
from distsub.results.classes import Classification, ConfidenceBand, Confusion, Doubt, LearntClass, Suggestion
from distsub.runtime.cluster import Cluster

_BANDS = (0.0, 0.5, 0.7, 0.9)


def classify_gallery(
    gallery: Gallery,
    indexed: IndexedMethod,
    label_file: Location | None,
    query_file: Location | None,
    class_level: int | None,
    cluster: Cluster,
) -> Classification:
    labels = labels_to_learn(gallery, indexed, label_file, class_level)
    queries = Labels(np.zeros(0, int), np.zeros(0, object))
    if query_file:
        queries = covered_by_all(gallery.labels(query_file, class_level).classed(gallery.ids), [indexed])
        if not len(queries.models):
            raise DistsubError(f"{query_file}: gives a class to no model that {indexed.name} has")
        check_apart(gallery, labels, queries, "--labels")

    learnt = learn(gallery, indexed, labels, queries.models, cluster)
    others = np.setdiff1d(indexed.positions, labels.models)
    suggestions = _suggestions(gallery, learnt, others, learnt.shortlist(others, cluster))
    is_right = learnt.class_names[learnt.held_out.classes[:, 0]] == labels.classes
    result = Classification(
        method=indexed.name,
        labelled=len(labels.models),
        absent=labels.absent + queries.absent,
        held_out_accuracy=_percent(is_right[learnt.is_checked]) if learnt.is_checked.any() else None,
        classes=_classes(gallery, learnt, suggestions),
        suggestions=suggestions,
        doubtful=_doubtful(gallery, learnt, np.flatnonzero(learnt.is_checked & ~is_right)),
    )
    if query_file:
        answers = [suggestions[row] for row in np.searchsorted(others, queries.models)]
        _add_accuracy(result, answers, queries.spelled_as_in(labels))
    return result


def _percent(is_right: Array) -> float:
    return round(100 * float(np.mean(is_right)), 4)


def _suggestions(gallery: Gallery, learnt: Learnt, positions: Array, shortlist: Shortlist) -> list[Suggestion]:
    likeliest = learnt.class_names[shortlist.classes[:, 0]]
    suggested = np.where(learnt.calibration.is_none(shortlist.scores), np.array(None), likeliest)
    confidences = learnt.calibration.probabilities(shortlist.scores)[:, 0].round(4)
    return [
        Suggestion(id=gallery.ids[position], suggested=name, likeliest=best, confidence=confidence)
        for position, name, best, confidence in zip(
            positions.tolist(), suggested, likeliest, confidences.tolist(), strict=True
        )
    ]


def _doubtful(gallery: Gallery, learnt: Learnt, rows: Array) -> list[Doubt]:
    rows = rows[np.argsort(-learnt.doubts[rows], kind="stable")]
    shortlist = Shortlist(learnt.held_out.classes[rows], learnt.held_out.scores[rows])
    suggestions = _suggestions(gallery, learnt, learnt.labels.models[rows], shortlist)
    return [
        Doubt(**suggestion, label=learnt.labels.classes[row], doubt=round(float(learnt.doubts[row]), 4))
        for suggestion, row in zip(suggestions, rows, strict=True)
    ]


def _classes(gallery: Gallery, learnt: Learnt, suggestions: list[Suggestion]) -> list[LearntClass]:
    suggested = Counter(each["suggested"] for each in suggestions)
    classes = []
    for name, members in zip(learnt.class_names, groups(learnt.labels.numbers()), strict=True):
        surest = learnt.labels.models[members[learnt.doubts[members].argmin()]]
        row = LearntClass(label=name, labelled=len(members), suggested=suggested[name], example=gallery.ids[surest])
        classes.append(row)
    return classes


def _add_accuracy(result: Classification, answers: list[Suggestion], queries: Labels) -> None:
    known = {each["label"] for each in result["classes"]}
    suggested = np.array([answer["suggested"] for answer in answers], object)
    wanted = np.array([name if name in known else None for name in queries.classes], object)
    is_right = suggested == wanted
    mistakes: dict[tuple[str, str | None], list[str]] = {}
    for row in np.flatnonzero(~is_right):
        mistakes.setdefault((queries.classes[row], suggested[row]), []).append(answers[row]["id"])
    confusions = [Confusion(label=label, suggested=name, ids=ids) for (label, name), ids in mistakes.items()]

    has_class = np.array([name is not None for name in suggested])
    confidences = np.array([answer["confidence"] for answer in answers])
    result |= {
        "queries": len(answers),
        "accuracy": _percent(is_right),
        "class_mean_accuracy": _percent(np.array([is_right[rows].mean() for rows in groups(queries.numbers())])),
        "confusions": sorted(confusions, key=lambda each: -len(each["ids"])),
        "calibration": _bands(confidences[has_class], is_right[has_class]),
    }


def _bands(confidences: Array, is_right: Array) -> list[ConfidenceBand]:
    band_of = np.digitize(confidences, _BANDS) - 1
    return [
        ConfidenceBand(
            at_least=_BANDS[band_of[rows[0]]],
            suggestions=len(rows),
            confidence=round(float(confidences[rows].mean()), 4),
            accuracy=_percent(is_right[rows]),
        )
        for rows in groups(band_of)
    ]


def classification_csv(result: Classification) -> str:
    """The suggestions, and then the doubtful labels. The class is empty for none."""
    header = ["id", "class", "confidence", "status", "given", "doubt"]
    rows: list[tuple[object, ...]] = []
    for each in result["suggestions"]:
        status = "none" if each["suggested"] is None else "suggested"
        rows.append((each["id"], each["suggested"], each["confidence"], status, None, None))
    for doubt in result["doubtful"]:
        rows.append((doubt["id"], doubt["suggested"], doubt["confidence"], "doubtful", doubt["label"], doubt["doubt"]))
    return as_csv(header, rows)
