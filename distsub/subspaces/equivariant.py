"""PCA of all 48 poses of every row, exact in one pass: the poses' Fourier transform splits it into ten blocks."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array
from distsub.geometry.poses import DEGREES, Orbits, Unmoved
from distsub.subspaces.pca import Eigenpairs, with_fixed_signs


@dataclass(frozen=True)
class Scatter:
    """rows.T @ rows, summed lazily: rows are kept for as long as they take less room than their product."""

    rows: Array  #: those not yet in the product
    product: Array | None = None

    @property
    def width(self) -> int:
        return int(self.rows.shape[1])

    def __add__(self, other: "Scatter") -> "Scatter":
        rows = np.concatenate([self.rows, other.rows])
        products = [each.product for each in (self, other) if each.product is not None]
        if len(rows) > self.width:
            products.append(rows.T @ rows)
            rows = rows[:0]
        if not products:
            return Scatter(rows)
        first, *rest = products
        return Scatter(rows, sum(rest, first.astype(np.float64, copy=False)))

    def principal_axes(self, most: int, total: Array, count: int) -> Eigenpairs:
        """The largest variances of `count` rows whose sum is `total`, and their directions."""
        rows = self.rows.astype(np.float64)
        mean = total / count
        if self.product is None and len(rows) < self.width:
            # The Gram matrix is then the smaller one, and has the same eigenvalues.
            rows -= mean
            values, mixtures = _largest_eigenpairs(rows @ rows.T, most)
            directions = mixtures @ rows / np.sqrt(values.clip(1e-300))[:, None]
        else:
            scatter = rows.T @ rows
            if self.product is not None:
                scatter += self.product
            scatter -= np.outer(total, mean)
            values, directions = _largest_eigenpairs(scatter, most)
        return Eigenpairs(values / count, with_fixed_signs(directions))


def _largest_eigenpairs(matrix: Array, most: int) -> Eigenpairs:
    from scipy.linalg import eigh

    size = len(matrix)
    values, vectors = eigh(matrix, subset_by_index=(max(size - most, 0), size - 1))
    return Eigenpairs(values[::-1], np.ascontiguousarray(vectors.T[::-1]))


@dataclass(frozen=True)
class Statistics:
    """What some fields add to the fit. Those of any sets of fields simply add."""

    count: int
    total: Array  #: the sum of the first block; over all poses, the other blocks sum to zero
    scatters: list[Scatter]  #: one for each block

    def __add__(self, other: "Statistics") -> "Statistics":
        scatters = [ours + theirs for ours, theirs in zip(self.scatters, other.scatters, strict=True)]
        return Statistics(self.count + other.count, self.total + other.total, scatters)

    def principal_axes(self, block: int, numbers: int) -> Eigenpairs:
        """One more axis of this block than `numbers` features could hold, so that the cut can be placed."""
        scatter = self.scatters[block]
        degree = DEGREES[block]
        total = self.total if block == 0 else np.zeros(scatter.width)
        return scatter.principal_axes(numbers // degree + 1, total, self.count * degree)


def statistics(orbits: Orbits | Unmoved, fields: Array) -> Statistics:
    first, *rest = (block.reshape(-1, block.shape[2]) for block in orbits.spectrum(fields))
    first = first.astype(np.float64)  # its mean is large beside its spread; the other blocks have none
    return Statistics(len(fields), first.sum(0), [Scatter(rows) for rows in (first, *rest)])


@dataclass(frozen=True)
class EquivariantBasis:
    mean: Array  #: of the first block
    projections: list[Array]  #: per block (its width, kept columns)

    @classmethod
    def from_statistics(cls, totals: Statistics, numbers: int, whitening: float) -> "EquivariantBasis":
        """The directions of most variance that fit in `numbers` numbers a row."""
        mean = totals.total / totals.count
        axes = [totals.principal_axes(block, numbers) for block in range(len(totals.scatters))]
        rounding_noise = 1e-9 * mean @ mean
        cut = max(_first_variance_left_out(axes, numbers), rounding_noise)
        projections = []
        for variances, directions in axes:
            kept = variances > cut
            projection = directions.T[:, kept] / variances[kept] ** (whitening / 2)
            projections.append(projection.astype(np.float32))
        return cls(mean.astype(np.float32), projections)

    @property
    def widths(self) -> tuple[int, ...]:
        """The kept columns of each block."""
        return tuple(projection.shape[1] for projection in self.projections)

    def project(self, spectrum: list[Array]) -> list[Array]:
        """Ten blocks (row, degree, kept columns)."""
        centred = [spectrum[0] - self.mean, *spectrum[1:]]
        projected = []
        for block, projection in zip(centred, self.projections, strict=True):
            count, degree, width = block.shape
            features = block.reshape(count * degree, width) @ projection
            projected.append(features.reshape(count, degree, projection.shape[1]))
        return projected


def _first_variance_left_out(axes: list[Eigenpairs], numbers: int) -> float:
    """An axis takes as many numbers as its block's degree, and is kept whole or not at all."""
    per_number = [block.values.repeat(degree) for block, degree in zip(axes, DEGREES, strict=False)]
    descending = np.sort(np.concatenate(per_number))[::-1]
    return float(descending[numbers]) if len(descending) > numbers else 0.0
