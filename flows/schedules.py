"""Scheduling the nightly run of an index."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import pairwise
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.schedules import CronSchedule
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.events.schemas.events import ResourceSpecification
from prefect.exceptions import ObjectAlreadyExists
from prefect.server.schemas.schedules import CronSchedule as ServersCronSchedule
from prefect.utilities.asyncutils import run_coro_as_sync
from prefect.workers.process import ProcessWorker

from distsub.api.verb import VERBS
from distsub.errors import DistsubError
from distsub.locations import absolute
from distsub.results.runs import Schedule
from distsub.settings import Json, fingerprint

from . import verbs
from .parameters import flow_parameters, portable
from .servers import standing_server
from .stages import RETRY_SECONDS

#: Enough of a schedule's runs to show its longest gap, as over a weekend.
_SAMPLED_RUNS = 200
#: The shortest time that Prefect will watch for.
_LEAST_WATCH = timedelta(seconds=10)


def _deployment_name(index: str) -> str:
    """The same for every spelling of one index's location."""
    url = absolute(index)
    label = re.sub(r"[^A-Za-z0-9]+", "-", url.rpartition("/")[2])[:40]
    return f"{label}-{fingerprint(url)[:8]}"


def _ensure_pool(client: SyncPrefectClient, name: str) -> None:
    template = ProcessWorker.get_default_base_job_template()
    with suppress(ObjectAlreadyExists):
        client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))


def _longest_gap(cron: str, timezone: str) -> timedelta:
    """Between two runs of the schedule, as the server will reckon them."""
    try:
        timetable = ServersCronSchedule(cron=cron, timezone=timezone)
        times: list[datetime] = run_coro_as_sync(timetable.get_dates(_SAMPLED_RUNS)) or []
        return max(later - earlier for earlier, later in pairwise(times))
    except ValueError:
        raise DistsubError(f"{cron!r} in {timezone!r} is not a cron line in an IANA time zone") from None


def _cancel_missed_runs(client: SyncPrefectClient, deployment: UUID, name: str, gap: timedelta) -> None:
    """Have the server cancel a run that no worker has taken by the time that the next is due.

    Such runs would give way by themselves, but a worker that comes back would first start a process for each.
    """
    resource = f"prefect.deployment.{deployment}"
    never_taken = EventTrigger(
        match_related=ResourceSpecification({"prefect.resource.id": resource}),
        for_each={"prefect.resource.id"},
        after={"prefect.flow-run.Late"},
        expect={f"prefect.flow-run.{state}" for state in ("Pending", "Running", "Cancelled")},
        posture=Posture.Proactive,
        within=max(gap, _LEAST_WATCH),
    )
    title = f"Cancel missed runs of {name}"
    message = "No worker took this run in time."
    cancel = ChangeFlowRunState(state=StateType.CANCELLED, name="Missed", message=message, force=False)
    client.delete_resource_owned_automations(resource)
    client.create_automation(AutomationCore(name=title, trigger=never_taken, actions=[cancel], owner_resource=resource))


def schedule(
    arguments: Json, afterwards: dict[str, Json], compute: Json | None, cron: str, timezone: str, work_pool: str
) -> Schedule:
    """`arguments` are those of `index`, and `afterwards` has the options of each verb that follows it."""
    gap = _longest_gap(cron, timezone)
    flow = verbs.flow_of("index")
    name = _deployment_name(arguments["index"])
    parameters = flow_parameters(VERBS["index"], arguments, compute)
    parameters["retry_seconds"] = RETRY_SECONDS
    parameters["afterwards"] = {step: portable(VERBS[step], options) for step, options in afterwards.items()}
    with standing_server() as client:
        _ensure_pool(client, work_pool)
        deployment = client.create_deployment(
            client.create_flow(flow),
            name,
            entrypoint=f"{verbs.__name__}.{flow.fn.__name__}",
            work_pool_name=work_pool,
            schedules=[DeploymentScheduleCreate(schedule=CronSchedule(cron=cron, timezone=timezone))],
            parameters=parameters,
            parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
            concurrency_limit=None,  # `nights` says why; this also lifts a limit that the deployment had
            tags=["distsub"],
        )
        _cancel_missed_runs(client, deployment, name, gap)
        workers = sum(each.status == "ONLINE" for each in client.read_workers_for_work_pool(work_pool))
    return {
        "deployment": f"{flow.name}/{name}",
        "cron": cron,
        "timezone": timezone,
        "afterwards": list(afterwards),
        "work_pool": work_pool,
        "workers": workers,
    }
