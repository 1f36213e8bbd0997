import shutil

import numpy as np
import pytest

import distsub
from distsub.labels.classes import given_labels
from tests.helpers import features

IDS = ["bed/test/a.off", "bed/train/b.off", "cup/Test/c.off", "cup/testing/d.off", "test/bed/e.off", "test/f.off"]


@pytest.mark.parametrize(
    ("glob", "level", "wanted"),
    [
        ("*/test", 1, {0: "bed", 2: "cup"}),
        ("/source/*/test/", 1, {0: "bed", 2: "cup"}),
        ("./*/tr[a]in/*.off", 1, {1: "bed"}),
        ("*/test", -1, {0: "test", 2: "Test"}),
        ("test/*", 1, {4: "bed", 5: "test/f.off"}),
    ],
)
def test_a_glob_chooses_models_and_their_folders_are_the_classes(glob, level, wanted):
    labels = given_labels(glob, IDS, "/source", level)
    assert dict(zip(labels.models.tolist(), labels.classes, strict=True)) == wanted


def test_a_glob_that_matches_nothing_is_an_error_and_a_file_is_never_one(tmp_path):
    with pytest.raises(distsub.DistsubError, match=r"\*/valid: is no file, and matches none of the 6 ids"):
        given_labels("*/valid", IDS, "", 1)
    (tmp_path / "labels [1].csv").write_text("a.off,x\nb.off,y\n")
    assert given_labels(tmp_path / "labels [1].csv", IDS, "", 1).classes.tolist() == ["x", "y"]


@pytest.mark.slow
def test_globs_give_what_label_files_of_the_same_models_give(gallery, tmp_path):
    for number, path in enumerate(sorted(gallery.rglob("*.ply"))):
        split = ("train", "test")[number % 2]
        copy = tmp_path / "source" / path.parent.name / split / path.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
        with (tmp_path / f"{split}.csv").open("a") as listing:
            print(path.name, path.parent.name, sep=",", file=listing)
    distsub.index(tmp_path / "source", tmp_path / "by-file", fit_on=tmp_path / "train.csv")
    distsub.index(tmp_path / "source", tmp_path / "by-glob", fit_on="*/train")
    assert np.array_equal(features(tmp_path / "by-glob"), features(tmp_path / "by-file"))
    assert distsub.evaluate(tmp_path / "by-glob", labels="*/train", queries="*/test") == distsub.evaluate(
        tmp_path / "by-glob", labels=tmp_path / "train.csv", queries=tmp_path / "test.csv"
    )
    again = [distsub.index(tmp_path / "source", tmp_path / "by-glob", fit_on=glob) for glob in ("*/train", "*/test")]
    assert [run["fitted"] for run in again] == [[], ["equivariant"]]
