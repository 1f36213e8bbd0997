"""One fold of a biometric protocol: each method's distances from the probes to the enrolled people, and their rates."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, groups
from distsub.errors import DistsubError
from distsub.evaluation.biometric import Rates, Trial, rates
from distsub.evaluation.samples import Samples
from distsub.kinds.recognition import Recognition
from distsub.matching.fusion import fuse, select_methods
from distsub.pipeline.pairs.tiles import ModelSet
from distsub.pipeline.scores.matrix_file import MatrixFile
from distsub.pipeline.scores.samples import Fold
from distsub.store.groups import Group
from distsub.subspaces.supervised import Step

#: The fusion that first selects methods, by sequential floating backward search.
SFBS = "sfbs"


@dataclass(frozen=True)
class Features:
    """Of the samples of a protocol, by gallery position. Those that are `kept` need not be read for each fold."""

    models: ModelSet
    positions: Array  #: ascending
    kept: Array | None

    def __getitem__(self, positions: Array) -> Array:
        if self.kept is None:
            return self.models[positions].read()
        rows: Array = self.kept[np.searchsorted(self.positions, positions)]
        return rows


@dataclass(frozen=True)
class StoredRecogniser:
    method: Recognition
    features: Features
    basis: Group | None  #: if its supervised step has seen none of the probes, and so may be used as it is
    view_fusion: str | None  #: for samples of several views: data, features, or a fusion of their distances

    def distances(self, enrolled: Samples, probes: Samples) -> Array:
        """(probe, person)."""
        known = [self.features[view] for view in enrolled.models.T]
        asked = [self.features[view] for view in probes.models.T]
        if self.view_fusion == "data":  # these representations and subspaces are linear, so this is the mean sample's
            known = [np.mean(known, axis=0)]
            asked = [np.mean(asked, axis=0)]
        steps = [self._step(features, enrolled) for features in known]
        if self.view_fusion == "features":
            return self._match(None, _joined(steps, known), _joined(steps, asked), enrolled)
        by_view = [self._match(*view, enrolled) for view in zip(steps, known, asked, strict=True)]
        if len(by_view) == 1:
            return by_view[0]
        return fuse(by_view, str(self.view_fusion))

    def _step(self, features: Array, enrolled: Samples) -> Step | None:
        if self.basis is not None:
            return self.method.stored_step(self.basis)
        return self.method.fit_step(features, enrolled.people, enrolled.views)

    def _match(self, step: Step | None, known: Array, asked: Array, enrolled: Samples) -> Array:
        enrolment = self.method.enrol(step, known, enrolled.people, enrolled.views)
        return enrolment.distances(asked, self.method.voting_blocks)


def _joined(steps: list[Step | None], views: list[Array]) -> Array:
    return np.hstack([step(features) if step else features for step, features in zip(steps, views, strict=True)])


@dataclass(frozen=True)
class MatrixRecogniser:
    matrix: MatrixFile

    def distances(self, enrolled: Samples, probes: Samples) -> Array:
        """(probe, person): to the nearest of each person's samples, in the mean of the views."""
        by_view = list(map(self.matrix.distances, probes.models.T, enrolled.models.T))
        to_samples = np.mean(by_view, axis=0)
        return np.column_stack([to_samples[:, columns].min(1) for columns in groups(enrolled.people)])


Recogniser = StoredRecogniser | MatrixRecogniser


class FoldRates(NamedTuple):
    rates: list[Rates]  #: of each method, and last of any fusion
    people: Array  #: of each probe and then each miss, as the rates' tallies have them
    selected: list[list[int]]  #: the methods that SFBS chose for each half of the people


def _best_subset(scores: Array, truth: Array) -> list[int]:
    """The methods, of (method, probe, person) scores, whose sum has the best reciprocal ranks."""

    @cache
    def merit(chosen: frozenset[int]) -> float:
        ranks = Trial(scores[sorted(chosen)].sum(0), truth, 0).ranks()
        return float((1 / (1 + ranks)).sum())

    return select_methods(len(scores), merit)


def _selected_sum(distances: list[Array], truth: Array) -> tuple[Array, list[list[int]]]:
    """The sum rule over the methods that SFBS chose, for each half of the people, on the other half."""
    scores = np.stack([fuse([each], "sum") for each in distances])
    fused = np.empty_like(scores[0])
    selected = []
    for half in (0, 1):
        tested = truth % 2 == half
        chosen = _best_subset(scores[:, ~tested], truth[~tested])
        fused[tested] = scores[chosen][:, tested].mean(0)
        selected.append(chosen)
    return fused, selected


def run_fold(recognisers: list[Recogniser], fusion: str | None, fold: Fold) -> FoldRates:
    enrolled = fold.enrolled[~fold.enrolled.failed]
    probes = fold.probes[~fold.probes.failed]
    if not len(enrolled) or not len(probes):
        raise DistsubError("no usable query: in one fold, every enrolled sample or every probe is a failed file")
    people = np.unique(enrolled.people)
    truth = np.where(np.isin(probes.people, people), np.searchsorted(people, probes.people), -1)
    is_genuine = np.isin(fold.probes.people, fold.enrolled.people)
    cannot_succeed = fold.probes.failed | ~np.isin(fold.probes.people, people)
    missed = fold.probes.people[is_genuine & cannot_succeed]

    distances = [recogniser.distances(enrolled, probes) for recogniser in recognisers]
    selected: list[list[int]] = []
    if fusion == SFBS:
        fused, selected = _selected_sum(distances, truth)
        distances.append(fused)
    elif fusion:
        distances.append(fuse(distances, fusion))
    by_method = [rates(Trial(each, truth, len(missed))) for each in distances]
    return FoldRates(by_method, np.append(probes.people, missed), selected)
