import csv
import os
import stat
from dataclasses import replace

import numpy as np
import pytest
import xarray
from scipy.spatial.distance import cdist
from scipy.stats import binomtest

import distsub
from distsub.pipeline.pairs import approximate, probing, recall, sorting
from distsub.pipeline.pairs.approximate import CellSearch
from distsub.pipeline.pairs.recall import Recall
from distsub.pipeline.pairs.scratch import Scratch
from distsub.pipeline.pairs.tiles import ModelSet, Tiling
from distsub.pipeline.search import pairs
from distsub.results.distances import present_written
from distsub.store.storage import Storage
from tests.helpers import Meddling, share_found, snapshot_of

COUNT = 1500


@pytest.fixture(scope="module")
def vectors():
    return np.random.default_rng(0).normal(size=(COUNT, 6)).astype(np.float32)


@pytest.fixture(scope="module")
def store(gallery, vectors, tmp_path_factory):
    """Links to one file, which only their given vectors tell apart. Folder `a` has the first thousand."""
    folder = tmp_path_factory.mktemp("recall")
    ids = [f"{'a' if number < 1000 else 'b'}/{number:04}.ply" for number in range(COUNT)]
    for name in ids:
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        os.link(min(gallery.rglob("*.ply")), folder / "source" / name)
    np.savez(folder / "mine.npz", ids=ids, vectors=vectors)
    distsub.index(folder / "source", folder / "index", methods=["direct"], vectors={"mine": folder / "mine.npz"})
    return folder / "index"


@pytest.fixture(scope="module")
def whole(vectors):
    distances = cdist(vectors, vectors, "cosine")
    np.fill_diagonal(distances, np.inf)
    return distances


def search(store, out, **options):
    return distsub.distances(store, out, **{"method": "mine", "top_k": 10, "recall": 0.97, "workers": 0} | options)


def opened(path):
    return xarray.open_zarr(path, consolidated=False).load()


def check(path, written, whole, asked):
    found = opened(path)
    neighbours = found["neighbours"].values
    np.testing.assert_allclose(found["distances"], np.take_along_axis(whole, neighbours, 1), atol=1e-6)
    assert (np.diff(np.sort(neighbours)) > 0).all()
    assert (np.diff(found["scores" if "scores" in found else "distances"]) >= 0).all()
    assert asked <= written["recall"]["at_least"] <= written["recall"]["measured"]
    assert found.attrs["distsub"]["recall"] == written["recall"]
    assert {path.name for path in path.iterdir()} == {"zarr.json", *found.variables}
    return neighbours


@pytest.mark.parametrize(("asked", "k"), [(0.8, 10), (0.99, 10), (0.97, 1), (0.97, 150)])
def test_the_recall_is_met_with_a_part_of_the_pairs(store, whole, tmp_path, cells_always, asked, k):
    written = search(store, tmp_path / "a.zarr", recall=asked, top_k=k)
    achieved = share_found(check(tmp_path / "a.zarr", written, whole, asked), np.argsort(whole)[:, :k])
    assert asked <= achieved < 1
    assert achieved == pytest.approx(written["recall"]["measured"], abs=0.03)
    assert written["recall"]["pairs"] < 0.4
    assert f"sample of {written['recall']['sample']} queries" in present_written(written).output[1]


def test_labels_and_queries_of_which_some_are_targets(store, whole, tmp_path, cells_always):
    (tmp_path / "asked.csv").write_text("".join(f"{number:04},x\n" for number in range(1299, 799, -1)))
    written = search(store, tmp_path / "a.zarr", labels="a/*", queries=tmp_path / "asked.csv")
    part = whole[1299:799:-1, :1000]
    assert 0.97 <= share_found(check(tmp_path / "a.zarr", written, part, 0.97), np.argsort(part)[:, :10]) < 1


def test_a_csv_holds_the_same_lists_and_nothing_is_left_beside_it(store, tmp_path, cells_always):
    search(store, tmp_path / "a.zarr")
    search(store, tmp_path / "a.csv")
    found = opened(tmp_path / "a.zarr")
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [row["query"] for row in rows] == found["query"].values.repeat(10).tolist()
    assert [row["id"] for row in rows] == found["target"].values[found["neighbours"]].ravel().tolist()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.zarr"]


@pytest.mark.slow
def test_reranked_lists_have_the_recall_against_exact_reranking(store, whole, tmp_path, cells_always):
    search(store, tmp_path / "exact.zarr", recall=None, rerank=True)
    true = opened(tmp_path / "exact.zarr")["neighbours"].values
    assert share_found(np.argsort(whole)[:, :10], true) < 0.95
    written = search(store, tmp_path / "a.zarr", rerank=True)
    assert written["recall"]["sample"]
    assert share_found(check(tmp_path / "a.zarr", written, whole, 0.97), true) >= 0.97


def test_a_search_that_falls_short_is_widened(store, whole, tmp_path, cells_always, monkeypatch):
    monkeypatch.setattr(approximate, "least_reach", lambda *_: 0.0)
    stages = []
    cluster = distsub.Cluster(workers=0, watcher=Meddling(stages.append))
    written = search(store, tmp_path / "a.zarr", workers=None, cluster=cluster)
    assert stages.count("match") == 2
    assert share_found(check(tmp_path / "a.zarr", written, whole, 0.97), np.argsort(whole)[:, :10]) >= 0.97


def test_merged_runs_and_small_buffers_change_nothing(store, tmp_path, cells_always, monkeypatch):
    search(store, tmp_path / "a.zarr")
    monkeypatch.setattr(sorting, "_MOST_RUNS", 2)
    monkeypatch.setattr(sorting, "_NOTED_CELLS", 2)
    monkeypatch.setattr(probing, "_TARGET_BYTES", 2000)
    monkeypatch.setattr(probing, "_ENTRIES_AT_ONCE", 3000)
    monkeypatch.setattr(probing, "tile_size", lambda _: 16)
    search(store, tmp_path / "b.zarr")
    assert opened(tmp_path / "a.zarr").identical(opened(tmp_path / "b.zarr"))


@pytest.mark.parametrize("name", ["a.zarr", "a.csv"])
def test_a_stopped_run_is_resumed_by_block_on_other_workers(store, tmp_path, cells_always, monkeypatch, name):
    write, blocks = probing.Prober._write_entries, []

    def stop_at_the_third(prober, scratch, span):
        blocks.append(span.start)
        if len(blocks) == 3:
            raise KeyboardInterrupt
        return write(prober, scratch, span)

    search(store, tmp_path / "whole" / name)
    monkeypatch.setattr(probing.Prober, "_write_entries", stop_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        search(store, tmp_path / "resumed" / name)
    assert not (tmp_path / "resumed" / name.replace(".zarr", ".zarr/zarr.json")).exists()
    monkeypatch.setattr(sorting, "_records", None)
    monkeypatch.setattr(recall.Sample, "nearest", None)
    search(store, tmp_path / "resumed" / name, workers=3)
    assert sorted(blocks) == [0, 375, 750, 750, 1125]
    results = (sorted(snapshot_of(tmp_path / each).values()) for each in ("whole", "resumed"))
    assert next(results) == next(results)


def test_the_work_of_another_job_is_not_taken_up(store, whole, tmp_path, cells_always):
    def stop(name):
        if name == "merge":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(store, tmp_path / "a.zarr", workers=None, cluster=distsub.Cluster(workers=0, watcher=Meddling(stop)))
    written = search(store, tmp_path / "a.zarr", labels="b/*")
    part = whole[1000:, 1000:]
    assert share_found(check(tmp_path / "a.zarr", written, part, 0.97), np.argsort(part)[:, :10]) >= 0.97


def test_scratch_files_are_as_private_as_the_gallery(store, tmp_path, cells_always, monkeypatch):
    monkeypatch.setattr(type(distsub.Index(store).gallery.kind), "private", True)
    modes = []
    watcher = Meddling(lambda _: modes.append(stat.S_IMODE((tmp_path / "a.csv.unfinished").stat().st_mode)))
    search(store, tmp_path / "a.csv", workers=None, cluster=distsub.Cluster(workers=0, watcher=watcher))
    assert set(modes) == {0o700}


@pytest.mark.slow
def test_dask_workers_give_the_same_lists_on_s3(store, s3, tmp_path, cells_always, monkeypatch):
    search(store, tmp_path / "a.zarr")
    monkeypatch.setattr("distsub.runtime.cluster.START_SECONDS", -1)
    monkeypatch.setattr("distsub.runtime.cluster.USE_SECONDS", -1)
    search(store, f"{s3}/a.zarr", workers=1)
    there = Storage.at(f"{s3}/a.zarr")
    assert sorted(map(there.get, there.sizes())) == sorted(snapshot_of(tmp_path / "a.zarr").values())


@pytest.mark.parametrize("name", ["equivariant", "ica:dimension=12", "direct"])
def test_each_matcher_returns_its_exact_distances_and_copies_cost_nothing(index, tmp_path, cells_always, name):
    indexed = distsub.Index(index).gallery.method(name)
    features = indexed.models.read()
    which = np.random.default_rng(0).permutation(np.append(np.arange(96), np.full(3000, 40)))
    whole = indexed.matcher.against(features)(features)[np.ix_(which, which)]
    np.fill_diagonal(whole, np.inf)
    tiling = Tiling(indexed.matcher, ModelSet.of(indexed.models.rows[which]))
    found = CellSearch(tiling, 3, 0.9, distsub.Cluster(workers=0)).lists(Scratch(Storage.at(tmp_path), "work"))
    lists = found.whole()
    assert np.array_equal(lists.distances, np.take_along_axis(whole, lists.indices, 1))
    true = np.argsort(whole, kind="stable")[:, :3]
    assert np.array_equal(lists.indices[which == 40], true[which == 40])
    assert share_found(lists.indices[which != 40], true[which != 40]) >= 0.9
    assert found.measured["pairs"] < 1e-3


def test_cells_are_used_only_where_they_help(index):
    indexed = distsub.Index(index).gallery.method()

    def is_worthwhile(count, k=10, recall=0.99, queries=None):
        places = np.column_stack([np.zeros(count, np.int32), np.arange(count, dtype=np.int32)])
        models = ModelSet.of(replace(indexed.models.rows, places=places))
        tiling = Tiling(indexed.matcher, models[:queries], models if queries else None)
        return CellSearch(tiling, k, recall, distsub.Cluster(workers=0)).is_worthwhile

    assert is_worthwhile(20_000)
    assert not is_worthwhile(2000)
    assert not is_worthwhile(20_000, k=1000)
    assert not is_worthwhile(20_000, recall=0.9999)
    assert not is_worthwhile(20_000, recall=1)
    assert not is_worthwhile(200_000, queries=600)


def test_a_small_gallery_is_searched_exactly_and_says_so(index, tmp_path):
    assert "recall" not in distsub.distances(index, tmp_path / "exact.csv", top_k=5)
    written = distsub.distances(index, tmp_path / "a.csv", top_k=5, recall=0.5)
    assert written["recall"] == {"measured": 1, "at_least": 1, "sample": 0, "pairs": 1}
    assert "exact" in present_written(written).output[1]
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "exact.csv").read_text()


@pytest.mark.parametrize(("top_k", "asked"), [(None, 0.99), (5, 99), (5, 0), (5, np.nan)])
def test_a_recall_that_means_nothing_is_refused(index, tmp_path, top_k, asked):
    with pytest.raises(distsub.DistsubError, match="--recall is"):
        distsub.distances(index, tmp_path / "a.zarr", top_k=top_k, recall=asked)


def test_a_long_exact_search_is_announced_before_it_starts(index, tmp_path, monkeypatch, capsys):
    heard = []
    cluster = distsub.Cluster(workers=0, watcher=Meddling(lambda _: heard.append(capsys.readouterr().err)))
    for seconds in (pairs._LONG_SECONDS, 1500, 36_000):
        monkeypatch.setattr(Tiling, "seconds", seconds)
        distsub.distances(index, tmp_path / "a.zarr", top_k=5, cluster=cluster)
    assert heard == [
        "",
        "exact search will take about 25 minutes on one core; --recall 0.99 is much quicker\n",
        "exact search will take about 10.0 hours on one core; --recall 0.99 is much quicker\n",
    ]


def test_the_margin_is_wilsons_when_queries_lose_all_or_nothing():
    for lost in (0, 5, 50):
        theirs = binomtest(500 - lost, 500).proportion_ci(method="wilson").low
        assert Recall.of((np.arange(500) >= lost).astype(float)).at_least == pytest.approx(theirs, abs=1e-4)
    assert Recall.of(np.append(np.ones(499), 0.9)).at_least == Recall.of(np.ones(500)).at_least


def test_the_reach_that_a_sample_chooses_rarely_falls_short():
    rng = np.random.default_rng(0)
    needed = rng.exponential(size=(50_000, 1)) * rng.random((50_000, 10))
    reaches = [recall.least_reach(needed[rng.choice(50_000, 500)], 0.99) for _ in range(100)]
    achieved = np.searchsorted(np.sort(needed, None), reaches, "right") / needed.size
    assert (achieved < 0.99).mean() <= 0.05
    assert np.median(achieved) < 0.998
