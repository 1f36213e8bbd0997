"""`evaluate --enrol`: identification and verification over folds. A file that failed counts as a miss."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.evaluation.recognition import RecognitionScores
from distsub.evaluation.relevance import check_classes
from distsub.evaluation.samples import FAILED, Samples
from distsub.kinds.recognition import Recognition
from distsub.matching.fusion import FUSIONS
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.scores.matrix_file import MatrixFile
from distsub.pipeline.scores.samples import labelled_samples, make_folds
from distsub.pipeline.scores.selection import Selection
from distsub.pipeline.scores.trials import SFBS, Features, MatrixRecogniser, Recogniser, StoredRecogniser, run_fold
from distsub.runtime.cluster import Cluster

_SAMPLE_SECONDS = 2e-4
#: Features up to this size, over all methods, are read once and go to the workers with the folds.
_KEPT_BYTES = 32 << 20


def _positions(sets: Iterable[Samples]) -> Array:
    """Of all the files among these samples that could be read."""
    return np.setdiff1d(np.concatenate([samples.models.ravel() for samples in sets]), [FAILED])


def _features(indexed: IndexedMethod, used: Array, room: int) -> Features:
    fits = 4 * int(indexed.projection.basis["width"][0]) * len(used) <= room
    return Features(indexed.models, used, indexed.models[used].read() if fits else None)


def _recogniser(
    gallery: Gallery, indexed: IndexedMethod, features: Features, probes: Array, views: str | None
) -> StoredRecogniser:
    assert isinstance(indexed.method, Recognition)
    basis = None if gallery.has_seen(indexed, probes) else indexed.projection.basis
    return StoredRecogniser(indexed.method, features, basis, views)


def evaluate_recognition(
    gallery: Gallery, selection: Selection, enrol: int, most_folds: int, views: str | None, cluster: Cluster
) -> RecognitionScores:
    """`views` chooses one view of each person, or says how all are fused."""
    if not gallery.kind.identifies_people:
        raise DistsubError(f"{gallery.url} holds {gallery.kind.name}s, and --enrol is for faces and hands")
    if enrol < 1 or most_folds < 1:
        raise DistsubError("--enrol and --folds must be at least 1")
    names = selection.method_names(gallery, [*FUSIONS, SFBS])
    stored = selection.stored_methods(gallery, names)
    labels = gallery.labels(selection.labels, selection.class_level, gallery.ids_with_failures)
    labelled = [labels]
    if selection.queries:
        apart = gallery.labels(selection.queries, selection.class_level, gallery.ids_with_failures)
        labelled.append(apart.spelled_as_in(labels))
    sets = labelled_samples(gallery, labelled, stored.values())
    if views:
        sets = [gallery.kind.choose_views(samples, views) for samples in sets]
    check_classes(labels, selection.labels)
    folds = make_folds(sets[0], sets[1] if selection.queries else None, enrol, most_folds)

    used = _positions(sets)
    probed = _positions(fold.probes for fold in folds)
    recognisers: list[Recogniser] = []
    for name in names:
        if name in stored:
            features = _features(stored[name], used, _KEPT_BYTES // len(stored))
            recognisers.append(_recogniser(gallery, stored[name], features, probed, views))
        else:
            recognisers.append(MatrixRecogniser(MatrixFile.open(Path(name), gallery, used)))
    gallery.require_on(cluster)
    seconds = _SAMPLE_SECONDS * len(used) * len(folds) * len(names)
    outcomes = cluster.stage("folds", cluster.gather, partial(run_fold, recognisers, selection.fuse), folds, seconds)

    titles = list(names)
    if selection.fuse:
        titles.append(f"{'+'.join(names)} ({selection.fuse})")
    by_method = {title: [outcome.rates[at] for outcome in outcomes] for at, title in enumerate(titles)}
    people = np.concatenate([outcome.people for outcome in outcomes])
    selected = [[names[at] for at in half] for half in outcomes[0].selected]
    return RecognitionScores(sets[0], labels.absent, enrol, by_method, people, selected)
