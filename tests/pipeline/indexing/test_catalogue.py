"""The catalogue in parts, against plain dictionaries of the same files."""

import hashlib
import json
import os
import shutil

import numpy as np
import pytest

import distsub
from distsub.errors import DamagedIndexError
from distsub.pipeline.indexing import changes
from distsub.store import table
from distsub.store.groups import Group
from distsub.store.versions import Snapshot
from tests.helpers import features
from tests.store.harm import flip_chunk
from tests.store.test_released import unpacked

PART_ROWS = 8


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(table, "PART_ROWS", PART_ROWS)
    monkeypatch.setattr(changes, "PART_ROWS", PART_ROWS)


@pytest.fixture
def contents(gallery):
    return [path.read_bytes() for path in sorted(gallery.rglob("*.ply"))[::16]]


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


@pytest.fixture
def source(contents, tmp_path, cluster):
    for number in range(40):
        put(tmp_path / f"source/{number:02}.ply", contents[number % len(contents)])
    distsub.index(tmp_path / "source", tmp_path / "index", methods=["direct"], cluster=cluster)
    return tmp_path / "source"


def digests(source):
    return {
        str(path.relative_to(source)): hashlib.sha256(path.read_bytes()).hexdigest() for path in source.rglob("*.ply")
    }


def parts_of(index):
    return [part.group for part in Snapshot.open(index).manifest.models]


@pytest.mark.slow
def test_any_run_of_nights_leaves_the_catalogue_of_the_files(source, contents, tmp_path, cluster):
    rng = np.random.default_rng(0)
    row_of = dict(zip(sorted(digests(source).items()), features(tmp_path / "index", "direct"), strict=True))
    row_of = {digest: row for (_, digest), row in row_of.items()}
    for night in range(10):
        before = digests(source)
        for name in rng.choice(sorted(before), min([1, 25, 0][night % 3], len(before) - 1), replace=False):
            (source / name).unlink()
        for _ in range([0, 3, 30][night % 3]):  # these names sort around the slash
            name = "".join(rng.choice(["1", "3", "é", "1-", "1/", "10"], 3)) + "x.ply"
            put(source / name, contents[rng.integers(len(contents))])
        after = digests(source)
        result = distsub.index(source, tmp_path / "index", confirm_removals=True, cluster=cluster)
        changed = sum(before[name] != after[name] for name in before.keys() & after.keys())
        wanted = len(after.keys() - before.keys()), changed, len(before.keys() - after.keys())
        assert (result["added"], result["changed"], result["removed"]) == wanted
        models = Snapshot.open(tmp_path / "index").models
        assert [(entry.id, entry.sha256) for entry in models] == sorted(after.items())
        assert [models.position(name) for name in ("", *sorted(after), "~")] == [None, *range(len(after)), None]
        assert max(part.rows for part in models.parts) <= PART_ROWS
        assert np.array_equal(features(tmp_path / "index", "direct"), [row_of[after[name]] for name in sorted(after)])


def test_a_small_change_rewrites_a_small_part(source, contents, tmp_path, cluster):
    before = parts_of(tmp_path / "index")
    distsub.index(source, tmp_path / "index", cluster=cluster)
    assert parts_of(tmp_path / "index") == before
    put(source / "20.ply", contents[0])
    distsub.index(source, tmp_path / "index", cluster=cluster)
    assert [old == new for old, new in zip(before, parts_of(tmp_path / "index"), strict=True)] == [1, 1, 0, 1, 1]


def test_a_query_reads_the_ids_of_its_own_parts_alone(source, tmp_path, monkeypatch):
    read, columns = Group.read, []

    def noted(group, key, *rows):
        if "-models-" in group.name:
            columns.append((group.name, key))
        return read(group, key, *rows)

    monkeypatch.setattr(Group, "read", noted)
    [answer] = distsub.query(tmp_path / "index", ids="39.ply", k=1)
    assert answer["matches"][0]["id"] == "03.ply"
    first, *_, last = parts_of(tmp_path / "index")
    assert columns == [(last, "id"), (first, "id")]


def test_a_damaged_part_is_repaired_alone(source, tmp_path, cluster):
    before = parts_of(tmp_path / "index")
    flip_chunk(tmp_path / "index", before[3], "stamp")
    with pytest.raises(DamagedIndexError, match=before[3]):
        distsub.index(source, tmp_path / "index", cluster=cluster)
    assert distsub.index(source, tmp_path / "index", repair=True, cluster=cluster)["described"] == 0
    assert set(before) - set(parts_of(tmp_path / "index")) == {before[3]}
    distsub.prune(tmp_path / "index", grace_hours=0)
    assert not (tmp_path / "index/data" / before[3]).exists()
    assert distsub.info(tmp_path / "index", verify=True)["models"] == 40


@pytest.mark.slow
def test_a_catalogue_of_format_1_is_cut_into_parts_by_the_next_run(tmp_path, cluster):
    folder = unpacked("0.1.0", tmp_path) / "shape"
    ids = distsub.Index(folder / "index").ids
    for number in range(2 * PART_ROWS):
        os.link(folder / "source" / ids[0], folder / f"source/{number}{ids[0][-4:]}")
    version = distsub.index(folder / "source", folder / "index", cluster=cluster)["version"]
    formats = [json.loads(path.read_text())["format"] for path in sorted((folder / "index/versions").iterdir())]
    assert formats[-2:] == [1, 3]
    assert set(distsub.Index(folder / "index").ids) > set(ids)
    assert distsub.Index(folder / "index", at=version - 1).ids == ids
    shutil.rmtree(folder / "source")
    assert distsub.info(folder / "index", verify=True)["models"] == len(ids) + 2 * PART_ROWS
