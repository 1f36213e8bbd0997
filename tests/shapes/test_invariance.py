import mapbox_earcut
import numpy as np
import pytest
from trimesh import creation

import distsub
from distsub.arrays import stacked
from distsub.geometry.mesh import Mesh
from distsub.shapes.fields import describe_mesh
from tests.helpers import moved

pytestmark = pytest.mark.slow


def extruded(radii, height, bore=0.0):
    rings = [np.array(radii) * np.exp(2j * np.pi * np.arange(len(radii)) / len(radii))]
    rings += [bore * np.exp(2j * np.pi * np.arange(32) / 32)] if bore else []
    outline = np.concatenate(rings).view(float).reshape(-1, 2)
    faces = mapbox_earcut.triangulate_float64(outline, np.cumsum([len(ring) for ring in rings], dtype=np.uint32))
    return creation.extrude_triangulation(outline, faces.reshape(-1, 3).astype(int), height)


PARTS = {
    "cube": creation.box(),
    "bar": creation.box([1, 1, 4]),
    "rod": creation.cylinder(0.1, 5),
    "torus": creation.torus(1, 0.3),
    "icosahedron": creation.icosahedron(),
    "nut": extruded([1] * 6, 0.8, 0.5),
    **{f"gear-{teeth}": extruded([1, 1, 0.85, 0.85] * teeth, 0.3, 0.3) for teeth in (7, 17, 24, 40)},
    **{
        f"prism-{corners}-{height}": extruded([1] * corners, height)
        for corners in range(3, 13)
        for height in (0.2, 1.5, 4)
    },
}


def distances(index, meshes):
    method = distsub.Index(index).gallery.method()
    fields = [describe_mesh(Mesh.checked(mesh.vertices.astype("f4"), mesh.faces), 32, 2.5) for mesh in meshes]
    features = method.projection.projector(stacked(fields))
    return method.matcher.against(features)(features)


@pytest.mark.parametrize("name", PARTS)
def test_copies_are_within_a_hundredth(index, name):
    part = PARTS[name]
    copies = [part, moved(part, 1), moved(part, 2, 25.4, mirror=True), moved(part.subdivide(), 3, 0.001)]
    assert distances(index, copies)[0].max() < 0.01


def test_different_parts_are_not_within_a_hundredth(index):
    found = distances(index, [PARTS[name] for name in ("cube", "bar", "rod", "torus", "icosahedron", "nut", "gear-7")])
    assert found[np.triu_indices(len(found), 1)].min() > 0.01
