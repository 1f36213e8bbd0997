"""Small arrays of a layer, such as the models' extents, for those who ask for a few rows again and again."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from distsub.arrays import Array, Arrays, groups
from distsub.store.groups import Group
from distsub.store.rows import Rows
from distsub.store.storage import READ_THREADS


class Columns:
    """Reads a segment when a row of it is first asked for, and keeps it; or all of them `at_once`."""

    def __init__(self, rows: Rows, names: Sequence[str], at_once: bool = False) -> None:
        self._rows = rows
        self._names = names
        self._kept: dict[int, Arrays] = {}
        if at_once:
            self._keep(range(len(rows.segments)))

    def _keep(self, segments: Iterable[int]) -> None:
        if lacking := sorted(set(segments) - self._kept.keys()):
            with ThreadPoolExecutor(READ_THREADS) as pool:
                self._kept |= zip(lacking, pool.map(self._read, lacking), strict=True)

    def _read(self, segment: int) -> Arrays:
        group = Group(self._rows.storage, self._rows.segments[segment])
        return {name: group[name] for name in self._names}

    def __getitem__(self, which: Array | slice) -> Arrays:
        segments, rows = self._rows.places[which].T
        if not len(rows):
            return {}
        self._keep(segments.tolist())
        by_segment = groups(segments)
        order = np.argsort(np.concatenate(by_segment))
        return {
            name: np.concatenate([self._kept[segments[at[0]]][name][rows[at]] for at in by_segment])[order]
            for name in self._names
        }
