import numpy as np
import pytest
import trimesh

from distsub.geometry.mesh import affine
from distsub.shapes.copies.tree import FaceTree


def soup(seed):
    """Triangles of very different sizes, some of them in one heap."""
    rng = np.random.default_rng(seed)
    triangles = rng.normal(size=(150, 1, 3)) + rng.normal(size=(150, 3, 3)) * rng.lognormal(-2, 1, (150, 1, 1))
    triangles[:10] = triangles[0]
    tree = FaceTree(triangles.reshape(-1, 3), np.arange(450, dtype=np.int32).reshape(-1, 3))
    return triangles, tree, rng.normal(size=(60, 3))


def every_distance(triangles, points):
    pairs = np.repeat(points, len(triangles), axis=0)
    feet = trimesh.triangles.closest_point(np.tile(triangles, (len(points), 1, 1)), pairs)
    return np.linalg.norm(feet - pairs, axis=1).reshape(len(points), -1)


@pytest.mark.parametrize("seed", range(3))
def test_nearest_and_farthest_agree_with_trying_every_face(seed):
    triangles, tree, points = soup(seed)
    expected = every_distance(triangles, points).min(1)
    feet = tree.nearest(points)
    np.testing.assert_allclose(feet.distances, expected, atol=1e-9)
    np.testing.assert_allclose(np.linalg.norm(feet.points - points, axis=1), expected, atol=1e-9)
    at, distance = tree.farthest((points - 1) / 2, affine(2 * np.eye(3), 1.0), np.inf)
    assert at == expected.argmax()
    assert distance == pytest.approx(expected.max())


def test_a_search_can_be_held_to_faces_that_lie_one_way_and_within_reach():
    triangles, tree, points = soup(0)
    ways = np.tile([0.0, 0, 1], (len(points), 1))
    level = np.abs(trimesh.triangles.normals(triangles)[0][:, 2]) >= 0.8
    expected = every_distance(triangles[level], points).min(1)
    feet = tree.nearest_parallel(points, ways, 0.8, reach=0.5)
    np.testing.assert_allclose(feet.distances, np.where(expected < 0.5, expected, np.inf), atol=1e-9)
    assert level[feet.faces[expected < 0.5]].all()
    assert (feet.faces[expected >= 0.5] == -1).all()


def test_faces_without_area_count_as_segments_and_points():
    vertices = np.array([[0.0, 0, 0], [0.1, 0.1, 0.1], [0.3, 0.3, 0.3], [5, 0, 0]])
    tree = FaceTree(vertices, np.array([[0, 1, 2], [3, 3, 3]], np.int32))
    feet = tree.nearest(np.array([[1.3, 1.3, 1.3], [5, 0, 2]]))
    np.testing.assert_allclose(feet.distances, [np.sqrt(3), 2])
