import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from distsub.arrays import unit
from distsub.geometry.mesh import affine
from distsub.shapes.copies.overlay import moved
from distsub.shapes.copies.steps import nudged, stepped


def test_a_step_is_a_turn_then_a_change_of_size_and_then_a_shift():
    rng = np.random.default_rng(0)
    pose = affine(rng.normal(size=(3, 3)), rng.normal(size=3))
    step = rng.normal(size=7)
    turn = Rotation.from_quat([*step[:3] / 2, 1])  # Cayley's vector is the quaternion's, over its scalar
    expected = affine(turn.as_matrix() * np.exp(step[6]), step[3:6]) @ pose
    np.testing.assert_allclose(stepped(pose[None], step[None])[0], expected, atol=1e-12)


@pytest.mark.parametrize("resize", [False, True])
def test_a_nudge_recovers_a_small_motion_from_gaps_along_any_ways(resize):
    rng = np.random.default_rng(0)
    points, ways = rng.normal(size=(50, 3)), unit(rng.normal(size=(50, 3)))
    motion = affine(Rotation.from_rotvec([1e-4, -2e-4, 3e-4]).as_matrix() * (1 + 1e-4 * resize), np.full(3, 1e-4))
    gaps = ((moved(points, motion) - points) * ways).sum(1)
    found = nudged(np.eye(4), points, ways, gaps, rng.uniform(1, 100, 50), resize)
    np.testing.assert_allclose(found, motion, atol=1e-6)


def test_a_nudge_does_not_slide_along_what_the_points_leave_free():
    points = np.random.default_rng(0).normal(size=(50, 3)) * [1, 1, 0]
    found = nudged(np.eye(4), points, np.tile([0, 0, 1.0], (50, 1)), np.full(50, 0.01), np.ones(50), resize=True)
    np.testing.assert_allclose(found, affine(np.eye(3), np.array([0, 0, 0.01])), atol=1e-9)
