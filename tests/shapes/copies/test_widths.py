import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from trimesh.creation import box, cylinder, torus

from distsub.geometry.mesh import Mesh
from distsub.shapes.copies.solid import Solid
from distsub.shapes.synthetic import procedural
from tests.helpers import as_mesh

SHAPES = {
    "cube": lambda: as_mesh(box()),
    "square sheet": lambda: as_mesh(box([1, 1, 0.001])),
    "square rod": lambda: as_mesh(box([1, 1, 200])),
    "nut": lambda: as_mesh(cylinder(1, 0.8, sections=6)),
    "ring": lambda: as_mesh(torus(1, 0.2)),
    **{f"family {family}": lambda family=family: procedural(0, family, 0, 1.0)[1] for family in range(8)},
}


def test_a_box_has_the_mean_width_and_the_diameter_of_the_closed_forms():
    solid = Solid(as_mesh(box([1, 2, 4])))
    widths = (solid.widths.least + solid.widths.most) / 2 * solid.radius
    assert widths[:-1].mean() == pytest.approx((1 + 2 + 4) / 2, rel=1e-3)
    assert widths[-1] == pytest.approx(np.sqrt(21), rel=1e-3)


@pytest.mark.parametrize("name", SHAPES)
def test_no_copy_within_the_deviation_is_ruled_out_in_any_pose(name):
    mesh = SHAPES[name]()
    first = Solid(mesh)
    rng = np.random.default_rng(0)
    for deviation in np.tile([0, 0.003, 0.01, 0.1], 10):
        moves = rng.normal(size=mesh.vertices.shape)
        moves *= deviation * first.radius / np.linalg.norm(moves, axis=1, keepdims=True)
        second = Solid(Mesh(Rotation.random(random_state=rng).apply(mesh.vertices + moves), mesh.faces))
        assert first.widths.allow(second.widths, deviation, second.radius / first.radius)
        assert first.widths.allow(second.widths, deviation, None)


def test_another_shape_is_ruled_out_at_every_scale_and_another_size_at_its_own():
    first, longer = Solid(as_mesh(box([1, 2, 4]))), Solid(as_mesh(box([1, 2, 4.4])))
    assert not first.widths.allow(longer.widths, 0.01, None)
    assert not first.widths.allow(first.widths, 0.01, 1.02)


def test_a_face_without_area_may_be_missing_from_a_copy_or_be_a_sliver_there():
    def with_wire(gap):
        wire = trimesh.Trimesh([[0, 0, 0], [3, 0, 0], [2, gap, 0]], [[0, 1, 2]], process=False)
        return Solid(as_mesh(box() + wire))

    for copy in (Solid(as_mesh(box())), with_wire(1e-4)):
        assert with_wire(0).widths.allow(copy.widths, 0.01, 1.0)
        assert copy.widths.allow(with_wire(0).widths, 0.01, 1.0)
