"""Probing with landmarks, for scans in which the search finds the wrong face."""

import numpy as np
import pytest

import distsub
from distsub.faces.synthetic import face_depth
from distsub.kinds.genes import Genes
from distsub.labels.landmarks import ProbeLandmarks
from tests.helpers import run_json

MARKS = np.array([[-45, 35], [-17, 35], [17, 35], [45, 35], [0, 0], [-24, -32], [24, -32]], float).T
SIDEWAYS = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])


def sideways(person, sample, x, y):
    return np.column_stack([x, y, face_depth(x, y, Genes(0, person, sample, 0.01))]) @ SIDEWAYS


@pytest.mark.slow
def test_a_scan_that_needs_landmarks_is_probed_with_them(tmp_path):
    lattice = np.mgrid[-75:75:2.0, -85:95:2.0].reshape(2, -1)
    bystander = np.column_stack([*lattice, face_depth(*lattice)]) + np.array([250, 0, 0])
    rows = []
    for person, sample in np.ndindex(6, 3):
        name = f"p{person}/{sample}.xyz"
        path = tmp_path / ("source" if sample else "later") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, np.vstack([sideways(person, sample, *lattice), bystander]), "%.2f")
        rows.append(",".join([name, *map(str, sideways(person, sample, *MARKS).ravel())]))
    marks = tmp_path / "marks.csv"
    marks.write_text("\n".join(rows))
    index = tmp_path / "index"
    distsub.index(tmp_path / "source", index, kind="face", landmarks=marks)
    probe = tmp_path / "later/p2/0.xyz"

    assert not distsub.verify(index, "p2", probe)["accepted"]
    [answer] = run_json("query", index, probe, "--landmarks", marks, "--report", tmp_path / "page.html")
    assert answer["matches"][0]["id"].startswith("p2/")
    with (tmp_path / "source/p4/1.xyz").open("rb") as enrolled:
        [answer] = distsub.query(index, enrolled, landmarks=marks)
    assert answer["matches"][0] == {"id": "p4/1.xyz", "distance": pytest.approx(0, abs=1e-5)}
    assert distsub.verify(index, "p2", probe, landmarks=marks)["accepted"]
    assert not distsub.verify(index, "p3", probe, landmarks=marks)["accepted"]
    with pytest.raises(distsub.DistsubError, match=r"marks\.csv: names none of the given files"):
        distsub.verify(index, "p2", probe.rename(tmp_path / "0.xyz"), landmarks=marks)


def test_a_probe_has_the_row_that_names_most_of_its_path(tmp_path):
    (tmp_path / "marks.csv").write_text("file,x\n0.xyz,1\nann/0.xyz,2\nBob\\0,3\ncy/0.xyz,4\ncy/0.xyz,5\ndi/0.xyz,?\n")
    table = ProbeLandmarks(tmp_path / "marks.csv", 1)
    paths = ["/scans/joann/0.xyz", "/scans/ann/0.xyz", "bob/0.xyz.gz", "ann/10.xyz"]
    assert [table.of(path) for path in paths] == [(1,), (2,), (3,), ()]
    with pytest.raises(distsub.DistsubError, match=r"line 6 gives .* other landmarks"):
        table.of("cy/0.xyz")
    with pytest.raises(distsub.DistsubError, match="line 7 should give 1 numbers"):
        table.of("di/0.xyz")
