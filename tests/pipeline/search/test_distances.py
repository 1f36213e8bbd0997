import csv
import shutil
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import xarray

import distsub
from distsub.labels.classes import read_labels
from distsub.matching.neighbours import Neighbours
from distsub.pipeline.pairs import dense, nearest, tiles
from distsub.store.rows import Rows


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "_MOST_ROWS", 32)
    monkeypatch.setattr(tiles, "_STRIP", 20)


@pytest.fixture(scope="module")
def whole(index):
    indexed = distsub.Index(index).gallery.method()
    return indexed.matcher.against(indexed.models.read())(indexed.models.read())


def opened(path):
    return xarray.open_zarr(path, consolidated=False)


def test_every_output_holds_the_same_distances(index, whole, tmp_path):
    ids = distsub.Index(index).ids
    distsub.distances(index, tmp_path / "a.zarr")
    assert np.array_equal(opened(tmp_path / "a.zarr")["distances"], whole)
    assert opened(tmp_path / "a.zarr")["target"].values.tolist() == ids

    labels = tmp_path / "labels.csv"
    labels.write_text("".join(f"{ids[at]},class {at % 3}\n" for at in range(90, 0, -1)))
    distsub.distances(index, tmp_path / "a.matrix", labels=labels)
    rows = read_labels(tmp_path / "a.cla", ids).models
    assert np.array_equal(np.fromfile(tmp_path / "a.matrix", "<f4").reshape(90, 90), whole[np.ix_(rows, rows)])

    nearest = np.argsort(whole + np.diag(np.full(96, np.inf)), 1, kind="stable")[:, :5]
    distsub.distances(index, tmp_path / "a.zarr", top_k=5)
    assert np.array_equal(opened(tmp_path / "a.zarr")["neighbours"], nearest)
    distsub.distances(index, tmp_path / "a.csv", top_k=5, queries=labels)
    listed = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [row["id"] for row in listed[:5]] == [ids[at] for at in nearest[90]]
    [answer] = distsub.query(index, ids=ids[7], k=5)
    found = [(match["id"], match["distance"]) for match in answer["matches"]]
    assert found == [(ids[at], whole[7, at]) for at in nearest[7]]


@pytest.mark.parametrize("name", ["a.zarr", "a.matrix"])
def test_a_stopped_run_is_resumed_by_tile(index, whole, tmp_path, monkeypatch, name):
    write, calls = dense._write_tile, []

    def fail_once(*arguments):
        calls.append(arguments)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return write(*arguments)

    monkeypatch.setattr(dense, "_write_tile", fail_once)
    with pytest.raises(KeyboardInterrupt):
        distsub.distances(index, tmp_path / name, workers=0)
    assert not (tmp_path / name / "zarr.json" if name == "a.zarr" else tmp_path / name).exists()
    distsub.distances(index, tmp_path / name, workers=0)
    assert len(calls) == 6 + 1
    found = opened(tmp_path / name)["distances"].values if name == "a.zarr" else np.fromfile(tmp_path / name, "<f4")
    assert np.array_equal(found.ravel(), whole.ravel())


def test_nothing_of_the_users_is_overwritten(index, tmp_path):
    (tmp_path / "notes.zarr").mkdir()
    (tmp_path / "notes.zarr/mine.txt").write_text("mine")
    (tmp_path / "test.cla").write_text("mine")
    for name in ("notes.zarr", "test.matrix"):
        with pytest.raises(distsub.DistsubError, match="choose another name"):
            distsub.distances(index, tmp_path / name)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"] * 2


@pytest.mark.parametrize("name", ["a.zarr", "a.matrix"])
def test_a_matrix_that_cannot_fit_is_refused_at_the_start(index, tmp_path, monkeypatch, name):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(distsub.DistsubError, match=r"needs .* GB .* --top-k"):
        distsub.distances(index, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_million_models_are_planned_lazily_and_a_slice_runs(index, monkeypatch):
    monkeypatch.setattr(tiles, "_MOST_ROWS", 1024)
    indexed = distsub.Index(index).gallery.method()
    stored = indexed.models.rows
    million = tiles.ModelSet(
        Rows(stored.storage, stored.segments, np.resize(stored.places, (10**6, 2))), np.arange(10**6)
    )
    tiling, made, lists = tiles.Tiling(indexed.matcher, million), [], Neighbours.empty(10**6, 3)
    assert len(tiling) == 977 * 978 // 2
    assert [tiling.widened_for(workers).tile_size for workers in (2, 100, 1000)] == [1024, 8192, 8192]
    with distsub.Cluster(workers=2) as cluster:
        work = cluster.map(
            lambda tile: nearest._tile_lists(indexed.matcher, 3, False, tile),
            (made.append(0) or tile for tile in tiling),
            tiling.seconds,
            len(tiling),
        )
        for _, found in islice(work, 8):
            lists.merge(*found[0])
        work.close()
    assert len(made) <= 8 + 6
    assert lists.indices[0].tolist() == [96, 192, 288]


def test_a_file_finds_itself_and_reranking_keeps_its_class_first(index, gallery):
    path = min(gallery.rglob("*.ply"))
    for method in ("equivariant", "ica:dimension=12", "direct"):
        [answer] = distsub.query(index, path, method=method, k=200)
        assert len(answer["matches"]) == 96
        assert answer["matches"][0]["id"] == path.relative_to(gallery).as_posix()
        assert answer["matches"][0]["distance"] == pytest.approx(0, abs=1e-6)
    [answer] = distsub.Index(index).query(path, rerank=True, k=4)
    assert all(match["id"].startswith(path.parent.name) for match in answer["matches"])


def test_reranked_lists_are_those_of_reranked_queries(index, whole, tmp_path):
    ids = distsub.Index(index).ids
    answers = distsub.query(index, ids=ids, k=15, rerank=True)
    distsub.distances(index, tmp_path / "a.zarr", top_k=15, rerank=True)
    found = opened(tmp_path / "a.zarr").load()
    for name, key in (("distances", "distance"), ("scores", "score")):
        assert found[name].values.tolist() == [[match[key] for match in answer["matches"]] for answer in answers]
    assert np.array_equal(np.take_along_axis(whole, found["neighbours"].values, 1), found["distances"])
    assert (np.diff(found["distances"]) < 0).any()

    distsub.distances(index, tmp_path / "a.csv", top_k=15, rerank=True, queries="vase-*")
    listed = [row["id"] for row in csv.DictReader((tmp_path / "a.csv").read_text().splitlines())]
    assert listed == [match["id"] for answer in answers if "vase" in answer["query"] for match in answer["matches"]]
    distsub.distances(index, tmp_path / "a.zarr", top_k=15)
    assert "scores" not in opened(tmp_path / "a.zarr")
