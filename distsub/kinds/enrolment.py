"""Enrolled people, and the distance of a probe from each of them."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, groups, unit
from distsub.matching.fusion import fuse
from distsub.matching.plain import PlainMatcher
from distsub.subspaces.supervised import Step, class_means


def view_classes(people: Array, views: Array) -> Array:
    """A number for each view of each person, ascending by person. Unlike views must not be averaged."""
    numbers: Array = people * (views.max(initial=0) + 1) + views
    return numbers


@dataclass(frozen=True)
class Enrolment:
    """The mean of each person's samples, or one mean for each of their views."""

    metric: str
    step: Step | None
    means: Array
    owners: Array  #: the person of each mean, ascending

    @classmethod
    def of(cls, metric: str, step: Step | None, features: Array, people: Array, views: Array) -> "Enrolment":
        if step:
            features = step(features)
        if metric == "cosine":
            features = unit(features)
        classes = view_classes(people, views)
        _, firsts = np.unique(classes, return_index=True)
        return cls(metric, step, class_means(features, classes), people[firsts])

    def distances(self, probes: Array, blocks: int = 1) -> Array:
        """(probe, person), with people in ascending order. Several blocks give the mean of their ranks."""
        if self.step:
            probes = self.step(probes)
        if blocks == 1:
            return self._nearest_view(probes, self.means)
        by_block = map(self._nearest_view, np.split(probes, blocks, 1), np.split(self.means, blocks, 1))
        return fuse(list(by_block), "borda")

    def _nearest_view(self, probes: Array, means: Array) -> Array:
        to_means = PlainMatcher(self.metric, means.shape[1]).against(means)(probes)
        firsts = [rows[0] for rows in groups(self.owners)]
        nearest: Array = np.minimum.reduceat(to_means, firsts, 1)
        return nearest
