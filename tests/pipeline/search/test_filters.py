import csv
import shutil

import numpy as np
import pytest
import trimesh

import distsub
from distsub.errors import DistsubError
from tests.formats import writers
from tests.helpers import moved, run_json
from tests.shapes.copies import parts

HERE = {"workers": 0, "progress": False}
FUSED = {"method": ["equivariant", "direct"], "fuse": "sum"}


@pytest.fixture(scope="module")
def opened(index):
    return distsub.Index(index)


def matches(index, *files, **options):
    [answer] = distsub.query(index, *files, **options, **HERE)
    return answer["matches"]


def ids(found):
    return [match["id"] for match in found]


@pytest.mark.parametrize("options", [{}, {"method": "ica:dimension=12"}, {"rerank": True}, FUSED | {"rerank": True}])
def test_a_filtered_ranking_is_the_whole_ranking_less_what_fails(opened, options):
    options = {"ids": opened.ids[0], **options}
    everything = matches(opened, k=1000, **options)
    own, other = opened.ids[0].split("/")[0], opened.ids[-1].split("/")[0]
    distance = float(np.median([match["distance"] for match in everything[:30]]))
    low, high = np.percentile([match["extent"][0] for match in everything], [30, 60])
    cases = [
        ({"exclude": own.upper()}, lambda match: not match["id"].startswith(own)),
        ({"include": [other, "*5.ply"]}, lambda match: match["id"].startswith(other) or match["id"].endswith("5.ply")),
        ({"include": other, "exclude": "*.ply"}, lambda match: False),
        ({"max_distance": distance}, lambda match: match["distance"] <= distance),
        ({"min_size": low, "max_size": f"{high / 10}cm"}, lambda match: low <= match["extent"][0] <= high),
        ({"size_within": 0.3}, lambda match: 0.7 <= match["relative_size"] <= 1.3),
    ]
    for filters, passes in cases:
        assert matches(opened, k=20, **filters, **options) == list(filter(passes, everything))[:20]


def test_fusion_ranks_by_the_methods_distances_to_all_models(opened, gallery):
    file = gallery / opened.ids[3]
    by_method = [
        sorted(matches(opened, file, k=1000, method=name), key=lambda each: each["id"]) for name in FUSED["method"]
    ]
    distances = np.array([[match["distance"] for match in found] for found in by_method])
    scores = ((distances - distances.mean(1, keepdims=True)) / distances.std(1, keepdims=True)).mean(0)
    found = matches(opened, file, **FUSED)
    assert ids(found) == [opened.ids[at] for at in np.argsort(scores)[:10]]
    assert [match["score"] for match in found] == pytest.approx(np.sort(scores)[:10], abs=1e-4)
    assert [match["distance"] for match in found] == distances[0, np.argsort(scores)[:10]].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_size": "3 furlongs"}, "--min-size is a length"),
        ({"max_size": -1}, "--max-size is a length"),
        ({"min_size": "1in", "max_size": 20}, r"\(25.4 mm\) is above"),
        ({"max_distance": float("nan")}, "--max-distance"),
        ({"size_within": -0.1}, "--size-within"),
        ({"method": FUSED["method"]}, "need --fuse"),
        ({"fuse": "sum"}, "at least two"),
        (FUSED | {"fuse": "mean"}, "unknown fusion"),
    ],
)
def test_senseless_options_are_refused(opened, options, message):
    with pytest.raises(DistsubError, match=message):
        matches(opened, ids=opened.ids[0], **options)


BAR = writers.box((0, 0, 0), (10, 25.4, 50.8))
TUBE = parts.tube(5, 48, 25)


@pytest.fixture(scope="module")
def shop(index, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    source = folder / "source"
    (source / "crowd").mkdir(parents=True)
    moved(BAR).export(source / "bar.stl")
    BAR.copy().apply_scale(1e-3).export(source / "metres.glb")
    BAR.copy().apply_scale(2).export(source / "double.stl")
    in_inches = writers.mesh_object(1, BAR.copy().apply_scale(1 / 25.4))
    (source / "inches.3mf").write_bytes(writers.zipped(writers.threemf_parts(in_inches, attributes='unit="inch"')))
    TUBE.export(source / "tube.stl")
    moved(parts.tube(5, 64, 25)).export(source / "finer.ply")
    parts.tube(5.2, 48, 25).export(source / "thicker.stl")
    for number in range(40):
        shutil.copy(source / "tube.stl", source / f"crowd/{number:02}.stl")
    names = ["bar.stl", "double.stl", "metres.glb", "tube.stl"]
    np.savez(folder / "own.npz", ids=names, vectors=[[1, 0], [1, 0.1], [1, 0.2], [0, 1]])
    distsub.index(source, folder / "index", basis=index, vectors={"own": folder / "own.npz"}, **HERE)
    return folder / "index"


@pytest.mark.slow
def test_sizes_mind_units(shop):
    found = {match["id"]: match for match in matches(shop, BAR, k=4)}
    for name, unit, scale in (("bar.stl", None, 1), ("metres.glb", "m", 1e-3), ("inches.3mf", "in", 1 / 25.4)):
        assert found[name]["extent"] == pytest.approx(np.array([50.8, 25.4, 10]) * scale, rel=1e-4)
        assert (found[name]["unit"], found[name]["relative_size"]) == (unit, pytest.approx(1, rel=1e-4))
    assert found["double.stl"]["relative_size"] == pytest.approx(2, rel=1e-4)
    assert set(ids(matches(shop, BAR, min_size="2in", max_size="2 in"))) == {"bar.stl", "metres.glb", "inches.3mf"}
    assert set(ids(matches(shop, ids="metres.glb", size_within=0.001))) == {"bar.stl", "inches.3mf"}


@pytest.mark.slow
def test_vectors_for_some_models_are_filtered_and_fused(shop):
    assert ids(matches(shop, ids="bar.stl", method="own", size_within=0.1)) == ["metres.glb", "tube.stl"]
    found = matches(shop, ids="bar.stl", method=["own", "direct"], fuse="sum", exclude="*.glb")
    assert ids(found) == ["double.stl", "tube.stl"]


@pytest.mark.slow
def test_distinct_folds_copies_but_no_revision_and_no_other_size(shop, tmp_path):
    (tmp_path / "tube.stl").write_bytes(TUBE.export(file_type="stl"))
    options = ["--distinct", "-k", 4, "--csv", tmp_path / "a.csv"]
    [answer] = run_json("query", shop, tmp_path / "tube.stl", *options)
    groups = [{match["id"], *match.get("duplicates", ())} for match in answer["matches"]]
    assert groups[:2] == [{"tube.stl", "finer.ply", *(f"crowd/{at:02}.stl" for at in range(40))}, {"thicker.stl"}]
    assert sorted(groups[2:], key=len) == [{"double.stl"}, {"bar.stl", "metres.glb", "inches.3mf"}]
    assert [int(row["duplicates"]) for row in csv.DictReader((tmp_path / "a.csv").open())][:2] == [41, 0]
    [only] = matches(shop, TUBE, k=1, distinct=True, exclude="crowd")
    assert (only["id"], only["duplicates"]) == ("tube.stl", ["finer.ply"])


def test_the_flow_takes_no_meshes(index):
    with pytest.raises(DistsubError, match="takes the paths"):
        distsub.submit("query", index=index, files=trimesh.creation.box())
