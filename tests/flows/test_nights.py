"""Scheduled runs on a server with default settings, through restarts and crashes."""

import shutil
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import trimesh

import distsub
from distsub.store import leases
from distsub.store.storage import Storage
from tests.flows.servers import PATIENCE, PlainServer
from tests.helpers import run_json, wait_until

pytestmark = pytest.mark.slow
LEAP_DAYS = "0 2 29 2 *"


@pytest.fixture(scope="module")
def plain_server(tmp_path_factory):
    server = PlainServer(tmp_path_factory.mktemp("prefect"))
    yield server
    server.kill()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    distsub.synth(folder / "release-1", count=12, classes=3)
    distsub.index(folder / "release-1", folder / "index")
    return folder


class Nights:
    """A small repository, its index and their deployment, whose runs the test brings due."""

    def __init__(self, server, folder):
        self.server = server
        self.source = folder / "release-1"
        self.index = folder / "index"
        self.deployment = None

    def schedule(self, *options, cron=LEAP_DAYS):
        made = run_json("schedule", self.source, self.index, "--cron", cron, *options, env=self.server.environment)
        name = made["deployment"].partition("/")[2]
        [self.deployment] = self.server.post("deployments/filter", deployments={"name": {"any_": [name]}})
        return made

    def bring_due(self, days_ago=0):
        due = datetime.now(UTC) - timedelta(days=days_ago)
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": due.isoformat()}}
        return self.server.post(f"deployments/{self.deployment['id']}/create_flow_run", state=state)["id"]

    def runs(self, *state_types):
        of_deployment = {"id": {"any_": [self.deployment["id"]]}}
        in_state = {"state": {"type": {"any_": state_types}}}
        return self.server.post("flow_runs/filter", deployments=of_deployment, flow_runs=in_state)

    def final_state(self, run):
        def ended():
            time.sleep(0.3)
            return [each for each in self.runs("COMPLETED", "FAILED", "CANCELLED", "CRASHED") if each["id"] == run]

        return wait_until(ended, PATIENCE)[0]["state"]

    def ending(self, run):
        return self.final_state(run)["name"]

    @contextmanager
    def run_held_midway(self):
        """A run waits for a pruner, with its own lease taken."""
        storage = Storage.at(self.index)
        with leases.Lease.held(storage, "pruner"):
            run = self.bring_due()
            wait_until(lambda: leases.anyone_is(storage, "writer"), PATIENCE)
            yield run

    def versions(self):
        return [each["version"] for each in distsub.info(self.index)["versions"]]


@pytest.fixture
def nights(plain_server, small, tmp_path):
    plain_server.start()
    return Nights(plain_server, shutil.copytree(small, tmp_path / "nights"))


def test_a_schedule_fires_and_scheduling_again_replaces_it(nights):
    trimesh.creation.torus(1, 0.3).export(ring := nights.source / "ring.stl")
    soon = datetime.now(UTC) + timedelta(seconds=15)
    first = nights.schedule("--timezone", "Europe/Istanbul", cron=f"* * * * * {soon.second}")
    wait_until(lambda: len(nights.versions()) > 1, PATIENCE)
    nearest = distsub.query(nights.index, ring)[0]["matches"][0]
    assert (nearest["id"], nearest["distance"]) == ("ring.stl", 0)

    assert nights.schedule()["deployment"] == first["deployment"]
    assert [each["schedule"]["cron"] for each in nights.deployment["schedules"]] == [LEAP_DAYS]
    automations = nights.server.post("automations/filter")
    assert sum(nights.deployment["name"] in each["name"] for each in automations) == 1


def test_a_night_follows_a_link_anew_writes_the_duplicates_and_prunes(nights, tmp_path):
    release = shutil.copytree(nights.source, tmp_path / "release-2")
    shutil.copy(min(release.glob("*/*.ply")), release / "copy.ply")
    link = tmp_path / "current"
    link.symlink_to(nights.source)
    nights.source = link
    reports = tmp_path / "reports"
    outputs = ["--duplicates-report", reports / "copies.html", "--duplicates-csv", reports / "copies.csv"]
    assert nights.schedule(*outputs, "--prune", "--grace-hours", 0)["afterwards"] == ["duplicates", "prune"]
    link.unlink()
    link.symlink_to(release)

    assert nights.ending(nights.bring_due()) == "Completed"
    assert "copy.ply" in distsub.Index(nights.index).ids
    assert nights.versions() == [2]
    distsub.duplicates(nights.index, csv=tmp_path / "plain.csv")
    assert (reports / "copies.csv").read_text() == (tmp_path / "plain.csv").read_text()
    assert "copy.ply" in (reports / "copies.html").read_text()

    # A report that cannot be written fails the run, but stops neither the update nor the pruning.
    shutil.rmtree(reports)
    reports.touch()
    state = nights.final_state(nights.bring_due())
    assert state["name"] == "Failed"
    assert "version 3 was committed, but duplicates failed: cannot write" in state["message"]
    assert nights.versions() == [3]


def test_a_run_outlasts_a_restart_of_the_server_and_the_next_night_runs(nights):
    nights.schedule()
    with nights.run_held_midway() as first:
        nights.server.api.kill()
        nights.server.start()
    assert nights.ending(first) == "Completed"
    assert nights.ending(nights.bring_due()) == "Completed"
    assert nights.versions() == [1, 2, 3]


def test_after_a_worker_crashes_only_the_last_of_the_missed_nights_runs(nights):
    nights.schedule()
    with nights.run_held_midway():
        nights.server.worker.kill()
    assert len(nights.runs("RUNNING")) == 1  # for all that Prefect knows
    missed = [nights.bring_due(), nights.bring_due(), nights.bring_due()]
    nights.server.start()
    assert [nights.ending(run) for run in missed] == ["Superseded", "Superseded", "Completed"]
    assert nights.versions() == [1, 2]
    assert "CancelledRun" not in (nights.server.home / "worker.log").read_text()


def test_one_run_at_most_waits_for_a_long_one(nights):
    def is_waiting(run):
        time.sleep(0.3)
        lines = nights.server.post("logs/filter", logs={"flow_run_id": {"any_": [run]}})
        return any("Waiting for another run" in line["message"] for line in lines)

    nights.schedule()
    with nights.run_held_midway() as first:
        second = nights.bring_due()
        wait_until(lambda: is_waiting(second), PATIENCE)
        third = nights.bring_due()
        assert nights.ending(second) == "Superseded"
    assert [nights.ending(first), nights.ending(third)] == ["Completed", "Completed"]
    assert nights.versions() == [1, 2, 3]


def test_the_server_cancels_runs_that_no_worker_takes(nights, tmp_path):
    assert nights.schedule("--work-pool", "unserved")["workers"] == 0
    with_time_to_spare = nights.bring_due(days_ago=1)
    frequent = Nights(nights.server, tmp_path)
    frequent.schedule("--work-pool", "unserved", cron="* * * * * */10")
    assert frequent.ending(frequent.bring_due(days_ago=1)) == "Missed"
    assert with_time_to_spare in [each["id"] for each in nights.runs("SCHEDULED")]
    nights.server.post(f"deployments/{frequent.deployment['id']}/pause_deployment")


def test_a_deployment_of_release_0_1_0_runs_and_scheduling_again_frees_its_slot(nights):
    nights.schedule()
    json_or_null = {"anyOf": [{"type": "object"}, {"type": "array"}, {"type": "null"}]}
    properties = {"source": {"type": "string"}, "index": {"type": "string"}}
    properties |= dict.fromkeys(("options", "compute", "retry_seconds"), json_or_null)
    paths = {"source": str(nights.source), "index": str(nights.index)}
    released = nights.server.post(
        "deployments/",
        name=nights.deployment["name"],
        flow_id=nights.deployment["flow_id"],
        entrypoint="distsub.flows.verbs.index_flow",
        work_pool_name="distsub",
        schedules=[{"schedule": {"cron": LEAP_DAYS}}],
        parameters=paths | {"options": {"top_k": 3}, "compute": {}, "retry_seconds": [30, 120, 600]},
        parameter_openapi_schema={"type": "object", "properties": properties, "required": ["source", "index"]},
        concurrency_limit=1,
        concurrency_options={"collision_strategy": "CANCEL_NEW"},
    )
    assert nights.ending(nights.bring_due()) == "Completed"
    assert distsub.info(nights.index)["top_k"] == 3

    # A slot that is taken and has no lease is what a restart leaves.
    nights.server.post("v2/concurrency_limits/increment", names=[released["global_concurrency_limit"]["name"]], slots=1)
    assert nights.ending(nights.bring_due()) == "Cancelled"
    nights.schedule()
    assert nights.ending(nights.bring_due()) == "Completed"
