import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import distsub
from distsub.results.indexing import present_pruned
from distsub.store import leases
from distsub.store.storage import Storage
from distsub.store.versions import Snapshot
from tests.helpers import COMMAND, need, run, wait_until
from tests.store.harm import flip

#: A run that waits in the middle, under one of several arrangements for signals.
WAITING = """
import signal, sys, threading, time, distsub
from distsub.runtime.cluster import Watcher
how, source, index = sys.argv[1:]
def stage(self, name, work):
    if name == "compact":
        print("waiting", flush=True)
        time.sleep(600)
    return work()
Watcher.stage = stage
if how == "own handler":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(42))
if how == "thread":
    threading.Thread(target=distsub.index, args=[source, index]).start()
    time.sleep(600)
distsub.index(source, index)
"""


@pytest.fixture
def store(index, tmp_path):
    return shutil.copytree(index, tmp_path / "index")


@pytest.fixture
def two_versions(store, gallery):
    """The first needs groups that the second does not."""
    distsub.index(gallery, store, drop_methods=["direct"])
    return store


def without_the_first(store):
    """What `prune` returns when it removes it."""
    first, second = (set(Snapshot.open(store, version).manifest.groups()) for version in (1, 2))
    assert first - second
    return {"versions": [1], "groups": len(first - second), "busy": False}


def test_the_lease_of_a_dead_writer_expires(store):
    storage = Storage.at(store)
    storage.put("leases/1-writer-0", str(time.time()).encode())
    assert distsub.prune(store)["busy"]
    storage.put("leases/1-writer-0", str(time.time() - leases.EXPIRY_SECONDS).encode())
    assert not distsub.prune(store)["busy"]


@pytest.mark.parametrize("content", [b"", b"\0\xff\0", b"nan", b"9e99"])
def test_a_garbled_lease_lasts_from_the_time_of_its_file(store, content):
    lease = store / "leases/1-writer-0"
    lease.write_bytes(content)
    assert distsub.prune(store)["busy"]
    os.utime(lease, (0, time.time() - leases.EXPIRY_SECONDS - 1))
    assert not distsub.prune(store)["busy"]
    assert not lease.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "status"), [("plain", -signal.SIGTERM), ("own handler", 42), ("thread", -signal.SIGTERM)]
)
def test_a_run_that_is_stopped_gives_up_its_lease(store, gallery, how, status):
    with subprocess.Popen([sys.executable, "-c", WAITING, how, gallery, store], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        busy = distsub.prune(store)["busy"]
        process.terminate()
    assert (busy, process.returncode) == (True, status)
    if how != "thread":
        assert not any((store / "leases").iterdir())
    assert not distsub.prune(store)["busy"]


@pytest.mark.slow
def test_a_flow_that_is_stopped_gives_up_its_lease(store, gallery, tmp_path):
    environment = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    environment["PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"] = "300"
    storage = Storage.at(store)
    with leases.Lease.held(storage, "pruner"):  # the run waits for it
        with subprocess.Popen([*COMMAND, "submit", "index", gallery, store], env=environment) as process:
            try:
                wait_until(lambda: leases.anyone_is(storage, "writer") or process.poll() is not None, 300)
                assert process.poll() is None
            finally:
                process.terminate()
        assert not any(store.glob("leases/*-writer-*"))


def test_a_run_leaves_the_handling_of_signals_as_it_was(store):
    before = signal.getsignal(signal.SIGTERM)
    distsub.restore(store, 1)
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.slow
def test_a_prune_that_meets_a_writer_exits_75(store):
    with leases.writing(Storage.at(store)):
        assert json.loads(run("prune", store, "--json", status=75).stdout)["busy"]


def test_a_version_of_a_newer_format_is_kept_with_all_that_it_may_need(two_versions):
    path = two_versions / "versions/00000001.json"
    whole = path.read_text()
    path.write_text(json.dumps({"format": 99}))
    result = distsub.prune(two_versions, grace_hours=0)
    assert (result["versions"], result["groups"], result["unreadable"][0]["version"]) == ([], 0, 1)
    assert present_pruned(result).status == 75
    path.write_text(whole)
    assert "direct" in distsub.info(two_versions, at=1, verify=True)["methods"]


@pytest.mark.slow
def test_a_version_that_may_not_be_read_is_kept(two_versions):
    path = two_versions / "versions/00000001.json"
    path.chmod(0)
    unprivileged = []
    if os.geteuid() == 0:  # root may read anything, but not from a user namespace
        unprivileged = ["unshare", "--user"]
        need(shutil.which("unshare") and subprocess.run([*unprivileged, "true"]).returncode == 0, "user namespaces")
    command = [*unprivileged, *COMMAND, "prune", two_versions, "--grace-hours", "0"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 75
    assert "version 1 cannot be read" in done.stderr
    path.chmod(0o600)
    assert "direct" in distsub.info(two_versions, at=1, verify=True)["methods"]


def test_a_damaged_version_goes_only_when_a_sound_one_would(two_versions):
    wanted = without_the_first(two_versions)
    flip(two_versions / "versions/00000001.json")
    untouched = {"versions": [], "groups": 0, "busy": False}
    assert distsub.prune(two_versions) == distsub.prune(two_versions, grace_hours=0, keep=2) == untouched
    assert distsub.prune(two_versions, grace_hours=0) == wanted
    assert distsub.info(two_versions, verify=True)["version"] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "fill", ["cat /dev/zero >disk/filler", "i=0; while touch disk/$i; do i=$((i + 1)); done"], ids=["bytes", "files"]
)
def test_prune_works_on_a_full_disk(two_versions, tmp_path, fill):
    (tmp_path / "disk").mkdir()
    mount = "mount -t tmpfs -o size=30m,nr_inodes=250 none disk"
    alone = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    need(shutil.which("unshare") and subprocess.run([*alone, mount], cwd=tmp_path).returncode == 0, "mount namespaces")
    script = f"{mount} && cp -r index disk && ({fill}; distsub prune disk/index --grace-hours 0 --json)"
    done = subprocess.run([*alone, script], capture_output=True, text=True, cwd=tmp_path)
    assert "No space left on device" in done.stderr
    assert json.loads(done.stdout) == without_the_first(two_versions)
