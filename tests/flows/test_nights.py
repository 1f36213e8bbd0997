"""On a real Prefect server and worker, brought up by the deployment script."""

import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest
import trimesh

import distsub
from tests.flows import servers
from tests.helpers import run_json, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with servers.from_script(tmp_path_factory.mktemp("prefect")) as server:
        yield server


def runs_of(server, deployment):
    return server.post("flow_runs/filter", deployments={"name": {"any_": [deployment.partition("/")[2]]}})


def test_submit_needs_no_server(index, tmp_path):
    assert run_json("submit", "evaluate", index, env=os.environ | {"PREFECT_HOME": str(tmp_path)}) == distsub.evaluate(
        index
    )


def test_a_scheduled_run_fires_and_a_new_model_becomes_findable(server, repository, index, tmp_path):
    store = shutil.copytree(index, tmp_path / "index")
    trimesh.creation.torus(1, 0.3).export(ring := repository / "ring.stl")
    (repository / "[x](y) *bad*.off").touch()
    made = run_json(
        "schedule",
        repository,
        store,
        "--cron",
        "* * * * * */10",
        "--timezone",
        "Europe/Istanbul",
        env=server.environment,
    )
    wait_until(lambda: server.artifacts("distsub-summary"))
    assert distsub.query(store, ring)[0]["matches"][0] == {"id": "ring.stl", "distance": 0}
    [summary, *_] = server.artifacts("distsub-summary")
    assert "| 97 | 1 | 0 | 0 | 1 |" in summary
    assert "[x]" not in summary

    # Scheduling again replaces the schedule. Of the nights missed during downtime, not all are run.
    assert (
        run_json("schedule", repository, store, "--cron", "0 2 29 2 *", env=server.environment)["deployment"]
        == made["deployment"]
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
    late = [server.post(f"deployments/{deployment}/create_flow_run", state=state)["id"] for state in states]
    wait_until(settled)
    assert sorted(each["state_type"] for each in runs_of(server, made["deployment"]) if each["id"] in late) == [
        "CANCELLED"
    ] * 3 + ["COMPLETED"]
