import mapbox_earcut
import numpy as np
import pytest
from trimesh import creation

import distsub
from distsub.geometry.mesh import Mesh
from distsub.pipeline.indexing.describe import stacked
from distsub.shapes.fields import describe_mesh
from tests.helpers import moved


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
    **{f"prism-{sides}-{height}": extruded([1] * sides, height) for sides in range(3, 13) for height in (0.2, 1.5, 4)},
}


@pytest.mark.parametrize("name", PARTS)
def test_copies_are_within_a_hundredth(index, name):
    part, indexed = PARTS[name], distsub.Index(index).gallery.method()
    copies = [part, moved(part, 1), moved(part, 2, 25.4, mirror=True), moved(part.subdivide(), 3, 0.001)]
    fields = [describe_mesh(Mesh.checked(each.vertices.astype("f4"), each.faces), 32, 2.5) for each in copies]
    features = indexed.projection.projector(stacked(fields))
    assert indexed.matcher.against(features)(features[:1]).max() < 0.01
