import shutil

import numpy as np
import pytest
import trimesh
import xarray
from scipy.spatial.distance import cdist

import distsub
from tests.helpers import features, run
from tests.oracles import retrieval


@pytest.fixture(scope="module")
def given(gallery):
    """By id, for all models but the first six: noisy marks of their classes."""
    ids = sorted(path.relative_to(gallery).as_posix() for path in gallery.rglob("*.ply"))[6:]
    classes = np.unique([name.partition("/")[0] for name in ids], return_inverse=True)[1]
    vectors = np.eye(8)[classes] + 0.4 * np.random.default_rng(0).normal(size=(len(ids), 8))
    return dict(zip(ids, vectors.astype(np.float32), strict=True))


def save(path, given, **extra):
    rows = [*given.items(), *extra.items()][::-1]
    np.savez(path, ids=[name for name, _ in rows], vectors=[vector for _, vector in rows])
    return {"mine": path}


@pytest.fixture(scope="module")
def built(gallery, given, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vectors")
    vectors = save(folder / "mine.npz", given, stranger=np.ones(8))
    return folder / "index", distsub.index(gallery, folder / "index", methods=["direct"], vectors=vectors, top_k=3)


def test_models_without_a_row_and_rows_without_a_model_are_reported(built):
    store, result = built
    assert result["missing"] == {
        "mine": [{"id": name, "reason": "has no vector"} for name in distsub.Index(store).ids[:6]]
    }
    assert (result["models"], result["failed"], result["unknown_ids"]) == (96, [], {"mine": 1})


def test_every_verb_gives_the_cosine_distance_among_the_models_with_a_row(built, given, tmp_path):
    store, _ = built
    ids, vectors = list(given), np.array(list(given.values()))
    wanted = cdist(vectors, vectors, "cosine")
    nearest = np.argsort(wanted)[:, 1:4]

    [answer] = distsub.query(store, ids=ids[9], method="mine", k=200)
    assert [match["id"] for match in answer["matches"]] == [ids[at] for at in np.argsort(wanted[9])[1:]]
    assert len(distsub.query(store, ids=ids[9], method="mine", k=200, rerank=True)[0]["matches"]) == 89
    distsub.distances(store, tmp_path / "all.zarr", method="mine")
    dense = xarray.open_zarr(tmp_path / "all.zarr", consolidated=False)
    assert dense["target"].values.tolist() == ids
    np.testing.assert_allclose(dense["distances"], wanted, atol=1e-6)

    dataset = distsub.open_index(store)
    assert np.isnan(dataset["mine_features"][:6]).all()
    assert np.array_equal(dataset["mine_features"][6:], vectors)
    assert np.array_equal(dataset["mine_neighbours"], np.vstack([np.full((6, 3), -1), nearest + 6]))
    with pytest.raises(distsub.DistsubError, match="mine has no row for 6 of the models"):
        distsub.neighbour_graph(store, 3, method="mine")
    graph = distsub.neighbour_graph(store, 3, method="mine", skip_missing=True)
    assert (graph.shape, graph[9].indices[:4].tolist()) == ((90, 90), [9, *nearest[9]])

    result = distsub.evaluate(store, fuse="sum")
    scores = retrieval.scores(wanted, [name.partition("/")[0] for name in ids])
    assert (result["models"], result["absent"]) == (90, 6)
    assert {key: result["results"][1][key] for key in scores} == pytest.approx(scores, abs=1e-3)


def test_there_is_nothing_to_query_with_for_a_file_or_a_model_without_a_row(built, gallery):
    store, _ = built
    with pytest.raises(distsub.DistsubError, match="queried by id only"):
        distsub.query(store, min(gallery.rglob("*.ply")), method="mine")
    with pytest.raises(distsub.DistsubError, match="mine has no row for"):
        distsub.query(store, ids=distsub.Index(store).ids[0], method="mine")


@pytest.mark.slow
def test_rows_follow_their_models_through_nights_until_new_ones_are_given(built, given, repository, tmp_path):
    store = shutil.copytree(built[0], tmp_path / "index")
    moved, changed, copied, *_ = given
    (repository / moved).rename(repository / "moved.ply")
    trimesh.creation.box().export(repository / changed)
    shutil.copy(repository / copied, repository / "copy.ply")
    missing = {each["id"] for each in distsub.index(repository, store)["missing"]["mine"]}
    assert missing == {*distsub.Index(built[0]).ids[:6], changed, "copy.ply"}
    assert np.array_equal(distsub.open_index(store)["mine_features"].sel(model="moved.ply"), given[moved])

    # Copies of one file may have different vectors, and ids may be shortened.
    np.savez(tmp_path / "new.npz", ids=[copied.removesuffix(".ply"), "copy.ply"], vectors=np.eye(2))
    done = run("index", repository, store, "--vectors", f"mine={tmp_path / 'new.npz'}")
    assert "not in mine: " in done.stderr
    [match] = distsub.query(store, ids="copy.ply", method="mine")[0]["matches"]
    assert (match["id"], match["distance"]) == (copied, pytest.approx(1))
    distsub.prune(store, grace_hours=0)
    assert distsub.info(store, verify=True)["version"] == 3


@pytest.mark.slow
def test_two_files_that_swap_names_keep_their_rows(built, given, repository, tmp_path):
    store = shutil.copytree(built[0], tmp_path / "index")
    first, second, *_ = given
    held = (repository / first).rename(tmp_path / "held")
    (repository / second).rename(repository / first)
    held.rename(repository / second)
    distsub.index(repository, store)
    found = distsub.open_index(store)["mine_features"].sel(model=[first, second])
    assert np.array_equal(found, [given[second], given[first]])


@pytest.mark.parametrize("length", [1e-25, 1e25])
def test_the_length_of_a_vector_does_not_matter(built, given, length):
    vectors = np.array(list(given.values()))
    found = distsub.feature_distances(built[0], length * vectors, method="mine")
    np.testing.assert_allclose(found, cdist(vectors, vectors, "cosine"), atol=1e-6)


@pytest.mark.slow
def test_vectors_of_one_class_are_named_as_the_cause(built, given, gallery, tmp_path):
    store = shutil.copytree(built[0], tmp_path / "index")
    distsub.index(gallery, store, vectors=save(tmp_path / "few.npz", dict(list(given.items())[:2])))
    with pytest.raises(distsub.DistsubError, match="rows in mine are of fewer than two classes"):
        distsub.evaluate(store)


@pytest.mark.parametrize(
    ("vectors", "cause"),
    [({"a-b": "a.npz", "a_b": "b.npz"}, "could not tell them from"), ({"a": np.eye(2)}, "give the path of an .npz")],
)
def test_vectors_that_cannot_be_stored_are_refused(gallery, tmp_path, vectors, cause):
    with pytest.raises(distsub.DistsubError, match=cause):
        distsub.index(gallery, tmp_path / "index", vectors=vectors)


@pytest.mark.slow
def test_vectors_identify_people(tmp_path):
    distsub.synth(tmp_path / "faces", kind="face", count=24, classes=8)
    ids = sorted(path.relative_to(tmp_path / "faces").as_posix() for path in tmp_path.glob("faces/s*/*"))
    vectors = np.eye(8).repeat(3, axis=0) + 0.02 * np.random.default_rng(0).normal(size=(24, 8))
    np.savez(tmp_path / "mine.npz", ids=ids[:-1], vectors=vectors[:-1])
    distsub.index(tmp_path / "faces", tmp_path / "index", kind="face", vectors={"mine": tmp_path / "mine.npz"})
    assert distsub.query(tmp_path / "index", ids=ids[0], method="mine")[0]["person"] == "s0p0000"
    result = distsub.evaluate(tmp_path / "index", methods=["mine"], enrol=1, folds=1)
    assert (result["failed_samples"], result["results"][0]["rank1"]) == (1, pytest.approx(100 * 15 / 16))
    assert np.isfinite(features(tmp_path / "index", "face")).all()


FIRST, SECOND = "chair-000/chair-000-000000.ply", "chair-000/chair-000-000001.ply"


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"names": [FIRST], "vectors": [[1]]}, "needs the arrays 'ids' and 'vectors', but has names, vectors"),
        ({"ids": np.array([FIRST], object), "vectors": [[1]]}, r"save ids as numpy.asarray\(ids, str\)"),
        ({"ids": [FIRST, SECOND], "vectors": [[1]]}, "for each of the 2 ids"),
        ({"ids": [FIRST], "vectors": [1]}, "for each of the 1 ids"),
        ({"ids": [FIRST], "vectors": [["a"]]}, "real numbers"),
        ({"ids": [FIRST, SECOND], "vectors": [[1], [np.nan]]}, "000001.ply' holds NaN"),
        ({"ids": [FIRST], "vectors": [[1e300]]}, "NaN or infinity"),
        ({"ids": [FIRST], "vectors": [[0, 0]]}, "all zeros"),
        ({"ids": [FIRST, FIRST], "vectors": [[1], [2]]}, "rows 0 and 1 give .* different vectors"),
        ({"ids": ["nobody"], "vectors": [[1]]}, "none of its 1 ids"),
        (None, "not a whole .npz file"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(gallery, tmp_path, arrays, cause):
    path = tmp_path / "bad.npz"
    if arrays:
        np.savez(path, **arrays)
    else:
        path.write_text("id,x\n")
    with pytest.raises(distsub.DistsubError, match=rf"bad\.npz: .*{cause}"):
        distsub.index(gallery, tmp_path / "index", vectors={"mine": path})
    assert not (tmp_path / "index").exists()


@pytest.mark.parametrize("name", ["ica", "a:b", "a.matrix", ""])
def test_a_name_cannot_be_mistaken_for_another_method(gallery, tmp_path, name):
    with pytest.raises(distsub.DistsubError, match="cannot name vectors"):
        distsub.index(gallery, tmp_path / "index", vectors={name: tmp_path / "any.npz"})
