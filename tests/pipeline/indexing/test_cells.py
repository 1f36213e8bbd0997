"""Cells and lists that an index keeps at a stated recall, against exact distances."""

import shutil

import numpy as np
import pytest
import zarr

import distsub
from distsub.errors import DamagedIndexError, PassingError
from distsub.pipeline.indexing import cells, neighbours
from distsub.pipeline.pairs import probing
from distsub.results.indexing import present_summary
from distsub.results.search import present_answers
from distsub.store.groups import Group
from distsub.store.storage import Storage
from distsub.store.versions import Snapshot
from tests.helpers import Meddling, features, share_found
from tests.store.harm import flip_chunk

pytestmark = pytest.mark.slow
METHOD = "equivariant:dimension=60"
RECALL = 0.95
K = 5


@pytest.fixture(scope="module")
def made(large_gallery, tmp_path_factory, cluster):
    """An index of a thousand models, beside two hundred that it lacks."""
    folder = tmp_path_factory.mktemp("cells")
    shutil.copytree(large_gallery, folder / "source")
    (folder / "spare").mkdir()
    for path in sorted(folder.glob("source/*/*.ply"))[::6]:
        path.rename(folder / "spare" / path.name)
    distsub.index(folder / "source", folder / "index", methods=[METHOD], cluster=cluster)
    return folder


@pytest.fixture
def folder(made, tmp_path, cluster, cells_always, monkeypatch):
    monkeypatch.setattr(cells, "_LEAST_SEGMENT_BYTES", 5000)
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    return tmp_path


def night(folder, cluster, **options):
    return distsub.index(folder / "source", folder / "index", cluster=cluster, **options)


def stored(folder):
    return Snapshot.open(folder / "index").manifest.methods[METHOD]


def all_pairs(folder):
    distances = distsub.feature_distances(folder / "index", features(folder / "index", "equivariant_dimension_60"))
    np.fill_diagonal(distances, np.inf)
    return distances


def recall_of_lists(folder):
    lists = Snapshot.open(folder / "index").group(stored(folder).neighbours)
    whole = all_pairs(folder)
    assert np.array_equal(lists["distances"], np.take_along_axis(whole, lists["indices"], 1))
    return share_found(lists["indices"], np.argsort(whole, kind="stable")[:, :K])


def recall_of_queries(folder, k=K):
    index = distsub.Index(folder / "index")
    whole = all_pairs(folder)
    answers = index.query(ids=index.ids[::3], k=k, recall=RECALL)
    found = np.searchsorted(index.ids, [[match["id"] for match in answer["matches"]] for answer in answers])
    distances = [[match["distance"] for match in answer["matches"]] for answer in answers]
    assert np.array_equal(distances, np.take_along_axis(whole[::3], found, 1))
    assert all(answer["recall"]["at_least"] >= RECALL for answer in answers)
    assert np.mean([answer["recall"]["pairs"] for answer in answers]) < 0.3
    return share_found(found, np.argsort(whole[::3], kind="stable")[:, :k])


def change(folder, number, count=4):
    """Some models come, some go, and one gets other contents."""
    paths = sorted(folder.glob("source/*/*.ply"))
    spare = sorted(folder.glob("spare/*.ply"))[number::13]
    for path in paths[number::251][:count]:
        path.unlink()
    spare.pop().replace(paths[-1 - number])
    for path in spare[:count]:
        path.rename(folder / "source" / path.name[:-11] / path.name)


def test_lists_and_queries_keep_their_recall_from_night_to_night(folder, cluster, monkeypatch):
    monkeypatch.setattr(cells, "_MOST_SEGMENTS_A_CELL", 1.2)
    result = night(folder, cluster, top_k=K, recall=RECALL)
    assert result["measured_recall"][METHOD]["at_least"] >= RECALL
    assert "on a sample of 200 queries" in present_summary(result).output[1]
    assert RECALL <= recall_of_lists(folder) < 1
    assert RECALL <= recall_of_queries(folder) < 1
    assert recall_of_queries(folder, k=40) >= RECALL
    first = stored(folder)
    assert night(folder, cluster)["neighbour_rows"] == 0
    assert stored(folder) == first

    segments = [first.cells.features.segments.keys()]
    for number in range(7):
        change(folder, number)
        result = night(folder, cluster)
        assert 5 <= result["neighbour_rows"] < 100
        assert result["measured_recall"][METHOD]["at_least"] >= RECALL
        segments.append(stored(folder).cells.features.segments.keys())
    assert stored(folder).cells.centres == first.cells.centres
    assert segments[0] < segments[1]
    assert not segments[1] <= segments[-1], "the nights' segments were never merged"
    assert min(recall_of_lists(folder), recall_of_queries(folder)) >= RECALL
    assert not (folder / "index/scratch").exists()
    distsub.prune(folder / "index", grace_hours=0)
    assert distsub.info(folder / "index", verify=True)["recall"] == RECALL


def test_cells_follow_growth_and_lists_that_fall_short_are_found_again(folder, cluster, monkeypatch):
    night(folder, cluster, top_k=K, recall=RECALL)
    centres = [stored(folder).cells.centres]
    with monkeypatch.context() as patch:
        patch.setattr(neighbours, "_MOST_GROWTH", 1.01)
        for path in sorted(folder.glob("spare/*.ply"))[::10]:
            path.rename(folder / "source" / path.name)
        assert night(folder, cluster)["neighbour_rows"] == 1020
    centres.append(stored(folder).cells.centres)
    monkeypatch.setattr(neighbours, "_search_for", lambda *_: None)
    change(folder, 0)
    assert night(folder, cluster)["neighbour_rows"] == 1020
    assert len({*centres, stored(folder).cells.centres}) == 3
    assert recall_of_lists(folder) >= RECALL


def test_exact_search_is_never_answered_from_lists_that_are_not(folder, cluster):
    night(folder, cluster, top_k=K, recall=RECALL)
    true = np.argsort(all_pairs(folder), kind="stable")[:, :K]
    distsub.distances(folder / "index", folder / "exact.zarr", top_k=K, cluster=cluster)
    written = distsub.distances(folder / "index", folder / "kept.zarr", top_k=K, recall=RECALL, cluster=cluster)
    assert written["recall"] == stored(folder).cells.recall
    assert np.array_equal(zarr.open_array(folder / "exact.zarr/neighbours")[:], true)
    index = distsub.Index(folder / "index")
    for options in ({"include": "chair*"}, {"rerank": True}, {"k": 101}, {"recall": 0.9999}):
        [answer] = index.query(ids=index.ids[-1], **{"recall": RECALL} | options)
        assert answer.pop("recall")["pairs"] == 1
        assert [answer] == index.query(ids=index.ids[-1], **options | {"recall": None})
    assert "measured_recall" not in night(folder, cluster, recall=1)
    assert (stored(folder).cells, recall_of_lists(folder)) == (None, 1)


def test_queries_that_are_unlike_the_gallery_search_more_widely(folder, cluster):
    night(folder, cluster, recall=RECALL)
    rng = np.random.default_rng(0)
    heaps = [(rng.normal(size=(12, 3)) * rng.lognormal(size=3), np.arange(12).reshape(4, 3)) for _ in range(100)]
    index = distsub.Index(folder / "index")
    found, true = (index.query(heaps, k=K, recall=each) for each in (RECALL, None))
    hits = [match in ours["matches"] for ours, theirs in zip(found, true, strict=True) for match in theirs["matches"]]
    assert np.mean(hits) >= RECALL
    own = index.query(ids=index.ids[::10], k=K, recall=RECALL)
    usual, wider = (np.mean([answer["recall"]["pairs"] for answer in each]) for each in (own, found))
    assert 3 * usual < wider < 0.5


def test_a_cold_query_reads_only_its_cells_on_s3(folder, cluster, s3, monkeypatch):
    night(folder, cluster, recall=RECALL)
    assert stored(folder).neighbours is None
    distsub.prune(folder / "index", grace_hours=0)
    for key in Storage.at(folder / "index").sizes():
        if "-features-" not in key:
            Storage.at(s3).put(key, (folder / "index" / key).read_bytes())
    read, groups = Group.read, set()
    monkeypatch.setattr(Group, "read", lambda group, *key: groups.add(group.name) or read(group, *key))
    file = min(folder.glob("spare/*.ply"))
    answers = distsub.query(s3, file, k=K, recall=RECALL)
    segments = stored(folder).cells.features.segments
    assert 0 < sum(segments[name] for name in groups & segments.keys()) < 250
    assert answers[0]["matches"] == distsub.query(folder / "index", file, k=K)[0]["matches"]
    assert "% of the pairs" in present_answers(answers).output[-1]


def test_a_stopped_run_is_resumed_with_the_features_that_it_began_with(folder, cluster, monkeypatch):
    def stop(name):
        if name == "merge":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        night(folder, distsub.Cluster(workers=0, watcher=Meddling(stop)), top_k=K, recall=RECALL, refit=True)
    abandoned = shutil.copytree(folder / "index", folder / "abandoned")
    for grace_hours, remains in ((1, True), (0, False)):
        distsub.prune(abandoned, grace_hours=grace_hours)
        assert any((abandoned / "scratch").iterdir()) == remains
    monkeypatch.setattr(probing.Prober, "_write_entries", lambda *_: pytest.fail("matched again"))
    stages = []
    result = night(folder, distsub.Cluster(2, watcher=Meddling(stages.append)), top_k=K, recall=RECALL, refit=True)
    assert result["fitted"] == [METHOD]
    assert not any(stage.startswith(("fit", "project")) for stage in stages)
    assert recall_of_lists(folder) >= RECALL


@pytest.mark.parametrize("stage", ["match", "merge"])
def test_a_run_whose_working_files_a_rival_removed_says_that_it_was_overtaken(folder, cluster, stage):
    def commit_a_rival(name):
        if name == stage:
            night(folder, cluster)

    with pytest.raises(PassingError, match="another run committed"):
        night(folder, distsub.Cluster(workers=0, watcher=Meddling(commit_a_rival)), top_k=K, recall=RECALL)


def test_a_refit_does_not_take_up_the_basis_that_a_stopped_run_kept(folder, cluster):
    def stop(name):
        if name == "cells":
            raise KeyboardInterrupt

    night(folder, cluster, fit_on="*0.ply")
    with pytest.raises(KeyboardInterrupt):
        night(folder, distsub.Cluster(workers=0, watcher=Meddling(stop)), fit_on="*0.ply", recall=RECALL)
    assert night(folder, cluster, recall=RECALL, refit=True)["fitted"] == [METHOD]


def test_damaged_cells_are_repaired_from_the_features(folder, cluster):
    night(folder, cluster, top_k=K, recall=RECALL)
    flip_chunk(folder / "index", min(stored(folder).cells.features.segments))
    with pytest.raises(DamagedIndexError, match="-cell-"):
        distsub.info(folder / "index", verify=True)
    assert night(folder, cluster, repair=True)["described"] == 0
    assert distsub.info(folder / "index", verify=True)["measured_recall"][METHOD]["at_least"] >= RECALL


def test_a_small_gallery_keeps_exact_lists_and_no_cells(gallery, tmp_path):
    result = distsub.index(gallery, tmp_path, methods=["direct"], top_k=3, recall=0.9)
    assert "measured_recall" not in result
    assert Snapshot.open(tmp_path).manifest.methods["direct"].has_exact_lists
    [answer] = distsub.query(tmp_path, min(gallery.rglob("*.ply")), recall=0.9)
    assert answer["recall"] == {"measured": 1, "at_least": 1, "sample": 0, "pairs": 1}
    for verb in (
        lambda: distsub.index(gallery, tmp_path, recall=99),
        lambda: distsub.query(tmp_path, ids="a", recall=0),
    ):
        with pytest.raises(distsub.DistsubError, match="--recall is a share"):
            verb()
