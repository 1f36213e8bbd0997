import gzip
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distsub import limits
from distsub.errors import BadFileError
from distsub.formats import read_mesh
from distsub.formats.text import split_lines
from tests.helpers import BRACKET_AREA, BRACKET_POLYGONS, BRACKET_VERTICES, as_trimesh

TRIANGLES = [[0, 1, 5], [1, 4, 5], [1, 3, 4], [1, 2, 3]]
TRIANGLES += [[at + 6 for at in face] for face in TRIANGLES]
TRIANGLES += [[quad[at] for at in half] for quad in BRACKET_POLYGONS[2:] for half in ((0, 1, 2), (0, 2, 3))]


def words(values):
    return " ".join(map(str, values))


def off(vertices, polygons, colour=""):
    faces = [f"{len(face)} {words(face)}{colour}" for face in polygons]
    return [
        "COFF" if colour else "OFF",
        f"{len(vertices)} {len(faces)} 0",
        *(words(v) + colour for v in vertices),
        *faces,
    ]


def obj(vertices, polygons, style="{}", back=False):
    faces = [words(style.format(at - len(vertices) if back else at + 1) for at in face) for face in polygons]
    return [
        "mtllib /nowhere.mtl",
        *(f"v {words(v)}" for v in vertices),
        "vt 0 0",
        "g f 1 2",
        *(f"f {face}" for face in faces),
    ]


def stl(vertices, polygons):
    facet = "facet normal 0 0 0\nouter loop\n{}\nendloop\nendfacet"
    facets = (facet.format("\n".join(f"vertex {words(vertices[at])}" for at in face)) for face in polygons)
    return ["solid vertex", *"\n".join(facets).split("\n"), "endsolid"]


def ply_header(encoding, vertices, polygons, coordinate="double", lists="uchar int"):
    return [
        *("ply", f"format {encoding} 1.0", "comment element face 9", f"element vertex {len(vertices)}"),
        *(f"property {coordinate} {axis}" for axis in "xyz"),
        *(f"element face {len(polygons)}", f"property list {lists} vertex_indices", "property uchar red", "end_header"),
    ]


def ply(vertices, polygons):
    faces = (f"{len(face)} {words(face)} 7" for face in polygons)
    return [*ply_header("ascii", vertices, polygons), *map(words, vertices), *faces]


def binary_ply(order, coordinate=("double", "d"), lists=("uchar int", "B", "i")):
    encoding = "binary_little_endian" if order == "<" else "binary_big_endian"
    header = "\n".join(ply_header(encoding, BRACKET_VERTICES, BRACKET_POLYGONS, coordinate[0], lists[0])) + "\n"
    faces = (struct.pack(f"{order}{lists[1]}{len(face)}{lists[2]}B", len(face), *face, 7) for face in BRACKET_POLYGONS)
    return header.encode() + BRACKET_VERTICES.astype(order + coordinate[1]).tobytes() + b"".join(faces)


def binary_stl(header=b"", count=20):
    facets = (struct.pack("<12fH", 0, 0, 0, *BRACKET_VERTICES[face].ravel(), 0) for face in TRIANGLES)
    return header.ljust(80) + struct.pack("<I", count) + b"".join(facets)


WRITERS = {
    "a.off": off,
    "colours.OFF": lambda *mesh: off(*mesh, colour=" 255 0 0 255"),
    "a.obj": obj,
    "slashes.obj": lambda *mesh: obj(*mesh, style="{0}/1/{0}"),
    "backwards.Obj": lambda *mesh: obj(*mesh, style="{}//1", back=True),
    "a.stl": stl,
    "a.ply": ply,
}


def area(name, data):
    return as_trimesh(read_mesh(name, data)).area


def text(lines):
    return "".join(f"{line}\n" for line in lines).encode()


@pytest.mark.parametrize("name", WRITERS)
@given(
    end=st.sampled_from(["\n", "\r\n", "\r", " \n\n", "\t\r\n"]),
    gap=st.sampled_from([" ", "\t", "   "]),
    mark=st.sampled_from(["", "\ufeff"]),
    case=st.sampled_from([str, str.upper]),
    scale=st.sampled_from([1e-9, 1, 1e7]),
    offset=st.sampled_from([0, -1e8]),
    first=st.integers(0, 5),
    packed=st.booleans(),
)
def test_text_as_people_save_it(name, end, gap, mark, case, scale, offset, first, packed):
    polygons = [face[first % len(face) :] + face[: first % len(face)] for face in BRACKET_POLYGONS]
    data = (
        mark + case(end.join(WRITERS[name]((BRACKET_VERTICES + offset) * scale, polygons))).replace(" ", gap)
    ).encode()
    mesh = read_mesh(f"{name}.GZ", gzip.compress(data)) if packed else read_mesh(name, data)
    corners = (mesh.vertices / scale - offset)[mesh.faces]
    found = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1).sum() / 2
    assert found == pytest.approx(BRACKET_AREA, rel=1e-6)


def bracket(writer):
    return text(writer(BRACKET_VERTICES, BRACKET_POLYGONS))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("glued.off", bracket(off).replace(b"OFF\n", b"OFF")),
        ("bare.off", bracket(off).removeprefix(b"OFF\n")),
        ("comments.off", b"# title\n" + bracket(off).replace(b"\n", b" # 1 2 3\n")),
        ("commas.obj", bracket(obj).replace(b".0", b",0")),
        ("continued.obj", bracket(obj).replace(b"f 7 8 ", b"f 7 8\\\n")),
        ("open.stl", bracket(stl).removesuffix(b"endsolid\n")),
        ("spaced.stl", bracket(stl).replace(b"end", b"end ")),
        ("underscored.stl", bracket(stl).replace(b"end", b"END_").replace(b"outer loop", b"outerloop")),
        ("glued.stl", bracket(stl).replace(b"endsolid", b"endsolidpart")),
        ("no loops.stl", bracket(stl).replace(b"outer loop\n", b"").replace(b"endloop\n", b"")),
        ("facet a line.stl", bracket(stl).replace(b"\n", b" ").replace(b" facet", b"\nfacet")),
        ("loop a line.stl", bracket(stl).replace(b"0\nvertex", b"0 vertex")),
        ("one line.stl", bracket(stl).replace(b"\n", b" ")),
        ("padded.stl", bracket(stl).removesuffix(b"endsolid\n") + b"\x1a\0\0"),
        ("extra.ply", bracket(ply).replace(b" 7\n", b" 7 1 2\n")),
        ("little.ply", binary_ply("<")),
        ("big.ply", binary_ply(">", ("float32", "f"), ("int32 uint16", "i", "H"))),
        ("binary.stl", binary_stl()),
        ("solid.stl", binary_stl(b"solid facet normal vertex")),
        ("trailing.stl", binary_stl() + b"\r\n"),
        ("uncounted.stl", binary_stl(count=0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_variants_give_the_bracket(name, data):
    assert area(name, data) == pytest.approx(BRACKET_AREA)


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.off", bracket(off)), ("a.ply", bracket(ply)), ("b.ply", binary_ply("<")), ("b.stl", binary_stl())],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_truncation_is_refused(name, data):
    for length in range(len(data) - 3):
        with pytest.raises(BadFileError):
            read_mesh(name, data[:length])


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.stl", b"", "is empty"),
        ("a.obj", b"<!DOCTYPE html><html>Sign in</html>", "web page"),
        ("a.glb", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("a.stl", bracket(stl)[:-40], "cut short"),
        ("a.stl", bracket(stl) + bracket(stl)[:-40], "cut short"),
        ("a.stl", bracket(stl).replace(b"vertex 1", b"vortex 1", 1), "fewer than three vertices"),
        ("a.stl", binary_stl(count=3), "header counts 3"),
        ("a.obj", bracket(obj)[:-7], "cut short"),
        ("a.obj", bracket(obj).replace(b"5.0", b"five", 1), "line 2 has a coordinate that is not a number"),
        ("a.obj", bracket(obj) + b"f 0 1 2\n", "out of range"),
        ("a.obj", bracket(obj) + b"f 1 2 3.5\n", "not a whole number"),
        ("a.obj", bracket(obj).decode().encode("utf-16"), "UTF-16"),
        ("a.obj", b"v 0 0 0\nv 1 1 1\nl 1 2\n", "only points or lines"),
        ("a.off", b"OFF\n4000000000 4000000000 0\n0 0 0\n", "limit"),
        ("a.off", bracket(off).replace(b"12 8", b"12 7"), "beyond those"),
        ("a.off.gz", gzip.compress(bracket(off))[:-9], "cannot be unpacked"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(name, data, cause):
    with pytest.raises(BadFileError, match=cause):
        read_mesh(name, data)


@given(name=st.sampled_from([*WRITERS, "b.ply"]), at=st.integers(0, 2000), byte=st.integers(0, 255))
def test_any_damaged_byte_gives_a_safe_mesh_or_a_refusal(name, at, byte):
    data = bytearray(bracket(WRITERS[name]) if name in WRITERS else binary_ply("<"))
    data[at % len(data)] = byte
    try:
        mesh = read_mesh(name, bytes(data))
    except BadFileError:
        return
    assert 0 <= mesh.faces.min() <= mesh.faces.max() < len(mesh.vertices)


def test_a_gzip_bomb_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1 << 24)
    with pytest.raises(BadFileError, match="when unpacked"):
        read_mesh("a.off.gz", gzip.compress(bytes(1 << 26), 1))


@given(
    st.lists(st.floats(-1e200, 1e200).filter(lambda x: x == 0 or abs(x) > 1e-200), min_size=1),
    st.sampled_from(["{!r}", "{:.6e}", "{:+.30f}"]),
)
def test_numbers_are_read_as_python_reads_them(values, style):
    written = [style.format(value) for value in values]
    np.testing.assert_allclose(split_lines(words(written).encode()).values, list(map(float, written)), rtol=1e-15)
