"""Which models, and which parts, a query may be answered with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.geometry.units import parse_millimetres
from distsub.labels.globs import chosen
from distsub.store.table import Table

#: A size that lies on a bound is within it, whatever rounding its file has seen.
_SLACK = 1e-5


def _millimetres(given: str | float | None, option: str, default: float) -> float:
    if given is None:
        return default
    try:
        length = parse_millimetres(given)
    except ValueError:
        length = math.nan
    if not length >= 0:
        raise DistsubError(f"{option} is a length such as 40, 4cm or 1.5in, not {given!r}")
    return length


@dataclass(frozen=True)
class Filters:
    """`distsub.query` describes them. Sizes are in millimetres."""

    include: Sequence[str]
    exclude: Sequence[str]
    max_distance: float | None
    min_size: float
    max_size: float
    size_within: float | None

    @classmethod
    def checked(
        cls,
        include: Sequence[str],
        exclude: Sequence[str],
        max_distance: float | None,
        min_size: str | float | None,
        max_size: str | float | None,
        size_within: float | None,
    ) -> "Filters":
        if max_distance is not None and not max_distance >= 0:
            raise DistsubError("--max-distance cannot be negative")
        if size_within is not None and not size_within >= 0:
            raise DistsubError("--size-within is a share of the query's size, such as 0.1, and cannot be negative")
        least = _millimetres(min_size, "--min-size", 0)
        most = _millimetres(max_size, "--max-size", math.inf)
        if least > most:
            raise DistsubError(f"--min-size ({least:g} mm) is above --max-size ({most:g} mm)")
        return cls(include, exclude, max_distance, least, most, size_within)

    @property
    def by_size(self) -> bool:
        return self.min_size > 0 or self.max_size < math.inf or self.size_within is not None

    @property
    def narrows(self) -> bool:
        """Whether it may pass over near models, and so reach for far ones."""
        return bool(self.include or self.exclude) or self.by_size

    def wanted(self, models: Table) -> Array:
        """Whether the globs let each of these through."""
        if not self.include and not self.exclude:
            return np.ones(len(models), bool)
        by_part = [chosen(part.columns["id"].tolist(), self.include, self.exclude) for part in models.parts]
        return np.concatenate(by_part).astype(bool)

    def of_right_size(self, sizes: Array, probe_sizes: Array) -> Array:
        """(row of the probe, target). The range is for a query's whole and its leading part, and not for the lesser."""
        fits = np.ones((len(probe_sizes), len(sizes)), bool)
        fits[:2] = (sizes >= self.min_size * (1 - _SLACK)) & (sizes <= self.max_size * (1 + _SLACK))
        if self.size_within is not None:
            fits &= np.abs(sizes / probe_sizes[:, None] - 1) <= self.size_within + _SLACK
        return fits
