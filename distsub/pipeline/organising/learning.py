"""Learning classes from labelled models, a block of them at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, ceil_div, groups, spans
from distsub.errors import DistsubError
from distsub.evaluation.confidence import Calibration, Shortlist, doubts
from distsub.labels.classes import Labels
from distsub.locations import Location
from distsub.matching import Matcher
from distsub.matching.ridge import Ridge, similarities, sums
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.organising.scale import Scale
from distsub.pipeline.pairs.tiles import ModelSet, tile_size
from distsub.pipeline.scores.selection import comparable, fair_matcher
from distsub.runtime.cluster import Cluster

_MOST_LANDMARKS = 4096
#: The first fit has so many times fewer.
_ROUGHNESS = 4
_LANDMARK_BYTES = 256 << 20
_LANDMARKS_IN_CACHE = 256
#: Each class has this many landmarks before any has more.
_FEWEST_A_CLASS = 4
_MOST_CLASSES = 10_000
_MULTIPLY_ADD_SECONDS = 2e-11
_NO_LANDMARK = -1


@dataclass(frozen=True)
class Landmarks:
    """They are read once and sent to each worker, since they lie scattered over the whole index."""

    matcher: Matcher
    features: Array
    classes: Array
    unrelated: float

    def distances(self, models: ModelSet) -> Array:
        """(model, landmark), as shares of the distance between unrelated models."""
        features = models.read()
        distances = np.empty((len(features), len(self.features)), np.float32)
        for few in spans(len(self.features), _LANDMARKS_IN_CACHE):
            distances[:, few] = self.matcher.against(self.features[few])(features)
        distances /= self.unrelated
        return distances

    def seconds(self, models: int, columns: int) -> float:
        """To match so many models, and multiply the outcome by a matrix of so many columns."""
        return models * len(self.features) * (self.matcher.pair_seconds + columns * _MULTIPLY_ADD_SECONDS)


class _Block(NamedTuple):
    models: ModelSet
    classes: Array
    landmarks: Array  #: each model's number among them, or _NO_LANDMARK


class _Fit(NamedTuple):
    landmarks: Landmarks
    weights: Array
    #: For each labelled model, when it is held out.
    held_out: Shortlist
    doubts: Array
    errors: Array


@dataclass(frozen=True)
class Learnt:
    labels: Labels
    class_names: Array
    #: For each labelled model: what the others say of it, and how much its label is in doubt.
    held_out: Shortlist
    doubts: Array
    is_checked: Array  #: not so the only member of a class, of which the others can know nothing
    calibration: Calibration
    landmarks: Landmarks
    weights: Array
    models: ModelSet  #: by gallery position

    def shortlist(self, positions: Array, cluster: Cluster) -> Shortlist:
        """For the models at these gallery positions."""
        if not len(positions):
            return Shortlist(self.held_out.classes[:0], self.held_out.scores[:0])
        models = self.models[positions]
        parts = _parts(models, self.landmarks.matcher)
        work = partial(_shortlist, self.landmarks, self.weights)
        seconds = self.landmarks.seconds(len(models), len(self.class_names))
        found = cluster.stage("classify", cluster.gather, work, [models[part] for part in parts], seconds)
        return Shortlist(*_in_order(parts, found))


def labels_to_learn(gallery: Gallery, indexed: IndexedMethod, given: Location | None, level: int | None) -> Labels:
    labels = comparable(gallery.labels(given, level).classed(gallery.ids), given, {indexed.name: indexed})
    count = len(set(labels.classes))
    if count > _MOST_CLASSES:
        raise DistsubError(f"{given or gallery.url}: has {count:,} classes to learn; the limit is {_MOST_CLASSES:,}")
    return labels


def check_apart(gallery: Gallery, labels: Labels, queries: Labels, option: str) -> None:
    """`option` is the one that gave the labels."""
    shared = np.intersect1d(labels.models, queries.models)
    if len(shared):
        raise DistsubError(
            f"{option} has {len(shared):,} of the queries, such as {gallery.ids[shared[0]]}, and a score on what was "
            "learnt from means nothing; distsub split makes sets that are apart"
        )


def learn(gallery: Gallery, indexed: IndexedMethod, labels: Labels, scored: Array, cluster: Cluster) -> Learnt:
    """`scored` are the gallery positions of any other models whose labels the outcome will be held against."""
    gallery.require_on(cluster)
    matcher = fair_matcher(gallery, indexed, np.append(labels.models, scored))
    models = indexed.models[labels.models]
    names, classes = np.unique(labels.classes, return_inverse=True)
    fit = partial(_fit, matcher, Scale.of(matcher, models).unrelated, models, classes, cluster)
    most = min(_MOST_LANDMARKS, _LANDMARK_BYTES // matcher.row_bytes)
    errors = np.ones(len(models))
    if len(models) > most:  # a rough first fit shows where classes meet, and landmarks are of most use there
        errors = fit(_choose_landmarks(classes, errors, ceil_div(most, _ROUGHNESS))).errors
    fitted = fit(_choose_landmarks(classes, errors, most))

    held_out = fitted.held_out
    is_checked = np.bincount(classes)[classes] > 1
    is_right = held_out.classes[:, 0] == classes
    calibration = Calibration.fitted(held_out.scores[is_checked], is_right[is_checked])
    return Learnt(
        labels,
        names,
        held_out,
        fitted.doubts,
        is_checked,
        calibration,
        fitted.landmarks,
        fitted.weights,
        indexed.models,
    )


def _fit(matcher: Matcher, unrelated: float, models: ModelSet, classes: Array, cluster: Cluster, chosen: Array) -> _Fit:
    """With the `chosen` models as landmarks."""
    landmarks = Landmarks(matcher, models[chosen].read(), classes[chosen], unrelated)
    numbers = np.full(len(models), _NO_LANDMARK)
    numbers[chosen] = np.arange(len(chosen))
    parts = _parts(models, matcher)
    blocks = [_Block(models[part], classes[part], numbers[part]) for part in parts]
    seconds = landmarks.seconds(len(models), len(chosen))
    sizes = np.bincount(classes)
    totals = cluster.stage("learn", cluster.total, partial(_sums, landmarks, len(sizes)), blocks, seconds)
    ridge = cluster.stage("solve", Ridge.solved, *totals, sizes)
    found = cluster.stage("check", cluster.gather, partial(_held_out, landmarks, ridge), blocks, seconds)
    best_classes, best_scores, doubt, errors = _in_order(parts, found)
    return _Fit(landmarks, ridge.weights, Shortlist(best_classes, best_scores), doubt, errors)


def _choose_landmarks(classes: Array, chances: Array, most: int) -> Array:
    """At random: a few of each class, and then any, in proportion to their chances."""
    rng = np.random.default_rng(0)
    ranks = np.empty(len(classes), int)
    for members in groups(classes):
        ranks[members] = rng.permutation(len(members))
    waits = rng.exponential(size=len(classes)) / (chances + 1e-12)
    return np.sort(np.lexsort((waits, ranks.clip(max=_FEWEST_A_CLASS)))[:most])


def _parts(models: ModelSet, matcher: Matcher) -> list[Array]:
    """Positions among the models, in runs that read few segments."""
    order = models.rows.storage_order()
    return np.array_split(order, ceil_div(len(order), tile_size(matcher)))


def _in_order(parts: Sequence[Array], found: Sequence[Sequence[Array]]) -> list[Array]:
    """Each of the arrays that were found for every part, as one in the models' order."""
    order = np.argsort(np.concatenate(parts))
    return [np.concatenate(arrays)[order] for arrays in zip(*found, strict=True)]


def _sums(landmarks: Landmarks, class_count: int, block: _Block) -> tuple[Array, Array]:
    return sums(similarities(landmarks.distances(block.models)), block.classes, class_count)


def _held_out(landmarks: Landmarks, ridge: Ridge, block: _Block) -> tuple[Array, Array, Array, Array]:
    distances = landmarks.distances(block.models)
    scores = ridge.held_out(similarities(distances), block.classes, block.landmarks)
    rows = np.flatnonzero(block.landmarks != _NO_LANDMARK)
    distances[rows, block.landmarks[rows]] = np.inf  # no model is its own witness
    own_scores = scores[np.arange(len(scores)), block.classes]
    doubt = doubts(own_scores, distances, block.classes[:, None] == landmarks.classes)
    return *Shortlist.of(scores), doubt, ridge.errors(scores, block.classes)


def _shortlist(landmarks: Landmarks, weights: Array, models: ModelSet) -> Shortlist:
    return Shortlist.of(similarities(landmarks.distances(models)) @ weights)
