"""From labels to the samples and folds of a biometric protocol. Failed files take part."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from distsub.errors import DistsubError
from distsub.evaluation.biometric import enrolments
from distsub.evaluation.samples import FAILED, UNKNOWN_VIEW, Samples
from distsub.labels.classes import Labels
from distsub.pipeline.gallery import Gallery, IndexedMethod


class Fold(NamedTuple):
    enrolled: Samples
    probes: Samples


def labelled_samples(gallery: Gallery, labelled: Sequence[Labels], methods: Iterable[IndexedMethod]) -> list[Samples]:
    """The samples of each set of labels over `gallery.ids_with_failures`, with people numbered alike in all."""
    models = np.array([gallery.position_of.get(name, FAILED) for name in gallery.ids_with_failures])
    views = np.where(models == FAILED, UNKNOWN_VIEW, gallery.views[models])
    for indexed in methods:
        models[~indexed.covers(models)] = FAILED
    names = np.unique(np.concatenate([labels.classes for labels in labelled]))
    samples = []
    for labels in labelled:
        views[list(labels.views)] = list(labels.views.values())
        order = np.argsort(labels.models)
        numbers = labels.models[order]
        people = np.searchsorted(names, labels.classes[order])
        samples.append(Samples(numbers, people, views[numbers], models[numbers, None]))
    return samples


def make_folds(samples: Samples, probes: Samples | None, enrol: int, most_folds: int) -> list[Fold]:
    """Probes that are given apart make one fold. Otherwise they are the samples that are not enrolled."""
    if probes is None:
        folds = [Fold(samples[chosen], samples[~chosen]) for chosen in enrolments(samples.people, enrol, most_folds)]
    else:
        [chosen] = enrolments(samples.people, enrol, 1)
        enrolled = samples[chosen]
        folds = [Fold(enrolled, probes[~np.isin(probes.numbers, enrolled.numbers)])]
    if not np.isin(folds[0].probes.people, samples.people).any():
        raise DistsubError(f"no usable query: nobody has a sample to spare after enrolling {enrol}")
    return folds
