"""Running flows here or by a deployment, and scheduling the nightly run."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate
from prefect.client.schemas.filters import ArtifactFilter, LogFilter
from prefect.client.schemas.objects import ConcurrencyLimitStrategy, ConcurrencyOptions
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.settings import get_current_settings

from distsub.errors import DistsubError, PassingError
from distsub.locations import Location, absolute
from distsub.pipeline.indexing.recipe import IndexOptions, make_recipe
from distsub.settings import Json, fingerprint
from distsub.store.storage import Storage
from distsub.store.versions import Snapshot, check_usable

from . import verbs
from .artifacts import RESULT
from .stages import RETRY_SECONDS

_PATHS = ("source", "index", "other", "out", "work", "fit_on", "basis", "landmarks", "report", "csv")
_PATHS_OR_NAMES = ("labels", "queries", "methods", "probes", "training")


def _portable(key: str, value: Any) -> Any:
    """A deployment's run starts in another folder, so paths are made absolute."""
    if isinstance(value, list | tuple):
        return [_portable(key, each) for each in value]
    is_path = key in _PATHS or (
        key in _PATHS_OR_NAMES and Path(value or "\n").exists() and (key != "methods" or "." in str(value))
    )
    return absolute(value) if value and is_path else os.fspath(value) if isinstance(value, os.PathLike) else value


def _parameters(flow: Any, arguments: Json, compute: Json | None) -> Json:
    options = {key: _portable(key, value) for key, value in arguments.items()}
    own = {key: options.pop(key) for key in flow.parameters.properties if key in options}
    return own | {"options": options, "compute": compute or {}}


@contextmanager
def _server() -> Iterator[SyncPrefectClient]:
    if not get_current_settings().api.url:
        raise DistsubError("this needs a Prefect server that keeps running; set PREFECT_API_URL")
    try:
        with get_client(sync_client=True) as client:
            yield client
    except httpx.HTTPStatusError as error:
        raise DistsubError(
            f"the Prefect server answered {error.response.status_code}; check PREFECT_API_URL and "
            "PREFECT_API_AUTH_STRING"
        ) from None
    except httpx.HTTPError as error:
        raise PassingError(f"cannot reach the Prefect server at PREFECT_API_URL: {error}") from None


def _follow(client: SyncPrefectClient, run: UUID, log: Callable[[str], None]) -> Json:
    of_run: Any = {"flow_run_id": {"any_": [run]}}
    seen = 0
    while True:
        state = client.read_flow_run(run).state
        for line in client.read_logs(LogFilter(**of_run), offset=seen):
            log(line.message.partition("\n")[0])
            seen += 1
        if state and state.is_final():
            break
        time.sleep(0.5)
    if not state.is_completed():
        raise DistsubError(f"flow run {run} ended as {state.name}: {state.message}".partition("\n")[0])
    [result] = client.read_artifacts(artifact_filter=ArtifactFilter(**of_run | {"key": {"any_": [RESULT]}}), limit=1)
    return {"id": str(run), "state": state.name, "result": json.loads(str(result.data))}


def submit(
    verb: str, *, deployment: str | None = None, follow: bool = False, compute: Json | None = None,
    log: Callable[[str], None] = lambda _: None, **arguments: Any,
) -> Json:  # fmt: skip
    """Run a verb's flow here, or send it to a deployment. Gives the run's id, state and, once it has one, result."""
    if not (flow := getattr(verbs, f"{verb}_flow", None)):
        raise DistsubError(f"there is no flow for {verb!r}")
    parameters = _parameters(flow, arguments, compute)
    if not deployment:
        if get_current_settings().api.url:
            with _server() as client:
                client.read_flows(limit=1)
        state = flow(**parameters, return_state=True)
        return {"id": str(state.state_details.flow_run_id), "state": state.name, "result": state.result()}
    name = deployment if "/" in deployment else f"{flow.name}/{deployment}"
    with _server() as client:
        try:
            found = client.read_deployment_by_name(name)
        except ObjectNotFound:
            raise DistsubError(f"the Prefect server has no deployment {name}") from None
        # Whatever is not given here stays as the deployment has it.
        parameters["options"] = (found.parameters.get("options") or {}) | parameters["options"]
        parameters["compute"] = compute or found.parameters.get("compute")
        run = client.create_flow_run_from_deployment(found.id, parameters=parameters).id
        return _follow(client, run, log) if follow else {"id": str(run), "state": "Scheduled", "result": None}


def schedule(
    source: Location, index: Location, *, cron: str, timezone: str = "UTC", work_pool: str = "distsub",
    compute: Json | None = None, **options: Any,
) -> Json:  # fmt: skip
    """One deployment for each index: scheduling an index again replaces its schedule."""
    storage, flow = Storage.at(index), verbs.index_flow
    if options.get("confirm_removals") or options.get("drop_methods"):
        raise DistsubError("--confirm-removals and --drop-method are for one run of index, not for a schedule")
    check_usable(storage)
    basis_index = Snapshot.open(options["basis"]) if options.get("basis") else None
    make_recipe(
        absolute(source), IndexOptions(**options), Snapshot.latest(storage), basis_index
    )  # fail now, not at night
    try:
        timetable = CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise DistsubError(f"{cron!r} in {timezone!r} is not a cron line in an IANA time zone") from None
    label = re.sub(r"[^A-Za-z0-9]+", "-", storage.url.rpartition("/")[2])[:40]
    name = f"{label}-{fingerprint(storage.url)[:8]}"
    with _server() as client:
        try:
            from prefect.workers.process import ProcessWorker

            template = ProcessWorker.get_default_base_job_template()
            client.create_work_pool(WorkPoolCreate(name=work_pool, type="process", base_job_template=template))
        except ObjectAlreadyExists:
            pass
        client.create_deployment(
            client.create_flow(flow),
            name,
            entrypoint=f"{verbs.__name__}.{flow.fn.__name__}",
            work_pool_name=work_pool,
            schedules=[DeploymentScheduleCreate(schedule=timetable)],
            parameters=_parameters(
                flow, {"source": source, "index": index, "retry_seconds": RETRY_SECONDS, **options}, compute
            ),
            parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
            # A run that finds another at work is cancelled, so nights that were missed do not pile up.
            concurrency_limit=1,
            concurrency_options=ConcurrencyOptions(collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
            tags=["distsub"],
        )
        workers = sum(each.status == "ONLINE" for each in client.read_workers_for_work_pool(work_pool))
    return {
        "deployment": f"{flow.name}/{name}",
        "cron": cron,
        "timezone": timezone,
        "work_pool": work_pool,
        "workers": workers,
    }
