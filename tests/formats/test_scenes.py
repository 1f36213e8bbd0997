import base64
import io
import json
import sys
import zipfile

import DracoPy
import numpy as np
import pytest
import trimesh

from distsub.errors import BadFileError, UnavailableFileError
from distsub.formats import READERS, read_mesh, side_files
from tests.helpers import as_trimesh

SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], "<f4")


def gltf(nodes, mode=6, **accessor):
    data = SQUARE.tobytes() + np.array([2], "<u4").tobytes() + np.array([3, 3, 0], "<f4").tobytes()
    views = [{"buffer": 0, "byteOffset": start, "byteLength": length} for start, length in ((0, 48), (48, 4), (52, 12))]
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": nodes,
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "mode": mode}]}],
        "accessors": [{"bufferView": 0, "componentType": 5126, "count": 4, "type": "VEC3", **accessor}],
        "bufferViews": views,
        "buffers": [{"uri": f"data:;base64,{base64.b64encode(data).decode()}", "byteLength": len(data)}],
    }
    return json.dumps(document).encode()


@pytest.mark.parametrize("extension", ["glb", "3mf"])
def test_scenes_keep_transforms_and_instances(extension):
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.creation.box([1, 2, 3]), node_name="first", geom_name="box")
    placed = trimesh.transformations.compose_matrix(angles=[0.3, 0.2, 1], translate=[5, 0, 1], scale=[2, 2, 2])
    scene.graph.update("second", matrix=placed, geometry="box")
    found, wanted = as_trimesh(read_mesh(f"a.{extension}", scene.export(file_type=extension))), scene.to_mesh()
    assert (found.area, *found.centroid) == pytest.approx((wanted.area, *wanted.centroid), abs=1e-4)


def test_gltf_fans_rotations_sparse_values_and_gpu_instances():
    turned = as_trimesh(
        read_mesh("a.gltf", gltf([{"mesh": 0, "rotation": [0, 0, 0.5**0.5, 0.5**0.5], "scale": [2, 1, 1]}]))
    )
    assert (turned.area, *turned.centroid) == pytest.approx((2, -0.5, 1, 0))
    sparse = {"count": 1, "indices": {"bufferView": 1, "componentType": 5125}, "values": {"bufferView": 2}}
    assert as_trimesh(read_mesh("a.gltf", gltf([{"mesh": 0}], sparse=sparse))).area == pytest.approx(3)
    copies = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 0}}}
    tiled = as_trimesh(read_mesh("a.gltf", gltf([{"mesh": 0, "extensions": copies}])))
    assert (tiled.area, *tiled.centroid) == pytest.approx((4, 1, 1, 0))


def nested_3mf(levels):
    triangle = '<vertex x="0" y="0" z="0"/><vertex x="1" y="0" z="0"/><vertex x="0" y="1" z="0"/>'
    triangle += '<triangle v1="0" v2="1" v3="2"/>'
    objects = (f'<object id="{n + 1}">' + f'<component objectid="{n}"/>' * 10 + "</object>" for n in range(levels))
    build = f'<build><item objectid="{levels}"/></build>'
    model = f'<model unit="inch"><object id="0">{triangle}</object>{"".join(objects)}{build}</model>'
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as package:
        package.writestr("_rels/.rels", '<r><Relationship Target="/3D/a.model" Type="x/3dmodel"/></r>')
        package.writestr("3D/a.model", model)
    return out.getvalue()


def test_nested_instances_multiply_up_to_a_limit():
    mesh = read_mesh("a.3mf", nested_3mf(3))
    assert (len(mesh.faces), mesh.metres) == (1000, 0.0254)
    with pytest.raises(BadFileError, match="instances"):
        read_mesh("a.3mf", nested_3mf(30))
    with pytest.raises(BadFileError, match="instances"):
        read_mesh("a.gltf", gltf([{"children": [n + 1] * 10} for n in range(30)] + [{"mesh": 0}]))
    with pytest.raises(BadFileError, match="contains itself"):
        read_mesh("a.gltf", gltf([{"children": [0]}]))


@pytest.mark.parametrize("extension", ["glb", "3mf", "dae"])
def test_truncated_scenes_are_refused(extension):
    data = trimesh.creation.icosphere().export(file_type=extension)
    assert as_trimesh(read_mesh(f"a.{extension}", data)).area == pytest.approx(4 * np.pi, rel=0.01)
    with pytest.raises(BadFileError, match="cut short"):
        read_mesh(f"a.{extension}", data[: len(data) * 9 // 10])


def test_draco_is_read_or_names_its_extra(monkeypatch):
    box = trimesh.creation.box([1, 2, 3])
    packed = DracoPy.encode(box.vertices, box.faces)
    assert as_trimesh(read_mesh("a.drc", packed)).area == pytest.approx(22, rel=1e-3)
    monkeypatch.setitem(sys.modules, "DracoPy", None)
    with pytest.raises(UnavailableFileError, match=r"pip install '\.\[draco\]'"):
        read_mesh("a.drc", packed)


#: Where trimesh is wrong or finds nothing, the area by other means: closed forms, or a polygon's shoelace formula.
AREAS = {
    "concave_polygon.obj": 0.2454, "space_in_material_name.obj": 0.2454, "ConcavePolygon.dae": 0.2454,
    "Mesh_PrimitiveMode_05.gltf": 1, "Mesh_PrimitiveMode_12.gltf": 1, "cube_emptyTags.dae": 60000,
    "box_nested_animation.dae": 24, "SimpleMorph.gltf": 0.75, "simple_skin.gltf": 2,
}  # fmt: skip
#: Concave or skew polygons, default morph weights and skins: trimesh is no judge of these.
UNJUDGED = {"polygonfaces.obj", "wallhole.obj", "MorphPrimitivesTest.gltf", "library_animation_clips.dae"}
REFUSED = {"box_UTF16BE.obj": "UTF-16", "number_formats.obj": "not a number", "MorphStressTest.gltf": "No such file"}


@pytest.mark.slow
def test_real_files_agree_with_trimesh_or_are_refused_truly(data):
    paths = [path for path in (data / "formats").rglob("*") if path.suffix.lower() in READERS]
    assert len(paths) > 170
    for path in paths:
        try:
            content = path.read_bytes()
            beside = {name: (path.parent / name).read_bytes() for name in side_files(path.name, content)}
            found = as_trimesh(read_mesh(path.name, content, beside))
        except (BadFileError, OSError) as error:
            assert REFUSED.get(path.name, "has no faces") in str(error), path
            assert path.name in REFUSED or not len(trimesh.load_mesh(path).faces), path
            continue
        if not len(found.faces):
            np.testing.assert_allclose(found.vertices, trimesh.load(path, process=False).vertices, rtol=1e-6)
        elif path.name in AREAS:
            assert found.area == pytest.approx(AREAS[path.name], rel=1e-3), path
        elif path.name not in UNJUDGED:
            wanted = trimesh.load_mesh(path, process=False)
            assert (found.area, *found.centroid) == pytest.approx(
                (wanted.area, *wanted.centroid), rel=1e-4, abs=1e-4
            ), path
