import numpy as np
import pytest
import trimesh
from OCP.BRep import BRep_Builder
from OCP.BRepPrimAPI import BRepPrimAPI_MakeBox
from OCP.gp import gp_Pnt
from OCP.STEPControl import STEPControl_AsIs, STEPControl_Writer
from OCP.TopoDS import TopoDS_Compound

from distsub import limits
from distsub.formats import read_objects
from distsub.geometry.mesh import Mesh
from distsub.kinds.base import InputFile
from distsub.kinds.registry import kind_named
from distsub.shapes.parts.split import split
from tests.formats import writers
from tests.formats.writers import box
from tests.helpers import BRACKET_POLYGONS, BRACKET_VERTICES, as_mesh, as_trimesh, moved
from tests.shapes.copies import parts as cad
from tests.shapes.parts.plates import WEDGE, plate

join = trimesh.util.concatenate


def stl(mesh):
    return mesh.export(file_type="stl")


def found(data, name="a.stl"):
    """Each part's area and number of copies."""
    parts, is_complete = split(read_objects(name, data), None)
    assert is_complete
    return [(pytest.approx(as_trimesh(part.mesh).area, rel=1e-4), part.copies) for part in parts]


def inside_out(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces[:, ::-1], process=False)


def ball(radius, at=(0, 0, 0)):
    return trimesh.creation.icosphere(2, radius).apply_translation(at)


def test_repeats_count_once_however_they_are_placed_and_listed():
    tube = cad.tube(1, 24, 3, 5)
    rng = np.random.default_rng(0)
    shuffled = trimesh.Trimesh(tube.vertices, np.roll(rng.permutation(tube.faces), 1, axis=1), process=False)
    laid = plate([tube, box(), shuffled, WEDGE, tube, box()]).apply_translation([300, -200, 0])
    assert found(stl(laid)) == [(tube.area, 3), (WEDGE.area, 1), (22, 2)]


def test_another_size_a_mirror_image_and_a_moved_hole_are_other_parts():
    assert [copies for _, copies in found(stl(plate([WEDGE, moved(WEDGE, scale=1.01)])))] == [1, 1]
    assert sorted(copies for _, copies in found(stl(plate([WEDGE, moved(WEDGE, mirror=True), WEDGE])))) == [1, 2]
    assert [copies for _, copies in found(stl(plate([cad.plate(), cad.plate(at=(41, 10))])))] == [1, 1]


def test_the_two_hands_of_a_twisted_bar_are_other_parts():
    bar = trimesh.creation.box([1, 3, 8]).subdivide().subdivide().subdivide()
    twisted = (bar.vertices[:, 0] + 1j * bar.vertices[:, 1]) * np.exp(0.3j * bar.vertices[:, 2])
    right = trimesh.Trimesh(np.column_stack([twisted.real, twisted.imag, bar.vertices[:, 2]]), bar.faces)
    assert sorted(copies for _, copies in found(stl(plate([right, moved(right, mirror=True), right])))) == [1, 2]


@pytest.mark.slow
def test_two_tessellations_of_a_part_count_as_one():
    laid = plate([cad.tube(5, 48, 25), cad.tube(5, 64, 25), cad.tube(5.5, 64, 25)])
    rows, _ = kind_named("shape").splitter().describe(InputFile("a.stl", stl(laid)))
    assert sorted(int(row["copies"]) for row in rows) == [1, 2]


def test_a_file_of_one_piece_has_no_parts():
    two_sided = join([WEDGE, inside_out(WEDGE)])
    side_by_side = trimesh.Trimesh(WEDGE.vertices, np.hstack([WEDGE.faces, WEDGE.faces[:, ::-1]]).reshape(-1, 3))
    top = cad.sheet(cad.rectangle(4, 4))
    cracked = join([top.subdivide(), cad.walls(cad.rectangle(4, 4), -3, 0)])
    for mesh in (WEDGE, two_sided, side_by_side, cracked, join([ball(2), inside_out(ball(1))])):
        assert found(stl(mesh)) == []
    assert split(Mesh.of_points(np.eye(3)), None).parts == []


def test_a_hollow_part_keeps_its_cavities_and_what_lies_loose_in_one_is_a_part():
    hollow = join([ball(4), inside_out(ball(1, (2, 0, 0))), inside_out(ball(1.5, (-1, 0, 0)))])
    assert found(stl(plate([hollow, box(), hollow]))) == [(hollow.area, 2), (22, 1)]
    shell = join([ball(4), inside_out(ball(3))])
    assert found(stl(join([shell, ball(1)]))) == [(shell.area, 1), (ball(1).area, 1)]


def test_a_part_that_is_inside_out_is_no_cavity_of_the_ring_around_it():
    ring = trimesh.creation.annulus(8, 10, 6)
    assert found(stl(join([ring, inside_out(ball(1))]))) == [(ring.area, 1), (ball(1).area, 1)]


@pytest.mark.parametrize("corner", [(1, 2, 3), (1, 2, 0), (1, 0, 0)], ids=["vertex", "edge", "face"])
def test_solids_that_touch_stay_apart(corner):
    other = box(corner, np.add(corner, (4, 2, 3)))
    assert found(stl(join([box(), other]))) == [(52, 1), (22, 1)]


def test_pieces_that_overlap_are_also_one_part():
    bracket = cad.bracket()
    parts = found(stl(plate([bracket, WEDGE, bracket])))
    assert parts == [(bracket.area, 2), (WEDGE.area, 1), (22, 2), (10, 2), (6, 2)]


@pytest.mark.parametrize("seed", range(5))
def test_clusters_lie_close_on_a_plate_in_any_pose(seed):
    cross = join([box((0, 4, 0), (20, 6, 1)), box((9, 0, 0.5), (11, 10, 2))])
    row = join([cross.copy().apply_translation([0, 0, 2.2 * at]) for at in range(3)])
    assert found(stl(moved(row, seed))) == [(cross.area, 3), (124, 3), (76, 3)]


def test_slivers_are_dropped_and_a_small_part_is_not():
    scraps = [
        trimesh.Trimesh([[0, 0, 0], [90, 0, 0], [0, 40, 0]], [[0, 1, 2]]),
        cad.sheet(cad.circle(1, 30)),
        moved(WEDGE, scale=0.1),
        ball(1e-3),
    ]
    apart = [mesh.apply_translation([0, 0, 50 + 10 * at]) for at, mesh in enumerate([*scraps, ball(0.2)])]
    assert found(stl(join([cad.plate(), *apart]))) == [(cad.plate().area, 1), (ball(0.2).area, 1)]
    assert found(stl(join([cad.plate(), *apart[1:4]]))) == []


def test_the_limits_keep_the_largest_parts_and_those_that_stand_apart(monkeypatch):
    monkeypatch.setattr(limits, "PARTS", 4)
    crowd = join([box((0, 0, at), (10 + at, 10, at + 1.5)) for at in range(6)])
    parts, is_complete = split(as_mesh(plate([crowd, box()])), None)
    assert not is_complete
    assert [as_trimesh(part.mesh).area for part in parts] == pytest.approx([crowd.area, 375, 352, 22])

    monkeypatch.setattr(limits, "PIECES", 3)
    parts, is_complete = split(as_mesh(plate([box()] * 5)), None)
    assert ([part.copies for part in parts], is_complete) == ([3], False)


#: Two objects that share a face. The first is two boxes apart, which no splitting by shells would keep as one.
OBJECTS = [join([box(), box((0, 0, 9), (1, 1, 10))]), box((1, 0, 0), (5, 2, 3))]


def obj(keyword):
    first, second = OBJECTS
    lines = [f"v {writers.words(vertex)}" for mesh in OBJECTS for vertex in mesh.vertices]
    runs = [("a b", first.faces), ("2", second.faces + len(first.vertices))]
    if keyword == "g":
        runs = [("a b", first.faces[:5]), runs[1], ("a b", first.faces[5:])]
    for name, faces in runs:
        lines += [f"{keyword} {name}", *(f"f {writers.words(face + 1)}" for face in faces)]
    return "\r\n".join(["o all"] * (keyword == "g") + lines).encode()


WRITERS = {
    "o.obj": lambda: obj("o"),
    "g.obj": lambda: obj("g"),
    "a.stl": lambda: "".join(mesh.export(file_type="stl_ascii") for mesh in OBJECTS).encode(),
    "a.glb": lambda: trimesh.Scene(OBJECTS).export(file_type="glb"),
    "a.dae": lambda: trimesh.exchange.dae.export_collada(OBJECTS),
    "a.3mf": lambda: writers.zipped(
        writers.threemf_parts("".join(writers.mesh_object(*each) for each in enumerate(OBJECTS, 1)), items=(1, 2))
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_s_objects_are_the_parts(name):
    assert found(WRITERS[name](), name) == [(52, 1), (28, 1)]


def test_instances_of_an_object_are_its_copies_and_a_lone_object_is_split_by_its_shells():
    scene = trimesh.Scene()
    scene.add_geometry(WEDGE, geom_name="wedge")
    for at in (1, 2):
        scene.graph.update(
            f"copy {at}", matrix=trimesh.transformations.rotation_matrix(at, [1, 2, 3], [30, 0, 0]), geometry="wedge"
        )
    assert found(scene.export(file_type="glb"), "a.glb") == [(WEDGE.area, 3)]
    assert found(trimesh.Scene(OBJECTS[0]).export(file_type="glb"), "a.glb") == [(22, 1), (6, 1)]


def test_objects_of_polygons_both_keep_the_face_between_them():
    lines = []
    for number in range(2):
        lines += [
            "o bracket",
            *(f"v {writers.words(np.add(vertex, [0, 0, 2 * number]))}" for vertex in BRACKET_VERTICES),
        ]
        lines += [f"f {writers.words(np.array(polygon) - 12)}" for polygon in BRACKET_POLYGONS]
    assert found("\n".join([*lines, ""]).encode(), "a.obj") == [(46, 2)]


def test_the_solids_of_a_step_file_are_the_parts(tmp_path):
    builder = BRep_Builder()
    compound = TopoDS_Compound()
    builder.MakeCompound(compound)
    for corner, sides in (((0, 0, 0), (1, 2, 3)), ((1, 0, 0), (4, 2, 3)), ((5, 0, 0), (1, 2, 3))):
        builder.Add(compound, BRepPrimAPI_MakeBox(gp_Pnt(*corner), *sides).Shape())
    writer = STEPControl_Writer()
    writer.Transfer(compound, STEPControl_AsIs)
    writer.Write(str(tmp_path / "a.step"))
    data = (tmp_path / "a.step").read_bytes()
    assert len(set(read_objects("a.step", data).objects.tolist())) == 3
    assert found(data, "a.step") == [(52, 1), (22, 2)]
