"""The listing in docs/equivariant.md gives what PCA of all 48 poses of every cube gives."""

import itertools
import re
from types import SimpleNamespace

import numpy as np
import pytest

from distsub.geometry import poses
from tests.helpers import ROOT


@pytest.fixture(scope="module")
def listing():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/equivariant.md").read_text("utf-8"), re.DOTALL)
    names = {}
    exec(code, names)
    return SimpleNamespace(**names)


def all_poses(cube):
    """(48, voxel)."""
    posed = []
    for order in itertools.permutations(range(3)):
        for x, y, z in itertools.product((1, -1), repeat=3):
            posed.append(cube.transpose(order)[::x, ::y, ::z].ravel())
    return np.array(posed)


def cosines_by_brute_force(training, cubes, dimension, whitening):
    """(cube, cube, pose)."""
    rows = np.vstack([all_poses(cube) for cube in training])
    variances, directions = np.linalg.eigh(np.cov(rows.T, bias=True))
    projection = directions[:, -dimension:] / variances[-dimension:] ** (whitening / 2)
    features = np.array([(all_poses(cube) - rows.mean(0)) @ projection for cube in cubes])
    features /= np.linalg.norm(features, axis=-1, keepdims=True)
    return np.einsum("ak,bgk->abg", features[:, 0], features)


@pytest.mark.parametrize(("resolution", "dimension", "whitening"), [(4, 20, 0.75), (5, 40, 0), (6, 150, 1)])
def test_the_listing_matches_brute_force(listing, resolution, dimension, whitening):
    cubes = np.random.default_rng(0).random((36, resolution, resolution, resolution))
    training, unseen = cubes[:30], cubes[30:]
    basis = listing.fit(training, dimension, whitening)
    features = [listing.project(cube, *basis) for cube in unseen]
    kept = sum(block.size for block in features[0])
    assert dimension - 2 <= kept <= dimension

    cosines = cosines_by_brute_force(training, unseen, kept, whitening)
    for a, b in np.ndindex(6, 6):
        assert listing.distance(features[a], features[b]) == pytest.approx(1 - cosines[a, b].max(), abs=1e-9)


def test_the_listing_numbers_poses_and_representations_as_the_package_does(listing):
    assert np.array_equal(listing.POSES, poses.MATRICES)
    for listed, irrep in zip(listing.IRREPS, poses.IRREPS, strict=True):
        np.testing.assert_allclose(listed, irrep, atol=1e-12)
