"""How near strangers come to enrolled people, found by holding some of the training people out in turn."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.evaluation.biometric import enrolments
from distsub.evaluation.thresholds import Impostors
from distsub.kinds.enrolment import Enrolment, view_classes
from distsub.limits import FEWEST_PEOPLE
from distsub.subspaces.supervised import Step

#: The names in a basis of the impostors of people whom the step has seen, and of people who were enrolled since.
#: Strangers come nearer to the latter, with whom they share all that the training people lack.
SEEN = "impostors_of_seen"
UNSEEN = "impostors_of_unseen"

#: With up to so many people, each pair is held out.
_ALL_PAIRS = 5
_FOLDS = 4
#: With fewer people, they are dealt into folds several times, or too few pairs would be held out together.
_MANY_PEOPLE = 24
_DEALS = 3
#: So many samples of each person take part, and so many people of a fold.
_MOST_SAMPLES = 4
_MOST_STRANGERS = 250
_ENOUGH_PAIRS = 20_000
#: Beyond so many people, a method's caution fades.
_FULL_CAUTION = 40
#: With one sample of each person, the step spreads strangers further for each person that it has, and so further than
#: any fold shows. With up to so many people that is allowed for by this share, and with more by less.
_FEW_WITHOUT_REPEATS = 10
_WITHOUT_REPEATS = 0.25

#: From features, people, views and a factor for the shrinkage.
FitStep = Callable[[Array, Array, Array, float], Step | None]


@dataclass
class _Tally:
    """The distances of strangers from enrolled people, and the pairs of people that they are between."""

    distances: list[Array] = field(default_factory=list)
    pairs: Array = field(default_factory=lambda: np.empty(0, complex))

    def add(self, distances: Array, strangers: Array, enrolled: Array) -> None:
        """`distances` is (stranger's sample, enrolled person)."""
        self.distances.append(distances[strangers[:, None] != enrolled])
        first, second = np.meshgrid(np.unique(strangers), enrolled)
        unordered = np.minimum(first, second) + 1j * np.maximum(first, second)
        self.pairs = np.union1d(self.pairs, unordered[first != second])

    def summary(self, metric: str, caution: float) -> Array:
        return np.array(Impostors.of(np.concatenate(self.distances), len(self.pairs), metric == "cosine", caution))


def _held_out(count: int) -> list[Array]:
    """Folds of people, by number."""
    if count <= _ALL_PAIRS:
        sizes = (1, 2) if count == FEWEST_PEOPLE else (2,)  # a step that has seen one person says little
        return [np.array(fold) for size in sizes for fold in combinations(range(count), size)]
    rng = np.random.default_rng(0)
    deals = [rng.permutation(count) for _ in range(1 if count >= _MANY_PEOPLE else _DEALS)]
    return [fold[:_MOST_STRANGERS] for deal in deals for fold in np.array_split(deal, min(_FOLDS, count // 2))]


def _caution_for(people: int, has_repeats: bool, caution: float) -> float:
    """The more people, the more of their look-alikes the folds show."""
    caution = 1 + (caution - 1) * min(math.sqrt(_FULL_CAUTION / people), 1)
    if has_repeats:
        return caution
    return caution * (1 + _WITHOUT_REPEATS * min(_FEW_WITHOUT_REPEATS / people, 1))


def calibrate(metric: str, fit_step: FitStep, caution: float, features: Array, people: Array, views: Array) -> Arrays:
    """The two kinds of impostors, as arrays for a basis. Too few people give none."""
    distinct, people = np.unique(people, return_inverse=True)
    everyone = np.arange(len(distinct))
    if len(everyone) < FEWEST_PEOPLE:
        return {}
    [takes_part] = enrolments(people, _MOST_SAMPLES, 1)
    seen = _Tally()
    unseen = _Tally()
    for fold in _held_out(len(everyone)):
        is_stranger = np.isin(people, fold)
        # The ridge grows with the people, and the distances with it, so it is kept at that of the whole set.
        firmer = (len(everyone) - 1) / max(len(everyone) - len(fold) - 1, 1)
        step = fit_step(features[~is_stranger], people[~is_stranger], views[~is_stranger], firmer)
        enrolment = Enrolment.of(metric, step, features[takes_part], people[takes_part], views[takes_part])
        probes = is_stranger & takes_part
        distances = enrolment.distances(features[probes])
        is_seen = ~np.isin(everyone, fold)
        seen.add(distances[:, is_seen], people[probes], everyone[is_seen])
        unseen.add(distances[:, ~is_seen], people[probes], everyone[~is_seen])
        if len(unseen.pairs) >= _ENOUGH_PAIRS:
            break
    has_repeats = len(np.unique(view_classes(people, views))) < len(people)
    caution = _caution_for(len(everyone), has_repeats, caution)
    return {SEEN: seen.summary(metric, caution), UNSEEN: unseen.summary(metric, caution)}
