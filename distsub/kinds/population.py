"""What the tables for faces and for hands share: a labelled gallery, and experiments on some of its people."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from distsub.arrays import Array
from distsub.evaluation.recognition import RecognitionScores
from distsub.kinds.study import Study, StudyIndex
from distsub.labels.csv import as_csv
from distsub.labels.label import ViewColumn
from distsub.locations import Location

FOLDS = 5


class Population:
    """Indexes the study's gallery, fitted on itself, and learns who is in it."""

    def __init__(self, study: Study, methods: Sequence[str], view_column: ViewColumn | None = None) -> None:
        self.study = study
        self.index = study.index("index", list(dict.fromkeys(methods)))
        self._labels = self.index.labels(study.labels)
        self._view_column = view_column
        #: Names, in a fixed random order.
        self.people = np.random.default_rng(0).permutation(np.unique(self._labels.classes))
        #: Half of the people have at least this many samples.
        self.samples = int(np.median(np.bincount(self._labels.numbers())))

    def listing(self, people: Array) -> Path:
        """A label file of these people's samples."""
        wanted = set(people.tolist())
        header = ["id", "class"]
        view_names = {}
        if self._view_column:
            header.append(self._view_column.heading)
            view_names = {number: name for name, number in self._view_column.numbers.items()}
        rows = []
        for position, person in zip(self._labels.models.tolist(), self._labels.classes, strict=True):
            if person in wanted:
                row = [self.index.ids[position], person]
                if position in self._labels.views:
                    row.append(view_names[self._labels.views[position]])
                rows.append(row)
        first = self.people.tolist().index(people[0])
        return self.study.write(f"people-{len(people)}-from-{first}.csv", as_csv(header, rows))

    def scores(
        self,
        methods: Sequence[str],
        enrol: int,
        *,
        index: StudyIndex | None = None,
        people: Array | None = None,
        folds: int = FOLDS,
        queries: Location | None = None,
        fuse: str | None = None,
        hands: str | None = None,
    ) -> RecognitionScores:
        """Recognition among these people, or all; in another index of the same gallery, or the first."""
        labels = self.study.labels if people is None else self.listing(people)
        return (index or self.index).recognition(labels, methods, enrol, folds, queries, fuse, hands)
