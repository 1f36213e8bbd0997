"""The subspaces alone, as scikit-learn estimators over NumPy or Dask arrays."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import dask.array
import numpy as np
from dask.base import compute
from dask.delayed import delayed
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from distsub.arrays import Array
from distsub.geometry.poses import Orbits, pose_volume
from distsub.matching.equivariant import flatten
from distsub.subspaces.equivariant import EquivariantBasis, statistics
from distsub.subspaces.ica import fit_ica
from distsub.subspaces.linear import Subspace
from distsub.subspaces.nmf import PASSES, fit_nmf
from distsub.subspaces.pca import fit_pca
from distsub.subspaces.streams import Stream, add, in_pairs

_FLOATS = (np.float64, np.float32)


class _OnDask:
    """Runs a stream's work on whichever scheduler Dask is set to use."""

    def _tasks(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        shared = delayed(function, traverse=False)
        return [shared(item) for item in items]

    def gather(self, function: Callable[[Any], Any], items: Sequence[Any], seconds: float) -> list[Any]:
        return list(compute(*self._tasks(function, items)))

    def total(self, function: Callable[[Any], Any], items: Sequence[Any], seconds: float) -> Any:
        return in_pairs(delayed(add), self._tasks(function, items)).compute()


class _Streamed(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    def _checked(self, rows: Any, reset: bool) -> Any:
        if not isinstance(rows, dask.array.Array):
            return validate_data(self, rows, dtype=_FLOATS, reset=reset)
        validate_data(self, np.zeros((1, *rows.shape[1:])), reset=reset)
        rows = rows.compute_chunk_sizes() if np.isnan(rows.shape[0]) else rows
        return rows.rechunk({1: -1}).astype(rows.dtype if rows.dtype in _FLOATS else np.float64)

    def _fit(self, rows: Stream) -> None:
        raise NotImplementedError

    def _transform(self, rows: Array) -> Array:
        raise NotImplementedError

    def fit(self, X: Any, y: object = None) -> Self:
        rows = self._checked(X, reset=True)
        if isinstance(rows, dask.array.Array):
            numbers = np.split(np.arange(len(rows)), np.cumsum(rows.chunks[0])[:-1])
            parts = [(part, each) for part, each in zip(rows.to_delayed().ravel(), numbers, strict=True) if len(each)]
            self._fit(Stream([part for part, _ in parts], [each for _, each in parts], _OnDask()))
        else:
            self._fit(Stream.of(rows))
        return self

    def transform(self, X: Any) -> Any:
        """Features; lazy if X is a Dask array."""
        check_is_fitted(self)
        rows = self._checked(X, reset=False)
        if not isinstance(rows, dask.array.Array):
            return self._transform(rows)
        like = self._transform(np.zeros((1, rows.shape[1]), rows.dtype))
        return rows.map_blocks(self._transform, chunks=(rows.chunks[0], like.shape[1]), meta=like[:0])


class _Linear(_Streamed):
    def _keep(self, subspace: Subspace) -> None:
        self.mean_, self.projection_, self.components_ = (subspace.mean, subspace.projection, subspace.components)

    def _transform(self, rows: Array) -> Array:
        return Subspace(self.mean_, self.projection_, self.components_).transform(rows)

    def inverse_transform(self, X: Any) -> Any:
        return X @ self.components_ + self.mean_


class PCA(_Linear):
    """Principal components, uncentred as in the thesis unless `centred`. `tol` is that of `fit_pca`."""

    def __init__(
        self, n_components: int = 100, centred: bool = False, tol: float = 1e-4, random_state: int = 0
    ) -> None:
        self.n_components, self.centred, self.tol, self.random_state = (n_components, centred, tol, random_state)

    def _fit(self, rows: Stream) -> None:
        subspace, self.explained_variance_ = fit_pca(rows, self.n_components, self.centred, self.random_state, self.tol)
        self._keep(subspace)


class ICA(_Linear):
    """FastICA within the PCA subspace: architecture 2 for independent features, 1 for independent components."""

    def __init__(
        self, n_components: int = 100, architecture: int = 2, centred: bool = False, random_state: int = 0
    ) -> None:
        self.n_components, self.architecture = n_components, architecture
        self.centred, self.random_state = centred, random_state

    def _fit(self, rows: Stream) -> None:
        principal = fit_pca(rows, self.n_components, self.centred, self.random_state)[0]
        self._keep(fit_ica(rows, principal, self.architecture, self.random_state))


def _non_negative(block: Array) -> Array:
    check_non_negative(block, "NMF")
    return block


class NMF(_Linear):
    """Non-negative components; features by their pseudo-inverse, so features may be negative."""

    def __init__(self, n_components: int = 100, passes: int = PASSES, random_state: int = 0) -> None:
        self.n_components, self.passes, self.random_state = n_components, passes, random_state

    def _fit(self, rows: Stream) -> None:
        self._keep(fit_nmf(rows.map(_non_negative), self.n_components, self.random_state, self.passes))


class EquivariantPCA(_Streamed):
    """PCA of all 48 poses of rows that are flattened cubes, in at most `n_components` numbers."""

    def __init__(self, n_components: int = 128, whitening: float = 0.0) -> None:
        self.n_components, self.whitening = n_components, whitening

    def _fit(self, rows: Stream) -> None:
        side = round(self.n_features_in_ ** (1 / 3))
        if side**3 != self.n_features_in_:
            raise ValueError(f"rows must be flattened cubes, and {self.n_features_in_} is no cube")
        orbits = self.orbits_ = Orbits.of(pose_volume, (side,) * 3)
        totals = rows.total(lambda block: statistics(orbits, block))
        self.basis_ = EquivariantBasis.from_statistics(totals, self.n_components, self.whitening)

    def _transform(self, rows: Array) -> Array:
        return flatten(self.basis_.project(self.orbits_.spectrum(rows)))
