"""Against SeaweedFS on loopback; the `s3` fixture sets its endpoint and keys."""

import os
import shutil

import numpy as np
import psutil
import pytest

import distsub
from distsub.store.storage import Storage
from tests.helpers import Meddling, features, need, run, stack

pytestmark = pytest.mark.slow


def test_source_and_index_on_s3(s3, gallery, index):
    source, store = Storage.at(f"{s3}/models"), f"{s3}/models/index"
    paths = sorted(gallery.rglob("*.ply"))
    for path in paths:
        source.put(path.relative_to(gallery).as_posix(), path.read_bytes())
    for number in range(1000):
        source.put(f"a-notes/{number}.txt", b"x")
    result = distsub.index(source.url, store, basis=index, methods=["equivariant"])
    assert (result["models"], result["unsupported"]) == (96, {".txt": 1000})
    np.testing.assert_allclose(features(store), features(index), atol=1e-6)

    odd = "odd names/50% #1 + ü[x].ply"
    source.put(odd, paths[0].read_bytes())
    source.remove(paths[5].relative_to(gallery).as_posix())
    result = distsub.index(source.url, store)
    assert [result[key] for key in ("added", "removed", "described", "failed", "unsupported")] == [
        1,
        1,
        0,
        [],
        {".txt": 1000},
    ]
    assert distsub.duplicates(store)["groups"] == [[paths[0].relative_to(gallery).as_posix(), odd]]
    assert distsub.query(store, f"{source.url}/{odd}")[0]["matches"][1]["id"] == odd
    assert distsub.distances(store, f"{s3}/all.zarr")["queries"] == 96
    assert distsub.prune(store, grace_hours=0)["versions"] == [1]
    assert distsub.info(store, verify=True)["version"] == 2


def test_only_one_of_two_commits_wins_on_s3(s3):
    storage = Storage.at(s3)
    assert [storage.put("versions/1", data, only_if_absent=True) for data in (b"first", b"second")] == [True, False]
    assert storage.get("versions/1") == b"first"


def test_a_wrong_key_is_one_line_that_holds_no_key(s3, gallery):
    done = run("index", gallery, s3, status=1, env=os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong-and-secret"})
    assert done.stderr.count("\n") == 1
    assert "wrong-and-secret" not in done.stderr
    assert "SignatureDoesNotMatch" in done.stderr or "403" in done.stderr


def test_s3_gone_mid_run_commits_nothing(gallery, index, tmp_path, monkeypatch):
    need(shutil.which("weed"), "SeaweedFS")
    with stack(tmp_path / "s3", "s3") as (environment, process):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        source, options = Storage.at("s3://distsub/models"), {"basis": index, "methods": ["direct"]}
        for number, path in enumerate(sorted(gallery.rglob("*.ply"))[:6]):
            source.put(path.name, path.read_bytes())
            if number == 2:
                distsub.index(source.url, tmp_path / "index", **options)

        def pull_the_plug(name):
            for each in psutil.Process(process.pid).children(recursive=True) if name == "describe" else ():
                each.kill()

        with pytest.raises(distsub.PassingError, match="s3://distsub/models"):
            distsub.index(source.url, tmp_path / "index", cluster=distsub.Cluster(watcher=Meddling(pull_the_plug)))
    assert distsub.info(tmp_path / "index", verify=True)["models"] == 3
