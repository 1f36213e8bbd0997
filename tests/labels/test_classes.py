import csv
import io

import pytest

from distsub.errors import DistsubError
from distsub.labels.cla import as_cla
from distsub.labels.classes import folder_labels, read_labels
from distsub.labels.csv import as_csv

IDS = ["a/m1.off", "a/2.off", "b/Stühl, alt.stl", "b/x/m4.off.gz"]
WANTED = {"a/m1.off": "chair", "a/2.off": "chair", "b/Stühl, alt.stl": "side table"}
CLEAN = 'id,class\na/m1.off,chair\na/2.off,chair\n"b/Stühl, alt.stl",side table\n'


def read(tmp_path, content, name="labels.csv", ids=IDS):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    labels = read_labels(tmp_path / name, ids)
    return {ids[at]: label for at, label in zip(labels.models, labels.classes, strict=True)}, labels.absent


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("id,class", "File Name , LABEL"),
        CLEAN.removeprefix("id,class\n"),
        "Labels of the parts, 2nd draft\n\n" + CLEAN.replace("\n", "\n,\n") + "# checked\n",
        "Labels\n" + CLEAN.removeprefix("id,class\n"),
        "sep=;\nid;class;\na/m1.off;chair;\na/2.off;chair;\nb/Stühl, alt.stl;side table;\n",
        "\tclass\tnote\tid\n0\tchair\tx, y\ta\\m1.off\n1\tChair \t\t./a/2.off\n2\tside "
        "table\t\tB/STU\u0308HL, ALT.STL\n",
        "chair|m1\nchair|2.off\nside table|b/Stühl, alt\n",
        'm1 chair\n2 chair\n"Stühl, alt" "side table"\n',
        CLEAN + CLEAN,
        CLEAN.replace("2.off,chair", "2.off,\N{FULLWIDTH LATIN SMALL LETTER C}hair"),
    ],
)
def test_csv_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content) == (WANTED, 0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("id,class\n", "gives no model a class"),
        (CLEAN.encode("utf-16-le").replace(b"\xfc", b"u"), "NUL byte"),
        ("PSB 1\n\nmany 3\n", "line 3 should give the numbers of classes"),
        ("PSB 1\n1 1\nchair 0 one\n1\n", "line 3 should give a class"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + "a/2.off,table\n", "on line 3 and in class 'table' on line 5"),
        (CLEAN + "m4,\n", "line 5 gives no class"),
        (CLEAN.replace('"', ""), "line 4 has more columns"),
        ("id,class\nnobody.off,chair\n", "none of its 1"),
        ("m1,chair,wood\n2,chair,steel\n", "needs a header"),
        ("PSB 1\n1 3\nchair 0 3\n1\n2\n", "cut short"),
        ("PSB 1\n1 3\nchair 0 2\n1\n2\n", "do not match"),
    ],
)
def test_faults_name_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(DistsubError, match=f"labels.csv.*{cause}"):
        read(tmp_path, content)


def test_numbers_that_happen_to_be_stems_are_not_taken_for_ids(tmp_path):
    ids = ["a/m1.off", "a/m2.off", "b/m3.off"]
    assert read(tmp_path, "id,path,class\n1,b/m3.off,x\n2,a/m1.off,y\n", ids=ids) == ({ids[2]: "x", ids[0]: "y"}, 0)
    assert read(tmp_path, "m3.off,1\nm1.off,2\nm9.off,2\n", ids=ids) == ({ids[2]: "1", ids[0]: "2"}, 1)
    assert read(tmp_path, "id,path,person\n1,a/1.xyz,x\n", ids=["a/1.xyz", "b/1.xyz"]) == ({"a/1.xyz": "x"}, 0)


def test_cla_numbers_are_stems_and_absent_models_are_counted(tmp_path):
    content = "\ufeffPSB 1\r\n3 4\r\n\r\nseat 0 0\r\nchair seat 3\r\n2\r\n1\r\n9\r\ntable 0 1\r\n4"
    assert read(tmp_path, content, "a.cla") == ({"a/2.off": "chair", "a/m1.off": "chair", "b/x/m4.off.gz": "table"}, 1)
    with pytest.raises(DistsubError, match="ambiguous"):
        read(tmp_path, content, "a.cla", [*IDS, "c/1.stl"])


def test_a_written_cla_reads_back(tmp_path):
    assert read(tmp_path, as_cla(list(WANTED), list(WANTED.values()), IDS), "a.cla") == (WANTED, 0)
    assert as_cla(IDS[:2], ["chair"] * 2, IDS) == "PSB 1\n1 2\n\nchair 0 2\n1\n2\n"


def test_folders_as_classes():
    ids = ["chair/train/a.off", "loose.off", "desk/b.off"]
    assert [folder_labels(ids, level).classes.tolist() for level in (1, 2, -1)] == [
        ["chair", "desk"],
        ["train"],
        ["train", "desk"],
    ]
    assert folder_labels(ids, under="chair").classes.tolist() == ["train"]


def test_text_that_we_write_is_no_formula_and_reads_back(tmp_path):
    written = as_csv(["id", "class", "distance"], [["=cmd().off", "@chair", -1.5]])
    assert list(csv.reader(io.StringIO(written)))[1] == ["'=cmd().off", "'@chair", "-1.5"]
    assert read(tmp_path, written, ids=["=cmd().off"]) == ({"=cmd().off": "@chair"}, 0)


COMPOSED = "St\N{LATIN SMALL LETTER U WITH DIAERESIS}hle"
DECOMPOSED = "Stu\N{COMBINING DIAERESIS}hle"


@pytest.mark.parametrize(
    "content",
    [
        f"id,class\nm1,{DECOMPOSED}\n2,{COMPOSED}\nm1,{COMPOSED}\n",
        f"m1;{DECOMPOSED}\n2;{COMPOSED.upper()}\n",
        f"PSB 1\n2 2\n{DECOMPOSED} 0 1\n1\n{COMPOSED} 0 1\n2\n",
        as_cla(IDS[:2], [DECOMPOSED, COMPOSED], IDS),
    ],
)
def test_unicode_forms_of_a_name_are_one_class(tmp_path, content):
    assert read(tmp_path, content) == (dict.fromkeys(IDS[:2], COMPOSED), 0)


def test_unicode_forms_of_a_folder_are_one_class():
    ids = [f"{DECOMPOSED}/alt/a.off", f"{COMPOSED}/neu/b.off", "Stuhle/alt/c.off"]
    assert folder_labels(ids).classes.tolist() == [COMPOSED, COMPOSED, "Stuhle"]
    for under in (COMPOSED, DECOMPOSED):
        assert folder_labels(ids, under=under).classes.tolist() == ["alt", "neu"]
