import numpy as np
import pytest
import scipy.fft
from scipy.linalg import subspace_angles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from distsub.arrays import unit
from distsub.subspaces import transforms
from distsub.subspaces.supervised import class_means, fit_step

RNG = np.random.default_rng(0)
VOLUMES = RNG.random((3, 8, 9, 10), np.float32)
CLASSES = np.arange(120) % 4
FEATURES = (RNG.normal(size=(120, 7)) + RNG.normal(size=(4, 7))[CLASSES]) @ RNG.normal(size=(7, 7))


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_dft_and_dct_are_scipys_lowest_frequencies(axes):
    last, low = tuple(range(4 - axes, 4)), (..., *[slice(3)] * axes)
    waves = scipy.fft.fftn(VOLUMES, axes=last, norm="ortho")[low].reshape(*VOLUMES.shape[: 4 - axes], -1)
    np.testing.assert_allclose(
        transforms.dft(VOLUMES, 3, axes), np.concatenate([waves.real, waves.imag[..., 1:]], -1), atol=1e-5
    )
    cosines = scipy.fft.dctn(VOLUMES, axes=last, norm="ortho")[low].reshape(waves.shape)
    np.testing.assert_allclose(transforms.dct(VOLUMES, 3, axes), cosines, atol=1e-5)


def test_blocks_run_in_reading_order():
    assert np.array_equal(transforms.blocks(VOLUMES[0], 2, 3)[:, 4], VOLUMES[0, :, 4:8, 3:6])


def test_art_magnitudes_ignore_a_turn_and_find_an_angular_wave():
    across = np.arange(40) - 19.5
    image = np.cos(3 * np.arctan2(across[:, None], across)).astype(np.float32) * (
        np.hypot(across[:, None], across) < 19
    )
    found = transforms.art(np.stack([image, np.rot90(image)]), 6)
    np.testing.assert_allclose(found[0], found[1], atol=1e-5)
    assert found[0].reshape(6, 6).sum(0).argmax() == 3


def test_qr_normalisation_is_the_inverse_of_r():
    upper = np.linalg.qr(FEATURES - class_means(FEATURES, CLASSES)[CLASSES])[1]
    wanted, found = (
        unit((FEATURES - FEATURES.mean(0)) @ np.linalg.inv(upper)),
        unit(fit_step(FEATURES, CLASSES, 1e-12, False)(FEATURES)),
    )
    np.testing.assert_allclose(np.abs(found), np.abs(wanted), atol=1e-4)


def test_lda_spans_scikit_learns_discriminants():
    wanted = LinearDiscriminantAnalysis().fit(FEATURES, CLASSES).scalings_
    assert subspace_angles(fit_step(FEATURES, CLASSES, 1e-12, True).matrix, wanted).max() < 1e-3


def test_the_step_for_few_samples_is_a_rotation_of_qr():
    rng = np.random.default_rng(0)
    features, probes = rng.normal(size=(2, 12, 60))
    by_qr, by_svd = (fit_step(features, np.arange(12) % 4, 0.3, False, turned)(probes) for turned in (False, True))
    assert not np.allclose(by_qr, by_svd, atol=0.1)
    np.testing.assert_allclose(by_svd @ by_svd.T, by_qr @ by_qr.T, atol=1e-3)
