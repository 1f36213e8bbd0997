"""The subspaces alone, as scikit-learn transformers over NumPy or Dask arrays.

A Dask array is never held whole. `fit` reads it a block at a time, on whichever scheduler Dask is set to use, and
`transform` returns a lazy Dask array. Each block is checked for NaN and infinity when it is first read, so `transform`
raises that error only when its result is computed. After `set_output(transform="pandas")`, `transform` computes
the features at once, since a data frame lives in memory.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import dask.array
import numpy as np
from dask.base import compute
from dask.delayed import delayed
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, assert_all_finite, check_array, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from distsub.arrays import Array, unit
from distsub.geometry.poses import Orbits, pose_volume
from distsub.matching.equivariant import EquivariantMatcher, flatten
from distsub.subspaces.equivariant import EquivariantBasis, statistics
from distsub.subspaces.fit import fit_subspace
from distsub.subspaces.linear import Subspace
from distsub.subspaces.nmf import PASSES
from distsub.subspaces.streams import Item, Stream, add, in_pairs

_FLOATS = (np.float64, np.float32)
Seed = int | np.random.RandomState | None


class _OnDask:
    """Runs a stream's work on whichever scheduler Dask is set to use. The first pass also checks each block."""

    def __init__(self) -> None:
        self._checked = False

    def _tasks(self, function: Callable[[Item], Any], items: Sequence[Item]) -> list[Any]:
        if not self._checked:
            function = partial(_if_finite, function)
        shared = delayed(function, traverse=False)
        return [shared(item) for item in items]

    def gather(self, function: Callable[[Any], Any], items: Sequence[Any], seconds: float) -> list[Any]:
        return list(compute(*self._tasks(function, items)))

    def total(self, function: Callable[[Any], Any], items: Sequence[Any], seconds: float) -> Any:
        total = in_pairs(delayed(add), self._tasks(function, items)).compute()
        self._checked = True  # unlike `gather`, this always reads every block
        return total


def _if_finite(function: Callable[[Item], Any], item: Item) -> Any:
    block, _ = item
    assert_all_finite(block, input_name="X")
    return function(item)


def _dask_stream(rows: dask.array.Array) -> Stream:
    """The blocks that are not empty."""
    if np.isnan(rows.shape[0]):  # a fit draws its random numbers by row, so it must know the blocks' lengths
        rows = rows.copy().compute_chunk_sizes()
    if not len(rows):
        raise ValueError("X has no rows, and a fit needs at least one.")
    blocks = rows.to_delayed().ravel()
    numbers = np.split(np.arange(len(rows)), np.cumsum(rows.chunks[0])[:-1])
    filled = np.flatnonzero(rows.chunks[0])
    return Stream([blocks[at] for at in filled], [numbers[at] for at in filled], _OnDask())


def _non_negative(block: Array) -> Array:
    check_non_negative(block, "NMF")
    return block


def _count(value: int, name: str, most: int | None = None) -> int:
    return int(check_scalar(value, name, Integral, min_val=1, max_val=most))


def _share(value: float, name: str) -> float:
    check_scalar(value, name, Real, min_val=0, max_val=1)
    if math.isnan(value):
        raise ValueError(f"{name} == nan, must be from 0 to 1.")
    return float(value)


def _flag(value: bool, name: str) -> bool:
    return bool(check_scalar(value, name, (bool, np.bool_)))


def _seed(random_state: Seed) -> int:
    if isinstance(random_state, np.random.RandomState) or random_state is None:
        return int(check_random_state(random_state).randint(2**31 - 1))
    return int(check_scalar(random_state, "random_state", Integral, min_val=0, max_val=2**32 - 1))


class _Streamed(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A transformer that is fitted to a stream of blocks, and transforms one block at a time."""

    n_components_: int

    @abstractmethod
    def _fit(self, rows: Stream, width: int) -> None:
        """Check the parameters before reading any row, and set the fitted attributes."""

    @abstractmethod
    def _transform(self, rows: Array) -> Array:
        """The features of rows that have been checked."""

    def fit(self, X: Any, y: object = None) -> Self:
        """Learn the subspace.

        Args:
            X: A NumPy array, a Dask array or a data frame, with a row for each sample.
            y: Ignored.

        Returns:
            The estimator itself.

        Raises:
            ValueError: If X holds NaN or infinity, or a parameter is out of range.
            TypeError: If a parameter has the wrong type.
        """
        rows = self._validated(X, reset=True)
        stream = _dask_stream(rows) if isinstance(rows, dask.array.Array) else Stream.of(rows)
        self._fit(stream, rows.shape[1])
        return self

    def transform(self, X: Any) -> Any:
        """Project rows onto the subspace.

        Args:
            X: Rows as wide as those of the fit.

        Returns:
            The features, of shape (rows, `n_components_`). Those of a Dask array are a lazy Dask array, which
            refuses NaN and infinity when it is computed. If `set_output` asks for a data frame, they are computed
            at once.
        """
        check_is_fitted(self)
        rows = self._validated(X, reset=False)
        if not isinstance(rows, dask.array.Array):
            return self._transform(rows)
        fitted = copy.copy(self)  # a later fit must not change features that are still lazy
        no_features = fitted._transform_block(np.empty((0, rows.shape[1]), rows.dtype))
        return rows.map_blocks(fitted._transform_block, chunks=(rows.chunks[0], self.n_components_), meta=no_features)

    def _transform_block(self, block: Array) -> Array:
        if len(block):
            assert_all_finite(block, input_name="X")
            return self._transform(block)
        one_row = np.zeros((1, block.shape[1]), block.dtype)
        return self._transform(one_row)[:0]

    def _validated(self, rows: Any, reset: bool) -> Any:
        """As floats. A Dask array is cut into whole rows, and only its shape and type are checked here."""
        if not isinstance(rows, dask.array.Array):
            return validate_data(self, rows, dtype=_FLOATS, reset=reset)
        stand_in = np.zeros((1, *rows.shape[1:]), rows.dtype)
        dtype = validate_data(self, stand_in, dtype=_FLOATS, reset=reset).dtype
        return rows.rechunk({1: -1}).astype(dtype)

    @property
    def _n_features_out(self) -> int:
        """What scikit-learn's `get_feature_names_out` counts."""
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        """A fit that was refused has set `n_features_in_`, by which scikit-learn would take it for done."""
        return hasattr(self, "n_components_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _Linear(_Streamed):
    """A transformer whose fit is a Subspace."""

    def _keep(self, subspace: Subspace) -> None:
        self.mean_ = subspace.mean
        self.projection_ = subspace.projection
        self.components_ = subspace.components
        self.n_components_ = len(subspace.components)

    def _transform(self, rows: Array) -> Array:
        return Subspace(self.mean_, self.projection_, self.components_).transform(rows)

    def inverse_transform(self, X: Any) -> Any:
        """Rebuild rows from their features, as far as the subspace holds them.

        Args:
            X: Features, of shape (rows, `n_components_`).

        Returns:
            The rows, which are lazy if X is a Dask array.
        """
        check_is_fitted(self)
        features = X if isinstance(X, dask.array.Array) else check_array(X, dtype=_FLOATS)
        return features @ self.components_ + self.mean_


class PCA(_Linear):
    """Principal component analysis by randomised subspace iteration, in a few passes over the rows.

    Unlike scikit-learn's PCA, it does not centre the rows unless asked to, as in the thesis.

    Args:
        n_components: The most components to keep. There are fewer if the rows span fewer dimensions.
        centred: Whether to take the mean off the rows.
        tol: The passes stop when one adds less than this share to the variance of the weaker half of the components.
        random_state: The seed of the first sketch, a `numpy.random.RandomState` to draw it from, or None.

    Attributes:
        components_: The orthonormal components, of shape (`n_components_`, `n_features_in_`), strongest first.
        projection_: Their transpose. The features are `(X - mean_) @ projection_`.
        mean_: The mean row, or zeros unless `centred`.
        explained_variance_: The mean square of each feature over the training rows.
        n_components_: The number of components that were kept.
        n_features_in_: The width of the rows.

    Example:
        >>> import numpy as np
        >>> from distsub import PCA
        >>> rows = np.array([[3, 0, 7], [-3, 0, 7], [0, 1, 7], [0, -1, 7]])
        >>> pca = PCA(n_components=2, centred=True).fit(rows)
        >>> pca.explained_variance_.round(2)
        array([4.5, 0.5])
        >>> np.allclose(pca.inverse_transform(pca.transform(rows)), rows)
        True
    """

    def __init__(
        self, n_components: int = 100, centred: bool = False, tol: float = 1e-4, random_state: Seed = 0
    ) -> None:
        self.n_components = n_components
        self.centred = centred
        self.tol = tol
        self.random_state = random_state

    def _fit(self, rows: Stream, width: int) -> None:
        subspace = fit_subspace(
            "pca",
            rows,
            _count(self.n_components, "n_components"),
            centred=_flag(self.centred, "centred"),
            tolerance=_share(self.tol, "tol"),
            seed=_seed(self.random_state),
        )
        self.explained_variance_ = subspace.variances
        self._keep(subspace)


class ICA(_Linear):
    """Independent component analysis: FastICA with the cubic contrast, within the subspace that PCA finds.

    PCA sees all the rows. Under architecture 2, FastICA then sees the features of at most 20,000 of them.

    Args:
        n_components: The most components to keep. There are fewer if the rows span fewer dimensions.
        architecture: With 2 the features are independent, and have zero mean and unit variance. With 1 the
            components are independent, as signals over the columns.
        centred: Whether PCA takes the mean off the rows.
        random_state: The seed of PCA, the sample and FastICA, a `numpy.random.RandomState` to draw it from, or None.

    Attributes:
        components_: The components, of shape (`n_components_`, `n_features_in_`), in no particular order.
        projection_: Their pseudo-inverse. The features are `(X - mean_) @ projection_`.
        mean_: The row whose features are all zero.
        n_components_: The number of components that were kept.
        n_features_in_: The width of the rows.

    Example:
        >>> import numpy as np
        >>> from distsub import ICA
        >>> rng = np.random.default_rng(0)
        >>> sources = rng.uniform(-1, 1, size=(1000, 2))
        >>> features = ICA(n_components=2).fit_transform(sources @ rng.normal(size=(2, 10)))
        >>> correlations = np.corrcoef(sources.T, features.T)[:2, 2:]
        >>> np.abs(correlations).max(axis=1).round(2)  # each source is found again
        array([1., 1.])
    """

    def __init__(
        self, n_components: int = 100, architecture: int = 2, centred: bool = False, random_state: Seed = 0
    ) -> None:
        self.n_components = n_components
        self.architecture = architecture
        self.centred = centred
        self.random_state = random_state

    def _fit(self, rows: Stream, width: int) -> None:
        subspace = fit_subspace(
            "ica",
            rows,
            _count(self.n_components, "n_components"),
            architecture=_count(self.architecture, "architecture", most=2),
            centred=_flag(self.centred, "centred"),
            seed=_seed(self.random_state),
        )
        self._keep(subspace)


class NMF(_Linear):
    """Non-negative matrix factorisation by multiplicative updates, with memory that does not grow with the rows.

    The training rows must not be negative. As in the thesis, features come from the components' pseudo-inverse, so
    unlike those of scikit-learn's NMF they are linear in the rows, and may be negative.

    Args:
        n_components: The number of components.
        passes: How often the rows are read.
        random_state: The seed of the first components, a `numpy.random.RandomState` to draw it from, or None.

    Attributes:
        components_: The non-negative components at length one, of shape (`n_components_`, `n_features_in_`).
        projection_: Their pseudo-inverse. The features are `X @ projection_`.
        mean_: Zeros, since the rows are not centred.
        n_components_: The number of components.
        n_features_in_: The width of the rows.

    Example:
        >>> import numpy as np
        >>> from distsub import NMF
        >>> rows = np.array([[3, 4, 0], [0, 0, 2], [6, 8, 1]])
        >>> nmf = NMF(n_components=2).fit(rows)
        >>> sorted(nmf.components_.round(1).tolist())
        [[0.0, 0.0, 1.0], [0.6, 0.8, 0.0]]
    """

    def __init__(self, n_components: int = 100, passes: int = PASSES, random_state: Seed = 0) -> None:
        self.n_components = n_components
        self.passes = passes
        self.random_state = random_state

    def _fit(self, rows: Stream, width: int) -> None:
        subspace = fit_subspace(
            "nmf",
            rows.map(_non_negative),
            _count(self.n_components, "n_components"),
            passes=_count(self.passes, "passes"),
            seed=_seed(self.random_state),
        )
        self._keep(subspace)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class EquivariantPCA(_Streamed):
    """Centred PCA of all 48 poses of every row, exact in one pass. Each row is a flattened cube of voxels.

    The poses are the relabelings and reflections of the cube's axes. Posing a cube does not leave its features
    alone, but rotates them. **Plain cosine or Euclidean distance between the features is therefore wrong:** it
    compares two cubes only in the poses in which they happened to come. Use `distances`, which takes the best of
    the 48, and give its result to other estimators as `metric="precomputed"`.

    The fit's memory grows with the square of a cube's voxels, so pool grids finer than 32 x 32 x 32 first.

    Args:
        n_components: The most features to keep. The poses mix them in sets of up to three, and a set is kept whole
            or not at all, so there may be up to two fewer; or fewer still, if the posed rows span fewer dimensions.
        whitening: Each feature is divided by this power of its standard deviation, from 0 (not at all) to 1.

    Attributes:
        basis_: The mean and the projections of the ten blocks into which the poses split a cube.
        orbits_: How the poses move the voxels.
        n_components_: The number of features that were kept.
        n_features_in_: The number of voxels in a cube.

    Example:
        >>> import numpy as np
        >>> from distsub import EquivariantPCA
        >>> cubes = np.random.default_rng(0).random((20, 4, 4, 4))
        >>> cubes[1] = np.rot90(cubes[0])
        >>> pca = EquivariantPCA(n_components=30)
        >>> features = pca.fit_transform(cubes.reshape(20, -1))
        >>> np.allclose(features[0], features[1])
        False
        >>> float(pca.distances(features)[0, 1])
        0.0
    """

    def __init__(self, n_components: int = 128, whitening: float = 0.0) -> None:
        self.n_components = n_components
        self.whitening = whitening

    def _fit(self, rows: Stream, width: int) -> None:
        most_features = _count(self.n_components, "n_components")
        whitening = _share(self.whitening, "whitening")
        resolution = round(width ** (1 / 3))
        if resolution**3 != width:
            raise ValueError(f"rows must be flattened cubes, and {width} is no cube")
        orbits = Orbits.of(pose_volume, (resolution,) * 3)
        totals = rows.total(lambda block: statistics(orbits, block))
        self.orbits_ = orbits
        self.basis_ = EquivariantBasis.from_statistics(totals, most_features, whitening)
        self.n_components_ = self._transform(np.zeros((1, width))).shape[1]

    def _transform(self, rows: Array) -> Array:
        return flatten(self.basis_.project(self.orbits_.spectrum(rows)))

    def distances(self, X: Any, Y: Any = None) -> Array:
        """One minus the best cosine over the 48 poses, for every pair of a row of X and a row of Y.

        Args:
            X: Features from `transform`, of shape (rows, `n_components_`). A Dask array is computed.
            Y: Other features. By default X is compared with itself.

        Returns:
            A float32 NumPy array of shape (rows of X, rows of Y), with values from 0 to 2. Without Y it is
            symmetric, and its diagonal is zero.
        """
        check_is_fitted(self)
        matcher = EquivariantMatcher(self.basis_.widths, frames=1)
        queries = self._matchable(X, "X")
        if Y is not None:
            return matcher.against(self._matchable(Y, "Y"))(queries)
        distances = matcher.against(queries)(queries)
        np.fill_diagonal(distances, 0)  # features that are all zero have no cosine, even with themselves
        return distances

    def _matchable(self, features: Any, name: str) -> Array:
        """As the matcher takes them: unit vectors in one frame."""
        checked = check_array(features, dtype=np.float64, input_name=name)
        if checked.shape[1] != self.n_components_:
            raise ValueError(
                f"{name} has {checked.shape[1]} columns, but distances takes the {self.n_components_} features "
                "that transform gives."
            )
        return unit(checked).astype(np.float32)[:, None]
