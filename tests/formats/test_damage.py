"""However a file is damaged, it gives a mesh that is safe to walk, or a refusal in plain words."""

import copy
import json
import re

import numpy as np
import pytest

from distsub.errors import BadFileError
from distsub.formats import read_mesh, side_files
from tests.formats.writers import Gltf, bambu_parts, box, dae, prusa_parts, zipped

PYTHON_WORDS = re.compile(r"\w(Error|Exception)\b|NoneType|' object (has|is)|<class|0x[0-9a-f]{6}|invalid literal")
STRANGE_VALUES = [None, -1, 10**12, 0.5, "x", [], {}, [[0]], True]
PLATE = box(high=(10, 8, 2))
PEG = box((1, 1, -5), (3, 4, 5))
PROJECTS = [
    prusa_parts(("ModelPart", PLATE), ("NegativeVolume", PEG)),
    bambu_parts(("normal_part", PLATE), ("negative_part", PEG)),
]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def count_refusals(name, files):
    refusals = 0
    for data in files:
        try:
            side_files(name, data)
            mesh = read_mesh(name, data)
        except BadFileError as error:
            assert not PYTHON_WORDS.search(str(error))
            refusals += 1
        else:
            assert 0 <= mesh.faces.min() <= mesh.faces.max() < len(mesh.vertices)
    return refusals


def damaged_json(value):
    """Copies in which one value, at any depth, is missing or strange."""
    yield from STRANGE_VALUES
    if not isinstance(value, dict | list):
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        without = copy.copy(value)
        del without[key]
        yield without
        for replacement in damaged_json(value[key]):
            changed = copy.copy(value)
            changed[key] = replacement
            yield changed


def damaged_xml(text):
    """Copies in which the first attribute, element or text of one sort is missing or strange."""
    for attribute in sorted(set(re.findall(r' \w+="[^"]*"', text)))[::2]:
        name = attribute.partition("=")[0]
        for replacement in ("", f'{name}=""', f'{name}="x"', f'{name}="-1"', f'{name}="{10**30}"'):
            yield text.replace(attribute, replacement, 1)
    for tag in sorted(set(re.findall(r"<(\w+)", text))):
        yield re.sub(rf"<{tag}\b[^>]*/>|<{tag}\b.*?</{tag}>", "", text, count=1, flags=re.DOTALL)
        for content in ("", "x", "1 2"):
            yield re.sub(rf"(<{tag}\b[^>]*>)[^<]*", rf"\g<1>{content}", text, count=1)


def damaged_bytes(data, count=300):
    rng = np.random.default_rng(0)
    for at, byte in zip(rng.integers(len(data), size=count), rng.bytes(count), strict=True):
        yield data[:at] + bytes([byte]) + data[at + 1 :]
        yield data[:at]


@pytest.mark.slow
def test_gltf():
    file = Gltf().with_mesh(PLATE)
    file.primitive["attributes"]["JOINTS_0"] = file.accessor(np.zeros((8, 4)), "uint8")
    file.primitive["attributes"]["WEIGHTS_0"] = file.accessor(np.full((8, 4), 64), "uint8", normalized=True)
    file.document["nodes"] = [{"mesh": 0, "children": [1], "rotation": [0, 0, 0, 1]}, {"mesh": 0, "skin": 0}]
    file.document["skins"] = [{"joints": [0]}]
    file.document["scenes"] = [{"nodes": [0]}]
    documents = damaged_json(json.loads(file.dump()))
    assert count_refusals("a.gltf", (json.dumps(each).encode() for each in documents)) > 300
    assert count_refusals("a.gltf", [b"[" * 100_000, b"\xff\xfe\x00"]) == 2
    assert count_refusals("a.glb", damaged_bytes(PLATE.export(file_type="glb"))) > 300


@pytest.mark.slow
@pytest.mark.parametrize("parts", PROJECTS, ids=["prusa", "bambu"])
def test_3mf(parts):
    for name, text in parts.items():
        assert count_refusals("a.3mf", (zipped(parts | {name: each}) for each in ["", *damaged_xml(text)]))
    assert count_refusals("a.3mf", damaged_bytes(zipped(parts), 1000)) > 1000


def test_dae():
    assert count_refusals("a.dae", (each.encode() for each in damaged_xml(dae(PLATE)))) > 30


@pytest.mark.parametrize("file_type", ["stl", "stl_ascii", "ply", "off", "obj"])
def test_plain_meshes(file_type):
    data = PLATE.export(file_type=file_type)
    if isinstance(data, str):
        data = data.encode()
    assert count_refusals(f"a.{file_type[:3]}", damaged_bytes(data)) > 200
