import csv
import os
import shutil

import numpy as np
import pytest
import trimesh

import distsub
from distsub.formats import read_mesh
from tests.helpers import as_trimesh, moved


def bracket():
    """It has no mirror symmetry."""
    parts = [
        trimesh.creation.box(bounds=bounds)
        for bounds in ([[0, 0, 0], [5, 1, 1]], [[0, 1, 0], [1, 3, 1]], [[4, 0, 1], [5, 1, 2]])
    ]
    return trimesh.util.concatenate(parts)


def washer(outer=10, inner=5, height=1.0, sections=48):
    return trimesh.creation.annulus(inner, outer, height, sections)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    source = tmp_path_factory.mktemp("parts")
    meshes = {
        "bracket/a.off": bracket(),
        "bracket/turned.stl": moved(bracket(), 1),
        "bracket/finer.glb": moved(bracket().subdivide(), 2),
        "bracket/mirrored.obj": moved(bracket(), 3, mirror=True),
        "bracket/inches.ply": moved(bracket(), 4, 25.4),
        "washer/a.stl": washer(),
        "washer/remeshed.stl": moved(washer(sections=100)),
        "washer/larger.stl": washer(12, 6, 1.2),
        "washer/wider-bore.stl": washer(inner=5.3),
        "sheet/thin.stl": trimesh.creation.box([100, 60, 0.2]),
        "sheet/thick.stl": trimesh.creation.box([100, 60, 0.4]),
        # Each is within the tolerance of the next, and the ends are not of each other.
        **{
            f"chain/{n}.stl": trimesh.util.concatenate(
                [trimesh.creation.icosphere(2, 10), trimesh.creation.box(bounds=[[9, 0, 0], [11 + 0.06 * n, 0.2, 0.2]])]
            )
            for n in range(3)
        },
    }
    for name, mesh in meshes.items():
        (source / name).parent.mkdir(exist_ok=True)
        mesh.export(source / name)
    shutil.copy(source / "bracket/a.off", source / "bracket/b.off")
    os.link(source / "sheet/thin.stl", source / "sheet/thin-hard-link.stl")
    (source / "sheet/thick-link.stl").symlink_to("thick.stl")
    distsub.index(source, store := tmp_path_factory.mktemp("parts-index"))
    return source, store


def test_only_true_copies_are_grouped(parts, tmp_path):
    found = distsub.duplicates(parts[1], csv=tmp_path / "groups.csv")
    assert found["groups"] == [
        ["bracket/a.off", "bracket/b.off", "bracket/finer.glb", "bracket/turned.stl"],
        ["chain/0.stl", "chain/1.stl"],
        ["washer/a.stl", "washer/remeshed.stl"],
    ]
    rows = list(csv.DictReader((tmp_path / "groups.csv").read_text().splitlines()))
    assert [row["relation"] for row in rows[:4]] == ["first", "identical", "same geometry", "same geometry"]
    assert "materials" in found["note"]


def test_mirrored_and_rescaled_variants_join_on_request(parts):
    found = distsub.duplicates(parts[1], mirrored=True, rescaled=True)
    marks = {
        each["id"]: (each["relation"], round(each["scale"], 2))
        for group in found["details"]
        for each in group["members"]
    }
    assert marks["bracket/mirrored.obj"] == ("mirrored", 1)
    assert marks["bracket/inches.ply"] == ("rescaled", 25.4)
    assert marks["washer/larger.stl"] == ("rescaled", 1.2)
    assert "washer/wider-bore.stl" not in marks


def test_leaks_between_indexes_and_files_changed_since(parts, repository, tmp_path):
    moved(washer(), 9).export(repository / "leak.obj")
    shutil.copy(parts[0] / "sheet/thin.stl", repository / "changed.stl")
    shutil.copy(repository / "chair-000/chair-000-000000.ply", repository / "only-here.ply")
    distsub.index(repository, tmp_path / "index")
    washer().export(repository / "changed.stl")
    found = distsub.duplicates(tmp_path / "index", parts[1])
    assert found["groups"] == [["leak.obj", "washer/a.stl", "washer/remeshed.stl"]]
    assert found["unchecked"] == [{"id": "changed.stl", "reason": "has changed since it was indexed"}]


def test_compare_gives_the_transform_that_aligns(parts):
    first, second = parts[0] / "bracket/a.off", parts[0] / "bracket/mirrored.obj"
    found = distsub.compare(first, second)
    laid = as_trimesh(read_mesh(second.name, second.read_bytes()).transformed(np.array(found["transform"])))
    np.testing.assert_allclose(laid.bounds, bracket().bounds, atol=5e-3)
    assert found["mirrored"]
    assert (
        found["distance"] < 0.01 < 0.2 < distsub.compare(first, parts[0] / "washer/a.stl", index=parts[1])["distance"]
    )
