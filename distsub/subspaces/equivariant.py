"""PCA of all 48 poses of every row, exact in one pass: the poses' Fourier transform splits it into ten blocks."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array
from distsub.geometry.poses import DEGREES, Orbits
from distsub.subspaces.pca import with_fixed_signs


@dataclass(frozen=True)
class Scatter:
    """rows.T @ rows, summed lazily: rows are kept for as long as they take less room than their product."""

    rows: Array
    product: Array | None = None

    def __add__(self, other: "Scatter") -> "Scatter":
        rows = np.concatenate([self.rows, other.rows])
        products = [each for each in (self.product, other.product) if each is not None]
        if len(rows) > rows.shape[1]:
            rows, products = rows[:0], [*products, rows.T @ rows]
        return Scatter(rows, sum(products[1:], products[0].astype(np.float64, copy=False)) if products else None)

    def eigen(self, most: int, total: Array, count: int) -> tuple[Array, Array]:
        """The largest variances, and their directions as columns, about the mean total / count."""
        from scipy.linalg import eigh

        rows = self.rows.astype(np.float64)
        few = self.product is None and len(rows) < rows.shape[1]
        if few:
            rows -= total / count
            matrix = rows @ rows.T
        else:
            matrix = rows.T @ rows + (0 if self.product is None else self.product) - np.outer(total, total / count)
        values, vectors = eigh(matrix, subset_by_index=(max(len(matrix) - most, 0), len(matrix) - 1))
        vectors = rows.T @ vectors / np.sqrt(values.clip(1e-300)) if few else vectors
        return values[::-1] / count, with_fixed_signs(vectors.T[::-1]).T


#: The number of rows, the sum of their first block, and each block's scatter.
Statistics = tuple[int, Array, list[Scatter]]


def statistics(orbits: Orbits, fields: Array) -> Statistics:
    """What a block of fields adds to the fit. The results of any blocks simply add."""
    first, *rest = (block.reshape(-1, block.shape[2]) for block in orbits.spectrum(fields))
    first = first.astype(np.float64)  # its mean is large beside its spread; the other blocks have none
    return len(fields), first.sum(0), [Scatter(rows) for rows in (first, *rest)]


@dataclass(frozen=True)
class EquivariantBasis:
    mean: Array  #: of the first block
    projections: list[Array]  #: per block (its width, kept columns)

    @classmethod
    def from_statistics(cls, totals: Statistics, numbers: int, whitening: float) -> "EquivariantBasis":
        """The directions of most variance that fit in `numbers` numbers a row."""
        count, total, scatters = totals
        eigen = [
            scatter.eigen(numbers // d + 1, total if block == 0 else np.zeros(scatter.rows.shape[1]), count * d)
            for block, (scatter, d) in enumerate(zip(scatters, DEGREES, strict=True))
        ]
        ranked = np.sort(np.concatenate([values.repeat(d) for (values, _), d in zip(eigen, DEGREES, strict=True)]))
        mean = total / count
        cut = max(ranked[-numbers - 1] if len(ranked) > numbers else 0, 1e-9 * mean @ mean)
        projections = [
            (vectors[:, values > cut] / values[values > cut] ** (whitening / 2)).astype(np.float32)
            for values, vectors in eigen
        ]
        return cls(mean.astype(np.float32), projections)

    def project(self, spectrum: list[Array]) -> list[Array]:
        """Ten blocks (row, d, kept columns)."""
        centred = [spectrum[0] - self.mean, *spectrum[1:]]
        return [
            (block.reshape(-1, block.shape[2]) @ projection).reshape(*block.shape[:2], projection.shape[1])
            for block, projection in zip(centred, self.projections, strict=True)
        ]
