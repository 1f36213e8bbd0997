import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from distsub.errors import BadFileError
from distsub.geometry import poses
from distsub.geometry.mesh import Mesh
from distsub.shapes.contour import contour_field, pose_contour
from distsub.shapes.depth import depth_images
from distsub.shapes.fields import describe_mesh
from distsub.shapes.frames import principal_frame, rectilinear_frame
from distsub.shapes.orientation import orientation_field, pose_orientation
from distsub.shapes.surface import normalise
from distsub.shapes.synthetic import deformed, procedural
from distsub.shapes.voxels import voxelise
from tests.helpers import as_mesh, moved

SHAPES = [procedural(5, family, 0, 1.0)[1] for family in range(8)]


def test_a_box_has_its_closed_form_moments():
    surface = normalise(as_mesh(moved(trimesh.creation.box([2, 4, 6]))))
    half = np.array([1, 2, 3])
    areas = 8 * half.prod() / half
    variances = half**2 * (areas + (areas.sum() - areas) / 3) / areas.sum()
    assert surface.area == pytest.approx(88)
    assert np.linalg.eigvalsh(surface.covariance) * surface.radius**2 == pytest.approx(variances)
    assert normalise(as_mesh(trimesh.creation.icosphere(5, 3.0))).radius == pytest.approx(3, rel=1e-3)


@pytest.mark.slow
def test_normalising_and_voxelising_match_the_oracle(oracle):
    for mesh in SHAPES:
        surface = normalise(mesh)
        distinct = {frozenset(map(tuple, corners)): corners for corners in mesh.vertices[mesh.faces]}
        triangles, _, weights = oracle.geometry.centre_and_scale(np.array(list(distinct.values())))
        assert np.abs(triangles).max() == pytest.approx(np.abs(surface.vertices[surface.faces]).max(), rel=5e-4)
        variances = np.linalg.eigvalsh(surface.covariance)
        frame = principal_frame(surface)
        if (np.diff(variances) > 0.02 * variances[1:]).all():
            assert np.abs(frame.T @ oracle.geometry.cpca_frame(triangles, weights)) == pytest.approx(
                np.eye(3), abs=1e-6
            )
        for size, box in ((32, 2.5), (24, 1.1)):
            aligned = surface.vertices @ frame + 0.013
            wanted = oracle.geometry.voxelise(aligned[surface.faces], size, box)
            assert np.array_equal(voxelise(aligned, surface.faces, size, box, margin=0), wanted)


@pytest.mark.slow
@given(st.integers(0, 1000), st.sampled_from([0.05, 0.5, 5]))
def test_voxels_of_any_triangle_match_the_oracle(oracle, seed, size):
    rng = np.random.default_rng(seed)
    corners = rng.normal(size=3) + size * rng.normal(size=(3, 3))
    found = voxelise(corners, np.array([[0, 1, 2]], np.int32), 16, 2.0, margin=0)
    assert np.array_equal(found, oracle.geometry.voxelise(corners[None], 16, 2.0))


def test_depth_images_of_a_ball_have_their_closed_form():
    centre = np.array([0.3, -0.4, 0.5])
    ball = as_mesh(trimesh.creation.icosphere(4).apply_translation(centre))
    front, back = depth_images(ball.vertices, ball.faces, np.eye(3)[None], 40, 2.0)[0, :, :, :40]
    x, y = (np.indices((40, 40)) - 19.5) / 10
    squared_height = 1 - (x - centre[0]) ** 2 - (y - centre[1]) ** 2
    inside = squared_height > 0.1
    height = np.sqrt(squared_height[inside])
    np.testing.assert_allclose(front[inside], 0.5 + (height + centre[2]) / 4, atol=1e-3)
    np.testing.assert_allclose(back[inside], 0.5 + (height - centre[2]) / 4, atol=1e-3)
    assert not front[squared_height < 0].any()
    assert not back[squared_height < 0].any()


@pytest.mark.slow
def test_depth_images_match_the_oracle(oracle):
    surface = normalise(SHAPES[0])
    found = depth_images(surface.vertices, surface.faces, np.eye(3)[None], 64, 2.25)[0, ::-1, :, :64]
    wanted = oracle.geometry._depth_views(surface.vertices[surface.faces], 64, 2.25)[2]
    assert (np.abs(found - wanted) > 1e-4).mean() < 1e-3


@pytest.mark.parametrize(("field", "posing"), [(contour_field, pose_contour), (orientation_field, pose_orientation)])
def test_posing_a_field_is_posing_the_mesh(field, posing):
    surface = normalise(SHAPES[3])
    unposed = field(surface, np.eye(3))
    for matrix in poses.MATRICES:
        np.testing.assert_allclose(posing(unposed, matrix), field(surface, matrix.T), atol=1e-4)
    assert np.abs(unposed - field(surface, poses.MATRICES[-1].T)).max() > 0.01


def test_a_flat_sheet_faces_each_axis_by_the_16th_power_of_the_cosine():
    sheet = Mesh.checked(np.array([[0, 0, 0], [3, 0, 0], [0, 2, 0]]), np.array([[0, 1, 2]]))
    by_axis = np.square(orientation_field(normalise(sheet), np.eye(3))).sum((1, 2, 3))
    # Four axes lie in the sheet, four run through corners, four through edges, and one is its normal.
    powers = np.repeat([0, (1 / 3) ** 8, (1 / 2) ** 8, 1], [4, 4, 4, 1])
    np.testing.assert_allclose(np.sort(by_axis), powers / powers.sum(), rtol=1e-4, atol=1e-9)


def test_a_turned_cube_gets_its_own_axes():
    cube = moved(trimesh.creation.box())
    surface = normalise(as_mesh(cube))
    for frame in (principal_frame(surface), rectilinear_frame(surface)):
        assert np.abs(cube.face_normals @ frame).max(1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e-30, 0), (1e30, 0)])
def test_place_size_and_junk_change_no_field(scale, offset):
    # Bent out of its symmetry, which would leave the sign of an axis to rounding.
    mesh = deformed(SHAPES[3], np.random.default_rng(0), 3.0)
    count = len(mesh.vertices)
    vertices = (np.vstack([mesh.vertices, [1e6, 0, 0]]) + offset) * scale
    faces = np.vstack([[count, count, 0], mesh.faces, [1, 1, 1]])
    plain, found = describe_mesh(mesh, 32, 2.5), describe_mesh(Mesh.checked(vertices, faces), 32, 2.5)
    assert found["extent"] == pytest.approx(plain["extent"] * scale, rel=1e-5, abs=0)
    assert np.unpackbits(found["occupancy"] ^ plain["occupancy"]).sum() <= 4
    for name in ("contour", "orientation"):
        np.testing.assert_allclose(found[name][0], plain[name][0].astype(int), atol=1)
    # The rectilinear frame is the same up to a pose.
    for name, posing in (("contour", pose_contour), ("orientation", pose_orientation)):
        wanted = plain[name][1].astype(int)
        assert min(np.abs(posing(found[name][1], matrix) - wanted).max() for matrix in poses.MATRICES) <= 1


def test_a_flat_mesh_fills_both_layers_beside_its_plane():
    flat = trimesh.Trimesh([[0, 0, 0], [3, 0, 0], [3, 1, 0], [0, 2, 0]], [[0, 1, 2], [0, 2, 3]])
    for seed in range(3):
        grid = np.unpackbits(describe_mesh(as_mesh(moved(flat, seed)), 32, 2.5)["occupancy"]).reshape(32, 32, 32)
        assert np.flatnonzero(grid.any((0, 1))).tolist() == [15, 16]


def test_a_mesh_without_area_is_refused():
    with pytest.raises(BadFileError, match="zero area"):
        normalise(Mesh.checked(np.outer([0, 1, 3], [0.1, 0.2, 0.7]), np.array([[0, 1, 2]])))
