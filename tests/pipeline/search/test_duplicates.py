import csv
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import trimesh

import distsub
from distsub.formats import read_mesh
from distsub.kinds.copies import CopyOptions
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.search.duplicates.candidates import candidate_sets
from distsub.pipeline.search.duplicates.grouping import sort_candidates
from distsub.results.duplicates import present_duplicates
from distsub.runtime.cluster import Cluster
from distsub.shapes.copies.rule import MeshCopies
from tests.helpers import ROOT, as_trimesh, moved
from tests.shapes.copies.parts import bracket, plate, saved, with_box

pytestmark = pytest.mark.slow
BRACKETS = ["bracket/a.off", "bracket/b.off", "bracket/finer.glb", "bracket/turned.stl"]
WASHERS = ["washer/a.stl", "washer/remeshed.stl"]


def washer(outer=10, inner=5, height=1.0, sections=48):
    return trimesh.creation.annulus(inner, outer, height, sections)


def with_pin(length):
    return with_box(trimesh.creation.icosphere(2, 10), [9, 0, 0], [11 + length, 0.2, 0.2])


def written(source, meshes):
    for name, mesh in meshes.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        mesh.export(source / name)
    return source


def indexed(folder, meshes, methods=("direct",)):
    distsub.index(written(folder / "source", meshes), folder / "index", methods=methods)
    return folder / "index"


def near_ids(found):
    return [pair["ids"] for pair in found["near"]]


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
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
        # Each is within 1 % of the next, and the ends are not of each other.
        **{f"chain/{n}.stl": with_pin(0.06 * n) for n in range(3)},
    }
    source = written(tmp_path_factory.mktemp("parts"), meshes)
    shutil.copy(source / "bracket/a.off", source / "bracket/b.off")
    os.link(source / "sheet/thin.stl", source / "sheet/thin-hard-link.stl")
    (source / "sheet/thick-link.stl").symlink_to("thick.stl")
    store = tmp_path_factory.mktemp("parts-index")
    distsub.index(source, store)
    return source, store


def test_only_true_copies_are_grouped_and_near_ones_are_told_apart(parts):
    found = distsub.duplicates(parts[1])
    assert found["groups"] == [BRACKETS, WASHERS]
    assert near_ids(found) == [["chain/0.stl", "chain/1.stl"], ["chain/1.stl", "chain/2.stl"]]
    assert found["near"][0]["deviation"] == pytest.approx(0.06, abs=1e-3)
    assert found["near"][0]["at"][0] == pytest.approx(11.06, abs=1e-3)
    assert found["near"][0]["unit"] is None
    assert "materials" in found["note"]


def test_near_copies_cannot_be_taken_for_a_group_in_the_text_or_the_csv(parts, tmp_path):
    lines = present_duplicates(distsub.duplicates(parts[1], csv=tmp_path / "groups.csv")).output
    assert lines[-4].startswith("near copies, not the same: up to 0.06 units apart, at (11.1")
    assert lines[-3:-1] == ["  ~ chain/1.stl", "  ~ chain/2.stl"]
    assert lines[-1].startswith("2 groups, and 2 pairs of near copies.")
    rows = list(csv.DictReader((tmp_path / "groups.csv").read_text().splitlines()))
    assert [row["relation"] for row in rows[:4]] == ["first", "identical", "same geometry", "same geometry"]
    assert [row["id"] for row in rows] == [*BRACKETS, *WASHERS, "", ""]
    assert (rows[-1]["group"], rows[-1]["near_first"], rows[-1]["near_second"]) == ("", "chain/1.stl", "chain/2.stl")
    assert float(rows[-1]["near_deviation"]) == pytest.approx(0.06, abs=1e-3)


def test_a_tolerance_groups_all_within_it_but_does_not_chain(parts, tmp_path):
    found = distsub.duplicates(parts[1], tolerance=0.01)
    assert found["groups"] == [BRACKETS, ["chain/0.stl", "chain/1.stl"], WASHERS]
    assert found["near"] == []
    middle_first = indexed(tmp_path, {"a.stl": with_pin(0.06), "b.stl": with_pin(0), "c.stl": with_pin(0.12)})
    assert distsub.duplicates(middle_first, tolerance=0.01)["groups"] == [["a.stl", "b.stl"]]


def test_a_coarse_file_does_not_join_two_different_parts(tmp_path):
    meshes = {"a.ply": saved(moved(plate(3.02)), "%.2f"), "b.stl": plate(3.01), "c.stl": plate(3.03)}
    found = distsub.duplicates(indexed(tmp_path, meshes))
    assert found["groups"] == [["a.ply", "b.stl"]]
    assert near_ids(found) == [["a.ply", "c.stl"]]


def test_a_file_that_states_its_unit_does_not_join_two_sizes(tmp_path):
    meshes = {"a.glb": bracket(), "b.stl": bracket(), "c.stl": bracket().apply_scale(1000)}
    assert distsub.duplicates(indexed(tmp_path, meshes))["groups"] == [["a.glb", "b.stl"]]


def test_mirrored_and_rescaled_variants_join_on_request(parts):
    found = distsub.duplicates(parts[1], mirrored=True, rescaled=True)
    members = [member for group in found["details"] for member in group["members"]]
    marks = {each["id"]: (each["relation"], round(each["scale"], 2)) for each in members}
    assert marks["bracket/mirrored.obj"] == ("mirrored", 1)
    assert marks["bracket/inches.ply"] == ("rescaled", 25.4)
    assert marks["washer/larger.stl"] == ("rescaled", 1.2)
    assert "washer/wider-bore.stl" not in marks


@pytest.mark.parametrize("method", ["direct", "pca:dimension=3"])
def test_every_method_finds_the_same_copies(parts, tmp_path, method):
    distsub.index(parts[0], tmp_path / "index", methods=[method])
    assert distsub.duplicates(tmp_path / "index")["groups"] == [BRACKETS, WASHERS]


def test_a_crowd_of_copies_is_one_group(tmp_path):
    meshes = {f"a{n:02d}.stl": bracket() for n in range(15)}
    meshes |= {f"b{n:02d}.obj": saved(moved(bracket(), n), "%.3f") for n in range(15)}
    assert distsub.duplicates(indexed(tmp_path, meshes))["groups"] == [list(meshes)]


def test_a_copy_is_found_in_a_crowd_of_near_ones(tmp_path):
    meshes = {f"{n:02d}.stl": with_box(plate(), [n, 20, 3], [n + 0.5, 20.5, 3.2]) for n in range(20)}
    meshes["copy.obj"] = moved(meshes["07.stl"].subdivide())
    assert distsub.duplicates(indexed(tmp_path, meshes))["groups"] == [["07.stl", "copy.obj"]]


@pytest.mark.parametrize("make", [lambda n: moved(bracket(), n), lambda n: plate(3 + n / 50, 16)], ids=["same", "near"])
def test_each_file_is_loaded_once_and_compared_with_few_others(tmp_path, make):
    loaded = []
    matched = []

    class Counting(MeshCopies):
        def load(self, file):
            loaded.append(file.name)
            return super().load(file)

        def match(self, first, second):
            matched.append(super().match(first, second))
            return matched[-1]

    gallery = Gallery(indexed(tmp_path, {f"{n:02d}.stl": make(n) for n in range(20)}))
    test = Counting(CopyOptions())
    (candidates,) = candidate_sets([gallery], test, Cluster(workers=0))
    sort_candidates(gallery.kind, test, candidates)
    assert loaded == gallery.ids
    assert 19 <= len(matched) <= 5 * 19
    assert all(matched)


def test_stored_fields_only_propose(parts):
    """So those of an older release, which stored a STEP file's size in metres, can make no false group."""

    class Blind(MeshCopies):
        def keys(self, fields):
            return MeshCopies(CopyOptions(rescaled=True)).keys(fields)

    gallery = Gallery(parts[1])
    test = Blind(CopyOptions())
    sets = candidate_sets([gallery], test, Cluster(workers=0))
    assert {"bracket/inches.ply", "washer/larger.stl"} <= {model.entry.id for each in sets for model in each.models}
    groups = [group for each in sets for group in sort_candidates(gallery.kind, test, each).groups]
    assert [[model.entry.id for model, _ in group] for group in groups] == [BRACKETS, WASHERS]


def test_leaks_between_indexes_and_files_changed_since(parts, repository, tmp_path):
    written(repository, {"leak.obj": moved(washer(), 9), "revised.stl": with_pin(-0.06)})
    shutil.copy(repository / "revised.stl", repository / "revised-too.stl")
    shutil.copy(parts[0] / "sheet/thin.stl", repository / "changed.stl")
    shutil.copy(repository / "chair-000/chair-000-000000.ply", repository / "only-here.ply")
    distsub.index(repository, tmp_path / "index", methods=["direct"])
    washer().export(repository / "changed.stl")
    found = distsub.duplicates(tmp_path / "index", parts[1])
    assert found["groups"] == [["leak.obj", *WASHERS]]
    assert near_ids(found) == [["revised-too.stl", "chain/0.stl"], ["revised.stl", "chain/0.stl"]]
    assert found["unchecked"] == [{"id": "changed.stl", "reason": "has changed since it was indexed"}]


def test_a_file_that_two_indexes_share_is_a_leak(tmp_path):
    source = written(tmp_path / "all", {"train/a.stl": bracket(), "train/b.stl": washer(), "test/c.stl": plate()})
    (source / "test/link.stl").symlink_to("../train/a.stl")
    for name in ("train", "test"):
        distsub.index(source / name, tmp_path / name, methods=["direct"])
    distsub.index(source / "train", tmp_path / "train-again", methods=["direct"])
    assert distsub.duplicates(tmp_path / "train", tmp_path / "test")["groups"] == [["a.stl", "link.stl"]]
    assert distsub.duplicates(tmp_path / "train", tmp_path / "train-again")["groups"] == [["a.stl"] * 2, ["b.stl"] * 2]
    with pytest.raises(distsub.DistsubError, match="name it once"):
        distsub.duplicates(tmp_path / "train", tmp_path / "train")


def test_compare_gives_the_transform_that_aligns(parts):
    first = parts[0] / "bracket/a.off"
    second = parts[0] / "bracket/mirrored.obj"
    found = distsub.compare(first, second)
    laid = as_trimesh(read_mesh(second.name, second.read_bytes()).transformed(np.array(found["transform"])))
    np.testing.assert_allclose(laid.bounds, bracket().bounds, atol=5e-3)
    assert found["mirrored"]
    assert found["distance"] < 0.01
    assert distsub.compare(first, parts[0] / "washer/a.stl", index=parts[1])["distance"] > 0.2


def test_the_manuals_recipe_finds_exact_stretched_and_noisy_leaks(gallery, tmp_path):
    paths = sorted(gallery.glob("*/*"))[::12]
    train = {f"a/{number}.ply": trimesh.load_mesh(path) for number, path in enumerate(paths)}
    exact, stretched, noisy = (moved(train[f"a/{number}.ply"], number, 3, mirror=True) for number in range(3))
    stretched.apply_scale([1.05, 1, 1])
    noisy.vertices += np.random.default_rng(0).normal(0, 0.001 * noisy.scale, noisy.vertices.shape)
    written(tmp_path / "train", train)
    written(tmp_path / "test", {"a/0.obj": exact, "a/1.obj": stretched, "a/2.obj": noisy, "a/new.obj": washer()})
    (recipe,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/duplicates.md").read_text(), re.DOTALL)
    subprocess.run(["sh", "-ec", recipe], cwd=tmp_path, check=True, capture_output=True)

    def ids_in(name):
        return [row["id"] for row in csv.DictReader((tmp_path / name).read_text().splitlines()) if row["id"]]

    assert ids_in("copies.csv") == ["a/0.obj", "a/0.ply"]
    assert ids_in("leaks.csv") == ["a/0.obj", "a/0.ply", "a/1.obj", "a/1.ply", "a/2.obj", "a/2.ply"]
    assert ids_in("nearest.csv")[:3] == ["a/0.ply", "a/1.ply", "a/2.ply"]
