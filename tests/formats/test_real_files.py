"""Files from other programs, judged by the same model in another format or by closed forms."""

import numpy as np
import pytest
import trimesh

from distsub.errors import BadFileError
from distsub.formats import read_mesh, side_files
from distsub.shapes.surface import normalise
from tests.helpers import as_trimesh

pytestmark = pytest.mark.slow
CUBE_AREA = 6 * 25.6**2


def load(path):
    content = path.read_bytes()
    beside = {name: (path.parent / name).read_bytes() for name in side_files(path.name, content)}
    return read_mesh(path.name, content, beside)


def measures(path):
    surface = normalise(load(path))
    return surface.area, surface.radius, *np.linalg.eigvalsh(surface.covariance)


@pytest.mark.parametrize(
    ("odd", "plain"),
    [
        ("cases/prusa_helper_volume/project.3mf", "part.stl"),
        ("cases/bambu_helper_part/project.3mf", "part.stl"),
        ("cases/some_faces_doubled/doubled.obj", "part.stl"),
        ("cases/skinned_gltf/rigged.gltf", "part.stl"),
        ("cases/quantised_draco/plain-quantized-draco.glb", "plain.glb"),
        ("cases/dae_comment/noted.dae", "part.stl"),
        ("cases/dae_decimal_commas/commas.dae", "part.stl"),
        ("cases/stl_spaced_keyword/spaced.stl", "part.stl"),
        ("cases/step_and_stl/part.step", "part.stl"),
        ("oddments/axe_1handed.fbx", "axe_1handed.gltf"),
        ("oddments/sword_1handed.fbx", "sword_1handed.gltf"),
        ("oddments/pirate.glb", "pirate.obj"),
    ],
)
def test_a_file_gives_the_shape_of_its_twin(data, odd, plain):
    assert measures(data / odd) == pytest.approx(measures((data / odd).with_name(plain)), rel=2e-3)


def test_slicer_projects_are_read_as_printed(data):
    assert as_trimesh(load(data / "oddments/modifierGroup.3mf")).area == pytest.approx(CUBE_AREA)
    bodies = as_trimesh(load(data / "oddments/CubesWithAll5Modifiers.3mf")).split()
    cylinder, *cubes = sorted(bodies, key=lambda body: -len(body.faces))
    cut, *whole = sorted(cube.volume for cube in cubes)
    assert len(cylinder.faces) == 1440  # the only one of five that is a part
    assert whole == pytest.approx([25.6**3] * 4)
    # The negative cylinder is as wide as the cube and stands near its corner, so it takes about a quarter of itself.
    assert 25.6**3 - cut == pytest.approx(cylinder.volume / 4, rel=0.1)


def test_a_beam_lattice_is_refused_and_a_commented_dae_is_not(data):
    with pytest.raises(BadFileError, match="beamlattice"):
        load(data / "oddments/spinal implant.3mf")
    path = data / "oddments/fast_food.dae"
    assert len(load(path).faces) > 500


def test_step_cones_leave_no_holes(data):
    cone = load(data / "oddments/conical-surface.step")
    assert cone.metres == 0.0254
    assert as_trimesh(cone).area * 25.4**2 == pytest.approx(1720, rel=2e-3)
    # The areas of the exact surfaces, by Open CASCADE's quadrature.
    for name, area in (("extruder-idler.stp", 3227.8), ("extruder-idler-mmu2s.stp", 3618.4)):
        assert as_trimesh(load(data / "cad/printer/MK3S/STEP" / name)).area == pytest.approx(area, rel=5e-4)


def test_step_files_have_the_size_of_their_stl_exports(data):
    ratios = []
    for path in sorted((data / "cad/exports").rglob("*.step")):
        mesh = load(path)
        ratios.append(
            as_trimesh(mesh).area * (mesh.metres * 1000) ** 2 / trimesh.load_mesh(path.with_suffix(".stl")).area
        )
    assert len(ratios) > 140
    assert np.isclose(ratios, 1, atol=0.02).mean() > 0.97  # a few pairs really differ
