"""Distances that another program computed: a PSB .matrix with the .cla of its rows beside it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distsub.arrays import Array, spans
from distsub.errors import DistsubError
from distsub.labels.cla import matrix_rows
from distsub.matching import CLOSE
from distsub.matching.neighbours import Neighbours
from distsub.pipeline.gallery import Gallery
from distsub.runtime.cluster import Cluster

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class MatrixFile:
    path: Path
    size: int
    rows: Array  #: by position in the gallery

    pair_seconds = 5e-9
    row_bytes = 0

    @classmethod
    def open(cls, path: Path, gallery: Gallery, needed: Array) -> "MatrixFile":
        listing = path.with_suffix(".cla")
        if not path.is_file() or not listing.is_file():
            raise DistsubError(
                f"{path}: a .matrix is read only with the .cla of its rows beside it, and one of them is missing"
            )
        positions = matrix_rows(listing, gallery.ids)
        size = path.stat().st_size
        expected = 4 * len(positions) ** 2
        if size != expected:
            models = f"{len(positions):,} models of {listing.name}"
            raise DistsubError(f"{path}: has {size:,} bytes, but the {models} need {expected:,}")
        present = positions >= 0
        rows = np.full(len(gallery), -1)
        rows[positions[present]] = np.flatnonzero(present)
        lacking = needed[rows[needed] < 0]
        if len(lacking):
            raise DistsubError(f"{listing}: lacks the labelled model {gallery.ids[lacking[0]]}")
        return cls(path.absolute(), len(positions), rows)

    def distances(self, queries: Array, targets: Array) -> Array:
        matrix = np.memmap(self.path, "<f4", "r", shape=(self.size, self.size))
        distances = np.array(matrix[np.ix_(self.rows[queries], self.rows[targets])])
        if not np.isfinite(distances).all():
            raise DistsubError(f"{self.path}: holds values that are not finite numbers")
        return distances

    def neighbours(self, targets: Array, k: int, cluster: Cluster) -> Neighbours:
        lists = Neighbours.empty(len(targets), k)
        numbers = np.arange(len(targets))
        for span in spans(len(targets), _ROWS_AT_ONCE):
            lists[span].offer(self.distances(targets[span], targets), numbers[span], numbers)
        if lists.distances.min() < -CLOSE:
            raise DistsubError(f"{self.path}: holds negative values, and re-ranking needs distances")
        return lists
