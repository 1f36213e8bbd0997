import json
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import trimesh

import distsub
from distsub.results.indexing import present_info
from distsub.store.versions import Snapshot

NO_CHANGES = {"added": [], "changed": [], "moved": [], "removed": []}


@pytest.fixture
def store(index, tmp_path):
    return shutil.copytree(index, tmp_path / "index")


def backdate(store, version, hours):
    manifest = Snapshot.open(store, version).manifest
    created = (datetime.now(UTC) - timedelta(hours=hours)).isoformat(timespec="seconds")
    (store / f"versions/{version:08d}.json").write_bytes(replace(manifest, created=created).to_json())
    return created


@pytest.mark.slow
def test_changes_let_a_catalogue_follow_the_index(repository, store):
    first = distsub.Index(store).ids
    moved, copied, removed, changed = first[::24]
    (repository / moved).rename(repository / "moved.ply")
    shutil.copy(repository / copied, repository / "copy.ply")
    (repository / removed).unlink()
    trimesh.creation.torus(1, 0.2).export(repository / changed)
    distsub.index(repository, store, drop_methods=["ica:dimension=12", "equivariant"])
    distsub.index(repository, store)
    assert distsub.info(store, changes=True)["changes"] == {"since": 2, **NO_CHANGES}
    result = distsub.info(store, changes=True, since=1)
    assert result["changes"] == distsub.info(store, changes=True, at=2)["changes"]
    assert result["changes"] == {
        "since": 1,
        "added": ["copy.ply"],
        "changed": [changed],
        "moved": [{"from": moved, "to": "moved.ply"}],
        "removed": [removed],
    }
    assert ("moved", "moved.ply", moved) in present_info(result).output[-1].rows
    assert distsub.info(store, changes=True, at=1)["changes"]["added"] == first
    distsub.restore(store, 1)
    assert distsub.info(store, changes=True)["changes"]["added"] == [removed]
    distsub.prune(store, grace_hours=0)
    for since, message in ((1, "has no version 1"), (5, "from 0 to 4")):
        with pytest.raises(distsub.DistsubError, match=message):
            distsub.info(store, changes=True, since=since)


def test_only_a_run_makes_an_index_fresh(store, gallery):
    created = backdate(store, 1, hours=30)
    assert [distsub.info(store, max_age=hours)["overdue"] for hours in (29, 31)] == [True, False]
    for version in (1, 2):
        distsub.restore(store, version)
        distsub.prune(store, grace_hours=0)
        result = distsub.info(store, max_age=29)
        assert (result["overdue"], result["last_run"]) == (True, created)
    distsub.index(gallery, store)
    assert not distsub.info(store, max_age=1, at=3)["overdue"]
    distsub.restore(store, 3)
    assert not distsub.info(store, max_age=1)["overdue"]


@pytest.mark.slow
def test_a_monitor_gets_a_status_without_heavy_imports(store):
    backdate(store, 1, hours=30)
    arguments = ["info", store, "--max-age", "26", "--changes", "--verify", "--json"]
    done = subprocess.run([sys.executable, "-Ximporttime", "-m", "distsub", *arguments], capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)["overdue"]) == (3, True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "obstore" in imported
    assert not imported & {"dask", "distributed", "numba", "prefect"}
