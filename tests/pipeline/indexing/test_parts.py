import json
import shutil

import numpy as np
import pytest
import trimesh

import distsub
from distsub import limits
from distsub.errors import DamagedIndexError, DistsubError
from distsub.pipeline.parts import Parts
from distsub.store.versions import Snapshot
from tests.formats.writers import box
from tests.helpers import Meddling, run_json
from tests.shapes.parts.plates import PARTS, plate, plate_source
from tests.store.harm import flip_chunk

pytestmark = pytest.mark.slow
METHOD = "pca:dimension=4"
HERE = {"workers": 0, "progress": False}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    distsub.index(plate_source(folder / "source"), folder / "index", methods=[METHOD], parts=True, **HERE)
    return folder


@pytest.fixture
def source(made, tmp_path):
    return shutil.copytree(made / "source", tmp_path / "source")


@pytest.fixture
def store(made, tmp_path):
    return shutil.copytree(made / "index", tmp_path / "index")


def stored(index, method=METHOD):
    """By id and number, each part's copies and features."""
    snapshot = Snapshot.open(index)
    parts = Parts(snapshot)
    rows = zip(parts.fields.read("copies").tolist(), parts.features(method).read(), strict=True)
    return {(snapshot.ids[parts.owners[at]], parts.number(at)): row for at, row in enumerate(rows)}


def assert_same(first, second):
    assert first.keys() == second.keys()
    for key, (copies, features) in first.items():
        assert copies == second[key][0]
        np.testing.assert_allclose(features, second[key][1], atol=1e-5)


def test_nights_split_only_new_files_and_end_as_a_fresh_build_does(source, store, tmp_path):
    before = Snapshot.open(store).manifest
    unchanged = distsub.index(source, store, **HERE)
    assert (unchanged["parts"], unchanged["split"]) == (before.summary["parts"], 0)
    assert Snapshot.open(store).manifest.parts == before.parts

    (source / "plates/one.stl").rename(source / "plates/zero.stl")
    shutil.copy(source / "plates/zero.stl", source / "plates/again.stl")
    (source / "plates/three.stl").unlink()
    plate([PARTS["cone"], PARTS["cone"], box()]).export(source / "plates/two.stl")
    assert distsub.index(source, store, **HERE)["split"] == 1
    distsub.index(source, tmp_path / "fresh", basis=store, parts=True, **HERE)
    assert_same(stored(store), stored(tmp_path / "fresh"))
    assert stored(store)["plates/two.stl", 1][0] == 2
    distsub.prune(store, grace_hours=0)
    assert distsub.info(store, verify=True)["parts"] == len(stored(store))
    assert not list((store / "pending").glob("*"))


def test_parts_are_switched_off_and_on_and_restored(made, store):
    assert "parts" not in run_json("index", made / "source", store, "--no-parts", "--workers", 0)
    assert json.loads((store / "versions/00000002.json").read_text())["format"] == 1
    assert "parts" not in distsub.index(made / "source", store, **HERE)
    assert distsub.restore(store, 1)["parts"] == len(stored(made / "index"))
    distsub.index(made / "source", store, parts=False, **HERE)
    distsub.prune(store, grace_hours=0)
    assert not list((store / "data").glob("*-parts-*"))

    again = distsub.index(made / "source", store, parts=True, **HERE)
    assert (again["described"], again["split"]) == (0, again["models"])
    assert_same(stored(store), stored(made / "index"))


def test_a_new_method_needs_no_file_and_whole_files_stay_as_they_were(made, store, tmp_path):
    assert distsub.index(made / "source", store, methods=["direct"], **HERE)["split"] == 0
    assert stored(store, "direct").keys() == stored(store).keys()
    distsub.index(made / "source", tmp_path / "wholes", methods=[METHOD, "direct"], **HERE)
    for name, index in (("with", store), ("without", tmp_path / "wholes")):
        distsub.distances(index, tmp_path / f"{name}.csv", top_k=3, method="direct", **HERE)
    assert (tmp_path / "with.csv").read_text() == (tmp_path / "without.csv").read_text()
    assert distsub.evaluate(store, **HERE)["results"] == distsub.evaluate(tmp_path / "wholes", **HERE)["results"]


def test_a_stale_file_keeps_its_parts_or_gets_them_once_it_is_back(made, source, store):
    data = (source / "plates/one.stl").read_bytes()
    (source / "plates/one.stl").write_bytes(data[:500])
    assert distsub.index(source, store, **HERE)["parts_left_out"] == []
    assert_same(stored(store), stored(made / "index"))

    distsub.index(source, store, parts=False, **HERE)
    left_out = distsub.index(source, store, parts=True, **HERE)["parts_left_out"]
    assert left_out == [{"id": "plates/one.stl", "reason": "has changed since it was indexed"}]
    (source / "plates/one.stl").write_bytes(data)
    assert distsub.index(source, store, **HERE)["parts_left_out"] == []
    assert_same(stored(store), stored(made / "index"))


def test_a_file_over_the_limit_is_named_on_every_night(source, store):
    count = limits.PARTS + 3
    boxes = [box((10 * at, 0, 0), (10 * at + 1 + at / 20, 2, 3)) for at in range(count)]
    trimesh.util.concatenate(boxes).export(source / "many.stl")
    for split in (1, 0):
        summary = distsub.index(source, store, **HERE)
        assert summary["split"] == split
        assert [(each["id"], "over 100 distinct parts" in each["reason"]) for each in summary["parts_left_out"]] == [
            ("many.stl", True)
        ]
    assert sum(name == "many.stl" for name, _ in stored(store)) == limits.PARTS


def test_a_run_that_died_leaves_its_parts_to_the_next(made, tmp_path):
    def die(stage):
        if stage == "commit":
            raise KeyboardInterrupt

    options = {"basis": made / "index", "parts": True}
    with pytest.raises(KeyboardInterrupt):
        cluster = distsub.Cluster(workers=0, watcher=Meddling(before=die))
        distsub.index(made / "source", tmp_path / "index", cluster=cluster, **options)
    summary = distsub.index(made / "source", tmp_path / "index", **options, **HERE)
    with_parts = {name for name, _ in stored(made / "index")}
    assert summary["split"] == summary["models"] - len(with_parts)
    assert_same(stored(tmp_path / "index"), stored(made / "index"))


#: By role: the group, and whether its repair has to split files.
HARMS = {
    "counts": (lambda stored: stored.parts.counts, True),
    "fields": (lambda stored: min(stored.parts.fields.segments), True),
    "places of fields": (lambda stored: stored.parts.fields.places, True),
    "features": (lambda stored: min(stored.parts.features[METHOD].segments), False),
    "places of features": (lambda stored: stored.parts.features[METHOD].places, False),
    "models": (lambda stored: stored.models[0].group, True),
}


@pytest.mark.parametrize("role", HARMS)
def test_damage_to_parts_is_found_and_repaired(made, store, role):
    group_of, splits = HARMS[role]
    group = group_of(Snapshot.open(store).manifest)
    flip_chunk(store, group, "id" if role == "models" else "*")
    with pytest.raises(DamagedIndexError, match=group):
        distsub.info(store, verify=True)
    summary = distsub.index(made / "source", store, repair=True, **HERE)
    assert (summary["repaired"], summary["split"] > 0) == ([group], splits)
    distsub.info(store, verify=True)
    assert_same(stored(store), stored(made / "index"))


def test_workers_write_parts_to_s3(made, s3):
    with distsub.Cluster(workers=1, progress=False) as cluster:
        distsub.index(made / "source", s3, basis=made / "index", parts=True, cluster=cluster)
    assert_same(stored(s3), stored(made / "index"))
    [answer] = distsub.query(s3, ids="parts/wedge.stl", k=1, include="plates")
    assert "part" in answer["matches"][0]


def test_an_index_may_have_no_part_at_all_or_no_model(made, tmp_path):
    source = shutil.copytree(made / "source/parts", tmp_path / "source", ignore=shutil.ignore_patterns("pair*"))
    assert distsub.index(source, tmp_path / "index", basis=made / "index", parts=True, **HERE)["parts"] == 0
    [answer] = distsub.query(tmp_path / "index", made / "source/plates/one.stl", k=1)
    assert "part" not in answer["matches"][0]
    assert distsub.duplicates(tmp_path / "index", **HERE)["contained"] == []
    for path in source.iterdir():
        path.unlink()
    assert distsub.index(source, tmp_path / "index", confirm_removals=True, **HERE)["parts"] == 0


def test_people_have_no_parts(tmp_path):
    with pytest.raises(DistsubError, match="--parts is for shapes"):
        distsub.index(tmp_path, tmp_path / "index", kind="face", parts=True)
