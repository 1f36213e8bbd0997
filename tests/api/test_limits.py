"""Verbs that read a file or two do so within a reader's limits, as `index` does."""

import gzip
import shutil

import numpy as np
import psutil
import pytest
import trimesh

import distsub
from distsub.runtime import sandbox
from tests.helpers import run

CHAIR = "chair-000/chair-000-000000.ply"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def slow_mesh():
    """Every triangle crosses the whole model."""
    vertices = trimesh.creation.icosphere(3).vertices
    return trimesh.Trimesh(vertices, np.random.default_rng(0).integers(0, 600, (1_000_000, 3)), process=False)


def test_a_slow_file_fails_alone_in_time(index, gallery, slow_mesh, tmp_path):
    slow_mesh.export(tmp_path / "slow.ply")
    answers = distsub.query(index, [tmp_path / "slow.ply", slow_mesh, gallery / CHAIR], file_seconds=2)
    assert [answer.get("error") for answer in answers] == ["took more than 2 s to read"] * 2 + [None]
    done = run("compare", gallery / CHAIR, "slow.ply", "--index", index, "--file-seconds", 2, status=1, cwd=tmp_path)
    assert done.stderr == "error: slow.ply: took more than 2 s to read\n"


def test_a_file_that_takes_too_much_memory_is_refused(index, slow_mesh):
    with pytest.raises(distsub.DistsubError, match=r"<query 0>: needs more than 0\.1 GB"):
        distsub.query(index, slow_mesh, file_gigabytes=0.1)


def readers():
    return [each.pid for each in psutil.Process().children() if "sandbox" in " ".join(each.cmdline())]


def test_only_a_small_plain_file_is_read_in_this_process(index, gallery, tmp_path, monkeypatch):
    sandbox.close_idle()
    opened = distsub.Index(index)
    [plain] = opened.query(gallery / CHAIR)
    opened.thumbnail(CHAIR)
    assert readers() == []

    (tmp_path / "packed.ply.gz").write_bytes(gzip.compress((gallery / CHAIR).read_bytes()))
    [packed] = opened.query(tmp_path / "packed.ply.gz")
    assert packed["matches"] == plain["matches"]
    [reader] = readers()
    monkeypatch.chdir(tmp_path)  # the reader's own folder stays as it was
    assert opened.query("packed.ply.gz")[0]["matches"] == plain["matches"]
    assert readers() == [reader]


def test_a_stale_match_is_marked(repository, index, tmp_path):
    store = shutil.copytree(index, tmp_path / "index")
    shutil.move(repository / CHAIR, tmp_path / "chair.ply")
    (repository / CHAIR).write_text("half uploaded")
    distsub.index(repository, store)
    first, second = distsub.query(store, tmp_path / "chair.ply", k=2)[0]["matches"]
    assert (first["id"], first["distance"], first["stale"], "stale" in second) == (CHAIR, 0, True, False)
    assert f"{CHAIR}  (stale)  (" in run("query", store, tmp_path / "chair.ply").stdout
