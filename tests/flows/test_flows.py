"""On a real Prefect server and worker, brought up by the deployment script."""

import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import trimesh

import distsub
from tests.helpers import ROOT, run, run_json, stack, wait_until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    quick = {"PREFECT_WORKER_QUERY_SECONDS": "1", "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2"}
    with stack(tmp_path_factory.mktemp("prefect"), "prefect", **quick) as (environment, _):
        yield os.environ | environment


def api(server, path, **body):
    auth = tuple(server["PREFECT_API_AUTH_STRING"].split(":"))
    return httpx.post(f"{server['PREFECT_API_URL']}/{path}", json=body, auth=auth, timeout=30).raise_for_status().json()


def runs_of(server, deployment):
    return api(server, "flow_runs/filter", deployments={"name": {"any_": [deployment.partition("/")[2]]}})


def artifacts(server, kind):
    return [each["data"] for each in api(server, "artifacts/filter") if kind in (each["key"], each["type"])]


def test_submit_needs_no_server(index, tmp_path):
    environment = {name: value for name, value in os.environ.items() if "PREFECT" not in name} | {
        "PREFECT_HOME": str(tmp_path)
    }
    assert run_json("submit", "evaluate", index, env=environment) == distsub.evaluate(index)


def test_the_server_wants_its_password(server):
    assert httpx.post(f"{server['PREFECT_API_URL']}/flows/filter").status_code == 401


def test_a_scheduled_run_fires_and_a_new_model_becomes_findable(server, repository, index, tmp_path):
    store = shutil.copytree(index, tmp_path / "index")
    trimesh.creation.torus(1, 0.3).export(ring := repository / "ring.stl")
    (repository / "[x](y) *bad*.off").touch()
    made = run_json(
        "schedule", repository, store, "--cron", "* * * * * */10", "--timezone", "Europe/Istanbul", env=server
    )
    wait_until(lambda: artifacts(server, "distsub-summary"))
    assert distsub.query(store, ring)[0]["matches"][0] == {"id": "ring.stl", "distance": 0}
    [summary, *_] = artifacts(server, "distsub-summary")
    assert "| 97 | 1 | 0 | 0 | 1 |" in summary
    assert "[x]" not in summary

    # Scheduling again replaces the schedule. Of the nights missed during downtime, not all are run.
    assert (
        run_json("schedule", repository, store, "--cron", "0 2 29 2 *", env=server)["deployment"] == made["deployment"]
    )
    deployment = runs_of(server, made["deployment"])[0]["deployment_id"]

    def settled():
        return all(
            each["state_type"] not in ("PENDING", "RUNNING")
            and (each["state_type"] != "SCHEDULED" or each["expected_start_time"] > datetime.now(UTC).isoformat())
            for each in runs_of(server, made["deployment"])
        )

    wait_until(settled)
    nights = (datetime.now(UTC) - timedelta(days=days) for days in range(1, 5))
    states = ({"type": "SCHEDULED", "state_details": {"scheduled_time": night.isoformat()}} for night in nights)
    late = [api(server, f"deployments/{deployment}/create_flow_run", state=state)["id"] for state in states]
    wait_until(settled)
    assert sorted(each["state_type"] for each in runs_of(server, made["deployment"]) if each["id"] in late) == [
        "CANCELLED"
    ] * 3 + ["COMPLETED"]


def test_deployed_flows_are_followed_and_a_lasting_fault_fails_at_once(server, gallery, tmp_path):
    deploy = ["prefect", "--no-prompt", "deploy", "--prefect-file", ROOT / "deploy/prefect.yaml", "--all"]
    subprocess.run(deploy, env=server, cwd=tmp_path, check=True, capture_output=True)
    follow = ["--deployment", "main", "--follow"]
    assert (
        run_json("submit", "index", gallery, "index", "--method", "direct", *follow, env=server, cwd=tmp_path)["models"]
        == 96
    )
    assert run_json("submit", "evaluate", tmp_path / "index", *follow, env=server) == distsub.evaluate(
        tmp_path / "index"
    )
    assert "| direct | 96 |" in artifacts(server, "distsub-scores")[0]
    assert 100 in artifacts(server, "progress")
    stages = {each["name"].rpartition("-")[0] for each in api(server, "task_runs/filter")}
    assert {"scan", "describe", "fit direct", "project direct", "commit", "score"} <= stages
    done = run("submit", "index", gallery, tmp_path / "other", "--method", "magic", *follow, env=server, status=1)
    assert "Failed" in done.stderr.splitlines()[-1]
    assert "unknown method 'magic'" in done.stderr.splitlines()[-1]


def test_a_passing_fault_is_retried(server, gallery, tmp_path):
    script = (
        "import sys; from distsub.flows.verbs import index_flow;"
        "print(index_flow(*sys.argv[1:], {'methods': ['direct']}, retry_seconds=[2.0] * 30)['models'])"
    )
    with (tmp_path / "log").open("w") as log:
        flow = subprocess.Popen(
            ["python", "-c", script, tmp_path / "mount", tmp_path / "index"],
            env=server,
            stdout=subprocess.PIPE,
            stderr=log,
        )
    wait_until(lambda: "does not exist" in (tmp_path / "log").read_text())
    shutil.copytree(gallery, tmp_path / "copy").rename(tmp_path / "mount")
    assert flow.communicate()[0] == b"96\n"
