import pytest

import distsub
from distsub.labels.classes import given_labels, read_sides

IDS = ["a.off", "b.off", "c.off", "d.off"]
SPLIT = "id,split,class\na.off,train,bed\nb.off,Test,cup\nc.off,train,\nd.off,test,bed\n"


def read(given):
    labels = given_labels(given, IDS, "", 1)
    return dict(zip(labels.models.tolist(), labels.classes, strict=True))


@pytest.mark.parametrize("name", ["split.csv", "a:b [1].csv"])
@pytest.mark.parametrize("text", [SPLIT, "\ufeffMy split\r\n\r\n" + SPLIT.replace(",", ";").replace("split", "Split")])
def test_a_side_gives_its_models_and_one_with_no_class_is_a_class_of_its_own(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    assert read(f"{tmp_path / name}:train") == {0: "bed", 2: "c.off"}
    assert read(f"{tmp_path / name}:TEST") == {1: "cup", 3: "bed"}
    assert read(tmp_path / name) == {0: "bed", 1: "cup", 2: "c.off", 3: "bed"}
    assert read_sides(tmp_path / name, IDS).classes.tolist() == ["train", "test", "train", "test"]


def test_a_split_needs_no_classes(tmp_path):
    (tmp_path / "split.csv").write_text("id,split\na.off,train\nb.off,test\n")
    assert read(tmp_path / "split.csv:test") == {1: "b.off"}
    assert read(tmp_path / "split.csv") == {0: "train", 1: "test"}


def test_a_file_that_exists_names_no_side(tmp_path):
    (tmp_path / "split.csv").write_text(SPLIT)
    (tmp_path / "split.csv:test").write_text("id,class\na.off,other\n")
    assert read(tmp_path / "split.csv:test") == {0: "other"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [(SPLIT, "has no side 'val'; it has test, train"), ("id,class\na.off,bed\n", "is no split")],
    ids=["side", "split"],
)
def test_a_missing_side_is_named(text, cause, tmp_path):
    (tmp_path / "split.csv").write_text(text)
    with pytest.raises(distsub.DistsubError, match=f"split.csv: {cause}"):
        read(tmp_path / "split.csv:val")


@pytest.mark.parametrize("text", ["id,split,class\na.off,train,bed\nb.off,train,\n", "PSB 1 2 2 bed 0 1 a -1 0 1 b"])
def test_models_with_no_real_class_can_be_left_out(text, tmp_path):
    (tmp_path / "labels.txt").write_text(text)
    labels = given_labels(tmp_path / "labels.txt", IDS, "", 1)
    assert (labels.models.tolist(), labels.classed(IDS).models.tolist()) == ([0, 1], [0])
