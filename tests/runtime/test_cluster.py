"""On real Dask clusters: the user's own, and those that distsub starts."""

import re
import shutil
import sys
import threading
import time

import dask
import distributed
import httpx
import numpy as np
import psutil
import pytest
import threadpoolctl
import trimesh
import xarray

import distsub
from distsub.runtime import blas, connection, launch
from distsub.runtime.cluster import _on_threads
from tests.helpers import features, snapshot_of, wait_until

ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
LIMIT = 600 << 20


def blas_threads():
    return {each["filepath"]: each["num_threads"] for each in threadpoolctl.threadpool_info()}


def test_the_blas_limit_lasts_until_the_last_of_overlapping_tasks_ends():
    with threadpoolctl.threadpool_limits(2):
        before = blas_threads()
        first, second = blas.one_thread(), blas.one_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert set(blas_threads().values()) == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


def test_only_a_window_of_tasks_is_made_and_none_is_started_after_a_failure():
    made, gate = [], threading.Event()

    def work(number):
        if number == 5:
            raise distsub.DistsubError("five")
        return gate.wait(0.01)

    with pytest.raises(distsub.DistsubError, match="five"):
        list(_on_threads(work, (made.append(number) or number for number in range(10**6)), 2))
    assert 6 <= len(made) < 20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cluster": "tcp://127.0.0.1:1"}, "must be a distsub.Cluster, a distributed.Client or a Dask cluster"),
        ({"cluster": distsub.Cluster(), "workers": 2}, "not both"),
        ({"cluster": distsub.Cluster(factory="builtins.divmod")}, "cannot start the cluster class builtins.divmod"),
        ({"cluster": distsub.Cluster(factory="distsub.Index", options={"location": "/"})}, "cannot start the cluster"),
        ({"cluster": distsub.Cluster(factory="dask_kubernetes.absent.KubeCluster")}, r"pip install '\.\[kubernetes\]'"),
    ],
)
def test_what_is_no_cluster_is_refused(index, options, cause):
    with pytest.raises(distsub.DistsubError, match=cause):
        distsub.evaluate(index, **options)


def test_options_without_a_cluster_class_are_refused():
    with pytest.raises(distsub.DistsubError, match="give that class too"):
        distsub.Cluster(options={"cores": 8})


@pytest.fixture(scope="module")
def own():
    """A user's cluster, whose worker has two BLAS threads."""
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **ON_LOOPBACK) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        client.run(lambda: [np.ones(1), threadpoolctl.threadpool_limits(2), None][-1])
        yield client


def stages_run(client, work):
    """What the work returns, and the names of the tasks that it ran on the workers."""
    with distributed.get_task_stream(client) as stream:
        result = work()
    return result, {dask.utils.key_split(task["key"]) for task in stream.data} - {"start"}


@pytest.mark.slow
@pytest.mark.parametrize("given", ["client", "cluster"])
def test_a_users_cluster_is_left_as_it_was_found(own, given, gallery, index, tmp_path):
    def state():
        children = own.run(lambda: len(psutil.Process().children()))
        return own.status, own.nthreads(), children, dask.config.merge(dask.config.config), len(own.futures)

    [threads] = own.run(blas_threads).values()
    assert 2 in threads.values()
    before = state()
    cluster = own if given == "client" else own.cluster
    _, stages = stages_run(own, lambda: distsub.index(gallery, tmp_path, top_k=2, cluster=cluster))
    assert stages == {"describe", "fit equivariant", "project equivariant", "neighbours equivariant"}
    np.testing.assert_allclose(features(tmp_path), features(index), atol=2e-3)
    assert state() == before
    [after] = own.run(blas_threads).values()
    assert threads.items() <= after.items()
    wait_until(lambda: not own.who_has(), 20)
    assert own.submit(abs, -1).result() == 1


@pytest.mark.slow
def test_every_heavy_verb_gives_on_workers_what_it_gives_here(own, repository, index, tmp_path):
    def outcomes(folder, **where):
        store = tmp_path / "index"
        calls = {
            "synthesise": lambda: distsub.synth(folder / "synth", count=12, **where)["models"],
            "score": lambda: distsub.evaluate(index, rerank=True, report=folder / "a.html", **where)["results"],
            "confirm": lambda: distsub.duplicates(store, **where)["groups"],
            "match": lambda: distsub.distances(index, folder / "a.zarr", **where)["targets"],
            "neighbours": lambda: distsub.query(index, ids="chair-000-000000", rerank=True, **where),
            "folds": lambda: distsub.evaluate(tmp_path / "faces-index", enrol=1, **where),
            "fit pca": lambda: distsub.sweep(
                repository, folder / "sweep", methods=["pca"], vary={"dimension": [4], "resolution": [16]}, **where
            )["results"][0]["nn"],
            "describe": lambda: distsub.scale(folder / "scale", sizes=[24], **where)["runs"][0]["results"][0]["nn"],
        }
        return {stage: stages_run(own, call) for stage, call in calls.items()}

    first = min(repository.rglob("*.ply"))
    (repository / "copy.ply").write_bytes(first.read_bytes().replace(b"ply\n", b"ply\ncomment a copy\n", 1))
    distsub.index(repository, tmp_path / "index", basis=index, methods=["equivariant"])
    distsub.synth(tmp_path / "faces", kind="face", count=12, classes=4)
    distsub.index(tmp_path / "faces", tmp_path / "faces-index", kind="face")
    here, there = outcomes(tmp_path / "here", workers=0), outcomes(tmp_path / "there", cluster=own)
    for stage, (result, stages) in there.items():
        assert (result, set()) == here[stage]
        assert any(name.startswith(stage) for name in stages), (stage, stages)
    assert len(there["confirm"][0]) == 1
    written = [list(snapshot_of(tmp_path / name / "synth").values()) for name in ("here", "there")]
    assert sorted(written[0]) == sorted(written[1])
    matrices = [xarray.open_zarr(tmp_path / name / "a.zarr", consolidated=False) for name in ("here", "there")]
    assert matrices[0].equals(matrices[1])


@pytest.mark.slow
def test_a_worker_that_joins_between_stages_is_counted():
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **ON_LOOPBACK) as own,
        distsub.Cluster(dask=own) as cluster,
    ):
        assert cluster.width == 1
        own.scale(2)
        wait_until(lambda: cluster.width == 2)


@pytest.mark.slow
def test_an_adaptive_cluster_with_no_worker_yet_is_started_by_the_work(index):
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, **ON_LOOPBACK) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="200ms", wait_count=50)
        assert distsub.evaluate(index, methods=["direct"], cluster=cluster) == distsub.evaluate(
            index, methods=["direct"]
        )


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, None])
def test_a_cluster_class_by_name_gets_a_worker(index, workers):
    options = {"n_workers": 0, "threads_per_worker": 1, **ON_LOOPBACK}
    cluster = distsub.Cluster(workers, factory="distributed.LocalCluster", options=options)
    assert distsub.evaluate(index, methods=["direct"], cluster=cluster) == distsub.evaluate(index, methods=["direct"])


@pytest.mark.slow
def test_the_dashboard_is_served_on_loopback_only(index, capsys):
    with distsub.Cluster(workers=1, dashboard=True) as cluster:
        distsub.evaluate(index, methods=["direct"], cluster=cluster)
        assert cluster.dashboard_link.startswith("http://127.0.0.1:")
        assert f"dashboard: {cluster.dashboard_link}" in capsys.readouterr().err
        assert "bokeh" in httpx.get(cluster.dashboard_link, timeout=60).raise_for_status().text.lower()
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [each for process in family for each in process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}


def nearly_fill(_):
    sys.ballast = b"x" * max(int(0.85 * LIMIT) - psutil.Process().memory_info().rss, 0)
    time.sleep(1)  # for the worker's monitor to notice


@pytest.mark.slow
def test_a_worker_that_we_started_keeps_working_near_its_memory_limit():
    options = {"n_workers": 1, "threads_per_worker": 1, "memory_limit": LIMIT, **ON_LOOPBACK}
    with launch.by_class("distributed.LocalCluster", options, None) as connected:
        list(connected.map("fill", lambda item: nearly_fill(item), [0]))
        assert connected.client.submit(abs, -1).result(timeout=60) == 1


@pytest.mark.slow
def test_a_worker_that_dask_has_paused_stops_the_run_with_the_cause(monkeypatch):
    monkeypatch.setattr(connection, "PAUSED_SECONDS", 3)
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=LIMIT, **ON_LOOPBACK) as cluster,
        distsub.Cluster(dask=cluster) as ours,
        pytest.raises(distsub.PassingError, match=r"Dask has paused worker .* of its 0\.6 GB"),
    ):
        ours.gather(lambda item: nearly_fill(item), range(30), 30)


@pytest.mark.slow
def test_a_file_that_would_outgrow_its_worker_fails_alone(gallery, index, tmp_path):
    """A legal file of 1.5 MB, whose instances come to 29 million faces and would take 4 GB."""
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.creation.icosphere(6), geom_name="ball")
    for number in range(350):
        scene.graph.update(f"node {number}", translation=[3 * (number + 1), 0, 0], geometry="ball")
    source = shutil.copytree(gallery / "chair-000", tmp_path / "source")
    scene.export(source / "balls.glb")
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, memory_limit="1.5GB", **ON_LOOPBACK) as cluster:
        result = distsub.index(source, tmp_path / "index", basis=index, methods=["direct"], cluster=cluster)
    [failure] = result["failed"]
    assert (result["models"], failure["id"]) == (12, "balls.glb")
    assert re.fullmatch(r"needs more than the 1\.\d GB of memory that its worker can spare", failure["reason"])
