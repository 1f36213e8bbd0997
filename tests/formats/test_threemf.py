import numpy as np
import pytest
import trimesh

from distsub.errors import BadFileError
from tests.formats.writers import bambu_parts, box, mesh_object, prusa_parts, read, threemf_parts, zipped

PLATE = box(high=(10, 8, 2))
#: Goes right through the plate, with a section of 2 x 3.
PEG = box((1, 1, -5), (3, 4, 5))
SLICERS = [(prusa_parts, "ModelPart", "NegativeVolume"), (bambu_parts, "normal_part", "negative_part")]
each_slicer = pytest.mark.parametrize(("project", "solid", "negative"), SLICERS, ids=["prusa", "bambu"])


def printed(parts):
    return read("a.3mf", zipped(parts))


def assert_is_plate(mesh):
    assert mesh.area == pytest.approx(PLATE.area)
    np.testing.assert_allclose(mesh.bounds, PLATE.bounds)


@pytest.mark.parametrize(
    ("project", "solid", "helper"),
    [(prusa_parts, "ModelPart", each) for each in ("ParameterModifier", "SupportBlocker", "SupportEnforcer")]
    + [(bambu_parts, "normal_part", each) for each in ("modifier_part", "support_blocker", "support_enforcer")],
)
def test_helper_volumes_are_left_out(project, solid, helper):
    assert_is_plate(printed(project((solid, PLATE), (helper, PEG))))
    assert_is_plate(printed(project((helper, PEG), (solid, PLATE))))
    assert printed(project((solid, PLATE), (solid, PEG))).area == pytest.approx(PLATE.area + PEG.area)


def test_an_old_prusa_modifier_is_left_out():
    parts = prusa_parts(("ModelPart", PLATE), ("old", PEG))
    old = {name: text.replace('"volume_type" value="old"', '"modifier" value="1"') for name, text in parts.items()}
    assert_is_plate(printed(old))


def test_settings_with_an_unescaped_name_still_count():
    parts = bambu_parts(("normal_part", PLATE), ("modifier_part", PEG))
    named = '<metadata key="name" value="nuts & bolts"/><part '
    assert_is_plate(printed({name: text.replace("<part ", named) for name, text in parts.items()}))


def test_one_mesh_may_be_both_a_part_and_a_modifier():
    components = '<component objectid="2" transform="1 0 0 0 1 0 0 0 1 50 0 0"/><component objectid="2"/>'
    parts = threemf_parts(mesh_object(2, PLATE) + f'<object id="1"><components>{components}</components></object>')
    settings = '<part id="2" subtype="modifier_part"/><part id="2" subtype="normal_part"/>'
    parts["Metadata/model_settings.config"] = f'<config><object id="1">{settings}</object></config>'
    assert_is_plate(printed(parts))


@each_slicer
def test_a_negative_part_is_subtracted(project, solid, negative):
    holed = printed(project((solid, PLATE), (negative, PEG)))
    assert abs(holed.volume) == pytest.approx(10 * 8 * 2 - 2 * 3 * 2)
    assert holed.area == pytest.approx(PLATE.area - 2 * 6 + 10 * 2)
    unshared = trimesh.Trimesh(PLATE.triangles.reshape(-1, 3), np.arange(36).reshape(-1, 3), process=False)
    assert printed(project((solid, unshared), (negative, PEG))).area == pytest.approx(holed.area)


@each_slicer
def test_a_negative_part_spares_later_and_distant_parts(project, solid, negative):
    assert_is_plate(printed(project((negative, PEG), (solid, PLATE))))
    assert_is_plate(printed(project((solid, PLATE), (negative, box((20, 20, 20), (21, 21, 21))))))


@each_slicer
def test_a_negative_part_in_an_open_mesh_is_refused(project, solid, negative):
    opened = trimesh.Trimesh(PLATE.vertices, PLATE.faces[1:])
    with pytest.raises(BadFileError, match=r"negative part .* not watertight"):
        printed(project((solid, opened), (negative, PEG)))


@pytest.mark.parametrize("kind", ["support", "solidsupport", "other"])
def test_support_objects_are_left_out(kind):
    assert_is_plate(printed(threemf_parts(mesh_object(1, PLATE) + mesh_object(2, PEG, kind), items=(1, 2))))


@pytest.mark.parametrize("setting", ["anti_overhang_mesh", "cutting_mesh", "infill_mesh", "support_mesh"])
def test_curas_helper_meshes_are_left_out(setting):
    metadata = f'<metadatagroup>\n<metadata name="cura:{setting}">{{}}</metadata>\n</metadatagroup>'
    objects = mesh_object(1, PLATE, inside=metadata.format(False)) + mesh_object(2, PEG, inside=metadata.format(True))
    assert_is_plate(printed(threemf_parts(objects, items=(1, 2))))


def extended(extension, required, inside=""):
    attributes = f'xmlns:e="http://schemas.microsoft.com/3dmanufacturing/{extension}" requiredextensions="{required}"'
    return threemf_parts(mesh_object(1, PLATE, inside=inside), attributes=attributes)


@pytest.mark.parametrize("extension", ["beamlattice/2017/02", "booleanoperations/2023/07", "slice/2015/07"])
def test_an_unknown_extension_is_refused_only_if_required(extension):
    assert_is_plate(printed(extended(extension, required="")))
    with pytest.raises(BadFileError, match=f"requires a 3MF extension .*{extension}"):
        printed(extended(extension, required="e"))


def test_known_extensions_may_be_required_and_beams_always_are():
    assert_is_plate(printed(extended("material/2015/02", required="e")))
    assert_is_plate(printed(extended("production/2015/06", required="e")))
    with pytest.raises(BadFileError, match="beamlattice"):
        printed(extended("beamlattice/2017/02", required="", inside='<e:beam v1="0" v2="1"/>'))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('objectid="1"', 'objectid="9"', "uses object 9, which 3d/a.model does not hold"),
        ("/3D/a.model", "/3D/b.model", "lacks 3d/b.model"),
        ("x/3dmodel", "x/document", "without a 3D model"),
        (" v2=", " w2=", "'v2' is missing"),
        ('lastid="23"', 'lastid="99"', "triangles which its model lacks"),
        ("</model>", "", "3d/a.model is not XML"),
    ],
)
def test_damage_is_named(old, new, cause):
    parts = prusa_parts(("ModelPart", PLATE), ("SupportBlocker", PEG))
    with pytest.raises(BadFileError, match=cause):
        printed({name: text.replace(old, new) for name, text in parts.items()})
