"""Which labelled models are queries and which are targets, and what counts as a hit for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.labels.classes import Labels, class_numbers, origins
from distsub.locations import Location

#: The most rows and columns of the tier image.
TIER_CELLS = 300


@dataclass(frozen=True)
class LabelledModels:
    """Queries or targets. A target's position here breaks ties."""

    models: Array  #: positions in the gallery
    classes: Array
    origins: Array  #: a model shares this only with itself, its variants and any copies, which are no hits
    cells: Array  #: rows or columns of the tier image

    def __len__(self) -> int:
        return len(self.models)

    def __getitem__(self, which: Array) -> "LabelledModels":
        return LabelledModels(self.models[which], self.classes[which], self.origins[which], self.cells[which])


class QueriesAndTargets(NamedTuple):
    queries: LabelledModels  #: only the usable ones
    query_labels: Labels  #: the same models, with the names of their classes
    targets: LabelledModels

    def sampled(self, count: int) -> "QueriesAndTargets":
        """With so many queries. Each class has its share to within one, and every query has the same chance."""
        if count >= len(self.queries):
            return self
        rng = np.random.default_rng(0)
        by_class = np.lexsort((rng.random(len(self.queries)), self.queries.classes))
        steps = (rng.random() + np.arange(count)) * len(by_class) / count
        drawn = np.sort(by_class[steps.astype(int)])
        labels = Labels(self.query_labels.models[drawn], self.query_labels.classes[drawn])
        return QueriesAndTargets(self.queries[drawn], labels, self.targets)


def has_two_classes(labels: Labels) -> bool:
    """With fewer there is nothing to tell apart."""
    return len(set(labels.classes)) >= 2


def check_classes(labels: Labels, given: Location | None) -> None:
    """`given` is the file that the labels came from, if any."""
    if not has_two_classes(labels):
        origin = given or "the folders of the source"
        found = "1 class" if len(labels.classes) else "0 classes"
        raise DistsubError(f"{origin}: found {found}, and scores need two; give --labels or --class-level")


def queries_and_targets(
    ids: Sequence[str], targets: Labels, queries: Labels | None, copies: Sequence[Sequence[str]] = ()
) -> QueriesAndTargets:
    """The usable queries, their labels, and the targets. Without `queries`, the targets query each other.

    `copies` are groups of ids that count as of one origin.
    """
    if queries is None:
        query_labels = targets
        least_relevant = 2  # as in PSB's own tools, a class of under three members is distractors only
        shortfall = "no class has three members"
    else:
        query_labels = queries.spelled_as_in(targets)
        least_relevant = 1
        shortfall = "no query has a target of its class"

    numbered_targets, numbered_queries = _numbered(origins(ids, copies), targets, query_labels)
    usable = _relevant_counts(numbered_queries, numbered_targets, len(ids)) >= least_relevant
    if not usable.any():
        raise DistsubError(f"no usable query: {shortfall}")
    for distractor_class in {targets.distractor_class, query_labels.distractor_class} - {None}:
        usable &= query_labels.classes != distractor_class
        if not usable.any():
            raise DistsubError(f"no usable query: {shortfall}, apart from {distractor_class}, which is never queried")
    usable_labels = Labels(query_labels.models[usable], query_labels.classes[usable])
    return QueriesAndTargets(numbered_queries[usable], usable_labels, numbered_targets)


def _numbered(origin: Array, targets: Labels, queries: Labels) -> list[LabelledModels]:
    """The targets and the queries, under one numbering of their classes."""
    numbers = class_numbers(np.concatenate([targets.classes, queries.classes]))
    cell_count = min(TIER_CELLS, len(targets.models))
    return [
        LabelledModels(labels.models, classes, origin[labels.models], _tier_cells(classes, cell_count))
        for labels, classes in zip((targets, queries), np.split(numbers, [len(targets.models)]), strict=True)
    ]


def _tier_cells(classes: Array, cell_count: int) -> Array:
    """Spread the models evenly over the cells, class by class."""
    places = np.argsort(np.argsort(classes, kind="stable"))
    return places * cell_count // max(len(classes), 1)


def _relevant_counts(queries: LabelledModels, targets: LabelledModels, gallery_size: int) -> Array:
    """For each query, how many targets are of its class but not of its origin."""

    def class_and_origin(models: LabelledModels) -> Array:
        keys: Array = models.classes * gallery_size + models.origins
        return keys

    same_class = _occurrences(targets.classes, queries.classes)
    also_same_origin = _occurrences(class_and_origin(targets), class_and_origin(queries))
    counts: Array = same_class - also_same_origin
    return counts


def _occurrences(values: Array, wanted: Array) -> Array:
    ordered = np.sort(values)
    return np.searchsorted(ordered, wanted, "right") - np.searchsorted(ordered, wanted, "left")
