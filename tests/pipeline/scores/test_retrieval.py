import shutil

import numpy as np
import pytest
import xarray
from scipy.spatial.distance import cdist

import distsub
from distsub.geometry import poses
from distsub.geometry.volumes import distance_function
from distsub.pipeline.pairs import tiles
from distsub.pipeline.scores import stripes
from tests.helpers import features
from tests.oracles import retrieval

ICA = "ica:dimension=12"
KEYS = ("nn", "ft", "st", "e", "dcg", "map")


def scores(index, **options):
    return [{key: each[key] for key in KEYS} for each in distsub.evaluate(index, **options)["results"]]


def dense(index, folder, **options):
    distsub.distances(index, folder / "all.zarr", **options)
    return xarray.open_zarr(folder / "all.zarr", consolidated=False)["distances"].load()


def write_labels(path, ids, classes=None):
    classes = classes or [each.partition("/")[0] for each in ids]
    path.write_text("id,class\n" + "".join(f"{each},{label}\n" for each, label in zip(ids, classes, strict=True)))
    return path


@pytest.mark.parametrize("method", ["equivariant", ICA, "direct"])
def test_scores_are_the_oracles_however_the_work_is_cut(index, tmp_path, monkeypatch, method):
    matrix = dense(index, tmp_path, method=method)
    wanted = retrieval.scores(matrix.values, [each.partition("/")[0] for each in matrix["query"].values])
    monkeypatch.setattr(stripes, "_STRIPE_BYTES", 50_000 if method != "direct" else 2 << 20)
    monkeypatch.setattr(tiles, "_MOST_ROWS", 32)
    assert scores(index, methods=[method]) == [pytest.approx(wanted, abs=1e-3)]


@pytest.mark.slow
def test_small_classes_are_distractors_and_label_order_breaks_ties(repository, tmp_path):
    first = min(repository.rglob("*.ply"))
    for folder in ("chair-000", "vase-000"):
        shutil.copy(first, repository / folder / "twin.ply")
    distsub.index(repository, tmp_path / "index")
    ids = np.random.default_rng(0).permutation(distsub.Index(tmp_path / "index").ids).tolist()
    classes = ["pair", "pair", "single", *(each.partition("/")[0] for each in ids[3:])]
    labels = write_labels(tmp_path / "labels.csv", [*ids, "gone.ply"], [*classes, "pair"])
    result = distsub.evaluate(tmp_path / "index", labels=labels)
    assert (result["classes"], result["absent"], result["results"][0]["queries"]) == (10, 1, 95)
    wanted = retrieval.scores(dense(tmp_path / "index", tmp_path, labels=labels).values, classes)
    assert {key: result["results"][0][key] for key in KEYS} == pytest.approx(wanted, abs=1e-3)


@pytest.mark.slow
def test_our_oracle_is_the_reference(index, oracle, tmp_path):
    matrix = dense(index, tmp_path)
    classes = [each.partition("/")[0] for each in matrix["query"].values]
    ours = retrieval.scores(matrix.values, classes)
    del ours["map"]
    assert ours == pytest.approx(oracle.scores.score(matrix.values, classes), abs=0.051)


def test_queries_apart_from_targets(index, tmp_path):
    ids = distsub.Index(index).ids
    sets = {
        "labels": write_labels(tmp_path / "t.csv", ids[1::2]),
        "queries": write_labels(tmp_path / "q.csv", ids[::2]),
    }
    matrix = dense(index, tmp_path, **sets)
    assert np.array_equal(matrix, dense(index, tmp_path).values[::2, 1::2])
    hits = [ids[2 * query][:6] == ids[2 * target + 1][:6] for query, target in enumerate(matrix.values.argmin(1))]
    assert scores(index, methods=["equivariant"], **sets)[0]["nn"] == pytest.approx(100 * np.mean(hits), abs=1e-3)


def test_an_outside_matrix_scores_and_fuses_like_the_method_that_made_it(index, tmp_path):
    outside = str(tmp_path / "outside.matrix")
    distsub.distances(index, outside, method=ICA)
    own, theirs = (scores(index, methods=["equivariant", each], fuse="sum", rerank=True) for each in (ICA, outside))
    assert len(own) == 6
    assert theirs == own
    (tmp_path / "outside.cla").unlink()
    with pytest.raises(distsub.DistsubError, match=r"\.cla"):
        scores(index, methods=[outside])


def test_stored_features_are_the_projections_of_each_posed_volume(index):
    stored, basis = distsub.open_index(index), distsub.Index(index).gallery.method(ICA).projection.basis
    volume = distance_function(stored["occupancy"][:1].values)[0]
    wanted = (
        np.array([poses.pose_volume(volume, matrix).ravel() for matrix in poses.MATRICES]) @ basis["projection"]
        - basis["offset"]
    )
    np.testing.assert_allclose(
        features(index, "ica_dimension_12")[0], wanted / np.linalg.norm(wanted, axis=1)[:, None], atol=1e-4
    )


def test_direct_is_the_l1_distance_and_known_poses_help(index, tmp_path):
    volumes = distance_function(distsub.open_index(index)["occupancy"].values).reshape(96, -1)
    np.testing.assert_allclose(
        dense(index, tmp_path, method="direct")[:9], cdist(volumes[:9], volumes, "cityblock"), rtol=1e-5
    )
    for method in ("direct", ICA):
        assert (
            scores(index, methods=[method], rule="known")[0]["dcg"]
            > scores(index, methods=[method], rule="cpca")[0]["dcg"]
        )


@pytest.mark.slow
def test_variants_of_one_model_are_not_each_others_hits(gallery, tmp_path):
    unlike = [path.relative_to(gallery).as_posix() for path in sorted(gallery.rglob("*.ply"))[::12][:6]]
    labels = write_labels(tmp_path / "labels.csv", unlike, ["../odd", "even"] * 3)
    assert distsub.synth(tmp_path / "variants", count=30, source=gallery, labels=labels, difficulty=0.2)["classes"] == 2
    distsub.index(tmp_path / "variants", tmp_path / "index")
    opened = distsub.Index(tmp_path / "index")
    assert all(each["matches"][0]["id"][:-10] == each["query"][:-10] for each in opened.query(ids=opened.ids))
    assert scores(tmp_path / "index")[0]["nn"] < 90


def test_unusable_labels_are_errors(index, tmp_path):
    ids = distsub.Index(index).ids
    with pytest.raises(distsub.DistsubError, match="1 class"):
        scores(index, labels=write_labels(tmp_path / "a.csv", ids[:5]))
    with pytest.raises(distsub.DistsubError, match="no usable query"):
        scores(index, labels=write_labels(tmp_path / "a.csv", ids[::6]))
