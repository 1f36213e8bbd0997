import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn import decomposition

import distsub
from distsub.arrays import unit
from distsub.geometry import poses
from distsub.subspaces import alignment
from distsub.subspaces.fit import fit_subspace
from distsub.subspaces.streams import Stream

RNG = np.random.default_rng(0)
SOURCES = RNG.exponential(size=(600, 6))
ROWS = SOURCES @ (RNG.random((6, 216)) ** 4 * 0.8 ** np.arange(6)[:, None]) + 0.01 * RNG.random((600, 216))


def correlations(first, second):
    """For each column of `first`, its best absolute correlation with a column of `second`."""
    return np.abs(unit((first - first.mean(0)).T) @ unit((second - second.mean(0)).T).T).max(1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_pca_agrees_with_scikit_learn(dtype):
    rows = ROWS.astype(dtype)
    for ours, theirs in (
        (distsub.PCA(5, centred=True), decomposition.PCA(5)),
        (distsub.PCA(5), decomposition.TruncatedSVD(5, algorithm="arpack")),
    ):
        np.testing.assert_allclose(np.abs(ours.fit_transform(rows)), np.abs(theirs.fit_transform(ROWS)), atol=2e-3)
        np.testing.assert_allclose(ours.explained_variance_, theirs.singular_values_**2 / len(rows), rtol=1e-4)


def test_pca_converges_on_a_slowly_falling_spectrum():
    rows = np.random.default_rng(1).normal(size=(900, 500)) / np.sqrt(np.arange(1, 501))
    wanted = np.linalg.svd(rows, compute_uv=False)[:40] ** 2 / 900
    np.testing.assert_allclose(distsub.PCA(40).fit(rows).explained_variance_, wanted, rtol=2e-3)


def test_ica_finds_the_sources_that_scikit_learn_does():
    found = distsub.ICA(6, centred=True).fit_transform(ROWS)
    theirs = decomposition.FastICA(6, fun="cube", random_state=0).fit_transform(ROWS)
    assert correlations(found, theirs).min() > 0.999
    assert correlations(found, SOURCES).min() > 0.9


@pytest.mark.slow
def test_ica_architecture_1_has_independent_components():
    rows = SOURCES @ np.random.default_rng(1).laplace(size=(6, 3000))
    ours = distsub.ICA(6, architecture=1).fit(rows)
    theirs = decomposition.FastICA(6, fun="cube", random_state=0).fit_transform(rows.T)
    assert correlations(ours.components_.T, theirs).min() > 0.99
    np.testing.assert_allclose(ours.inverse_transform(ours.transform(rows)), rows, atol=1e-6)


def test_ica_2_has_the_cosines_of_whitened_pca():
    ica = unit(distsub.ICA(6).fit_transform(ROWS))
    whitened = unit(decomposition.PCA(whiten=True).fit_transform(distsub.PCA(6).fit_transform(ROWS)))
    np.testing.assert_allclose(ica @ ica.T, whitened @ whitened.T, atol=1e-8)


def test_nmf_reconstructs_as_well_as_scikit_learn():
    ours, theirs = (
        distsub.NMF(6).fit(ROWS),
        decomposition.NMF(6, solver="mu", init="random", tol=0, random_state=0).fit(ROWS),
    )
    weights = decomposition.non_negative_factorization(
        ROWS, H=ours.components_, n_components=6, update_H=False, max_iter=2000
    )[0]
    assert ours.components_.min() >= 0
    assert np.linalg.norm(ROWS - weights @ ours.components_) < theirs.reconstruction_err_
    assert subspace_angles(ours.components_.T, theirs.components_.T).max() < 0.2
    with pytest.raises(ValueError, match="Negative"):
        distsub.NMF(2).fit(ROWS - 1)


@pytest.mark.parametrize("count", [4, pytest.param(600, marks=pytest.mark.slow)])
def test_equivariant_pca_is_pca_of_all_48_poses(count):
    rows = ROWS[:count]
    augmented = np.concatenate([alignment.all_poses(row.reshape(6, 6, 6)) for row in rows]).reshape(-1, 216)
    found = distsub.EquivariantPCA(30).fit(rows).transform(augmented)
    wanted = decomposition.PCA(found.shape[1], svd_solver="full").fit_transform(augmented)
    assert 28 <= found.shape[1] <= 30
    np.testing.assert_allclose(found[::37] @ found[::41].T, wanted[::37] @ wanted[::41].T, rtol=1e-3, atol=1e-3)


@pytest.mark.slow
def test_equivariant_distances_match_the_oracle(oracle):
    theirs = oracle.equivariant
    blocks = theirs.spectrum(ROWS[:80], *theirs.orbits(oracle.geometry.pose_volume, (6, 6, 6)))
    described = theirs.project(blocks, theirs.fit(blocks, 40, 0.5))
    ours = distsub.EquivariantPCA(40, whitening=0.5).fit(ROWS[:80])
    found = ours.distances(ours.transform(ROWS[:80]))
    np.testing.assert_allclose(found, 1 - theirs.cosines(described, described).max(2), atol=1e-4)


@pytest.mark.parametrize("whitening", [0, 0.25, 0.5])
def test_whitening_divides_the_features_by_a_power_of_their_variance(whitening):
    found = fit_subspace("pca", Stream.of(ROWS), 5, centred=True, whitening=whitening).transform(ROWS)
    variances = decomposition.PCA(5).fit_transform(ROWS).var(0)
    np.testing.assert_allclose(found.var(0), variances ** (1 - 2 * whitening), rtol=1e-4)


def test_centred_nmf_takes_rows_of_either_sign():
    rows = ROWS - 5
    found = fit_subspace("nmf", Stream.of(rows), 6, centred=True)
    assert found.components.min() >= 0
    np.testing.assert_allclose(found.mean, rows.min())
    assert np.abs(found.mean + found.transform(rows) @ found.components - rows).mean() < 0.02 * rows.std()


def test_training_poses_undo_random_poses():
    rng = np.random.default_rng(0)
    classes = np.arange(40) % 2
    volumes = (rng.random((2, 4, 4, 4)) ** 6)[classes].astype(np.float32)
    scrambled = alignment.posed(volumes, rng.integers(0, poses.COUNT, 40))
    by_class = alignment.posed(
        scrambled, alignment.class_based_poses(Stream.of(scrambled, 7), classes, classes_at_once=1)
    )
    assert np.array_equal(by_class, scrambled[classes])
    by_mean = alignment.posed(scrambled[::2], alignment.mean_based_poses(Stream.of(scrambled[::2], 7)))
    assert not np.ptp(by_mean, axis=0).any()
