import csv
import shutil
from collections import Counter

import pytest
import trimesh

import distsub
from distsub.pipeline.organising import relatives
from tests.helpers import moved, snapshot_of

pytestmark = pytest.mark.slow


def rows_of(path):
    with path.open(newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def sides_of(path):
    return {name: row["split"] for name, row in rows_of(path).items()}


@pytest.fixture(scope="module")
def grown(gallery, index, tmp_path_factory):
    """The gallery's index with five kinds of relative planted in other folders, and each one's original."""
    folder = tmp_path_factory.mktemp("grown")
    source = shutil.copytree(gallery, folder / "models")
    (source / "more").mkdir()
    originals = [path.relative_to(source).as_posix() for path in sorted(source.glob("*/*.ply"))[::9]]
    meshes = [trimesh.load(source / name, process=False) for name in originals]
    shutil.copy(source / originals[0], source / "more/identical.ply")
    moved(meshes[1]).export(source / "more/turned.stl")
    moved(meshes[2], scale=3, mirror=True).export(source / "more/large.stl")
    meshes[3].apply_scale([1.004, 1, 1]).export(source / "more/near.stl")
    variant = f"{originals[4]}.variant-00001.ply"
    meshes[4].apply_scale([2, 1, 1]).export(source / variant)
    store = shutil.copytree(index, folder / "index")
    distsub.index(source, store)
    planted = ["more/identical.ply", "more/turned.stl", "more/large.stl", "more/near.stl", variant]
    return store, dict(zip(planted, originals, strict=False))


def test_a_split_is_stratified_and_seeded_and_its_sides_are_labels(index, tmp_path):
    out = tmp_path / "split.csv"
    result = distsub.split(index, out, shares=[50, 25, 25], report=tmp_path / "split.html")
    rows = rows_of(out)
    assert list(rows) == distsub.Index(index).ids
    assert all(name.startswith(f"{row['class']}/") for name, row in rows.items())
    counts = Counter((row["class"], row["split"]) for row in rows.values())
    assert {(side, count) for (_, side), count in counts.items()} == {("train", 6), ("validation", 3), ("test", 3)}
    assert [row["models"] for row in result["classes"]] == [[6, 3, 3]] * 8
    assert "validation" in (tmp_path / "split.html").read_text()

    for seed in (0, 1):
        distsub.split(index, tmp_path / "again.csv", shares="2,1,1", seed=seed)
        assert (rows_of(tmp_path / "again.csv") == rows) == (seed == 0)

    scores = distsub.evaluate(index, methods=["direct"], labels=f"{out}:train", queries=f"{out}:test")
    assert (scores["models"], scores["results"][0]["queries"]) == (48, 24)
    distsub.split(index, tmp_path / "inner.csv", labels=f"{out}:train")
    assert rows_of(tmp_path / "inner.csv").keys() == {name for name, row in rows.items() if row["split"] == "train"}


@pytest.mark.parametrize("small_set", [8, 1], ids=["by-fields", "by-files"])
def test_relatives_are_kept_together(small_set, grown, tmp_path, monkeypatch):
    monkeypatch.setattr(relatives, "_SMALL_SET", small_set)
    store, planted = grown
    before = snapshot_of(store.parent / "models")
    result = distsub.split(store, tmp_path / "split.csv", shares=[1] * 10)
    sides = sides_of(tmp_path / "split.csv")
    assert all(sorted(pair) in result["groups"] for pair in planted.items())
    assert small_set > 1 or len(result["groups"]) == len(planted)  # the fields alone may join a few more
    assert all(sides[copy] == sides[original] for copy, original in planted.items())
    assert snapshot_of(store.parent / "models") == before


def test_keep_one_lists_one_model_of_each_group_of_copies(grown, tmp_path):
    store, planted = grown
    pairs = [set(pair) for pair in planted.items()]
    for options, groups in (({}, 2), ({"mirrored": True, "rescaled": True}, 3)):
        left_out = set(distsub.split(store, tmp_path / "split.csv", keep_one=True, **options)["left_out"])
        assert [len(pair & left_out) for pair in pairs] == [1] * groups + [0] * (5 - groups)
        assert sides_of(tmp_path / "split.csv").keys() == set(distsub.Index(store).ids) - left_out


def test_a_grown_gallery_keeps_its_earlier_sides_unless_they_leak(index, grown, tmp_path):
    store, planted = grown
    out = tmp_path / "split.csv"
    distsub.split(index, out)
    earlier = sides_of(out)
    result = distsub.split(store, out, extend=out, seed=5)
    assert sides_of(out) == earlier | {copy: earlier[original] for copy, original in planted.items()}
    assert (result["kept"], result["moved"]) == (96, [])

    original = planted["more/turned.stl"]
    out.write_text(f"id,split\n{original},test\nmore/turned.stl,train\ngone.stl,test\n")
    assert distsub.split(store, out, extend=out)["moved"] == [original]
    assert sides_of(out)[original] == "train"

    out.write_text("id,split\nmore/turned.stl,test\n")
    assert original in distsub.split(store, out, extend=out, keep_one=True)["left_out"]


def test_what_cannot_be_done_is_refused_and_nothing_is_written(index, tmp_path):
    out = tmp_path / "split.csv"
    distsub.split(index, out)
    before = out.read_bytes()
    for options, cause in (
        ({"labels": f"{out}:train"}, "which it would replace"),
        ({"extend": out, "shares": "1,1"}, "has the side 'validation', but --shares names only train, test"),
        ({"extend": tmp_path / "none.csv"}, "none.csv: No such file"),
        ({"mirrored": True}, "need --keep-one"),
    ):
        with pytest.raises(distsub.DistsubError, match=cause):
            distsub.split(index, out, **options)
    assert out.read_bytes() == before
