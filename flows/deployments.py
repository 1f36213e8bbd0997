"""Running flows here or by a deployment, and scheduling the nightly run."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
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

from distsub.api.verb import VERBS, Verb
from distsub.errors import DistsubError, PassingError
from distsub.locations import absolute, anchored
from distsub.options import Option
from distsub.results.runs import FlowRun, Schedule
from distsub.settings import Json, fingerprint

from . import verbs
from .artifacts import RESULT
from .stages import RETRY_SECONDS

Log = Callable[[str], None]
_POLL_SECONDS = 0.5


def _portable(option: Option, value: Any) -> Any:
    """As JSON. A deployment's run starts in another folder, so paths are made absolute."""
    if isinstance(value, Mapping):
        return {key: _portable(option, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(option, each) for each in value]
    if option.is_path(value):
        return anchored(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _parameters(verb: Verb, arguments: Json, compute: Json | None) -> Json:
    declared = verb.parameters | verb.options
    options = {name: _portable(declared[name], value) for name, value in arguments.items()}
    paths = {name: options.pop(name) for name in verbs.paths_of(verb) if name in options}
    return paths | {"options": options, "compute": dict(compute or {})}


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


def _follow(client: SyncPrefectClient, run: UUID, log: Log | None) -> FlowRun:
    of_run: Any = {"flow_run_id": {"any_": [run]}}
    seen = 0
    while True:
        state = client.read_flow_run(run).state
        if log:
            for line in client.read_logs(LogFilter(**of_run), offset=seen):
                log(line.message.partition("\n")[0])
                seen += 1
        if state and state.is_final():
            break
        time.sleep(_POLL_SECONDS)
    if not state.is_completed():
        raise DistsubError(f"flow run {run} ended as {state.name}: {state.message}".partition("\n")[0])
    of_result = of_run | {"key": {"any_": [RESULT]}}
    [result] = client.read_artifacts(artifact_filter=ArtifactFilter(**of_result), limit=1)
    return {"id": str(run), "state": str(state.name), "result": json.loads(str(result.data))}


def _run_here(verb: Verb, parameters: Json) -> FlowRun:
    if get_current_settings().api.url:
        with _server() as client:  # for a clear error, if it cannot be used
            client.read_flows(limit=1)
    state = verbs.flow_of(verb.name)(**parameters, return_state=True)
    return {"id": str(state.state_details.flow_run_id), "state": str(state.name), "result": state.result()}


def submit(
    verb: Verb, arguments: Json, compute: Json | None, deployment: str | None, follow: bool, log: Log | None
) -> FlowRun:
    parameters = _parameters(verb, arguments, compute)
    if not deployment:
        return _run_here(verb, parameters)
    name = deployment if "/" in deployment else f"{verbs.flow_of(verb.name).name}/{deployment}"
    with _server() as client:
        try:
            found = client.read_deployment_by_name(name)
        except ObjectNotFound:
            advice = "register those named main with: prefect deploy --prefect-file deploy/prefect.yaml --all"
            raise DistsubError(f"the Prefect server has no deployment {name}; {advice}") from None
        # Whatever is not given here stays as the deployment has it.
        parameters["options"] = (found.parameters.get("options") or {}) | parameters["options"]
        parameters["compute"] = compute or found.parameters.get("compute")
        run = client.create_flow_run_from_deployment(found.id, parameters=parameters).id
        if follow:
            return _follow(client, run, log)
        return {"id": str(run), "state": "Scheduled", "result": None}


def _deployment_name(index: str) -> str:
    """The same for every spelling of one index's location."""
    url = absolute(index)
    label = re.sub(r"[^A-Za-z0-9]+", "-", url.rpartition("/")[2])[:40]
    return f"{label}-{fingerprint(url)[:8]}"


def _ensure_pool(client: SyncPrefectClient, name: str) -> None:
    from prefect.workers.process import ProcessWorker

    template = ProcessWorker.get_default_base_job_template()
    with suppress(ObjectAlreadyExists):
        client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))


def schedule(arguments: Json, compute: Json | None, cron: str, timezone: str, work_pool: str) -> Schedule:
    """`arguments` are those of `index`."""
    try:
        timetable = CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise DistsubError(f"{cron!r} in {timezone!r} is not a cron line in an IANA time zone") from None
    flow = verbs.flow_of("index")
    name = _deployment_name(arguments["index"])
    with _server() as client:
        _ensure_pool(client, work_pool)
        client.create_deployment(
            client.create_flow(flow),
            name,
            entrypoint=f"{verbs.__name__}.{flow.fn.__name__}",
            work_pool_name=work_pool,
            schedules=[DeploymentScheduleCreate(schedule=timetable)],
            parameters=_parameters(VERBS["index"], arguments, compute) | {"retry_seconds": RETRY_SECONDS},
            parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
            # A run that finds another at work is cancelled, so nights that were missed do not pile up.
            concurrency_limit=1,
            concurrency_options=ConcurrencyOptions(collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
            tags=["distsub"],
        )
        workers = sum(each.status == "ONLINE" for each in client.read_workers_for_work_pool(work_pool))
    deployment = f"{flow.name}/{name}"
    return {"deployment": deployment, "cron": cron, "timezone": timezone, "work_pool": work_pool, "workers": workers}
