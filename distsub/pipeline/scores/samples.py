"""People's samples for a biometric protocol: failed files included, and hands sorted or paired by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, groups
from distsub.errors import DistsubError
from distsub.labels.classes import Labels
from distsub.locations import Location
from distsub.pipeline.gallery import Gallery

FAILED = -1
RIGHT, LEFT, UNKNOWN = 0, 1, -1
HANDS = ("left", "right", "data", "features", "sum", "max")


@dataclass(frozen=True)
class Samples:
    """In name order."""

    numbers: Array  #: tell samples apart, even failed ones
    people: Array
    sides: Array
    models: Array  #: (sample, view): gallery positions, or FAILED. Paired hands have two views.

    def __getitem__(self, which: Array) -> "Samples":
        return Samples(self.numbers[which], self.people[which], self.sides[which], self.models[which])


def stored_sides(gallery: Gallery) -> Array:
    return (
        gallery.snapshot.fields.read("side").astype(int)
        if "side" in gallery.kind.fields
        else np.zeros(len(gallery), int)
    )


def labelled_samples(
    gallery: Gallery, given: Sequence[Location | None], level: int | None
) -> tuple[Labels, list[Samples]]:
    """The first labels, and the samples of each with people numbered alike."""
    ids = gallery.ids_with_failures
    models = np.array([gallery.position_of.get(name, FAILED) for name in ids])
    sides = np.append(stored_sides(gallery), UNKNOWN)[models]
    labelled = [gallery.labels(each, level, ids) for each in given]
    names, sets = np.unique(np.concatenate([each.classes for each in labelled])).tolist(), []
    number = {name: at for at, name in enumerate(names)}
    for labels in labelled:
        sides[list(labels.views)] = list(labels.views.values())
        order = np.argsort(labels.models)
        rows, people = labels.models[order], np.array([number[name] for name in labels.classes[order].tolist()], int)
        sets.append(Samples(rows, people, sides[rows], models[rows, None]))
    return labelled[0], sets


def paired(samples: Samples, hands: str | None) -> Samples:
    """The samples of one side, or each person's left and right samples paired in name order."""
    if hands is None:
        return samples
    sides, left, right = samples.sides.copy(), list[int](), list[int]()
    for rows in groups(samples.people):
        for row in rows[sides[rows] == UNKNOWN]:  # a failed photograph is of the side that this person lacks
            both = LEFT in samples.sides and RIGHT in samples.sides
            lacks_left = (sides[rows] == LEFT).sum() < (sides[rows] == RIGHT).sum()
            sides[row] = (LEFT if lacks_left else RIGHT) if both else samples.sides.max()
        pairs = list(zip(rows[sides[rows] == LEFT], rows[sides[rows] == RIGHT], strict=False))
        left, right = left + [pair[0] for pair in pairs], right + [pair[1] for pair in pairs]
    if hands in ("left", "right"):
        chosen = samples[sides == (LEFT if hands == "left" else RIGHT)]
    else:
        models = np.hstack([samples.models[left], samples.models[right]])
        chosen = Samples(samples.numbers[left], samples.people[left], np.zeros(len(left), int), models)
    if not len(chosen.people):
        raise DistsubError(
            f"--hands {hands}: nobody has {'such a hand' if hands in ('left', 'right') else 'both hands'} in "
            "the gallery"
        )
    return chosen
