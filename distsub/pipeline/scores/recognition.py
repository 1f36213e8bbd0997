"""`evaluate --enrol`: identification and verification over folds. A file that failed counts as a miss."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from distsub.arrays import Array, groups
from distsub.errors import DistsubError
from distsub.evaluation.biometric import ROC_RATES, Rates, Trial, enrolments, rates
from distsub.evaluation.relevance import check_classes
from distsub.kinds.recognition import Recognition
from distsub.matching.fusion import fuse, select_methods
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.pairs.tiles import ModelSet
from distsub.pipeline.scores.matrix_file import OutsideMatrix
from distsub.pipeline.scores.retrieval import EvaluateOptions
from distsub.pipeline.scores.samples import FAILED, HANDS, Samples, labelled_samples, paired
from distsub.runtime.cluster import Cluster
from distsub.settings import Json
from distsub.store.groups import Group


@dataclass(frozen=True)
class _Stored:
    method: Recognition
    models: ModelSet
    basis: Group | None  #: if its supervised step has seen none of the samples, and so may be used as it is
    hands: str | None

    def distances(self, enrolled: Samples, probes: Samples) -> Array:
        views: list[tuple[Array, ...]] = [
            (self._read(enrolled, at), self._read(probes, at)) for at in range(enrolled.models.shape[1])
        ]
        if self.hands == "data":  # these representations and subspaces are linear, so this is the mean hand's
            views = [tuple(np.mean(each, axis=0) for each in zip(*views, strict=True))]
        method, sides = self.method, enrolled.sides
        steps = [
            method.stored_step(self.basis) if self.basis is not None else method.fit_step(known, enrolled.people, sides)
            for known, _ in views
        ]
        if self.hands == "features":
            stepped = [[step(each) if step else each for each in view] for step, view in zip(steps, views, strict=True)]
            views, steps = [tuple(np.hstack(each) for each in zip(*stepped, strict=True))], [None]
        blocks = int(np.prod(method.block_grid)) if method.blocks_vote else 1
        found = [
            method.templates(step, known, enrolled.people, sides).distances(asked, blocks)
            for step, (known, asked) in zip(steps, views, strict=True)
        ]
        return found[0] if len(found) == 1 else fuse(found, str(self.hands))

    def _read(self, samples: Samples, view: int) -> Array:
        return self.models[samples.models[:, view]].read()


@dataclass(frozen=True)
class _Outside:
    matrix: OutsideMatrix

    def distances(self, enrolled: Samples, probes: Samples) -> Array:
        views = zip(probes.models.T, enrolled.models.T, strict=True)
        found = np.mean([self.matrix.distances(*view) for view in views], axis=0)
        return np.column_stack([found[:, columns].min(1) for columns in groups(enrolled.people)])


def _selected(trials: list[Trial]) -> tuple[Array, list[list[int]]]:
    """The sum rule over experts that SFBS chose, for each half of the people, on the other half."""
    experts = np.stack([fuse([trial.distances], "sum") for trial in trials])
    fused, choices = np.empty_like(experts[0]), []
    for which in (0, 1):
        apart = trials[0].truth % 2 != which
        scores, truth = experts[:, apart], trials[0].truth[apart]

        @cache
        def merit(chosen: frozenset[int], scores: Array = scores, truth: Array = truth) -> float:
            ranks = Trial(scores[sorted(chosen)].sum(0), truth, 0).ranks()
            return float((1 / (1 + ranks)).sum())

        choices.append(select_methods(len(trials), merit))
        fused[~apart] = experts[choices[-1]][:, ~apart].mean(0)
    return fused, choices


@dataclass(frozen=True)
class _Fold:
    scorers: list[_Stored | _Outside]
    rule: str | None

    def __call__(self, fold: tuple[Samples, Samples]) -> tuple[list[Rates], list[list[int]]]:
        claimed = np.isin(fold[1].people, fold[0].people)
        enrolled, probes = (each[(each.models != FAILED).all(1)] for each in fold)
        if not len(enrolled.people) or not len(probes.people):
            raise DistsubError("no usable query: in one fold, every enrolled sample or every probe is a failed file")
        people = np.unique(enrolled.people)
        truth = np.where(np.isin(probes.people, people), np.searchsorted(people, probes.people), -1)
        misses = int(claimed.sum() - (truth >= 0).sum())
        trials, choices = (
            [Trial(scorer.distances(enrolled, probes), truth, misses) for scorer in self.scorers],
            list[list[int]](),
        )
        if self.rule == "sfbs":
            fused, choices = _selected(trials)
            trials.append(Trial(fused, truth, misses))
        elif self.rule:
            trials.append(Trial(fuse([each.distances for each in trials], self.rule), truth, misses))
        return list(map(rates, trials)), choices


@dataclass(frozen=True)
class Recognised:
    samples: Samples
    absent: int
    enrol: int
    folds: dict[str, list[Rates]]
    selected: list[list[str]]

    @cached_property
    def results(self) -> list[Json]:
        def percent(folds: list[Rates], key: str) -> object:
            return (100 * np.mean([getattr(fold, key) for fold in folds], axis=0)).round(4).tolist()

        return [
            {"method": name, "queries": folds[0].probes, "folds": len(folds), "rank1": percent(folds, "cmc")[0]}  # type: ignore[index]
            | {key: percent(folds, key) for key in ("eer", "far", "frr", "cmc")}
            | {"roc": {"far": (100 * ROC_RATES).round(4).tolist(), "frr": percent(folds, "roc")}}
            for name, folds in self.folds.items()
        ]

    def to_json(self) -> Json:
        counts = {"classes": len(np.unique(self.samples.people)), "absent": self.absent, "enrol": self.enrol}
        failed = int((self.samples.models == FAILED).any(1).sum())
        return (
            counts
            | {"failed_samples": failed, "results": self.results}
            | ({"selected": self.selected} if self.selected else {})
        )


def _scorer(gallery: Gallery, indexed: IndexedMethod, probes: Array, hands: str | None) -> _Stored:
    method = indexed.projection.method
    assert isinstance(method, Recognition)
    return _Stored(
        method, indexed.models, None if gallery.has_seen(indexed, probes) else indexed.projection.basis, hands
    )


def evaluate_recognition(gallery: Gallery, options: EvaluateOptions, cluster: Cluster) -> Recognised:
    enrol = options.enrol or 0
    if not gallery.kind.biometric or enrol < 1 or options.folds < 1 or options.rerank:
        raise DistsubError(
            "--enrol takes at least one sample and one fold, is for faces and hands, and has no --rerank"
        )
    if options.hands and (options.hands not in HANDS or gallery.kind.name != "hand"):
        raise DistsubError(f"--hands is for hand galleries, and is one of {', '.join(HANDS)}")
    names = options.method_names(gallery)
    labels, sets = labelled_samples(gallery, [options.labels, *filter(None, [options.queries])], options.class_level)
    check_classes(labels, options.labels)
    samples, *asked = (paired(each, options.hands) for each in sets)
    folds = [
        (samples[chosen], samples[~chosen])
        for chosen in enrolments(samples.people, enrol, 1 if asked else options.folds)
    ]
    if asked:
        enrolled = folds[0][0]
        folds = [(enrolled, asked[0][~np.isin(asked[0].numbers, enrolled.numbers)])]
    if not np.isin(folds[0][1].people, samples.people).any():
        raise DistsubError(f"no usable query: nobody has a sample to spare after enrolling {enrol}")
    used = np.setdiff1d(np.concatenate([each.models.ravel() for each in (samples, *asked)]), [FAILED])
    probed = np.setdiff1d(np.concatenate([probes.models.ravel() for _, probes in folds]), [FAILED])
    scorers: list[_Stored | _Outside] = [
        _Outside(OutsideMatrix.open(Path(name), gallery, used))
        if OutsideMatrix.is_named(name)
        else _scorer(gallery, gallery.method(name, options.rule), probed, options.hands)
        for name in names
    ]
    gallery.require_on(cluster)
    seconds = 2e-4 * len(used) * len(folds) * len(names)
    outcomes = cluster.stage("folds", cluster.gather, _Fold(scorers, options.fuse), folds, seconds)
    titles = [*names, *([f"{'+'.join(names)} ({options.fuse})"] if options.fuse else [])]
    by_method = {title: [found[at] for found, _ in outcomes] for at, title in enumerate(titles)}
    selected = [[names[at] for at in choice] for choice in outcomes[0][1]]
    return Recognised(samples, labels.absent, enrol, by_method, selected)
