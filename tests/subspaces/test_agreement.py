import numpy as np
import pytest

from distsub.arrays import unit
from distsub.geometry import poses
from distsub.matching.equivariant import EquivariantMatcher, flatten, unflatten
from distsub.subspaces.agreement import agreement_weights

WIDTHS = (12, 0, 0, 0, 0, 0, 0, 0, 0, 12)
MATCHER = EquivariantMatcher(WIDTHS, frames=1)


@pytest.fixture(scope="module")
def features():
    """Ten classes. In each block, six columns are the class's own, and six are noise of half that size."""
    rng = np.random.default_rng(0)
    is_shared = flatten(
        [np.tile(np.arange(width) < 6, (degree, 1)) for width, degree in zip(WIDTHS, poses.DEGREES, strict=True)]
    )
    classes = rng.normal(size=(10, 1, len(is_shared))).repeat(60, axis=0)
    return unit(np.where(is_shared, classes, 0.5 * rng.normal(size=classes.shape))).astype(np.float32)


def test_what_neighbours_share_is_kept_and_noise_is_played_down(features):
    weights = agreement_weights(MATCHER, features)
    for block in (0, 9):
        gains = np.diag(weights[block])
        assert gains[:6] == pytest.approx(1, abs=0.05)
        assert (gains[6:] < 0.7).all()


def test_the_poses_of_the_models_do_not_matter(features):
    chosen = np.random.default_rng(1).integers(poses.COUNT, size=(len(features), 1))
    blocks = zip(poses.IRREPS, unflatten(features, WIDTHS), strict=True)
    posed = flatten([irrep[chosen].astype(np.float32) @ block for irrep, block in blocks])
    for ours, theirs in zip(*(agreement_weights(MATCHER, each) for each in (features, posed)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
