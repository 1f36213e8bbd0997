import base64
import csv
import io
import re
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image

import distsub
from tests.helpers import moved, run
from tests.shapes.parts.plates import PARTS, PLATES, WEDGE, plate, plate_source

pytestmark = pytest.mark.slow
HERE = {"workers": 0, "progress": False}


@pytest.fixture(scope="module")
def made(tmp_path_factory, index):
    folder = tmp_path_factory.mktemp("plates")
    source = plate_source(folder / "source")
    plate([moved(WEDGE, scale=3), PARTS["unused"].copy().apply_scale([1, 2, 1])]).export(source / "plates/large.stl")
    distsub.index(source, folder / "index", basis=index, parts=True, **HERE)
    return folder


@pytest.fixture(scope="module")
def opened(made):
    return distsub.Index(made / "index")


def held(part):
    return {f"plates/{name}.stl": parts.count(part) for name, parts in PLATES.items() if part in parts}


@pytest.mark.parametrize("options", [{}, {"rerank": True}, {"method": ["equivariant", "direct"], "fuse": "sum"}])
@pytest.mark.parametrize("part", ["cone", "ring", "pair"])
def test_a_part_finds_the_plates_that_hold_it(opened, part, options):
    by_file, by_id = opened.query(moved(PARTS[part]), ids=f"parts/{part}.stl", k=100, **options, **HERE)
    assert sorted(match["id"] for match in by_file["matches"]) == opened.ids
    for answer in (by_file, by_id):
        plates = [match for match in answer["matches"] if match["id"].startswith("plates")][: len(held(part))]
        assert {match["id"]: match["copies"] for match in plates} == held(part)
        assert all(match["distance"] < 0.01 for match in plates)
        assert [match["relative_size"] for match in plates] == pytest.approx([1] * len(plates), rel=0.01)
        assert all(("parts" in match) == (part == "pair") for match in plates)


def test_distances_are_the_least_over_a_file_and_its_parts(opened, made):
    query = trimesh.creation.capsule(4, 1.5, count=[8, 8])
    [answer] = opened.query(query, k=100)
    found = {match["id"]: match for match in answer["matches"]}
    for name, parts in {"one": ["wedge", "cone", "ring"], "three": ["ring", "rod", "wedge"]}.items():
        whole = distsub.compare(query, made / f"source/plates/{name}.stl", index=opened)["distance"]
        least = min(whole, *(found[f"parts/{part}.stl"]["distance"] for part in parts))
        assert found[f"plates/{name}.stl"]["distance"] == pytest.approx(least, abs=0.01)


def test_a_plate_finds_itself_whole(opened, made):
    [answer] = opened.query(made / "source/plates/one.stl", k=1)
    assert answer["matches"][0]["id"] == "plates/one.stl"
    assert "part" not in answer["matches"][0]


def test_a_size_is_that_of_the_part(opened):
    def found(**options):
        [answer] = opened.query(WEDGE, include="plates", max_distance=0.01, **options)
        return {match["id"]: round(match["relative_size"], 2) for match in answer["matches"]}

    assert found() == {"plates/one.stl": 1, "plates/three.stl": 1, "plates/large.stl": 3}
    assert found(size_within=0.1) == {"plates/one.stl": 1, "plates/three.stl": 1}
    assert found(min_size="1cm") == {"plates/large.stl": 3}


def test_a_matched_part_can_be_had_as_a_mesh(opened):
    [answer] = opened.query(PARTS["cone"], include="plates/one.stl")
    assert opened.mesh("plates/one.stl", part=answer["matches"][0]["part"]).area == pytest.approx(PARTS["cone"].area)
    with pytest.raises(distsub.DistsubError, match="has 3 parts"):
        opened.mesh("plates/one.stl", part=4)


def orange_shares(page):
    """Of the model in each picture."""
    shares = []
    for encoded in re.findall(r'src="data:image/png;base64,([^"]+)"', page.read_text()):
        pixels = np.array(Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB"), int)
        shares.append(np.sum(pixels[..., 0] - pixels[..., 2] > 40) / np.sum(pixels.min(2) < 250))
    return shares


def test_the_command_names_the_part_and_its_report_shows_it(made, tmp_path):
    page, table = tmp_path / "a.html", tmp_path / "a.csv"
    options = ["--id", "parts/ring.stl", "-k", 2, "--report", page, "--csv", table]
    assert re.search(
        r"plates/three.stl  \(part 1 x 2; 9.952 x 9.952 x 2 units", run("query", made / "index", *options).stdout
    )
    assert {row["id"]: int(row["copies"]) for row in csv.DictReader(table.open())} == held("ring")
    query, *plates = orange_shares(page)
    assert query == 0
    assert all(0.1 < share < 0.95 for share in plates)


def test_without_its_file_a_part_is_drawn_from_the_index(made, tmp_path):
    source = shutil.copytree(made / "source", tmp_path / "source")
    distsub.index(source, shutil.copytree(made / "index", tmp_path / "index"), **HERE)
    shutil.rmtree(source)
    distsub.query(tmp_path / "index", ids="parts/ring.stl", k=2, report=tmp_path / "a.html", **HERE)
    assert orange_shares(tmp_path / "a.html") == [0, 0, 0]


def contained(found):
    return {(each["id"], each["container"]): each["copies"] for each in found["contained"]}


def test_duplicates_says_which_files_are_contained_in_which(opened, tmp_path):
    found = distsub.duplicates(opened, report=tmp_path / "a.html", csv=tmp_path / "a.csv", **HERE)
    expected = {(f"parts/{part}.stl", name): count for part in PARTS for name, count in held(part).items()}
    expected |= {("parts/rod.stl", "parts/pair.stl"): 1, ("parts/rod.stl", "plates/two.stl"): 2}
    assert contained(found) == expected
    assert found["groups"] == []
    rows = list(csv.DictReader((tmp_path / "a.csv").open()))
    assert {(row["contained"], row["container"]): int(row["copies"]) for row in rows} == expected
    assert not any(row["id"] for row in rows)
    assert sum(share > 0 for share in orange_shares(tmp_path / "a.html")) == len(expected)
    assert ("parts/wedge.stl", "plates/large.stl") in contained(distsub.duplicates(opened, rescaled=True, **HERE))


def test_another_index_s_files_are_found_in_the_plates(opened, index, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    moved(WEDGE, mirror=True).export(source / "mirrored.stl")
    PARTS["cone"].copy().apply_scale(1e-3).export(source / "metres.glb")
    plate([PARTS["ring"], PARTS["ring"], WEDGE]).export(source / "two rings.stl")
    distsub.index(source, tmp_path / "index", basis=index, methods=["direct"], parts=True, **HERE)
    assert contained(distsub.duplicates(tmp_path / "index", opened, **HERE)) == {
        ("metres.glb", "plates/one.stl"): 1,
        ("metres.glb", "plates/two.stl"): 1,
        ("two rings.stl", "plates/three.stl"): 1,
        ("parts/ring.stl", "two rings.stl"): 2,
        ("parts/wedge.stl", "two rings.stl"): 1,
    }


@pytest.mark.parametrize("pattern", ["cad/printer/MK3S/**/*.stl", "psb/db/3/**/*.off"])
def test_real_parts_find_their_plates(data, index, pattern, tmp_path):
    paths = [path for path in sorted(data.glob(pattern)) if path.stat().st_size < 200_000][:12]
    meshes = [trimesh.load_mesh(path, process=False) for path in paths]
    (tmp_path / "source").mkdir()
    for number in range(3):
        plate(meshes[4 * number : 4 * number + 4], number).export(tmp_path / f"source/{number}.stl")
    distsub.index(tmp_path / "source", tmp_path / "index", basis=index, methods=["equivariant"], parts=True, **HERE)
    answers = distsub.query(tmp_path / "index", paths, k=1)
    assert [answer["matches"][0]["id"] for answer in answers] == [f"{at // 4}.stl" for at in range(12)]
