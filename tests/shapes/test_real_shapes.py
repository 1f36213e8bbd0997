"""The required figures, on the Princeton Shape Benchmark and the awkward files."""

import re
import shutil

import numpy as np
import pytest

import distsub
from distsub.formats import read_mesh
from distsub.store.versions import Snapshot
from tests.helpers import ROOT, as_trimesh, moved, scanned, turned

pytestmark = pytest.mark.slow
ACCURACY = ROOT / "docs/accuracy.md"
METHODS = ["equivariant", "equivariant-idt", "ica", "pca", "nmf"]


@pytest.fixture(scope="module")
def split(data):
    return {name: data / f"psb/classification/v1/base/{name}.cla" for name in ("train", "test")}


@pytest.fixture(scope="module")
def psb(data, split, tmp_path_factory):
    folder = tmp_path_factory.mktemp("psb")
    result = distsub.index(data / "psb/db", folder, fit_on=split["train"], methods=METHODS)
    assert (result["models"], result["failed"]) == (1809, [])
    return folder


def documented_scores():
    """NN, FT, ST and DCG by method, from the first table of the page on accuracy."""
    rows = re.findall(
        r"^\| (?:`([\w-]+)`.*?|the same, re-ranked) \|((?: [\d.]+ \|){4})$", ACCURACY.read_text(), re.MULTILINE
    )
    scores = {}
    for (method, plain), (_, reranked) in zip(rows[:6:2], rows[1:6:2], strict=True):
        scores[method] = [float(each) for each in plain.split("|")[:4]]
        scores[f"{method}, re-ranked"] = [float(each) for each in reranked.split("|")[:4]]
    assert len(scores) == 6
    return scores


def test_scores_on_psb_test(psb, split):
    result = distsub.evaluate(psb, labels=split["test"], rerank=True)
    found = {each["method"]: each for each in result["results"]}
    assert (result["classes"], result["absent"], found["ica"]["queries"]) == (92, 2, 905)
    for method, reference in {"ica": 66.8, "pca": 64.2, "nmf": 66.0}.items():
        assert found[method]["dcg"] == pytest.approx(reference, abs=1)
    assert distsub.open_index(psb).sizes["equivariant_idt_feature"] <= 128
    for method, figures in documented_scores().items():
        assert [found[method][key] for key in ("nn", "ft", "st", "dcg")] == pytest.approx(figures, abs=0.4), method


@pytest.mark.parametrize(
    ("collection", "score", "least"), [("cad/library", "dcg", (94.3, 95.4)), ("shrec11", "ft", (82, 91))]
)
def test_other_collections_score_well_and_reranking_does_no_harm(data, tmp_path, collection, score, least):
    distsub.index(data / collection, tmp_path)
    plain, reranked = distsub.evaluate(tmp_path, rerank=True)["results"]
    assert plain[score] >= least[0]
    assert reranked[score] >= least[1]
    assert reranked["dcg"] >= plain["dcg"]
    assert reranked["ft"] >= plain["ft"] - 0.5
    if collection == "shrec11":
        distsub.index(data / collection, tmp_path, settings={"local": 0.7})
        assert distsub.evaluate(tmp_path)["results"][0]["ft"] >= max(85, plain["ft"] + 3)


def test_scans_find_their_meshes(psb, data, split):
    index = distsub.Index(psb)
    names = index.gallery.ids_at(index.gallery.labels(split["test"]).models[::5])
    meshes = [as_trimesh(read_mesh(name, (data / "psb/db" / name).read_bytes())) for name in names]
    for cut, k in ((0, 1), (0.2, 10)):
        answers = index.query(
            (turned(scanned(mesh, seed=seed, cut=cut), seed) for seed, mesh in enumerate(meshes)), k=k
        )
        found = [name in [match["id"] for match in each["matches"]] for name, each in zip(names, answers, strict=True)]
        assert np.mean(found) >= 0.93  # a fifth of the scans that the documented 95 % rests on


def test_fields_take_at_most_16_kb_a_model(psb):
    snapshot = Snapshot.open(psb)
    sizes = (snapshot.storage.sizes(f"data/{name}") for name in snapshot.manifest.fields.segments)
    assert sum(sum(each.values()) for each in sizes) < 16_000 * 1809


def test_thirty_models_fitted_on_themselves(psb, data, split, tmp_path):
    gallery = distsub.Index(psb).gallery
    labels = gallery.labels(split["test"])
    names, sizes = np.unique(labels.classes, return_counts=True)
    for name in np.random.default_rng(0).choice(names[sizes >= 5].tolist(), 6, replace=False):
        (tmp_path / "source" / name).mkdir(parents=True)
        for at in labels.models[labels.classes == name][:5]:
            shutil.copy(data / "psb/db" / gallery.ids[at], tmp_path / "source" / name)
    distsub.index(tmp_path / "source", tmp_path / "own", methods=METHODS)
    distsub.index(tmp_path / "source", tmp_path / "borrowed", basis=psb)
    own, borrowed = (
        [each["dcg"] for each in distsub.evaluate(tmp_path / name)["results"]] for name in ("own", "borrowed")
    )
    assert (np.subtract(borrowed, own) < 5).all()


def test_planted_copies_and_the_splits_leaks_are_found(psb, data, split, tmp_path):
    gallery, planted = distsub.Index(psb).gallery, {}
    (tmp_path / "copies").mkdir()
    for number, name in enumerate(gallery.ids[::15]):
        mesh = as_trimesh(read_mesh(name, (data / "psb/db" / name).read_bytes()))
        copy = f"{number}.{('stl', 'obj', 'ply', 'glb')[number % 4]}"
        moved(mesh.subdivide() if number % 3 == 0 else mesh, number).export(tmp_path / "copies" / copy)
        planted[copy] = name
    distsub.index(tmp_path / "copies", tmp_path / "index", basis=psb, methods=["equivariant"])
    groups = distsub.duplicates(psb, tmp_path / "index")["groups"]
    assert sum(any({copy, name} <= set(group) for group in groups) for copy, name in planted.items()) >= 0.99 * len(
        planted
    )
    train = {gallery.ids[at] for at in gallery.labels(split["train"]).models}
    assert sum(len({name in train for name in group}) == 2 for group in distsub.duplicates(psb)["groups"]) >= 4


def test_awkward_files(data, tmp_path):
    result = distsub.index(data / "awkward", tmp_path)
    assert [each["id"] for each in result["failed"]] == sorted(
        f"refuse/{path.name}" for path in (data / "awkward/refuse").iterdir()
    )
    [answer] = distsub.query(tmp_path, ids="clean.off", k=99)
    assert len(answer["matches"]) == 12
    assert answer["matches"][-1]["distance"] < 0.01


def test_the_gain_over_the_reference_holds_on_a_gallery_fitted_on_itself(oracle, tmp_path):
    distsub.synth(tmp_path / "source", count=400, classes=40, seed=11, difficulty=1.5)
    distsub.index(tmp_path / "source", tmp_path / "index")
    paths = sorted(tmp_path.glob("source/*/*.ply"))
    meshes = (read_mesh(path.name, path.read_bytes()) for path in paths)
    fields = oracle.run_psb.stack([oracle.run_psb.fields(mesh.vertices[mesh.faces]) for mesh in meshes])
    theirs = oracle.scores.score(
        oracle.run_psb.equivariant_distances(fields, fields), [path.parent.name for path in paths]
    )
    assert distsub.evaluate(tmp_path / "index")["results"][0]["dcg"] > theirs["dcg"] + 1
