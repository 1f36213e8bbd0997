import numpy as np
import pytest
import trimesh

import distsub
from distsub.errors import BadFileError
from distsub.geometry.mesh import Mesh
from distsub.shapes.surface import normalise
from tests.helpers import as_mesh, scanned, turned

RADIUS = 3
CENTRE = np.array([100.0, -20, 7])


def sphere(count, seed=0):
    directions = np.random.default_rng(seed).normal(size=(count, 3))
    return CENTRE + RADIUS * directions / np.linalg.norm(directions, axis=1, keepdims=True)


def noisy(points):
    return points + np.random.default_rng(1).normal(0, 0.01 * RADIUS, points.shape)


def uneven(points):
    """Ten times as dense at one pole as at the other."""
    heights = (points[:, 2] - CENTRE[2]) / RADIUS
    return points[np.random.default_rng(1).random(len(points)) < 10 ** ((heights - 1) / 2)]


def with_strays(points):
    nearby = CENTRE + np.random.default_rng(1).uniform(-2 * RADIUS, 3 * RADIUS, (len(points) // 50, 3))
    return np.vstack([points, nearby, [[1e7, 0, 0], [np.nan] * 3], np.zeros((len(points), 3))])


@pytest.mark.parametrize(
    ("points", "tolerance"),
    [
        (sphere(500), 0.1),
        (noisy(sphere(10_000)), 0.02),
        (noisy(sphere(600_000)), 0.02),
        (uneven(sphere(30_000)), 0.1),
        (with_strays(sphere(10_000)), 0.02),
    ],
    ids=["sparse", "noisy", "dense", "uneven", "strays"],
)
def test_a_scan_of_a_sphere_has_its_centre_radius_and_normals(points, tolerance):
    surface = normalise(Mesh.of_points(points))
    assert np.linalg.norm(surface.centre - CENTRE) < tolerance * RADIUS
    assert surface.radius == pytest.approx(RADIUS, rel=0.03)
    in_file = surface.centre + surface.radius * surface.vertices
    outwards = (in_file - CENTRE) / RADIUS
    assert np.abs(np.linalg.norm(outwards, axis=1) - 1).max() < 0.15
    assert surface.weights @ np.abs((outwards * surface.normals).sum(1)) > 0.97


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (sphere(50), "50 distinct points"),
        (np.tile(sphere(50), (100, 1)), "50 distinct points"),
        (sphere(500) * 1e200, "absurdly large"),
        (np.vstack([sphere(300), sphere(300) + 1e6]), "a few clumps"),
    ],
)
def test_points_that_show_no_surface_are_refused(points, cause):
    with pytest.raises(BadFileError, match=cause):
        normalise(Mesh.of_points(points))


@pytest.fixture(scope="module")
def models(gallery):
    paths = sorted(gallery.glob("*/*.ply"))[::12]
    return {path.relative_to(gallery).as_posix(): trimesh.load_mesh(path, process=False) for path in paths}


def test_a_scan_finds_its_mesh_in_any_form(index, models):
    scans = [turned(scanned(mesh)) for mesh in models.values()]
    answers = distsub.query(index, scans)
    assert [answer["matches"][0]["id"] for answer in answers] == list(models)
    assert distsub.query(index, trimesh.PointCloud(scans[0])) == distsub.query(index, scans[0])


@pytest.mark.parametrize("cut", [0, 0.2])
def test_compare_lays_a_scan_on_its_mesh_either_way(index, models, cut):
    mesh = next(iter(models.values()))
    in_place = scanned(mesh, cut=cut)
    scan = 25.4 * turned(in_place) + 50
    forth = distsub.compare(mesh, scan, index=index)
    laid = trimesh.transform_points(scan, forth["transform"])
    radius = normalise(as_mesh(mesh)).radius
    gaps = trimesh.proximity.closest_point_naive(mesh, laid[::100])[1]
    assert gaps.mean() < 0.012 * radius
    assert (forth["scale"], forth["mirrored"]) == (pytest.approx(25.4, rel=0.01), False)
    assert forth["deviation"] < 0.06
    back = distsub.compare(scan, mesh, index=index)
    np.testing.assert_allclose(np.array(back["transform"]) @ forth["transform"], np.eye(4), atol=1e-6)


@pytest.mark.slow
def test_clouds_and_meshes_share_an_index(models, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    mesh, other, *_ = models.values()
    scan = scanned(mesh, 3000)
    mesh.export(source / "model.stl")
    np.save(source / "scan.npy", scan)
    np.savetxt(source / "turned.xyz", turned(scan)[::-1] + 3)
    np.save(source / "again.npy", scanned(mesh, 3000, seed=1))
    np.save(source / "other.npy", scanned(other, 3000))
    assert distsub.index(source, tmp_path / "index")["failed"] == []

    [answer] = distsub.query(tmp_path / "index", ids="scan.npy", report=tmp_path / "query.html")
    assert answer["matches"][0]["id"] == "turned.xyz"
    assert answer["matches"][0]["distance"] < 0.001
    assert answer["matches"][-1]["id"] == "other.npy"
    found = distsub.duplicates(tmp_path / "index", report=tmp_path / "duplicates.html")
    assert found["groups"] == [["scan.npy", "turned.xyz"]]
    assert distsub.compare(source / "scan.npy", source / "turned.xyz")["deviation"] < 1e-6
    opened = distsub.Index(tmp_path / "index")
    np.testing.assert_array_equal(opened.mesh("scan.npy").vertices, scan)
    assert np.ptp(opened.thumbnail("scan.npy")) > 50
