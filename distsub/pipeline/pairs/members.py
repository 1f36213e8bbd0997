"""The members of an index's stored cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, Arrays, ragged_range
from distsub.pipeline.pairs.tiles import ModelSet


@dataclass(frozen=True)
class Members:
    """Models in the order of their cells. They can be searched as the sorted runs of `distances` are."""

    models: ModelSet  #: by position
    order: Array
    starts: Array  #: in that order, where each cell begins; and then the number of all
    record_bytes: int

    @classmethod
    def of(cls, models: ModelSet, homes: Array, among: Array, cell_count: int, record_bytes: int) -> "Members":
        """`homes` has a cell for each model. Only those at the positions `among` take part."""
        theirs = homes[among]
        starts = np.append(0, np.bincount(theirs, minlength=cell_count).cumsum())
        order = among[np.argsort(theirs, kind="stable")].astype(np.int32)
        return cls(models, order, starts, record_bytes)

    def span_of(self, cell: int) -> slice:
        return slice(int(self.starts[cell]), int(self.starts[cell + 1]))

    def read(self, wanted: Sequence[slice]) -> list[Arrays]:
        if not wanted:
            return []
        starts, stops = np.transpose([(span.start, span.stop) for span in wanted])
        positions = self.order[ragged_range(starts, stops - starts)]
        cuts = np.cumsum(stops - starts)[:-1]
        pieces = zip(np.split(self.models[positions].read(), cuts), np.split(positions, cuts), strict=True)
        return [{"features": features, "number": rows, "row": rows} for features, rows in pieces]
