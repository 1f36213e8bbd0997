"""From class scores to probabilities, calibrated on labelled models that were held out; and doubts about labels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp, softmax

from distsub.arrays import Array

#: So many classes are kept for each model, so that memory does not grow with their number.
_SHORTLIST = 8
#: The share of models that may be given "none" although their best class is right.
_LOST = 0.005
#: A model with half of a full score is like its class, however much better all the labelled ones do.
_MOST_BAR = 0.5
_SHARPNESS_BOUNDS = (1.0, 30.0)
#: A label is checked against so many nearest landmarks, which count up to this far.
_WITNESSES = 3
_FURTHEST = 1.1


class Shortlist(NamedTuple):
    """The best few classes of each model, the best first."""

    classes: Array
    scores: Array

    @classmethod
    def of(cls, scores: Array) -> "Shortlist":
        classes = np.argsort(-scores, axis=1, kind="stable")[:, :_SHORTLIST]
        return cls(classes.astype(np.int32), np.take_along_axis(scores, classes, 1))


@dataclass(frozen=True)
class Calibration:
    """A softmax, in which "none" competes with a fixed score. The defaults are for when nothing can be held out."""

    sharpness: float = 8.0
    bar: float = 0.15

    @classmethod
    def fitted(cls, scores: Array, is_right: Array) -> "Calibration":
        """From the shortlisted scores of held-out models, and whether the first of each was right."""
        rights = int(is_right.sum())
        if not rights:
            return cls(sharpness=_SHARPNESS_BOUNDS[0]) if len(scores) else cls()
        lowest = np.sort(scores[is_right, 0])[min(int(_LOST * len(scores)), rights - 1)]
        bar = min(float(lowest), _MOST_BAR)
        # Platt's targets, so that a few models that were all right do not make every suggestion certain.
        targets = np.where(is_right, (rights + 1) / (rights + 2), 1 / (len(scores) - rights + 2))

        def loss(sharpness: float) -> float:
            logs = log_softmax(cls(sharpness, bar)._logits(scores), axis=1)
            return -float(targets @ logs[:, 0] + (1 - targets) @ logsumexp(logs[:, 1:], axis=1))

        best = minimize_scalar(loss, bounds=_SHARPNESS_BOUNDS, options={"xatol": 0.01})
        return cls(float(best.x), bar)

    def _logits(self, scores: Array) -> Array:
        logits: Array = self.sharpness * np.column_stack([scores, np.full(len(scores), self.bar)])
        return logits

    def probabilities(self, scores: Array) -> Array:
        """Of each shortlisted class, and last of none."""
        probabilities: Array = softmax(self._logits(scores), axis=1)
        return probabilities

    def is_none(self, scores: Array) -> Array:
        is_below: Array = scores[:, 0] < self.bar
        return is_below


def doubts(own_scores: Array, distances: Array, is_own_class: Array) -> Array:
    """For each label, from its held-out score and the model's (model, other landmark) distances. Higher is worse.

    A score near 0 cannot tell a class that is close by from one that is far away, so the distances are asked too.
    """
    witnesses = min(_WITNESSES, distances.shape[1])

    def nearest(among: Array) -> Array:
        mean: Array = np.partition(among, witnesses - 1)[:, :witnesses].clip(max=_FURTHEST).mean(1)
        return mean

    detour = nearest(np.where(is_own_class, distances, np.float32(np.inf))) - nearest(distances)
    doubt: Array = 1 - own_scores + detour
    return doubt
