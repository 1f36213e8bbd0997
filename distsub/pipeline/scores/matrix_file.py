"""Distances that another program computed: a PSB .matrix with the .cla of its rows beside it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distsub.arrays import Array, spans
from distsub.errors import DistsubError
from distsub.labels.classes import matrix_rows
from distsub.matching.neighbours import Neighbours
from distsub.pipeline.gallery import Gallery
from distsub.runtime.cluster import Cluster


@dataclass(frozen=True)
class OutsideMatrix:
    path: Path
    side: int
    rows: Array  #: by position in the gallery
    pair_seconds = 5e-9

    @staticmethod
    def is_named(name: str) -> bool:
        return name.lower().endswith(".matrix")

    @classmethod
    def open(cls, path: Path, gallery: Gallery, needed: Array) -> "OutsideMatrix":
        listing = path.with_suffix(".cla")
        if not path.is_file() or not listing.is_file():
            raise DistsubError(
                f"{path}: a .matrix is read only with the .cla of its rows beside it, and one of them is missing"
            )
        listed = matrix_rows(listing, gallery.ids)
        if (size := path.stat().st_size) != 4 * len(listed) ** 2:
            raise DistsubError(
                f"{path}: has {size:,} bytes, but the {len(listed):,} models of {listing.name} need "
                f"{4 * len(listed) ** 2:,}"
            )
        rows = np.full(len(gallery), -1)
        rows[listed[listed >= 0]] = np.flatnonzero(listed >= 0)
        if (rows[needed] < 0).any():
            raise DistsubError(f"{listing}: lacks the labelled model {gallery.ids[needed[rows[needed].argmin()]]}")
        return cls(path.absolute(), len(listed), rows)

    def distances(self, queries: Array, targets: Array) -> Array:
        matrix = np.memmap(self.path, "<f4", "r", shape=(self.side, self.side))
        block = np.array(matrix[np.ix_(self.rows[queries], self.rows[targets])])
        if not np.isfinite(block).all():
            raise DistsubError(f"{self.path}: holds values that are not finite numbers")
        return block

    def neighbours(self, targets: Array, k: int, cluster: Cluster) -> Neighbours:
        lists, numbers = Neighbours.empty(len(targets), k), np.arange(len(targets))
        for span in spans(len(targets), 256):
            lists[span].offer(self.distances(targets[span], targets), numbers[span], numbers)
        if lists.distances.min() < -1e-4:
            raise DistsubError(f"{self.path}: holds negative values, and re-ranking needs distances")
        return lists
