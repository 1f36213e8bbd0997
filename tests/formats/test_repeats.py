"""Faces that are listed twice change nothing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distsub.formats import read_mesh
from distsub.geometry.mesh import Mesh
from distsub.geometry.repeats import without_repeats
from distsub.shapes.fields import describe_mesh
from distsub.shapes.synthetic import procedural
from tests.helpers import BRACKET_AREA, BRACKET_POLYGONS, BRACKET_VERTICES, as_trimesh


@given(seed=st.integers(0, 1000), count=st.integers(1, 3000))
def test_the_first_listing_of_each_triangle_is_kept(seed, count):
    """Small whole coordinates, with zeros of both signs, are what a weak hash would confuse."""
    rng = np.random.default_rng(seed)
    vertices = rng.integers(0, 3, (60, 3)) * rng.choice([-1.0, 1.0], (60, 3))
    faces = rng.integers(0, 60, (count, 3))
    first = {}
    for face in faces:
        first.setdefault(tuple(sorted(map(tuple, vertices[face]))), face)
    np.testing.assert_array_equal(without_repeats(Mesh.checked(vertices, faces)).faces, list(first.values()))


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 2, 0], [2, 1, 0]])
@pytest.mark.parametrize("shared", [True, False])
def test_repeated_triangles_change_no_field(order, shared):
    _, mesh = procedural(1, 3, 0, 1.0)
    again = mesh.faces[: len(mesh.faces) // 3, order]
    if shared:
        repeated = Mesh.checked(mesh.vertices, np.vstack([mesh.faces, again, again]))
    else:
        repeated = Mesh.joined([mesh, Mesh.checked(mesh.vertices[again.ravel()], np.arange(again.size))])
    found = describe_mesh(repeated, 32, 2.5)
    for name, wanted in describe_mesh(mesh, 32, 2.5).items():
        np.testing.assert_allclose(found[name], wanted, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("twins_start", [1, 1 + len(BRACKET_VERTICES)], ids=["shared", "unshared"])
def test_reversed_polygons_are_read_once(twins_start):
    polygons = [np.add(polygon, 1) for polygon in BRACKET_POLYGONS]
    polygons += [np.add(polygon[::-1], twins_start) for polygon in BRACKET_POLYGONS[1:5]]
    lines = [f"v {x} {y} {z}" for x, y, z in np.tile(BRACKET_VERTICES, (2, 1))]
    lines += ["f " + " ".join(map(str, polygon)) for polygon in polygons]
    mesh = read_mesh("a.obj", "\n".join(lines).encode())
    assert as_trimesh(mesh).area == pytest.approx(BRACKET_AREA)
