"""Faces and hands through the whole pipeline, on procedural samples."""

import shutil
import stat

import lxml.html
import numpy as np
import pytest

import distsub
from distsub.kinds.registry import kind_named
from distsub.store.versions import Snapshot
from tests.helpers import features, run, run_json

pytestmark = pytest.mark.slow
PEOPLE = 12


@pytest.fixture(scope="module", params=["face", "hand"])
def people(request, tmp_path_factory):
    """Four samples of each person enrolled (of each hand, three), with later ones and strangers set aside."""
    folder, kind = tmp_path_factory.mktemp(request.param), request.param
    each = 4 if kind == "face" else 6
    distsub.synth(
        folder / "all",
        kind=kind,
        count=(PEOPLE + 6) * (each + 1),
        classes=PEOPLE + 6,
        both_hands=kind == "hand",
        difficulty=0.5 if kind == "hand" else 1,
    )
    for person in sorted((folder / "all").glob("s*"))[:PEOPLE]:
        (folder / "source" / person.name).mkdir(parents=True)
        for path in sorted(person.iterdir())[:each]:
            path.rename(folder / "source" / person.name / path.name)
    result = distsub.index(folder / "source", folder / "index", kind=kind)
    assert result["failed"] == []
    return kind, folder


def test_query_names_the_person_or_nobody_and_verify_decides(people):
    _, folder = people
    opened, probes = distsub.Index(folder / "index"), sorted((folder / "all").glob("s*/*"))
    named = [each["person"] for each in opened.query(probes)]
    assert not any(named[PEOPLE:])
    assert all(name in (None, path.parent.name) for name, path in zip(named[:PEOPLE], probes, strict=False))
    assert named[:PEOPLE].count(None) <= 2
    probe = next(path for name, path in zip(named, probes, strict=True) if name)
    assert run_json("verify", folder / "index", probe.parent.name, probe)["accepted"]
    assert run("verify", folder / "index", probe.parent.name, probes[-1], status=3).stdout.startswith("rejected")


def test_every_method_recognises_and_the_tables_are_made(people, tmp_path):
    kind, folder = people
    tables = {
        each["title"].partition(":")[0]: each
        for each in distsub.tables(folder / "source", tmp_path, kind=kind)["tables"]
    }
    wanted = {"face": "4.2 4.4 4.5 4.6 5.1 5.2", "hand": "3.2 3.3 3.4 3.5 3.6 3.7 3.8"}[kind]
    assert all(tables[f"Table {number}"]["rows"] for number in wanted.split())
    assert kind == "hand" or all(f"Paper, table {number}" in tables for number in range(3, 10))
    distsub.index(folder / "source", tmp_path / "index", methods=list(kind_named(kind).methods))
    results = distsub.evaluate(tmp_path / "index", enrol=2, folds=2, **{"hands": "right"} if kind == "hand" else {})[
        "results"
    ]
    rates = {each["method"]: each["rank1"] for each in results if each["method"] != "thumbnail"}
    assert rates[kind] == 100
    assert {name: rate for name, rate in rates.items() if rate < 40} == {}


def test_failures_are_misses_and_the_report_shows_them(people, tmp_path):
    kind, folder = people
    source = shutil.copytree(folder / "source", tmp_path / "source")
    last = max(source.glob("*/*"))
    last.write_bytes(last.read_bytes()[:3000].rpartition(b"\n")[0])
    distsub.index(source, tmp_path / "index", kind=kind)
    result = distsub.evaluate(tmp_path / "index", enrol=3, folds=1, report=tmp_path / "report.html")
    [found] = result["results"]
    assert (result["failed_samples"], found["rank1"]) == (1, pytest.approx(100 - 100 / found["queries"], abs=1e-3))
    page = lxml.html.parse(tmp_path / "report.html")
    assert {"Cumulative match", "ROC", "Normalisation", "Failed files"} <= set(page.xpath("//h2/text()"))
    assert stat.S_IMODE((tmp_path / "report.html").stat().st_mode) == 0o600


def test_no_step_sees_a_probe(people, tmp_path):
    """With people's samples shuffled at random, a step that had seen the probes' labels would still find them."""
    kind, folder = people
    ids = distsub.Index(folder / "index").ids
    names = np.random.default_rng(0).permutation(len(ids)) % PEOPLE
    (tmp_path / "labels.csv").write_text("".join(f"{each},p{name}\n" for each, name in zip(ids, names, strict=True)))
    distsub.index(
        folder / "source", tmp_path / "index", kind=kind, fit_on=tmp_path / "labels.csv", settings={"shrinkage": 1e-4}
    )
    assert distsub.evaluate(tmp_path / "index", labels=tmp_path / "labels.csv", enrol=2)["results"][0]["rank1"] < 25
    assert distsub.evaluate(tmp_path / "index", labels=tmp_path / "labels.csv")["results"][0]["nn"] < 25


def test_an_index_is_private_and_a_person_can_be_erased(people, tmp_path):
    kind, folder = people
    source, index = shutil.copytree(folder / "source", tmp_path / "source"), tmp_path / "index"
    distsub.index(source, index, kind=kind)
    assert stat.S_IMODE(index.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in index.rglob("*") if path.is_file()} == {0o600}
    before = set(Snapshot.open(index).manifest.groups())
    shutil.rmtree(source / "s0p0003")
    result = distsub.index(source, index, refit=True)
    distsub.prune(index, grace_hours=0)
    after = Snapshot.open(index).manifest
    assert (
        sum(after.fields.segments.values()) == sum(after.methods[kind].features.segments.values()) == result["models"]
    )
    assert {name.split("-")[1] for name in before & {path.name for path in (index / "data").iterdir()}} <= {
        "failures",
        "fields",
    }


def test_a_borrowed_basis_gives_the_same_features_and_later_samples_are_probes(people, tmp_path):
    kind, folder = people
    for name, origin in (("enrolled", "source"), ("later", "all")):
        shutil.copytree(folder / origin, tmp_path / "source" / name)
    distsub.index(tmp_path / "source", tmp_path / "index", basis=folder / "index")
    own = features(folder / "index", kind)
    np.testing.assert_allclose(features(tmp_path / "index", kind)[: len(own)], own, atol=1e-3)
    [found] = distsub.evaluate(tmp_path / "index", labels="enrolled", queries="later", enrol=2)["results"]
    assert (found["queries"], found["rank1"]) == (PEOPLE, 100)


def test_a_label_file_overrides_the_side(people, tmp_path):
    kind, folder = people
    rows = (f"{each},{each.partition('/')[0]},left\n" for each in distsub.Index(folder / "index").ids)
    (tmp_path / "labels.csv").write_text("id,person,side\n" + "".join(rows))
    with pytest.raises(
        distsub.DistsubError, match="nobody has such a hand" if kind == "hand" else "for hand galleries"
    ):
        distsub.evaluate(folder / "index", labels=tmp_path / "labels.csv", enrol=1, hands="right")


def test_a_third_person_brings_a_threshold(people, tmp_path):
    kind, folder = people
    first, second, third = sorted((folder / "source").iterdir())[:3]
    for person in (first, second):
        shutil.copytree(person, tmp_path / "source" / person.name)
    distsub.index(tmp_path / "source", tmp_path / "index", kind=kind)
    with pytest.raises(distsub.DistsubError, match="three people"):
        distsub.verify(tmp_path / "index", first.name, min(third.iterdir()))
    shutil.copytree(third, tmp_path / "source" / third.name)
    distsub.index(tmp_path / "source", tmp_path / "index")
    assert not distsub.verify(tmp_path / "index", first.name, min(third.iterdir()))["accepted"]
