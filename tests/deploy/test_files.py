"""With no container engine or batch system, each file is checked by its own tools, and its commands are run here."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import dask
import distributed
import httpx
import jsonschema
import pytest
import yaml

from tests.helpers import ROOT, free_ports, need, wait_until

pytestmark = pytest.mark.slow
DEPLOY = ROOT / "deploy"
OPERATOR = ROOT / ".tools/operator/dask_kubernetes/operator"
FOLDERS = {"MODELS": "/models", "INDEXES": "/indexes"}
PRIVATE = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@contextmanager
def running(command, **options):
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_the_dockerfile_passes_its_linter(tmp_path):
    need(shutil.which("dockerfile-utils"), "dockerfile-utils")

    def problems(path):
        return json.loads(subprocess.run(["dockerfile-utils", "lint", "--json", path], capture_output=True).stdout)

    assert problems(DEPLOY / "Dockerfile") == []
    (tmp_path / "Dockerfile").write_text((DEPLOY / "Dockerfile").read_text().replace("WORKDIR", "WORKDIRR"))
    assert problems(tmp_path / "Dockerfile")


def compose(**variables):
    need(shutil.which("docker-compose"), "Docker Compose")
    command = ["docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env=os.environ | FOLDERS | variables))["services"]


def test_compose_publishes_only_prefect_on_loopback_and_demands_a_password():
    with pytest.raises(subprocess.CalledProcessError):
        compose()
    services = compose(PREFECT_AUTH="a:b")
    published = [(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])]
    assert published == [("prefect", "127.0.0.1")]


def test_compose_starts_a_worker_of_one_thread_for_each_core():
    cores = 6  # the fewest that Dask would share out otherwise
    _, _, _, *options = compose(PREFECT_AUTH="a:b")["worker"]["command"]
    worker = (
        "import dask.system, multiprocessing;"
        f"dask.system.CPU_COUNT = {cores};"
        "multiprocessing.set_forkserver_preload(['distributed']);"
        "dask.config.set({'distributed.worker.multiprocessing-method': 'forkserver'});"
        "from distributed.cli.dask_worker import main; main()"
    )
    with (
        distributed.LocalCluster(n_workers=0, **PRIVATE) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        running([sys.executable, "-c", worker, cluster.scheduler_address, "--host", "127.0.0.1", *options]),
    ):
        wait_until(lambda: sum(client.nthreads().values()) >= cores)
        assert list(client.nthreads().values()) == [1] * cores


def closed(schema):
    """Kubernetes drops a field that its schema does not name, so here such a field is an error."""
    if "properties" in schema:
        properties = {name: closed(each) for name, each in schema["properties"].items()}
        return schema | {"properties": properties, "additionalProperties": False}
    if "items" in schema:
        return schema | {"items": closed(schema["items"])}
    return schema


def test_the_kubernetes_cluster_fits_the_operators_schema():
    need(OPERATOR.exists(), "the Dask operator's package, in .tools/operator")
    path = OPERATOR / "deployment/helm/dask-kubernetes-operator/crds/daskcluster.yaml"
    definition = yaml.safe_load(path.read_text())["spec"]
    [version] = definition["versions"]
    schema = closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    cluster = yaml.safe_load((DEPLOY / "kubernetes.yaml").read_text())
    assert cluster["apiVersion"] == f"{definition['group']}/{version['name']}"
    assert cluster["kind"] == definition["names"]["kind"]
    jsonschema.validate(cluster["spec"], schema)

    # The schema does reach into Kubernetes' own pods and services.
    for part in (cluster["spec"]["worker"]["spec"]["containers"][0], cluster["spec"]["scheduler"]["service"]):
        part["misspelt"] = 1
        with pytest.raises(jsonschema.ValidationError, match="misspelt"):
            jsonschema.validate(cluster["spec"], schema)
        del part["misspelt"]


def test_the_kubernetes_scheduler_answers_the_operator_and_shows_nothing(tmp_path):
    scheduler = yaml.safe_load((DEPLOY / "kubernetes.yaml").read_text())["spec"]["scheduler"]
    [container] = scheduler["spec"]["containers"]
    [target] = [port["targetPort"] for port in scheduler["service"]["ports"] if port["name"] == "http-dashboard"]
    [number] = [port["containerPort"] for port in container["ports"] if port["name"] == target]
    subprocess.run([DEPLOY / "certificates.sh", tmp_path], check=True)
    environment = {each["name"]: each["value"].replace("/tls/", f"{tmp_path}/") for each in container["env"]}

    address = f"127.0.0.1:{free_ports()}"
    command = [*container["args"], "--host", "127.0.0.1", "--port", "0"]
    command[command.index(f":{number}")] = address

    def is_healthy():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/health").is_success

    with running(command, env=os.environ | environment):
        wait_until(is_healthy)
        assert httpx.post(f"http://{address}/api/v1/retire_workers", json={"n": 1}, timeout=60).status_code == 404
        assert httpx.get(f"http://{address}/json/identity.json", timeout=60).status_code == 404


def test_the_slurm_job_starts_a_worker_with_tls_that_never_pauses(tmp_path, monkeypatch):
    from dask_jobqueue import SLURMCluster

    monkeypatch.chdir(tmp_path)
    settings = yaml.safe_load((DEPLOY / "slurm.yaml").read_text())["jobqueue"]["slurm"]
    with (
        dask.config.set({f"jobqueue.slurm.{key}": value for key, value in settings.items()}),
        SLURMCluster(security=True, scheduler_options=dict(PRIVATE)) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        job = cluster.job_script()
        assert all(part in job for part in ("#SBATCH --cpus-per-task=16", "tls://", "--nthreads 1", "--nworkers 16"))
        with running(["bash", "-c", job.replace("--nworkers 16", "--nworkers 1 --host 127.0.0.1")]):
            wait_until(client.nthreads)
            pausing = client.run(lambda dask_worker: dask_worker.memory_manager.memory_pause_fraction)
            assert list(pausing.values()) == [False]
