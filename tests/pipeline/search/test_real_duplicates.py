import json
from pathlib import PurePosixPath

import pytest

import distsub

pytestmark = pytest.mark.slow


def duplicates_in(source, store):
    indexed = distsub.index(source, store, methods=["direct"])
    found = distsub.duplicates(store)
    assert found["unchecked"] == []
    return indexed, found


def test_every_case_has_its_answer(data, tmp_path):
    answers = json.loads((data / "cases/answers.json").read_text())
    with distsub.Cluster(progress=False) as cluster:
        for name, groups in answers.items():
            indexed = distsub.index(data / "cases" / name, tmp_path / name, methods=["direct"], cluster=cluster)
            assert indexed["failed"] == [], name
            assert distsub.duplicates(tmp_path / name, cluster=cluster)["groups"] == groups, name


def test_the_library_has_four_groups_and_its_tubes_are_near_copies(data, tmp_path):
    _, found = duplicates_in(data / "cad/library", tmp_path)
    assert [[PurePosixPath(name).stem.removesuffix(" EN10060 S235JR") for name in ids] for ids in found["groups"]] == [
        ["DIN 125 class 4 M3 Flat Washer", "ISO7090_M3_flat_washer"],
        # Each of these pairs was exported at one size.
        ["Round Bar 14", "Round Bar 15"],
        ["Round Bar 24", "Round Bar 25"],
        ["Round Bar 8", "Round Bar 9"],
    ]
    assert sum("hollow section" in pair["ids"][0] for pair in found["near"]) >= 48


def test_a_revised_printer_part_is_a_near_copy(data, tmp_path):
    distsub.index(data / "cad/printer", tmp_path, methods=["direct"], exclude=["*.stp", "*.step"])
    found = distsub.duplicates(tmp_path)
    revised = ["MK2/stl/z-axis-bottom.stl", "MK2S/stl/z-axis-bottom.stl"]
    assert [pair["ids"] for pair in found["near"]] == [revised]
    assert not any(set(revised) & set(ids) for ids in found["groups"])
    assert ["MK2/stl/y-idler.stl", "MK2S/stl/y-idler.stl"] in found["groups"]


def test_step_files_group_with_their_own_stl(data, tmp_path):
    _, found = duplicates_in(data / "cad/exports", tmp_path)
    assert all(len({name.rpartition(".")[0] for name in ids}) == 1 for ids in found["groups"])
    assert len(found["groups"]) >= 0.88 * 150
