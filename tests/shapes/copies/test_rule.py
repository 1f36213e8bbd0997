import numpy as np
import pytest
import trimesh
from trimesh.creation import box, capsule, icosphere, torus, uv_sphere

from distsub.kinds.base import InputFile
from distsub.kinds.copies import CopyOptions
from distsub.shapes.copies.rule import MeshCopies, Part
from distsub.shapes.copies.sizes import Units
from distsub.shapes.copies.solid import Solid
from tests.helpers import as_mesh, moved
from tests.shapes.copies import parts
from tests.shapes.copies.parts import chamfered, circle, engraved, filleted, plate, prism, rectangle, saved, tube

UNSTATED = Units(None, "stl")
SHARP = [(10, 100)]
SPOT = (300, 100)


def match(first, second, units=(UNSTATED, UNSTATED), **options):
    pair = [Part(Solid(as_mesh(mesh)), each) for mesh, each in zip((first, second), units, strict=True)]
    return MeshCopies(CopyOptions(**options)).match(*pair)


def shuffled(mesh):
    return trimesh.Trimesh(mesh.vertices, np.random.default_rng(0).permutation(mesh.faces), process=False)


def single(mesh, offset):
    return trimesh.Trimesh((mesh.vertices + offset).astype(np.float32), mesh.faces, process=False)


def quantised(mesh, bits):
    step = mesh.extents.max() / (2**bits - 1)
    vertices = np.round((mesh.vertices - mesh.bounds[0]) / step) * step + mesh.bounds[0]
    return trimesh.Trimesh(vertices.astype(np.float32), mesh.faces, process=False)


def with_letter(mesh, low, size):
    return parts.with_box(mesh, low, np.add(low, size))


#: Two parts, and how far apart they are by construction.
REVISIONS = {
    "hole size": lambda: (plate(3), plate(3.05), 0.025),
    "hole size, other facets": lambda: (plate(3, 24), plate(3.2, 64), 0.11),
    "hole moved": lambda: (plate(), plate(at=(40.1, 10)), 0.1),
    "pinhole in a thin plate": lambda: (parts.extruded(0.2, rectangle(200, 120)), plate(0.5, thickness=0.2), 0.25),
    "plate thickness": lambda: (plate(thickness=3), plate(thickness=3.02, sides=48), 0.01),
    "wall, under the chord error": lambda: (tube(5, 30), tube(5.1, 30), 0.1),
    "wall of a long tube": lambda: (tube(2, 24, 20, 6000), tube(2.2, 24, 20, 6000), 0.2),
    "wall of a square tube": lambda: (parts.square_tube(3), parts.square_tube(3.2, 64), 0.23),
    "12 and 16 sides": lambda: (prism(12), prism(16), 0.17),
    "16 and 20 sides": lambda: (prism(16), prism(20), 0.1),
    "12 sides and round": lambda: (prism(12), prism(64), 0.17),
    "chamfer or none": lambda: (chamfered(0.2), parts.shaft(SHARP), 0.14),
    "shallow chamfer or none": lambda: (chamfered(0.5, 15), parts.shaft(SHARP), 0.13),
    "chamfer size": lambda: (chamfered(0.5), chamfered(0.6, sides=32), 0.09),
    "chamfer or fillet": lambda: (chamfered(0.5), filleted(0.5), 0.15),
    "fillet size": lambda: (filleted(1), filleted(1.2), 0.08),
    "engraving on a large part": lambda: (engraved(None), engraved(rectangle(1, 5, SPOT)), 0.1),
    "turned pocket": lambda: (engraved(rectangle(5, 1, SPOT), 1), engraved(rectangle(1, 5, SPOT), 1), 1),
    "depth of a pocket": lambda: (engraved(circle(2, 24, SPOT), 1), engraved(circle(2, 24, SPOT), 1.1), 0.1),
    "letter on a coarse curve": lambda: (tube(sides=64), with_letter(tube(), [124.9, -0.2, 20], [0.2, 0.4, 5]), 0.6),
    "pitch of a roof": lambda: (parts.roof(5), parts.roof(5.2), 0.13),
    "round numbers": lambda: (box([10, 10, 10]), box([10, 10, 10.01]), 0.005),
    "thickness of a ring": lambda: (torus(20, 2, 24, 16), torus(20, 2.03, 24, 16), 0.03),
}

TESSELLATIONS = {
    "hole": lambda: (plate(sides=16), plate(sides=64)),
    "hole, turned by half a facet": lambda: (plate(), plate(phase=0.5)),
    "tube": lambda: (tube(sides=30), tube(sides=37)),
    "square tube": lambda: (parts.square_tube(3, 16), parts.square_tube(3, 64)),
    "rod": lambda: (prism(16), prism(64)),
    "chamfer": lambda: (chamfered(1), chamfered(1, sides=24)),
    "fillet": lambda: (filleted(2, 24), filleted(2, 64)),
    "sphere": lambda: (icosphere(3, 10), uv_sphere(10, count=[32, 32])),
    "torus": lambda: (torus(20, 4, 48, 24), torus(20, 4, 64, 32)),
    "capsule": lambda: (capsule(20, 5, [32, 32]), capsule(20, 5, [48, 48])),
    "subdivided": lambda: (parts.bracket(), parts.bracket().subdivide()),
}

ROUNDINGS = {
    "two decimals": lambda: (plate(), saved(moved(plate()), "%.2f")),
    "two decimals, unmoved": lambda: (tube(), saved(tube(), "%.2f")),
    "both with three decimals": lambda: [saved(moved(parts.bracket(), seed), "%.3f") for seed in (1, 2)],
    "three decimals, then moved": lambda: (filleted(2), moved(saved(moved(filleted(2)), "%.3f"), 1)),
    "four digits": lambda: (filleted(2), saved(moved(filleted(2)), "%.4g")),
    "two decimals and other facets": lambda: (filleted(2, 24), saved(filleted(2, 64), "%.2f")),
    "quantised to 11 bits": lambda: (filleted(2), quantised(filleted(2), 11)),
    "far away in single precision": lambda: (plate(), single(moved(plate(sides=64)), 1e5)),
    "far away with six digits": lambda: (filleted(2), saved(single(moved(filleted(2)), 1e3), "%g")),
}


@pytest.mark.parametrize("name", REVISIONS)
def test_a_revision_is_a_near_copy_at_its_true_distance(name):
    first, second, distance = REVISIONS[name]()
    for found in (match(first, second), match(moved(shuffled(second), 1), first)):
        assert not found.is_copy
        assert found.distance == pytest.approx(distance, rel=0.25)


@pytest.mark.parametrize("name", TESSELLATIONS)
def test_tessellations_of_one_surface_are_copies(name):
    first, second = TESSELLATIONS[name]()
    assert match(first, second).is_copy
    assert match(moved(shuffled(second), 1), first).is_copy


@pytest.mark.parametrize("name", ROUNDINGS)
def test_rounding_leaves_a_copy(name):
    first, second = ROUNDINGS[name]()
    assert match(first, second).is_copy
    assert match(shuffled(second), first).is_copy


def test_a_gltf_file_that_names_a_quantiser_may_have_a_grid_for_each_mesh():
    pieces = [box([0.6, 1.4, 0.4]), box([0.2, 0.4, 0.2]).apply_translation([0, 0.9, 0])]
    plain = trimesh.Scene(pieces).export(file_type="glb")
    scene = trimesh.Scene([quantised(piece, 13) for piece in pieces])

    def declare(tree):
        tree["extensionsUsed"] = ["KHR_mesh_quantization"]

    test = MeshCopies(CopyOptions())
    for postprocessor, is_copy in ((None, False), (declare, True)):
        packed = scene.export(file_type="glb", tree_postprocessor=postprocessor)
        assert test.match(*(test.load(InputFile("a.glb", data)) for data in (plain, packed))).is_copy == is_copy


@pytest.mark.parametrize("share", [1, 0.01], ids=["noise", "dent"])
def test_moved_vertices_are_no_other_tessellation(share):
    ball = icosphere(3, 10)
    rng = np.random.default_rng(0)
    offsets = rng.normal(0, 0.01, ball.vertices.shape) * (rng.random((len(ball.vertices), 1)) < share)
    changed = trimesh.Trimesh(ball.vertices + offsets, ball.faces)
    assert not match(ball, changed).is_copy
    assert not match(ball, shuffled(changed)).is_copy


def test_few_digits_hide_no_more_than_they_round_away():
    assert not match(plate(3), saved(moved(plate(3.2)), "%.2f")).is_copy


def test_the_largest_deviation_is_placed_in_the_first_file():
    first = plate(3).apply_translation([7, 8, 9])
    second = moved(with_letter(plate(3), [-60, 20, 3], [1, 1, 0.5]))
    found = match(first, second)
    assert found.distance == pytest.approx(0.5, abs=0.01)
    np.testing.assert_allclose(found.place, [-52.5, 28.5, 12.5], atol=0.51)
    np.testing.assert_allclose(second.apply_transform(found.transform).bounds[0], first.bounds[0], atol=0.01)


def test_a_small_mark_on_a_round_part_is_laid_on_its_twin():
    marked = with_letter(tube(sides=100), [121, 3, 50], [0.5, 0.5, 0.5])
    assert match(marked, moved(marked, 4)).is_copy


def test_a_tolerance_makes_copies_of_all_within_it():
    assert match(plate(3), plate(4), tolerance=0.01).is_copy
    assert match(plate(3), plate(4), tolerance=0.005) is None


def test_a_small_feature_decides_handedness():
    left = with_letter(plate(), [-60, 20, 3], [1, 1, 0.3])
    right = moved(left, mirror=True)
    assert not match(left, right).is_copy
    found = match(left, right, mirrored=True)
    assert found.is_copy
    assert found.mirrored


def test_a_rescaled_copy_is_found_with_its_factor_and_a_revision_is_still_told_apart():
    found = match(filleted(2, 24), moved(filleted(2, 64), scale=3), rescaled=True)
    assert found.is_copy
    assert found.scale == pytest.approx(3, rel=1e-4)
    assert not match(plate(3), moved(plate(3.2), scale=3), rescaled=True).is_copy
    assert not match(parts.bracket(), moved(parts.bracket(), scale=1.002)).is_copy


@pytest.mark.parametrize(
    ("first", "second", "scale", "unit"),
    [
        (Units(1e-3, "step"), UNSTATED, 1, "mm"),
        (Units(0.0254, "step"), UNSTATED, 1, "in"),
        (UNSTATED, Units(0.0254, "step"), 1 / 25.4, "mm"),
        (Units(1e-3, "step"), Units(1.0, "gltf"), 1e-3, "mm"),
        (Units(1e-3, "step"), Units(1.0, "gltf"), 1, "mm"),
        (UNSTATED, UNSTATED, 1, None),
    ],
)
def test_sizes_agree_under_the_units_that_the_files_state(first, second, scale, unit):
    found = match(parts.bracket(), moved(parts.bracket(), scale=scale), (first, second))
    assert (found.is_copy, found.scale, found.unit) == (True, 1, unit)


def test_equal_numbers_in_two_units_of_one_format_are_two_sizes():
    units = (Units(1e-3, "threemf"), Units(0.0254, "threemf"))
    assert match(parts.bracket(), parts.bracket(), units) is None
    assert match(parts.bracket(), parts.bracket(), units, rescaled=True).scale == pytest.approx(25.4)


@pytest.mark.parametrize("options", [{}, {"tolerance": 0.001}])
def test_the_mirror_image_of_a_rounded_and_nearly_symmetric_part_is_a_copy(options):
    noise = np.random.default_rng(0).uniform(-0.006, 0.006, (162, 3))
    egg = icosphere(2).apply_scale([1.5, 2.5, 3.5])
    part = trimesh.Trimesh((egg.vertices + noise).round(2), egg.faces)
    assert match(part, shuffled(moved(part, 1, mirror=True)), mirrored=True, **options).is_copy
    assert not Solid(as_mesh(part)).is_symmetric
    assert Solid(as_mesh(moved(egg, 1))).is_symmetric
