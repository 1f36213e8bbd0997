import re
import sys

import numpy as np
import pytest

from distsub.errors import BadFileError, UnavailableFileError
from distsub.formats import read_mesh
from tests.formats.writers import box, dae, fbx, read
from tests.helpers import BRACKET_AREA, BRACKET_POLYGONS, BRACKET_VERTICES, as_trimesh

BOX = box((-0.5, 0, 0), (1.25, 2, 3))
DAE = dae(BOX)
FBX = fbx(BRACKET_VERTICES, BRACKET_POLYGONS)
DAE_VARIANTS = {
    "plain": DAE,
    "comments between elements": DAE.replace("><", "><!-- a note --><"),
    "comments inside lists": DAE.replace(" 0", " <!-- 7 --> 0"),
    "processing instructions": DAE.replace("><", "><?editor folded?><"),
    "decimal commas": re.sub(r"(?<=[->\" ]\d)\.(?=\d+[ <\"])", ",", DAE),
    "commas and spaces between numbers": re.sub(r"(?<=\d) (?=[-\d]+\.)", ", ", DAE),
    "commas between numbers": re.sub(r"(?<=\d) (?=[-\d]+\.)", ",", DAE),
}


@pytest.mark.parametrize("variant", DAE_VARIANTS)
def test_dae_as_people_save_it(variant):
    mesh = read_mesh("a.dae", DAE_VARIANTS[variant].encode())
    np.testing.assert_allclose(as_trimesh(mesh).triangles, BOX.triangles * 1.5 + [0.5, 0, 0])
    assert mesh.metres == 0.5


def test_fbx_keeps_its_numbers_concave_polygons_and_instances():
    found = read("a.FBX", FBX)
    assert found.area == pytest.approx(BRACKET_AREA * (1 + 2**2))
    np.testing.assert_allclose(found.bounds, [[0, 0, 0], [30, 6, 4]])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (FBX[:-30], "is cut short"),
        (b"mtllib other.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "is not FBX"),
        (fbx(BRACKET_VERTICES, [[0, 1, 2], [0, 7]]), "lines or points"),
        (FBX.replace(b"Geometry: 1", b"Other: 1"), "holds no mesh"),
    ],
    ids=["cut", "another format", "lines", "no mesh"],
)
def test_fbx_refusals_name_the_cause(data, cause):
    with pytest.raises(BadFileError, match=cause):
        read_mesh("a.fbx", data)


def test_fbx_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "assimp_py", None)
    with pytest.raises(UnavailableFileError, match=r"pip install '\.\[fbx\]'"):
        read_mesh("a.fbx", FBX)
