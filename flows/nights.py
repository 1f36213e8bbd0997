"""A run of the index flow: waiting its turn, the update, and what follows it.

Scheduled runs take turns by the index's own leases, which lapse when their holder dies. A Prefect concurrency limit
would not do: its slot is in the server's database but its lease is in memory, so after a restart the slot is never
given back. Two runs that slip past each other only waste work, since just one of them can commit.
"""

import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import httpx
from prefect import get_run_logger
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.states import Cancelled

from distsub.api.duplicates import duplicates
from distsub.api.indexing import prune
from distsub.api.verb import VERBS
from distsub.errors import DistsubError, PassingError
from distsub.results.indexing import present_pruned
from distsub.settings import Json
from distsub.store import leases
from distsub.store.storage import Storage

from .stages import cluster_of, run_verb, with_retries

_POLL_SECONDS = 2
#: The states of a run that will do its work, or has done it.
_SOUND = ["SCHEDULED", "PENDING", "RUNNING", "COMPLETED"]


def _takes_turns(client: SyncPrefectClient, run: FlowRun) -> bool:
    """Under a concurrency limit, it is Prefect that has chosen this run and cancelled the others."""
    if not run.deployment_id:
        return False
    deployment = client.read_deployment(run.deployment_id)
    return bool(deployment.schedules) and not deployment.global_concurrency_limit


def _taken_at(client: SyncPrefectClient, run: FlowRun) -> datetime:
    """When a worker took the run."""
    times = [state.timestamp for state in client.read_flow_run_states(run.id) if state.is_pending()]
    return min(times, default=datetime.now(UTC))


def _has_successor(client: SyncPrefectClient, run: FlowRun, due_by: datetime) -> bool:
    """Whether a later run of the deployment is to do the very same work."""
    later: Any = {
        "deployment_id": {"any_": [run.deployment_id]},
        "expected_start_time": {"after_": run.expected_start_time, "before_": due_by},
        "state": {"type": {"any_": _SOUND}},
    }
    return any(
        other.expected_start_time != run.expected_start_time and other.parameters == run.parameters
        for other in client.read_flow_runs(flow_run_filter=FlowRunFilter(**later))
    )


def _gives_way(client: SyncPrefectClient, run: FlowRun, index: str) -> bool:
    """Wait until no other run is writing, unless a later one falls due first. So at most one is ever waiting."""
    # Not by the present time: if starting took longer than the schedule's period, every run would give way.
    if _has_successor(client, run, due_by=_taken_at(client, run)):
        return True
    storage = Storage.at(index)
    if leases.anyone_is(storage, "writer"):
        get_run_logger().info("Waiting for another run that is writing to the index")
    while leases.anyone_is(storage, "writer"):
        if _has_successor(client, run, due_by=datetime.now(UTC)):
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _is_superseded(index: str) -> bool:
    context = FlowRunContext.get()
    assert context and context.flow_run
    run = context.flow_run
    # When in doubt, run. A fault of the storage is then met, and tried again, by the update itself.
    with suppress(DistsubError, httpx.HTTPError), get_client(sync_client=True) as client:
        return _takes_turns(client, run) and _gives_way(client, run, index)
    return False


def _write_duplicates(index: str, options: Json, compute: Json | None) -> None:
    # The lease keeps the next run waiting, so that it cannot prune the version that is being read.
    with leases.writing(Storage.at(index)):
        duplicates(index, **options, cluster=cluster_of(compute))


def _prune(index: str, options: Json, _compute: Json | None) -> None:
    outcome = present_pruned(prune(index, **options))
    message = "; ".join(map(str, outcome.output))
    if outcome.status:
        raise PassingError(message)
    get_run_logger().info(message)


#: In the order in which they run.
_AFTERWARDS = {"duplicates": _write_duplicates, "prune": _prune}


def run_night(
    arguments: Json, compute: Json | None, retry_seconds: list[float] | None, afterwards: dict[str, Json]
) -> Any:
    """The summary of the update, or the state of a run that gave way."""
    for name in afterwards:
        if name not in _AFTERWARDS:
            raise DistsubError(f"{name!r} cannot follow an update; {' and '.join(_AFTERWARDS)} can")
    index = arguments["index"]
    if _is_superseded(index):
        return Cancelled(name="Superseded", message="A later run of this schedule is due, and will do the same work.")
    # The whole verb is tried again after a passing fault, since a rival's commit changes what there is to do.
    summary = with_retries("index", partial(run_verb, VERBS["index"], arguments, compute), retry_seconds)
    failures = []
    for name, step in _AFTERWARDS.items():
        if name not in afterwards:
            continue
        try:
            with_retries(name, partial(step, index, afterwards[name], compute), retry_seconds)
        except Exception as error:  # a broken report must not stop the pruning, or the disk would fill
            failures.append(f"{name} failed: {error}")
    if failures:
        raise DistsubError(f"version {summary['version']} was committed, but {'; '.join(failures)}")
    return summary
