import csv

import numpy as np
import pytest

import distsub
from distsub.labels.csv import as_csv
from distsub.pipeline.organising import learning
from distsub.results.classes import present_classification

pytestmark = pytest.mark.slow


def class_of(name):
    return name.partition("/")[0]


@pytest.fixture(scope="module")
def ids(index):
    return distsub.Index(index).ids


@pytest.fixture
def listing(tmp_path):
    def write(name, ids, changed={}):  # noqa: B006
        path = tmp_path / f"{name}.csv"
        path.write_text(as_csv(["id", "class"], [(each, changed.get(each, class_of(each))) for each in ids]))
        return path

    return write


@pytest.fixture
def sides(ids, listing):
    return listing("train", [name for name in ids if name not in ids[::3]]), listing("test", ids[::3])


@pytest.mark.parametrize("method", ["equivariant", "ica:dimension=12", "direct"])
def test_every_method_learns_and_its_accuracy_is_that_of_its_suggestions(method, index, ids, sides):
    train, test = sides
    result = distsub.classify(index, labels=train, queries=test, method=method)
    assert [each["id"] for each in result["suggestions"]] == ids[::3]
    wrong = {each["id"] for each in result["suggestions"] if each["suggested"] != class_of(each["id"])}
    assert result["accuracy"] == pytest.approx(100 - 100 * len(wrong) / 32)
    assert {name for confusion in result["confusions"] for name in confusion["ids"]} == wrong
    assert result["accuracy"] >= 75


def test_blocks_workers_and_few_landmarks(index, sides, monkeypatch):
    train, test = sides
    monkeypatch.setattr(learning, "_MOST_LANDMARKS", 32)
    whole = distsub.classify(index, labels=train, queries=test, workers=0)
    assert whole["accuracy"] >= 75
    monkeypatch.setattr(learning, "tile_size", lambda matcher: 7)
    in_blocks = distsub.classify(index, labels=train, queries=test, workers=2)
    for ours, theirs in zip(whole["suggestions"], in_blocks["suggestions"], strict=True):
        assert ours == theirs | {"confidence": pytest.approx(theirs["confidence"], abs=2e-3)}


def test_landmarks_reach_every_class_and_follow_the_errors():
    classes = np.repeat([0, 1, 2, 3], [600, 300, 5, 1])
    errors = np.array([0, 1, 0, 0])[classes]
    assert np.bincount(classes[learning._choose_landmarks(classes, errors, 95)]).tolist() == [4, 86, 4, 1]


def test_wrong_labels_are_the_most_doubtful(index, ids, listing):
    changed = {ids[at]: class_of(ids[at - 30]) for at in (3, 27, 50, 77)}
    doubtful = distsub.classify(index, labels=listing("labels", ids, changed))["doubtful"]
    assert {each["id"]: each["label"] for each in doubtful[:4]} == changed
    assert all(each["likeliest"] == class_of(each["id"]) for each in doubtful[:4])


def test_a_class_that_was_not_learnt_gets_none_and_no_confidence(index, ids, listing):
    result = distsub.classify(index, labels=listing("known", ids[12:]), queries=listing("new", ids[:12]))
    assert result["accuracy"] == 100
    assert all(each["suggested"] is None and each["confidence"] < 0.5 for each in result["suggestions"])


def test_one_example_a_class_is_enough_but_cannot_be_calibrated(index, ids, listing):
    result = distsub.classify(index, labels=listing("labels", ids[::12]))
    assert np.mean([each["likeliest"] == class_of(each["id"]) for each in result["suggestions"]]) > 0.7
    assert (result["held_out_accuracy"], result["doubtful"]) == (None, [])
    assert "not calibrated" in present_classification(result).remarks[-1]


def test_the_csv_and_the_report_show_the_result_and_keep_text_as_text(index, ids, listing, tmp_path):
    changed = dict.fromkeys([*ids[:8], ids[40]], "=<b>1</b>")
    labels, queries = listing("labels", ids[:8] + ids[12:84], changed), listing("queries", ids[8:12] + ids[84:])
    files = {"csv": tmp_path / "out.csv", "report": tmp_path / "out.html"}
    result = distsub.classify(index, labels=labels, queries=queries, **files)
    with files["csv"].open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == [each["id"] for each in result["suggestions"] + result["doubtful"]]
    assert {row["status"] for row in rows} == {"suggested", "none", "doubtful"}
    assert "'=<b>1</b>" in {row["class"] for row in rows}
    page = files["report"].read_text()
    assert all(title in page for title in ("Commonest confusions", "Suggestions", "Unlike any", "Doubtful labels"))
    assert "<b>1" not in page


def test_evaluate_adds_a_last_row_that_ranks_better_and_leaves_the_others_alone(index, sides):
    train, test = sides
    options = {"methods": ["direct", "ica:dimension=12"], "labels": test, "fuse": "sum", "rerank": True}
    *others, learnt = distsub.evaluate(index, learn=train, **options)["results"]
    assert others == distsub.evaluate(index, **options)["results"]
    assert learnt["method"] == "direct, learnt"
    assert learnt["map"] > others[0]["map"]
    rows = distsub.evaluate(index, labels=train, queries=test, learn=train)["results"]
    assert rows[-1]["method"] == "equivariant, learnt"
    assert rows[-1]["map"] > max(row["map"] for row in rows[:-1])


def test_what_would_mislead_or_do_harm_is_refused(index, ids, sides, listing):
    train, test = sides
    overlapping = listing("overlapping", ids[:2])
    known_poses = {"labels": test, "methods": ["ica:dimension=12"], "rule": "known"}
    for verb, options, cause in (
        (distsub.evaluate, {"learn": train}, "--learn has 64 of the queries"),
        (distsub.evaluate, {"learn": train, "labels": test, "queries": overlapping}, "--learn has 1 of the queries"),
        (distsub.evaluate, {"learn": train, "enrol": 1}, "cannot go with --enrol"),
        (distsub.evaluate, {"learn": train, **known_poses}, "another rule"),
        (distsub.classify, {"labels": train, "queries": overlapping}, f"1 of the queries, such as {ids[1]}"),
        (distsub.classify, {"labels": overlapping}, "overlapping.csv: found 1 class"),
        (distsub.classify, {"labels": train, "csv": train}, "which it would replace"),
    ):
        with pytest.raises(distsub.DistsubError, match=cause):
            verb(index, **options)
