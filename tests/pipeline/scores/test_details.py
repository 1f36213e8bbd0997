"""Scores by query and by class, their intervals and tests, and rankings without copies."""

import csv
import shutil
from collections import Counter

import numpy as np
import pytest
import trimesh
from scipy import stats
from sklearn.metrics import average_precision_score

import distsub
from tests.helpers import Meddling, features, moved, run
from tests.oracles import retrieval

METHODS = ["equivariant", "direct"]


def sheet(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_each_querys_scores_are_scikit_learns_and_the_oracles(index, tmp_path):
    result = distsub.evaluate(index, methods=METHODS, precision_at=[20, 5, 500], per="query", csv=tmp_path / "q.csv")
    ids = distsub.Index(index).ids
    classes = np.array([name.partition("/")[0] for name in ids])
    distances = distsub.feature_distances(index, features(index))
    for query, row in enumerate(result["results"][0]["per_query"]):
        others = np.arange(96) != query
        hits = retrieval.ranked_hits(distances[query], classes, query)
        assert (row["id"], row["label"]) == (ids[query], classes[query])
        wanted = average_precision_score(classes[others] == classes[query], -distances[query, others])
        assert row["map"] == pytest.approx(100 * wanted, abs=1e-3)
        wanted = {str(depth): 100 * retrieval.precision_at(hits, depth) for depth in (5, 20, 500)}
        assert row["precision_at"] == pytest.approx(wanted, abs=1e-3)

    rows = sheet(tmp_path / "q.csv")
    [test] = result["paired_tests"]
    for score in ("dcg", "map", "p@5"):
        first, second = ([float(row[score]) for row in rows if row["method"] == method] for method in METHODS)
        assert test["p"][score] == pytest.approx(stats.ttest_rel(first, second).pvalue, rel=5e-3)
        low, high = result["results"][1]["intervals"][score]
        assert high - low == pytest.approx(2 * 1.96 * stats.sem(second), rel=0.03)


def test_classes_the_curve_and_the_means_as_csv(index, tmp_path):
    [scores] = distsub.evaluate(index, methods=["direct"], per="class", csv=tmp_path / "class.csv")["results"]
    by_class = sheet(tmp_path / "class.csv")
    assert [(row["class"], int(row["queries"])) for row in by_class] == [
        (row["label"], 12) for row in scores["per_class"]
    ]
    assert np.mean([float(row["map"]) for row in by_class]) == pytest.approx(scores["class_mean"]["map"], abs=1e-3)
    assert scores["class_mean"]["intervals"]["map"][0] < scores["intervals"]["map"][0] < scores["map"]

    distsub.evaluate(index, methods=["direct"], per="recall", csv=tmp_path / "curve.csv")
    curve = [(float(row["recall"]), float(row["precision"])) for row in sheet(tmp_path / "curve.csv")]
    assert curve == list(zip(range(5, 105, 5), scores["precision_recall"]["precision"], strict=True))
    distsub.evaluate(index, methods=["direct"], csv=tmp_path / "means.csv")
    [means] = sheet(tmp_path / "means.csv")
    assert [float(means[key]) for key in ("ft_low", "ft_high", "ft")] == [*scores["intervals"]["ft"], scores["ft"]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"per": "folder"}, "--per is one of"),
        ({"precision_at": [0]}, "at least 1"),
        ({"enrol": 1, "per": "query"}, "retrieval"),
    ],
)
def test_bad_options_are_refused(index, options, cause):
    with pytest.raises(distsub.DistsubError, match=cause):
        distsub.evaluate(index, **options)


@pytest.mark.slow
def test_a_querys_copies_are_neither_hits_nor_misses(repository, index, tmp_path):
    first = min(repository.rglob("*.ply"))
    shutil.copy(first, repository / "vase-000/misfiled.ply")
    moved(trimesh.load(first), scale=2, mirror=True).export(first.with_name("mirrored.stl"))
    distsub.index(repository, tmp_path / "index", basis=index, methods=["equivariant"])
    [clean] = distsub.evaluate(index, methods=["equivariant"], per="query")["results"]
    run("evaluate", tmp_path / "index", "--without-copies", "--per", "query", "--csv", tmp_path / "without.csv")
    [plain] = distsub.evaluate(tmp_path / "index", per="query")["results"]
    assert float(sheet(tmp_path / "without.csv")[0]["map"]) == clean["per_query"][0]["map"]
    assert plain["per_query"][0]["map"] != clean["per_query"][0]["map"]


def test_a_sample_is_stratified_and_scored_against_all_targets(index):
    options = {"methods": ["equivariant"], "per": "query", "rerank": True}
    whole, sampled = (distsub.evaluate(index, sample=size, **options) for size in (None, 20))
    assert sampled["models"] == 96
    for every, some in zip(whole["results"], sampled["results"], strict=True):
        assert some["queries"] == 20
        assert all(row in every["per_query"] for row in some["per_query"])
        assert set(Counter(row["label"] for row in some["per_query"]).values()) == {2, 3}
        low, high = some["intervals"]["dcg"]
        assert low < every["dcg"] < high
    assert distsub.evaluate(index, sample=1000, **options) == whole
    with pytest.raises(distsub.DistsubError, match="--sample is a number of queries"):
        distsub.evaluate(index, sample=0)


def test_reranking_gives_the_same_from_the_lists_that_an_index_keeps(index, gallery, tmp_path):
    shutil.copytree(index, tmp_path / "index")
    distsub.index(gallery, tmp_path / "index", top_k=12)
    stages = []
    cluster = distsub.Cluster(workers=0, watcher=Meddling(stages.append))
    options = {"methods": ["equivariant"], "rerank": True}
    assert distsub.evaluate(tmp_path / "index", cluster=cluster, **options) == distsub.evaluate(index, **options)
    assert stages == ["score"]
