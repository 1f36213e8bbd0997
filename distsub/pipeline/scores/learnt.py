"""`evaluate --learn`: models are near if they are likely to be of one class."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from distsub.arrays import Array, listed, spans
from distsub.errors import DistsubError
from distsub.kinds.method import KNOWN_POSES
from distsub.labels.classes import Labels
from distsub.locations import Location
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.organising.learning import check_apart, labels_to_learn, learn
from distsub.pipeline.scores.selection import Selection
from distsub.pipeline.scores.stripes import StoredFeatures
from distsub.runtime.cluster import Cluster

#: Below this chance of one class, the plain distance decides.
_LEAST_CHANCE = np.float32(1e-3)
_PAIR_SECONDS = 1e-8
_QUERIES_AT_ONCE = 32


@dataclass(frozen=True)
class LearntDistances:
    """Minus the logarithm of the chance that two models have one class, plus their plain distance.

    "None" counts as a class, so that models of classes that were not learnt still rank each other by their shapes.
    """

    plain: StoredFeatures
    unrelated: float
    models: Array  #: ascending gallery positions
    probabilities: csr_array  #: (model, class)

    @property
    def pair_seconds(self) -> float:
        return self.plain.pair_seconds + _PAIR_SECONDS

    @property
    def row_bytes(self) -> int:
        return self.plain.row_bytes

    def distances(self, queries: Array, targets: Array) -> Array:
        distances = self.plain.distances(queries, targets)
        distances /= self.unrelated
        of_queries = self.probabilities[np.searchsorted(self.models, queries)]
        of_targets = self.probabilities[np.searchsorted(self.models, targets)]
        for rows in spans(len(queries), _QUERIES_AT_ONCE):
            distances[rows] -= np.log(of_targets @ of_queries[rows].toarray().T + _LEAST_CHANCE).T
        return distances


@dataclass(frozen=True)
class Lesson:
    """What is to be learnt, and on which method's distances."""

    indexed: IndexedMethod
    labels: Labels

    @classmethod
    def checked(
        cls,
        gallery: Gallery,
        selection: Selection,
        stored: Mapping[str, IndexedMethod],
        given: Location,
        queries: Labels,
    ) -> "Lesson":
        """On the first of the `stored` methods that was named, or else on the index's default."""
        if not stored or selection.rule == KNOWN_POSES:
            raise DistsubError(f"--learn needs a method of the index, and another rule than {KNOWN_POSES!r}")
        indexed = next(iter(stored.values())) if listed(selection.methods) else gallery.method(rule=selection.rule)
        labels = labels_to_learn(gallery, indexed, given, selection.class_level)
        check_apart(gallery, labels, queries, "--learn")
        return cls(indexed, labels)

    def distances(self, gallery: Gallery, positions: Array, cluster: Cluster) -> LearntDistances:
        """Between the models at these gallery positions."""
        models = np.unique(positions)
        learnt = learn(gallery, self.indexed, self.labels, models, cluster)
        shortlist = learnt.shortlist(models, cluster)
        none = len(learnt.class_names)
        columns = np.column_stack([shortlist.classes, np.full(len(models), none)])
        values = learnt.calibration.probabilities(shortlist.scores).astype(np.float32)
        starts = columns.shape[1] * np.arange(len(models) + 1)
        probabilities = csr_array((values.ravel(), columns.ravel(), starts))
        plain = StoredFeatures(learnt.landmarks.matcher, self.indexed.models)
        return LearntDistances(plain, learnt.landmarks.unrelated, models, probabilities)
