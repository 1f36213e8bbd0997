import shutil

import pytest
import trimesh
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

import distsub
from distsub.pipeline import gallery as galleries

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("method", ["equivariant", "ica:dimension=12", "direct"])
def test_by_every_method_families_are_as_near_to_the_classes_as_those_of_hdbscan(method, index):
    result = distsub.clusters(index, method=method)
    family_of = {name: family["label"] for family in result["families"] for name in family["members"]}
    ids = distsub.Index(index).ids
    assert sorted([*family_of, *result["odd"]]) == ids
    classes = [name.partition("/")[0] for name in ids]
    distances = distsub.feature_distances(
        index, distsub.Index(index).gallery.method(method).models.read(), method=method
    )
    theirs = HDBSCAN(metric="precomputed", copy=True).fit_predict(distances.astype(float))
    ours = [family_of.get(name, name) for name in ids]
    assert adjusted_rand_score(classes, ours) >= adjusted_rand_score(classes, theirs)
    sizes = [len(family["members"]) for family in result["families"]]
    assert sizes == sorted(sizes, reverse=True)


def test_resolution_sets_how_fine_they_are(index):
    coarse, usual, fine = (len(distsub.clusters(index, resolution=each)["families"]) for each in (0.001, 1, 5))
    assert coarse < usual < fine
    with pytest.raises(distsub.DistsubError, match="above 0"):
        distsub.clusters(index, resolution=0)


def test_stored_lists_are_used_a_stranger_is_odd_and_the_csv_is_labels(repository, index, tmp_path, monkeypatch):
    trimesh.creation.icosphere().export(repository / "ball.stl")
    store = shutil.copytree(index, tmp_path / "index")
    distsub.index(repository, store, drop_methods=["ica:dimension=12", "direct"], top_k=10)
    monkeypatch.delattr(galleries, "nearest")
    result = distsub.clusters(store, csv=tmp_path / "families.csv", report=tmp_path / "families.html")
    assert "ball.stl" in result["odd"]
    page = (tmp_path / "families.html").read_text()
    assert all(name in page for name in ("ball.stl", *(family["typical"] for family in result["families"])))

    scores = distsub.evaluate(store, labels=tmp_path / "families.csv")
    assert (scores["models"], scores["classes"]) == (97, len(result["families"]) + len(result["odd"]))
    suggestions = distsub.classify(store, labels=tmp_path / "families.csv")["suggestions"]
    assert [each["id"] for each in suggestions] == sorted(result["odd"])


@pytest.mark.parametrize("count", [1, 2, 15])
def test_a_gallery_of_copies_alone_is_one_family(count, tmp_path):
    (tmp_path / "models").mkdir()
    for number in range(count):
        trimesh.creation.box([1, 2, 3]).export(tmp_path / f"models/{number}.stl")
    distsub.index(tmp_path / "models", tmp_path / "index", methods=["direct"])
    if count == 1:
        with pytest.raises(distsub.DistsubError, match="fewer than two models"):
            distsub.clusters(tmp_path / "index")
    else:
        assert [len(family["members"]) for family in distsub.clusters(tmp_path / "index")["families"]] == [count]
