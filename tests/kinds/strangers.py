"""The error rates of `query` and `verify` over many galleries, each drawn from the people of one index."""

from typing import NamedTuple

import numpy as np

import distsub
from distsub.evaluation.thresholds import FALSE_ACCEPTANCE, Impostors, rate_among
from distsub.kinds.calibration import SEEN, UNSEEN, calibrate


class Errors(NamedTuple):
    """In per cent."""

    named: float  #: strangers, by query
    accepted: float  #: false claims, by verify
    unnamed: float  #: enrolled people, by query
    rejected: float  #: true claims, by verify


class Crowd:
    """Describing takes most of the time, so each gallery reuses the features and fits its own step and thresholds."""

    def __init__(self, index, without=()):
        gallery = distsub.Index(index).gallery
        self.method = gallery.method().method
        folders = np.array([name.partition("/")[0] for name in gallery.ids])
        kept = ~np.isin(folders, without)
        self.features = gallery.method().models.read()[kept]
        self.views = gallery.views[kept]
        _, firsts, self.people = np.unique(folders[kept], return_index=True, return_inverse=True)
        self.numbers = np.arange(len(self.people)) - firsts[self.people]
        self.count = len(firsts)

    def _samples(self, people, each):
        chosen = np.isin(self.people, people) & (self.numbers < each)
        return self.features[chosen], self.people[chosen], self.views[chosen]

    def _errors(self, trained, enrolled, each):
        method = self.method
        training = self._samples(trained, each)
        impostors = calibrate(method.metric, method.fit_step, method.caution, *training)
        impostors = Impostors(*impostors[SEEN if trained is enrolled else UNSEEN])
        to_name, to_accept = (impostors.threshold(rate, True) for rate in (rate_among(len(enrolled)), FALSE_ACCEPTANCE))

        enrolment = method.enrol(method.fit_step(*training), *self._samples(enrolled, each))
        distances = enrolment.distances(self.features)
        false = distances[~np.isin(self.people, [*trained, *enrolled])]
        later = np.isin(self.people, enrolled) & (self.numbers >= each)
        true = distances[later, np.searchsorted(np.sort(enrolled), self.people[later])]
        is_named = (true < to_name) & (true == distances[later].min(1))
        return (false.min(1) < to_name), (false < to_accept).ravel(), ~is_named, true >= to_accept

    def errors(self, size, each, galleries, borrowed=False):
        """With `each` samples of `size` people enrolled. A `borrowed` step is fitted on as many others."""
        outcomes = []
        for seed in range(galleries):
            order = np.random.default_rng(seed).permutation(self.count)
            trained = order[:size]
            outcomes.append(self._errors(trained, order[size : 2 * size] if borrowed else trained, each))
        return Errors(*(100 * np.concatenate(events).mean() for events in zip(*outcomes, strict=True)))
