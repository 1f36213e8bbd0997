"""What cannot be run without a container engine or a batch system is checked by its own tools."""

import json
import os
import shutil
import subprocess
import sys

from tests.helpers import ROOT, need


def test_compose_publishes_only_prefect_on_loopback_and_demands_a_password():
    need(shutil.which("docker-compose"), "Docker Compose")
    command = ["docker-compose", "--file", ROOT / "deploy/compose.yaml", "config", "--format", "json"]
    folders = os.environ | {"MODELS": "/models", "INDEXES": "/indexes"}
    assert subprocess.run(command, env=folders, capture_output=True).returncode != 0
    services = json.loads(subprocess.check_output(command, env=folders | {"PREFECT_AUTH": "a:b"}))["services"]
    assert [(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])] == [
        ("prefect", "127.0.0.1")
    ]


def test_the_slurm_configuration_makes_a_job_with_tls(tmp_path):
    script = (
        "from dask_jobqueue import SLURMCluster as C;"
        "print(C(security=True, "
        "scheduler_options={'host': '127.0.0.1', 'dashboard_address': '127.0.0.1:0'}).job_script())"
    )
    environment = {"DASK_CONFIG": str(ROOT / "deploy/slurm.yaml"), "PATH": os.environ["PATH"]}
    job = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=tmp_path, text=True)
    assert all(part in job for part in ("#SBATCH --cpus-per-task=16", "tls://", "--tls-key", "--nthreads 1"))
