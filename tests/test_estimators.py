"""The estimators as scikit-learn and Dask see them. tests/subspaces checks what they compute."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils import estimator_checks

from distsub import ICA, NMF, PCA, EquivariantPCA
from distsub.arrays import unit
from distsub.geometry import poses
from distsub.subspaces import alignment

RNG = np.random.default_rng(0)
ROWS = RNG.exponential(size=(90, 6)) @ RNG.random((6, 64)) ** 4 + 0.01 * RNG.random((90, 64))
each_estimator = pytest.mark.parametrize(
    "estimator", [PCA(5), ICA(5), NMF(5, passes=3), EquivariantPCA(20)], ids=lambda each: type(each).__name__
)


def cubes(rows):
    """Rows of up to 27 numbers as cubes of 3 x 3 x 3."""
    return np.pad(rows, [(0, 0), (0, 27 - rows.shape[1])])


class OnCubes(EquivariantPCA):
    """Lets every check reach EquivariantPCA's own code, by making cubes of the checks' narrow rows."""

    def _fit(self, rows, width):
        super()._fit(rows.map(cubes), 27)

    def _transform(self, rows):
        return super()._transform(cubes(rows))


#: The checks that fit rows of 2 to 10 numbers, and expect that to work.
NOT_ON_CUBES = """
    dict_unchanged dont_overwrite_parameters dtype_object estimators_dtypes estimators_fit_returns_self
    estimators_nan_inf estimators_overwrite_params estimators_pickle f_contiguous_array_estimator fit2d_1sample
    fit2d_predict1d fit_check_is_fitted fit_idempotent fit_score_takes_y methods_sample_order_invariance
    methods_subset_invariance n_features_in n_features_in_after_fitting pipeline_consistency
    positive_only_tag_during_fit readonly_memmap_input transformer_data_not_an_array transformer_general
    transformer_preserve_dtypes array_api_input
"""


def expected_failures(estimator):
    if type(estimator) is not EquivariantPCA:
        return {}
    return {f"check_{name}": "its rows are no cubes; OnCubes passes it" for name in NOT_ON_CUBES.split()}


@estimator_checks.parametrize_with_checks([PCA(), ICA(), NMF(3, passes=2), OnCubes()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@estimator_checks.parametrize_with_checks(
    [PCA(centred=True), ICA(architecture=1), NMF(), EquivariantPCA()], expected_failed_checks=expected_failures
)
def test_scikit_learns_checks_under_other_settings(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", [PCA(), ICA(), NMF(3, passes=2), OnCubes()], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_scikit_learns_checks_of_names_and_frames(estimator, check):
    check(type(estimator).__name__, clone(estimator))


class Counted:
    """Rows as a Dask array of three blocks that counts how often a block is read."""

    def __init__(self, rows):
        self.reads = 0
        self.array = dask.array.from_array(rows, (30, -1)).map_blocks(self.read, meta=rows[:0])

    def read(self, block):
        self.reads += 1
        return block


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@each_estimator
@pytest.mark.parametrize("chunks", [(37, 64), (50, 40), ((0, 60, 0, 30), 64)])
def test_chunking_changes_nothing(estimator, chunks):
    lazy = clone(estimator).fit_transform(dask.array.from_array(ROWS, chunks))
    wanted = clone(estimator).fit_transform(ROWS)
    assert (lazy.shape, lazy.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_allclose(lazy.compute(), wanted, atol=1e-4)


@each_estimator
def test_blocks_of_unknown_length_are_fitted_and_transformed_lazily(estimator):
    source = Counted(ROWS)
    filtered = source.array[source.array[:, 0] > 0.5]
    fitted = clone(estimator).fit(filtered)
    source.reads = 0
    lazy = fitted.transform(filtered)
    assert source.reads == 0
    np.testing.assert_allclose(lazy.compute(), clone(estimator).fit_transform(ROWS[ROWS[:, 0] > 0.5]), atol=1e-4)


@each_estimator
def test_lazy_features_outlast_another_fit(estimator):
    fitted = clone(estimator).fit(ROWS)
    wanted = fitted.transform(ROWS)
    lazy = fitted.transform(dask.array.from_array(ROWS))
    fitted.fit(ROWS[:, ::-1] ** 2)
    np.testing.assert_allclose(lazy.compute(), wanted)


@each_estimator
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
def test_dask_arrays_must_be_finite(estimator, value, word):
    rows = ROWS.copy()
    rows[-1, -1] = value
    refused = clone(estimator)
    with pytest.raises(ValueError, match=word):
        refused.fit(Counted(rows).array)
    with pytest.raises(NotFittedError):
        refused.transform(ROWS)
    lazy = clone(estimator).fit(ROWS).transform(Counted(rows).array)
    with pytest.raises(ValueError, match=word):
        lazy.compute()


@pytest.mark.parametrize(("estimator", "reads"), [(EquivariantPCA(20), 3), (NMF(5, passes=2), 1 + 2 * 3)], ids=repr)
def test_checking_takes_no_pass_of_its_own(estimator, reads):
    source = Counted(ROWS)
    lazy = clone(estimator).fit_transform(source.array)
    assert source.reads == reads  # NMF first looks at one block
    lazy.compute()
    assert source.reads == reads + 3


@each_estimator
@pytest.mark.parametrize(
    ("rows", "cause"),
    [(ROWS[0], "2D"), (ROWS.reshape(-1, 8, 8), "dim 3"), (ROWS[:0], "no rows"), (ROWS * 1j, "Complex")],
)
def test_dask_arrays_of_the_wrong_shape_or_type_are_refused(estimator, rows, cause):
    with pytest.raises(ValueError, match=cause):
        clone(estimator).fit(dask.array.from_array(rows))


def test_nmf_refuses_negative_dask_arrays_and_equivariant_pca_other_shapes_than_cubes():
    with pytest.raises(ValueError, match="Negative"):
        NMF(2).fit(dask.array.from_array(ROWS - 1))
    with pytest.raises(ValueError, match="63 is no cube"):
        EquivariantPCA().fit(ROWS[:, 1:])


BAD_VALUES = {
    "n_components": [0, -1, 2.5, None, "3"],
    "centred": ["no", None],
    "tol": [-0.1, np.nan, np.inf, "small"],
    "random_state": [-1, 0.5, "seed"],
    "architecture": [0, 3, "2"],
    "passes": [0, 1.5],
    "whitening": [-0.5, 2, np.nan, None],
}


@each_estimator
def test_bad_parameters_are_refused_by_name_before_any_row_is_read(estimator):
    source = Counted(ROWS)
    for name in estimator.get_params():
        for value in BAD_VALUES[name]:
            with pytest.raises((TypeError, ValueError), match=name):
                clone(estimator).set_params(**{name: value}).fit(source.array)
    assert source.reads == 0


def test_a_random_state_may_be_scikit_learns():
    first, second, other = (NMF(3, 1, np.random.RandomState(seed)).fit(ROWS).components_ for seed in (1, 1, 2))
    assert np.array_equal(first, second)
    assert not np.allclose(first, other)
    assert NMF(3, 1, random_state=None).fit(ROWS).components_.shape == (3, 64)


@each_estimator
def test_a_data_frame_of_dask_features_is_computed_in_one_pass(estimator):
    fitted = clone(estimator).fit(ROWS)
    wanted = fitted.transform(ROWS)
    source = Counted(ROWS)
    frame = fitted.set_output(transform="pandas").transform(source.array)
    names = [f"{type(estimator).__name__.lower()}{at}" for at in range(wanted.shape[1])]
    pd.testing.assert_frame_equal(frame, pd.DataFrame(wanted, columns=names), check_column_type=False)
    assert source.reads == 3


def test_estimators_fit_in_a_pipeline():
    assert np.linalg.norm(make_pipeline(PCA(3), Normalizer()).fit_transform(ROWS), axis=1) == pytest.approx(1)


@pytest.mark.parametrize(("n_components", "whitening"), [(4, 0), (20, 0.5), (64, 1)])
def test_distances_are_brute_force_over_the_48_posed_cubes(n_components, whitening):
    pca = EquivariantPCA(n_components, whitening).fit(ROWS)
    rows = ROWS[:19]
    posed = [pca.transform(alignment.all_poses(row.reshape(4, 4, 4)).reshape(48, -1)) for row in rows]
    features = pca.transform(rows)
    wanted = 1 - np.einsum("qf,tgf->qtg", unit(features), unit(np.array(posed))).max(2)

    found = pca.distances(features)
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert np.array_equal(found, found.T)
    assert np.array_equal(pca.distances(pd.DataFrame(features[:3]), dask.array.from_array(features)), found[:3])


def test_distances_classify_posed_cubes_where_plain_cosine_cannot():
    classes = np.arange(60) % 6
    originals = (np.random.default_rng(0).random((6, 4, 4, 4)) ** 4)[classes]
    rows = alignment.posed(originals, np.random.default_rng(1).integers(0, poses.COUNT, 60)).reshape(60, -1)
    pca = EquivariantPCA(40)
    known, unknown = np.split(pca.fit_transform(rows), [6])
    posed = KNeighborsClassifier(1, metric="precomputed").fit(pca.distances(known), classes[:6])
    plain = KNeighborsClassifier(1, metric="cosine").fit(known, classes[:6])
    assert posed.score(pca.distances(unknown, known), classes[6:]) == 1
    assert plain.score(unknown, classes[6:]) < 0.5


def test_distances_refuse_what_are_not_features():
    with pytest.raises(NotFittedError):
        EquivariantPCA().distances(ROWS)
    pca = EquivariantPCA(20).fit(ROWS)
    features = pca.transform(ROWS)
    with pytest.raises(ValueError, match="Y has 64 columns"):
        pca.distances(features, ROWS)
    with pytest.raises(ValueError, match="NaN"):
        pca.distances(features * np.nan)
    assert pca.distances(features[:2] * 0).tolist() == [[0, 1], [1, 0]]
