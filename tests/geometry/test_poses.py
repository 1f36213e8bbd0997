import numpy as np
import pytest

from distsub.geometry import poses


def pose_vectors(field, matrix):
    """A field of arrows (axis, x, y, z), whose entries change sign as well as place."""
    return np.tensordot(matrix.astype(field.dtype), poses.pose_volume(field, matrix), 1)


def test_the_poses_are_the_48_symmetries_of_a_cube():
    images = {tuple(matrix @ [1, 2, 3]) for matrix in poses.MATRICES}
    assert len(images) == 48
    assert all(sorted(np.abs(image)) == [1, 2, 3] for image in images)
    assert np.array_equal(poses.MATRICES[0], np.eye(3))
    assert (poses.MATRICES @ poses.MATRICES[poses.INVERSES] == np.eye(3)).all()


def test_representations_multiply_as_the_poses_do():
    number_of = {tuple(matrix.ravel()): number for number, matrix in enumerate(poses.MATRICES)}
    for pose, matrix in enumerate(poses.MATRICES):
        products = [number_of[tuple(product.ravel())] for product in matrix @ poses.MATRICES]
        for irrep in poses.IRREPS:
            np.testing.assert_allclose(irrep[pose] @ irrep, irrep[products], atol=1e-12)


def test_representations_are_irreducible_distinct_and_complete():
    characters = np.array([np.trace(irrep, axis1=1, axis2=2) for irrep in poses.IRREPS])
    np.testing.assert_allclose(characters @ characters.T, 48 * np.eye(10), atol=1e-12)
    assert np.square(poses.DEGREES).sum() == 48


def test_posing_a_volume_moves_each_voxel_by_the_matrix():
    point = np.array([1, -2, 3])
    volume = np.zeros((7, 7, 7))
    volume[*point + 3] = 1
    for matrix in poses.MATRICES:
        assert np.array_equal(np.argwhere(poses.pose_volume(volume, matrix)) - 3, [matrix @ point])


@pytest.mark.parametrize(
    ("posing", "shape"), [(poses.pose_volume, (6, 6, 6)), (poses.pose_volume, (5, 5, 5)), (pose_vectors, (3, 5, 5, 5))]
)
def test_spectra_give_the_inner_product_with_every_pose(posing, shape):
    fields = np.random.default_rng(0).normal(size=(5, *shape)).astype(np.float32)
    first, second = fields[:2], fields[2:]
    orbits = poses.Orbits.of(posing, shape)
    found = poses.posed_products(orbits.spectrum(first), orbits.spectrum(second))
    for a, b, pose in np.ndindex(2, 3, 48):
        assert found[a, b, pose] == pytest.approx(np.vdot(first[a], posing(second[b], poses.MATRICES[pose])), abs=1e-3)
