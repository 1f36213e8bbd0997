import sys

import DracoPy
import meshopt
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from trimesh.transformations import transform_points, translation_matrix

from distsub.errors import BadFileError, UnavailableFileError
from distsub.formats import side_files
from tests.formats.writers import Gltf, box, read

BOX = box()
IS_TOP = BOX.vertices[:, 2] > 0


def corners(file):
    return read("a.gltf", file.dump()).triangles


def rigged(file):
    """Two joints in a chain, one of them turned. Returns each one's transform from the bind pose to the scene."""
    turn = Rotation.from_rotvec([0.3, -0.5, 0.9])
    file.document["nodes"] = [
        {"children": [1], "scale": [9, 9, 9]},
        {"mesh": 0, "skin": 0, "translation": [0, 60, 0]},
        {"children": [3], "translation": [1, 2, 3]},
        {"rotation": turn.as_quat().tolist()},
    ]
    unbind = np.array([np.eye(4), translation_matrix([0, 0, -3])])
    file.document["skins"] = [{"joints": [2, 3], "inverseBindMatrices": file.accessor(unbind.swapaxes(1, 2))}]
    turned = np.eye(4)
    turned[:3, :3] = turn.as_matrix()
    return translation_matrix([1, 2, 3]), translation_matrix([1, 2, 3]) @ turned @ unbind[1]


def blended(first, second, shares):
    vertices = transform_points(BOX.vertices, first) * (1 - shares) + transform_points(BOX.vertices, second) * shares
    return vertices[BOX.faces]


def in_first_slot(values):
    return np.pad(np.broadcast_to(values, 8)[:, None], [(0, 0), (0, 3)])


@pytest.mark.parametrize(("dtype", "one"), [("float32", 1), ("uint8", 255), ("uint16", 65535)])
def test_a_skinned_mesh_follows_its_joints_and_not_its_node(dtype, one):
    file = Gltf().with_mesh(BOX)
    shares = np.where(IS_TOP, 0.8, 0.0)
    for joint, weights in enumerate([1 - shares, shares]):
        stored = np.round(in_first_slot(weights) * one, 3)
        file.primitive["attributes"][f"JOINTS_{joint}"] = file.accessor(in_first_slot(joint), "uint8")
        file.primitive["attributes"][f"WEIGHTS_{joint}"] = file.accessor(stored, dtype, normalized=one > 1)
    wanted = blended(*rigged(file), shares[:, None])
    np.testing.assert_allclose(corners(file), wanted, atol=1e-5)


def test_a_skinned_mesh_outside_the_scene_is_left_out():
    file = Gltf().with_mesh(BOX)
    file.primitive["attributes"]["JOINTS_0"] = file.accessor(in_first_slot(0), "uint8")
    file.primitive["attributes"]["WEIGHTS_0"] = file.accessor(in_first_slot(1))
    rigged(file)
    file.document["nodes"].append({"mesh": 0})
    file.document["scenes"] = [{"nodes": [2, 4]}]
    np.testing.assert_allclose(corners(file), BOX.triangles)


def test_a_nodes_morph_weights_replace_its_meshs():
    file = Gltf().with_mesh(BOX)
    file.primitive["targets"] = [{"POSITION": file.accessor(BOX.vertices)}]
    file.document["meshes"][0]["weights"] = [1]
    file.document["nodes"] = [{"mesh": 0}, {"mesh": 0, "weights": [2]}]
    assert read("a.gltf", file.dump()).area == pytest.approx((2**2 + 3**2) * BOX.area)


def with_draco(vertices, dtype="float32", normalized=False, **others):
    """`others` are further attributes, by name."""
    file = Gltf()
    ids = {name: number for number, name in enumerate(others, 5)}
    generic = {ids[name]: values for name, values in others.items()}
    packed = DracoPy.encode(vertices, BOX.faces, 24, preserve_order=True, generic_attributes=generic or None)
    file.primitive["attributes"]["POSITION"] = file.accessor(vertices, dtype, stored=False, normalized=normalized)
    for name, values in others.items():
        file.primitive["attributes"][name] = file.accessor(values, values.dtype.name, stored=False)
    compression = {"bufferView": file.view(packed), "attributes": {"POSITION": 0, **ids}}
    file.primitive["extensions"] = {"KHR_draco_mesh_compression": compression}
    return file


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_draco_positions_are_normalised_if_their_accessor_says_so(dtype):
    stored = BOX.vertices * 40
    np.testing.assert_allclose(corners(with_draco(stored, dtype)), stored[BOX.faces], atol=1e-3)
    wanted = stored[BOX.faces] / np.iinfo(dtype).max
    np.testing.assert_allclose(corners(with_draco(stored, dtype, normalized=True)), wanted, atol=1e-6)


def test_a_draco_mesh_follows_its_joints():
    joints = in_first_slot(IS_TOP).astype(np.uint8)
    file = with_draco(BOX.vertices, JOINTS_0=joints, WEIGHTS_0=in_first_slot(1).astype(np.float32))
    wanted = blended(*rigged(file), IS_TOP[:, None])
    np.testing.assert_allclose(corners(file), wanted, atol=1e-5)


def with_meshopt(extension="EXT_meshopt_compression", index_mode="TRIANGLES"):
    file = Gltf().with_mesh(BOX)
    streams = [(BOX.vertices.astype(np.float32), "ATTRIBUTES"), (BOX.faces.astype(np.uint16).ravel(), index_mode)]
    for view, (values, mode) in zip(file.document["bufferViews"].copy(), streams, strict=True):
        packed = file.document["bufferViews"][file.view(meshopt.encode_gltf_buffer(values, mode))]
        view["extensions"] = {extension: packed | {"mode": mode, "count": len(values), "byteStride": values[0].nbytes}}
    file.document["extensionsRequired"] = [extension]
    file.buffer = bytes(168) + file.buffer[168:]  # so that only the compressed copy can give the box
    return file


@pytest.mark.parametrize("extension", ["EXT_meshopt_compression", "KHR_meshopt_compression"])
@pytest.mark.parametrize("index_mode", ["TRIANGLES", "INDICES"])
def test_meshopt_is_decoded(extension, index_mode):
    found = read("a.gltf", with_meshopt(extension, index_mode).dump())
    assert (found.area, found.volume) == pytest.approx((BOX.area, BOX.volume))


def test_meshopt_is_bounded_and_names_its_extra(monkeypatch):
    file = with_meshopt()
    file.document["bufferViews"][0]["extensions"]["EXT_meshopt_compression"]["count"] = 10**10
    with pytest.raises(BadFileError, match="bytes when unpacked"):
        corners(file)
    monkeypatch.setitem(sys.modules, "meshopt", None)
    with pytest.raises(UnavailableFileError, match=r"pip install '\.\[meshopt\]'"):
        corners(with_meshopt())


def test_a_meshopt_fallback_is_no_side_file():
    fallback = b'{"uri": "plain.bin", "extensions": {"EXT_meshopt_compression": {"fallback": true}}}'
    data = with_meshopt().dump().replace(b'"buffers": [', b'"buffers": [{"uri": "packed.bin"}, ' + fallback + b", ")
    assert side_files("a.gltf", data) == ["packed.bin"]


def test_a_required_extension_is_refused_if_it_may_change_the_shape():
    file = Gltf().with_mesh(BOX)
    file.document["extensionsRequired"] = ["KHR_texture_basisu", "KHR_materials_unlit", "KHR_mesh_quantization"]
    np.testing.assert_allclose(corners(file), BOX.triangles)
    file.document["extensionsRequired"].append("EXT_primitive_voxels")
    with pytest.raises(BadFileError, match="EXT_primitive_voxels"):
        corners(file)
