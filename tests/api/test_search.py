"""`query`, `compare` and `Index`, with what Python users have in their hands."""

import gzip
import io
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh

import distsub
from tests.helpers import BRACKET_VERTICES, moved, run

CHAIR = "chair-000/chair-000-000000.ply"


@pytest.fixture(scope="module")
def opened(index):
    return distsub.Index(index)


def two_halves(mesh):
    """A scene that is the mesh only if each node's transform is applied."""
    scene = trimesh.Scene()
    for number, faces in enumerate(np.array_split(mesh.faces, 2)):
        half = trimesh.Trimesh(mesh.vertices - 9 * number, faces, process=False)
        scene.add_geometry(half, transform=trimesh.transformations.translation_matrix([9 * number] * 3))
    return scene


FORMS = {
    "Trimesh": lambda path, mesh: mesh,
    "Scene": lambda path, mesh: two_halves(mesh),
    "arrays": lambda path, mesh: (np.array(mesh.vertices), np.array(mesh.faces, np.uint32)),
    "lists": lambda path, mesh: [mesh.vertices.tolist(), mesh.faces.tolist()],
    "far from the origin": lambda path, mesh: (mesh.vertices + 1e7, mesh.faces),
    "bytes": lambda path, mesh: (path.read_bytes(), "PLY"),
    "gzipped": lambda path, mesh: (io.BytesIO(gzip.compress(path.read_bytes())), ".ply.gz"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_mesh_in_any_form_gives_its_files_answer(opened, gallery, form):
    path = gallery / CHAIR
    mesh = trimesh.load(path, process=False)
    [wanted] = opened.query(path, k=3)
    alone = opened.query(FORMS[form](path, mesh), k=3)
    both = opened.query((FORMS[form](path, mesh) for _ in range(2)), k=3)
    assert [answer["query"] for answer in alone + both] == ["<query 0>", "<query 0>", "<query 1>"]
    for answer in alone + both:
        for match, expected in zip(answer["matches"], wanted["matches"], strict=True):
            assert match == {key: pytest.approx(value, abs=1e-4) for key, value in expected.items()}


def test_bytes_and_file_objects_need_a_type_from_somewhere(opened, gallery):
    path = gallery / CHAIR
    [wanted] = opened.query(path)
    assert opened.query(path.read_bytes(), file_type="ply")[0]["matches"] == wanted["matches"]
    with path.open("rb") as first:
        assert opened.query((first, str(path))) == opened.query([path, path])
    with pytest.raises(distsub.DistsubError, match="give its file_type"):
        opened.query(path.read_bytes())


def test_any_iterable_of_paths_or_ids(opened, gallery):
    paths = sorted(gallery.glob("chair-000/*.ply"))
    wanted = opened.query(paths)
    assert opened.query(gallery.glob("chair-000/*.ply")) == opened.query(list(gallery.glob("chair-000/*.ply")))
    assert opened.query(np.array(paths, str)) == opened.query(np.array(paths)) == wanted
    assert opened.query(tuple(paths[:2])) == opened.query(paths[:2])
    ids = opened.ids[:3]
    assert opened.query(ids=np.array(ids)) == opened.query(ids=iter(ids)) == opened.query(ids=ids)
    assert opened.query(ids=distsub.open_index(opened)["model"].values[:3]) == opened.query(ids=ids)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ((BRACKET_VERTICES, np.array([[0, 1, 2**32]])), "out of range"),
        ((BRACKET_VERTICES, np.array([[0, 1, -1]])), "out of range"),
        ((BRACKET_VERTICES[:, :2], np.array([[0, 1, 2]])), "N x 3"),
        ((BRACKET_VERTICES, np.array([[0.0, 1, 2]])), "integers"),
        ((BRACKET_VERTICES * np.nan, np.array([[0, 1, 2]])), "not .*number|NaN|finite"),
        (trimesh.Scene(), "has no faces"),
        ((b"solid", "doc"), "not in a supported format"),
        ("missing.stl", "No such file"),
        (7, "is of type int"),
    ],
)
def test_one_bad_file_fails_alone(opened, gallery, bad, cause):
    first, failed, last = opened.query([gallery / CHAIR, bad, gallery / CHAIR])
    assert [first, last] == opened.query([gallery / CHAIR, gallery / CHAIR])
    assert failed["matches"] == []
    with pytest.raises(distsub.DistsubError, match=cause) as raised:
        opened.query(bad)
    assert str(raised.value).endswith(failed["error"])


@pytest.mark.slow
def test_the_command_names_the_bad_file_and_answers_the_rest(index, gallery, tmp_path):
    (tmp_path / "empty.stl").touch()
    done = run("query", index, "empty.stl", gallery / CHAIR, "-k", 1, "--report", "page.html", cwd=tmp_path)
    assert done.stderr == "failed: empty.stl: is empty\n"
    sizes = "2.539 x 2.35 x 1.731 units, 1 of the query's size"
    assert done.stdout == f"{gallery / CHAIR}\n   1  0.0000  {CHAIR}  ({sizes})\n"
    assert "Failed files" in (tmp_path / "page.html").read_text()


def test_a_report_shows_meshes_from_a_generator(opened, tmp_path):
    opened.query((opened.mesh(name) for name in opened.ids[:2]), ids=CHAIR, k=2, report=tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("<img") == 3 * 3


def test_compare_lays_a_mesh_in_memory_on_a_file(opened, gallery):
    mesh = opened.mesh(CHAIR)
    copy = moved(mesh, seed=2, scale=4)
    result = distsub.compare(gallery / CHAIR, copy, index=opened)
    assert (result["distance"], result["scale"]) == pytest.approx((0, 4), abs=1e-4)
    laid = trimesh.transform_points(copy.vertices, np.array(result["transform"]))
    assert np.abs(np.sort(laid, axis=0) - np.sort(mesh.vertices, axis=0)).max() < 1e-3 * mesh.scale


def test_an_index_gives_meshes_as_the_file_has_them_or_normalised(opened, gallery):
    wanted = trimesh.load(gallery / CHAIR, process=False)
    assert np.array_equal(opened.mesh(CHAIR).triangles, wanted.triangles)
    transforms = distsub.open_index(opened)["transform"].values
    for name, transform in zip(opened.ids[:8], transforms, strict=False):
        normalised, posed = opened.mesh(name, normalised=True), opened.mesh(name).apply_transform(transform)
        np.testing.assert_allclose(normalised.bounds, posed.bounds, atol=1e-5)
        assert normalised.volume == pytest.approx(posed.volume, rel=1e-4)


def test_reordering_the_list_of_ids_changes_no_answer(index):
    opened = distsub.Index(index)
    before = opened.query(ids=CHAIR)
    opened.ids.reverse()
    assert opened.query(ids=CHAIR) == before


def test_a_lone_value_or_an_array_serves_as_a_list(opened):
    from_dataset = distsub.open_index(opened)["model"][:2]
    assert opened.query(None, ids=from_dataset) == opened.query(ids=opened.ids[:2])
    assert opened.query(ids=Path(CHAIR)) == opened.query(ids=[CHAIR])
    assert list(distsub.evaluate(opened, methods="direct", precision_at=5)["results"][0]["precision_at"]) == ["5"]


@pytest.mark.slow
def test_an_index_keeps_its_version_until_it_is_refreshed(repository, index, tmp_path):
    store = tmp_path / "index"
    distsub.index(repository, store, basis=distsub.Index(index), methods=["direct"])
    opened = distsub.Index(store)
    opened.query(ids=CHAIR)
    drawn = np.asarray(opened.thumbnail(CHAIR))
    shutil.copy(repository / CHAIR, repository / "copy.ply")
    (repository / CHAIR).unlink()
    distsub.index(repository, store)

    assert (opened.version, len(opened)) == (1, 96)
    with pytest.raises(distsub.DistsubError, match=f"{CHAIR}: cannot be opened"):
        opened.mesh(CHAIR)
    from_voxels = np.asarray(opened.thumbnail(CHAIR))
    assert ((drawn < 255) == (from_voxels < 255)).mean() > 0.75
    assert 0.05 < (drawn < 255).mean() < 0.8
    assert opened.query(repository / "copy.ply", at=2)[0]["matches"][0]["id"] == "copy.ply"
    assert distsub.distances(opened, tmp_path / "a.zarr", at=2)["version"] == 2
    with pytest.raises(distsub.DistsubError, match="no version 3"):
        distsub.evaluate(opened, at=3)

    assert opened.query(repository / "copy.ply")[0]["matches"][0]["id"] == CHAIR
    assert distsub.info(opened)["version"] == pickle.loads(pickle.dumps(opened)).version == 1
    assert CHAIR in opened.ids
    assert [opened.refresh(), opened.refresh(), opened.version] == [True, False, 2]
    assert CHAIR not in opened.ids
    assert opened.query(repository / "copy.ply")[0]["matches"][0]["id"] == "copy.ply"


@pytest.mark.slow
def test_a_cloud_comes_back_as_its_finite_points(index, tmp_path):
    points = trimesh.sample.sample_surface(trimesh.creation.box([1, 2, 3]), 600, seed=0)[0]
    (tmp_path / "source").mkdir()
    np.save(tmp_path / "source/scan.npy", np.vstack([points, [np.nan] * 3]))
    distsub.index(tmp_path / "source", tmp_path / "index", basis=index, methods=["direct"], parts=True, workers=0)
    cloud = distsub.Index(tmp_path / "index").mesh("scan.npy")
    assert isinstance(cloud, trimesh.PointCloud)
    assert np.array_equal(cloud.vertices, points)
