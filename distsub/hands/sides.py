"""Left and right hands: the two views of a person."""

import numpy as np

from distsub.arrays import Array, groups
from distsub.errors import DistsubError
from distsub.evaluation.samples import UNKNOWN_VIEW, Samples
from distsub.labels.label import ViewColumn

RIGHT = 0
LEFT = 1
NAMES = ("right", "left")
COLUMN = ViewColumn("side", {"r": RIGHT, "right": RIGHT, "l": LEFT, "left": LEFT}, "left or right")
#: One side, or how both are fused.
CHOICES = ("left", "right", "data", "features", "sum", "max")


def _with_guesses(samples: Samples) -> Array:
    """A failed photograph is taken to be of the side that its person has fewer of."""
    sides = samples.views.copy()
    if not (LEFT in sides and RIGHT in sides):
        return np.full(len(sides), sides.max())
    for rows in groups(samples.people):
        for row in rows[sides[rows] == UNKNOWN_VIEW]:
            lacks_left = (sides[rows] == LEFT).sum() < (sides[rows] == RIGHT).sum()
            sides[row] = LEFT if lacks_left else RIGHT
    return sides


def _pairs(samples: Samples, sides: Array) -> Samples:
    """Each person's left and right samples, paired in name order."""
    pairs: list[tuple[int, int]] = []
    for rows in groups(samples.people):
        pairs += zip(rows[sides[rows] == LEFT], rows[sides[rows] == RIGHT], strict=False)
    left, right = np.array(pairs, int).reshape(-1, 2).T
    models = np.hstack([samples.models[left], samples.models[right]])
    return Samples(samples.numbers[left], samples.people[left], np.zeros(len(left), int), models)


def choose(samples: Samples, choice: str) -> Samples:
    if choice not in CHOICES:
        raise DistsubError(f"--hands is one of {', '.join(CHOICES)}")
    sides = _with_guesses(samples)
    if choice in NAMES:
        chosen = samples[sides == NAMES.index(choice)]
        lacking = "such a hand"
    else:
        chosen = _pairs(samples, sides)
        lacking = "both hands"
    if not len(chosen):
        raise DistsubError(f"--hands {choice}: nobody has {lacking} in the gallery")
    return chosen
