"""Faults, on real processes."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time

import dask
import numpy as np
import psutil
import pytest
import trimesh

import distsub
from distsub.errors import BadFileError, UnavailableFileError
from distsub.runtime import connection
from distsub.runtime.sandbox import Allowance, run_each
from tests.helpers import COMMAND, Meddling, features, free_ports, need, run, snapshot_of, stack, wait_until

pytestmark = pytest.mark.slow
METHODS = ["equivariant", "pca:dimension=8"]
#: A client that kills itself on reaching a stage, or after the first task of one.
DYING = """
import os, sys, distsub
from distsub.runtime.cluster import Watcher
class Dying(Watcher):
    def stage(self, name, work):
        self.name = name
        if name == sys.argv[3] != "describe":
            os.kill(os.getpid(), 9)
        return work()
    def progress(self, done, total):
        if self.name == sys.argv[3] and os.listdir(sys.argv[2] + "/pending"):
            os.kill(os.getpid(), 9)
distsub.index(*sys.argv[1:3], top_k=3, include="*", cluster=distsub.Cluster(workers=0, watcher=Dying()))
"""


@pytest.fixture(scope="module")
def undisturbed(large_gallery, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    distsub.index(large_gallery, folder, methods=METHODS, top_k=3, workers=0)
    return folder


def test_a_client_killed_at_any_stage_loses_nothing(large_gallery, undisturbed, tmp_path):
    distsub.index(large_gallery, tmp_path, include=["chair-000"])
    first = features(tmp_path)
    for stage in ("describe", "compact", "fit equivariant", "project equivariant", "neighbours equivariant", "commit"):
        assert (
            subprocess.run([sys.executable, "-c", DYING, large_gallery, tmp_path, stage]).returncode == -signal.SIGKILL
        )
        assert distsub.info(tmp_path, verify=True)["version"] == 1
        assert np.array_equal(features(tmp_path), first)
        assert any((tmp_path / "pending").iterdir())
    result = distsub.index(large_gallery, tmp_path, include=["*"])
    assert (result["models"], result["described"]) == (1200, 0)
    np.testing.assert_allclose(features(tmp_path), features(undisturbed), atol=2e-3)
    assert not any((tmp_path / "pending").iterdir())


@pytest.fixture(scope="module")
def tls_stack(tmp_path_factory):
    with stack(tmp_path_factory.mktemp("dask"), "dask") as running:
        yield running


@pytest.fixture
def tls_cluster(tls_stack, monkeypatch):
    """Its TLS settings last for one test, so that no other depends on them or trips over them."""
    environment, process = tls_stack
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with dask.config.set(dask.config.merge(dask.config.config, dask.config.collect_env(environment))):
        yield environment["DISTSUB_SCHEDULER"], psutil.Process(process.pid)


def test_workers_killed_and_joining_in_every_stage_change_nothing(large_gallery, undisturbed, tls_cluster, tmp_path):
    address, stack_process = tls_cluster
    killed = []

    def kill_a_worker(name):
        """Its nanny starts another, which joins in the middle of the stage."""
        workers = [each for each in stack_process.children(recursive=True) if "spawn_main" in " ".join(each.cmdline())]
        min(workers, key=psutil.Process.create_time).kill()
        killed.append(name)

    def kill_soon(name):
        wait_until(lambda: cluster.width == 2)  # with one worker, a small stage would be a single task
        if name.startswith(("fit", "neighbours e")):
            threading.Timer(0.5, kill_a_worker, [name]).start()

    cluster = distsub.Cluster(scheduler=address, watcher=Meddling(kill_soon, kill_a_worker))
    distsub.index(large_gallery, tmp_path, methods=METHODS, top_k=3, cluster=cluster)
    assert {"describe", "fit equivariant", "project equivariant", "fit pca:dimension=8"} <= set(killed)
    for method in ("equivariant", "pca_dimension_8"):
        np.testing.assert_allclose(features(tmp_path, method), features(undisturbed, method), atol=2e-3)
    cluster = distsub.Cluster(scheduler=address, watcher=Meddling(during=kill_a_worker))
    for found, wanted in zip(
        distsub.evaluate(tmp_path, cluster=cluster)["results"], distsub.evaluate(undisturbed)["results"], strict=True
    ):
        assert found["dcg"] == pytest.approx(wanted["dcg"], abs=0.05)


def test_another_version_on_the_workers_is_refused(gallery, tls_cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "VERSION", "99")
    with pytest.raises(distsub.DistsubError, match=r"worker .* but the client has distsub 99"):
        distsub.index(gallery, tmp_path / "index", scheduler=tls_cluster[0])
    assert not (tmp_path / "index").exists()


def with_small_disk(folder, size, command):
    """Run a command that alone sees a small file system at `folder`."""
    mounted = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs -o size={size} none "$0" && "$@"',
        folder,
    ]
    need(shutil.which("unshare") and subprocess.run([*mounted, "true"]).returncode == 0, "mount namespaces")
    return subprocess.run([*mounted, "sh", "-c", command], capture_output=True, text=True, cwd=folder.parent)


def test_workers_that_cannot_see_the_source_or_the_index_are_refused(gallery, tls_cluster, tmp_path):
    (tmp_path / "local").mkdir()
    index = f"distsub index --scheduler {tls_cluster[0]}"
    done = with_small_disk(
        tmp_path / "local",
        "20m",
        f"cp -r {gallery} local/source; {index} local/source index; {index} {gallery} local/index",
    )
    assert f"cannot see the source {tmp_path}/local/source" in done.stderr
    assert f"cannot see {tmp_path}/local/index" in done.stderr
    assert not (tmp_path / "index").exists()


def test_a_full_disk_leaves_the_last_version(gallery, tmp_path):
    (tmp_path / "disk").mkdir()
    index = f"distsub index {gallery} disk/index --method direct"
    done = with_small_disk(
        tmp_path / "disk",
        "700k",
        f"{index} --include 'chair*' >&2; {index} --include '*'; distsub info disk/index --verify --json",
    )
    assert "No space left on device" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert json.loads(done.stdout)["models"] == 12


def misbehave(how):
    if how == "crash":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), signal.SIGSEGV)
    hoard = [np.ones(1 << 24) for _ in range(12 * (how == "hoard"))]
    time.sleep(1000 * (how in ("hang", "hoard")))
    return how + "!" * len(hoard)


def test_a_file_that_crashes_hangs_or_exhausts_its_reader_fails_alone():
    run_each(misbehave, ["warm"], Allowance())
    outcomes = run_each(misbehave, ["a", "hang", "b", "crash", "c", "hoard", "d"], Allowance(seconds=6, gigabytes=1))
    assert outcomes[::2] == ["a", "b", "c", "d"]
    assert [(type(each), str(each)) for each in outcomes[1::2]] == [
        (UnavailableFileError, "took more than 6 s to read"),
        (BadFileError, "crashed its reader (Segmentation fault)"),
        (UnavailableFileError, "needs more than 1 GB of memory to read"),
    ]


def test_a_file_that_timed_out_is_tried_again(gallery, index, tmp_path):
    (tmp_path / "source").mkdir()
    shutil.copy(min(gallery.rglob("*.ply")), tmp_path / "source")
    sphere = trimesh.creation.icosphere(3)
    trimesh.Trimesh(sphere.vertices, np.random.default_rng(0).integers(0, 600, (400_000, 3)), process=False).export(
        tmp_path / "source/slow.ply"
    )
    options = {"basis": index, "methods": ["direct"]}
    result = distsub.index(tmp_path / "source", tmp_path / "index", file_seconds=1, **options)
    assert result["failed"] == [{"id": "slow.ply", "reason": "took more than 1 s to read", "stale": False}]
    assert distsub.index(tmp_path / "source", tmp_path / "index", file_seconds=1)["described"] == 1


def test_of_two_runs_the_later_stops_and_prune_waits(repository, index, tmp_path):
    store, options = tmp_path / "index", {"basis": index, "methods": ["direct"]}
    distsub.index(repository, store, **options)
    trimesh.creation.box().export(repository / "first.stl")

    def rival(name):
        if name == "commit":
            assert distsub.prune(store, grace_hours=0)["busy"]
            trimesh.creation.cone(1, 2).export(repository / "second.stl")
            run("index", repository, store)

    with pytest.raises(distsub.PassingError, match="another run committed version 2"):
        distsub.index(repository, store, cluster=distsub.Cluster(watcher=Meddling(rival)))
    assert distsub.info(store, verify=True)["models"] == 98


def test_racing_first_runs_leave_one_whole_index(gallery, tmp_path):
    runs = [subprocess.Popen([*COMMAND, "index", gallery, tmp_path / "index", "--method", "direct"]) for _ in range(2)]
    statuses = [each.wait() for each in runs]
    assert sorted(statuses) in ([0, 0], [0, 75])
    assert distsub.info(tmp_path / "index", verify=True)["version"] == statuses.count(0)


def test_a_local_cluster_listens_on_loopback_only_and_ends_with_a_killed_client(large_gallery, tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "import distsub, distsub.runtime.cluster as c\nc.START_SECONDS = 0\n"
        f"distsub.index({str(large_gallery)!r}, {str(tmp_path / 'index')!r}, workers=2)\n"
    )
    client = psutil.Popen([sys.executable, script])
    wait_until(lambda: any(tmp_path.glob("index/pending/*.json")))
    family = [client, *client.children(recursive=True)]
    listening = [each.laddr.ip for process in family for each in process.net_connections() if each.status == "LISTEN"]
    client.kill()
    assert len(listening) >= 3
    assert set(listening) == {"127.0.0.1"}
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family), 30)


def test_an_unreachable_scheduler_is_a_passing_fault(gallery, tmp_path):
    quick = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    done = run(
        "index", gallery, tmp_path, "--scheduler", f"tcp://127.0.0.1:{free_ports()}", status=75, env=os.environ | quick
    )
    assert "cannot reach the Dask scheduler" in done.stderr
    assert snapshot_of(tmp_path) == {}
