import shutil

import lxml.html
import numpy as np
import pytest

import distsub
from distsub.labels.cla import as_cla
from distsub.shapes import tables
from tests.helpers import run

pytestmark = pytest.mark.slow


def test_a_sweep_shares_indexes_and_scores_each_combination_as_an_index_of_its_own(gallery, tmp_path):
    vary = {"resolution": [16, 24], "dimension": [6, 10], "function": ["ldt"]}
    results = distsub.sweep(gallery, tmp_path / "sweep", vary=vary, methods=["pca", "nmf"], rule="min")["results"]
    assert len({each["index"] for each in results}) == 2
    assert len({each["dcg"] for each in results}) == 8
    assert all(each["dcg"] > 75 and each["settings"].keys() == vary.keys() for each in results)  # chance is 44
    for number, swept in enumerate(results[1::5]):
        method = swept["method"].partition(":")[0]
        distsub.index(gallery, tmp_path / str(number), methods=[method], settings=swept["settings"])
        assert distsub.evaluate(tmp_path / str(number), rule="min")["results"][0]["dcg"] == swept["dcg"]
    done = run("sweep", gallery, tmp_path / "sweep", "--method", "direct", "--vary", "resolution=16", "--rerank")
    assert [line.split()[:2] for line in done.stdout.splitlines()[:2]] == [["method", "resolution"], ["direct", "16"]]


def test_scaling_measures_every_stage(tmp_path):
    runs = distsub.scale(tmp_path, sizes=[30, 60], classes=6)["runs"]
    assert [run["models"] for run in runs] == [30, 60]
    assert all(stage["seconds"] > 0 and stage["client_mb"] > 0 for run in runs for stage in run["stages"].values())
    assert runs[1]["results"] == distsub.evaluate(tmp_path / "index-60")["results"]
    assert (tmp_path / "scaling.html").read_text().count("<svg") == 4


@pytest.fixture
def benchmark(gallery, tmp_path):
    """The synthetic gallery, laid out and split as the Princeton Shape Benchmark is."""
    folder = tmp_path / "psb"
    (folder / "classification/v1/base").mkdir(parents=True)
    (folder / "db").mkdir()
    paths = sorted(gallery.rglob("*.ply"))
    ids = [f"m{number}.ply" for number in range(len(paths))]
    for path, name in zip(paths, ids, strict=True):
        shutil.copy(path, folder / "db" / name)
    for first, split in enumerate(("train", "test")):
        listing = as_cla(ids[first::2], [path.parent.name for path in paths[first::2]], ids)
        (folder / f"classification/v1/base/{split}.cla").write_text(listing)
    return folder


def test_the_tables_for_shapes_hold_the_scores_of_evaluate(benchmark, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "RESOLUTIONS", (16,))
    monkeypatch.setattr(tables, "DIMENSIONS", (20,))
    result = distsub.tables(benchmark, tmp_path / "work")
    found = {table["title"].partition(":")[0]: table["rows"] for table in result["tables"]}
    sizes = {"6.2": 7, "6.3": 20, "6.4": 10, "6.5": 10, "6.6": 5, "6.7": 3, "6.8": 4}
    assert {title.removeprefix("Table "): len(rows) for title, rows in found.items()} == sizes
    assert (np.diff([row[1] for row in found["Table 6.2"]]) <= 0).all()

    def scores(index, split, method, rule):
        labels = benchmark / f"classification/v1/base/{split}.cla"
        [row] = distsub.evaluate(tmp_path / "work" / index, labels=labels, methods=[method], rule=rule)["results"]
        return [pytest.approx(row[key], abs=1e-3) for key in ("nn", "ft", "st", "dcg")]

    direct = scores("index-resolution16", "train", "direct:function=idt", "known")
    assert ("idt", 16, "cbarr", *direct, 62.3, 62.3) in found["Table 6.3"]
    ica = scores("index-resolution32", "test", "ica:dimension=100,poses=mbarr", "assignment")
    assert ("ica", 100, "mbarr", *ica, 66.5, 65.5) in found["Table 6.5"]
    titles = lxml.html.parse(result["report"]).xpath("//h2/text()")
    assert sum(title.startswith(("Figure 6.1", "Basis shapes")) for title in titles) == 4 + 3
    with pytest.raises(distsub.DistsubError, match="take no --labels"):
        distsub.tables(benchmark, tmp_path / "work", labels="any")
