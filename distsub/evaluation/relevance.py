"""Which labelled models are queries and which are targets, and what counts as a hit for each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.labels.classes import Labels, origins

#: The side of the tier image.
TIER_CELLS = 300


@dataclass(frozen=True)
class LabelledModels:
    """Queries or targets. A target's position here breaks ties."""

    models: Array  #: positions in the gallery
    classes: Array
    origins: Array  #: a model shares this only with itself and its own variants, which are no hits
    cells: Array  #: rows or columns of the tier image

    def __len__(self) -> int:
        return len(self.models)

    def __getitem__(self, which: Array) -> "LabelledModels":
        return LabelledModels(self.models[which], self.classes[which], self.origins[which], self.cells[which])


def check_classes(labels: Labels, given: str | None) -> None:
    if (count := len(np.unique(labels.classes))) < 2:
        origin = given or "the folders of the source"
        raise DistsubError(
            f"{origin}: found {count} class{'es' * (count != 1)}, and scores need two; give --labels or --class-level"
        )


def _occurrences(values: Array, wanted: Array) -> Array:
    ordered = np.sort(values)
    return np.searchsorted(ordered, wanted, "right") - np.searchsorted(ordered, wanted, "left")


def queries_and_targets(
    ids: Sequence[str], targets: Labels, queries: Labels | None
) -> tuple[LabelledModels, Labels, LabelledModels]:
    """The usable queries, their labels, and the targets. Without `queries`, the targets query each other."""
    asking, origin, side = queries or targets, origins(ids), min(TIER_CELLS, len(targets.models))
    numbers = np.unique(np.concatenate([targets.classes, asking.classes]), return_inverse=True)[1]

    def labelled(labels: Labels, classes: Array) -> LabelledModels:
        by_class = np.argsort(np.argsort(classes, kind="stable"))
        return LabelledModels(labels.models, classes, origin[labels.models], by_class * side // max(len(classes), 1))

    found, asked = map(labelled, (targets, asking), np.split(numbers, [len(targets.models)]))
    kin = (each.classes * len(ids) + each.origins for each in (found, asked))
    relevant = _occurrences(found.classes, asked.classes) - _occurrences(*kin)
    # As in PSB's own tools, a class of under three members is distractors only.
    if not (usable := relevant >= (1 if queries else 2)).any():
        raise DistsubError(
            f"no usable query: {'no query has a target of its class' if queries else 'no class has three members'}"
        )
    return asked[usable], Labels(asking.models[usable], asking.classes[usable]), found
