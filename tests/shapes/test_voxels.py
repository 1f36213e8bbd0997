import numpy as np
import pytest
import trimesh

from distsub.shapes.voxels import MARGIN, voxelise
from tests.helpers import as_mesh, moved
from tests.oracles import voxels as oracle

ONE_FACE = np.array([[0, 1, 2]], np.int32)


def assert_as_the_oracle(triangles):
    """One at a time, so that no triangle hides another's fault."""
    touched = 0
    for corners in triangles:
        wanted = oracle.voxelise([corners], 12, 2.0)
        assert np.array_equal(voxelise(corners, ONE_FACE, 12, 2.0, margin=0), wanted), corners
        touched += wanted.any()
    assert touched > len(triangles) / 2


def test_the_oracle_gives_a_triangle_that_was_worked_out_on_paper():
    grid = oracle.voxelise(np.array([[[-1.5, -1.5, 0.5], [1.3, -1.5, 0.5], [-1.5, 1.3, 0.5]]]), 4, 2.0)
    assert grid[:, :, 2].astype(int).tolist() == [[1, 1, 1, 1], [1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0]]
    assert grid.sum() == 10


@pytest.mark.parametrize(("size", "count"), [(0.03, 200), (0.3, 100), (4, 20)])
def test_triangles_within_a_voxel_across_some_and_past_the_box(size, count):
    rng = np.random.default_rng(0)
    assert_as_the_oracle(rng.normal(size=(count, 1, 3)) + size * rng.normal(size=(count, 3, 3)))


@pytest.mark.parametrize("squeeze", [(1, 1, 0), (0, 1, 1), (1, 0, 1), (1, 0.02, 0.02), (0.02, 0.02, 1)], ids=str)
def test_triangles_along_the_planes_and_rows_of_the_grid(squeeze):
    rng = np.random.default_rng(1)
    assert_as_the_oracle(rng.normal(size=(30, 1, 3)) + rng.normal(size=(30, 3, 3)) * squeeze)


def test_slanting_slivers():
    rng = np.random.default_rng(2)
    triangles = rng.normal(size=(40, 3, 3))
    triangles[:, 2] = triangles[:, 1] + 1e-6 * rng.normal(size=(40, 3))
    assert_as_the_oracle(triangles)


def test_a_triangle_that_leaves_the_box_before_it_reaches_a_row_marks_nothing_there():
    corners = np.array([[-1.9, 2.9, 0.1], [1.9, 1.9, 0.1], [1.9, 1.95, 0.15]])
    found = voxelise(corners, ONE_FACE, 12, 2.0, margin=0)
    assert np.argwhere(found).tolist() == [[10, 11, 6], [11, 11, 6]]


@pytest.mark.parametrize(("resolution", "box"), [(16, 2.5), (12, 1.1)])
def test_a_mesh_in_a_box_that_holds_it_and_in_one_that_crops_it(resolution, box):
    mesh = as_mesh(moved(trimesh.creation.torus(1, 0.4, 12, 8)))
    wanted = oracle.voxelise(mesh.vertices[mesh.faces], resolution, box)
    assert wanted.sum() > 100
    assert np.array_equal(voxelise(mesh.vertices, mesh.faces, resolution, box, margin=0), wanted)


@pytest.mark.parametrize(("height", "layers"), [(0.5, [1, 2]), (-0.5, [1, 2]), (2, [2]), (-2, [1])])
def test_a_triangle_within_the_margin_of_a_wall_fills_both_layers(height, layers):
    corners = np.array([[0.2, 0.2, 0], [1.5, 0.2, 0], [0.2, 1.5, 0]])
    corners[:, 2] = height * MARGIN
    assert np.flatnonzero(voxelise(corners, ONE_FACE, 4, 2.0).any((0, 1))).tolist() == layers
