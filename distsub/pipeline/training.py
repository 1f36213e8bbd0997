"""Stored fields as a stream that a method can be fitted on."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from distsub.arrays import Arrays, stacked
from distsub.runtime.cluster import Cluster
from distsub.store.rows import Rows
from distsub.subspaces.streams import Stream


def _read(names: Sequence[str], part: Rows | Arrays) -> Arrays:
    if isinstance(part, Rows):
        return part.read_all(names)
    return {name: part[name] for name in names}


def field_stream(rows: Rows, names: Sequence[str], cluster: Cluster, synthetic: Sequence[Arrays] = ()) -> Stream:
    """Stored fields a block at a time, followed by those of any procedural samples."""
    numbers = rows.blocks()
    parts: list[Rows | Arrays] = [rows[positions] for positions in numbers]
    if synthetic:
        parts.append(stacked(synthetic))
        numbers.append(len(rows) + np.arange(len(synthetic)))
    return Stream(parts, numbers, cluster).map(partial(_read, names))
