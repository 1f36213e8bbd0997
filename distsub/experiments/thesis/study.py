"""What the face and hand tables share: one index of a labelled gallery, and experiments on parts of its people."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from distsub.arrays import Array
from distsub.labels.csv import as_csv
from distsub.locations import Location
from distsub.pipeline.files.outputs import write_text
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.indexing.recipe import IndexOptions
from distsub.pipeline.indexing.run import update_index
from distsub.pipeline.scores.recognition import Recognised, evaluate_recognition
from distsub.pipeline.scores.retrieval import EvaluateOptions
from distsub.runtime.cluster import Cluster

FOLDS = 5


class Study:
    def __init__(self, kind: str, source: Location, work: Path, cluster: Cluster, labels: str | None) -> None:
        self.kind, self.source, self.work, self.cluster, self.given = kind, source, work, cluster, labels

    def begin(self, methods: Sequence[str]) -> Gallery:
        """Index the gallery, fitted on itself, and learn who is in it."""
        gallery = self.indexed("index", methods)
        self.ids = gallery.ids_with_failures
        self.labels = gallery.labels(self.given, ids=self.ids)
        self.people = np.random.default_rng(0).permutation(np.unique(self.labels.classes))
        #: Half of the people have at least this many samples.
        self.samples = int(np.median(np.bincount(self.labels.numbers())))
        return gallery

    def indexed(self, name: str, methods: Sequence[str], **options: Any) -> Gallery:
        update_index(self.source, self.work / name, IndexOptions(self.kind, methods, **options), self.cluster)
        return Gallery(self.work / name)

    def listing(self, people: Array) -> str:
        """A label file of these people's samples."""
        chosen = np.isin(self.labels.numbers(), np.searchsorted(np.sort(self.people), people))
        pairs = zip(self.labels.models[chosen].tolist(), self.labels.classes[chosen], strict=True)
        rows = [(self.ids[at], person, {0: "r", 1: "l"}.get(self.labels.views.get(at, -1), "")) for at, person in pairs]
        path = self.work / f"people-{len(people)}-from-{self.people.tolist().index(people[0])}.csv"
        write_text(path, as_csv(("id", "class", "side"), rows), private=True)
        return str(path)

    def run(
        self,
        gallery: Gallery,
        methods: Sequence[str],
        enrol: int,
        people: Array | None = None,
        folds: int = FOLDS,
        **options: Any,
    ) -> Recognised:
        labels = self.given if people is None else self.listing(people)
        chosen = EvaluateOptions(labels, methods=methods, enrol=enrol, folds=folds, **options)
        return evaluate_recognition(gallery, chosen, self.cluster)

    def rank1(
        self, gallery: Gallery, methods: Sequence[str], enrol: int, people: Array | None = None, **options: Any
    ) -> list[float]:
        return [each["rank1"] for each in self.run(gallery, methods, enrol, people, **options).results]
