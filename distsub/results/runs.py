"""The results of handing work to Prefect."""

from typing import Any, TypedDict

from distsub.results import Presentation


class FlowRun(TypedDict):
    """`result` is what the verb returned, or None if the run was sent off and not followed."""

    id: str
    state: str
    result: Any


class Schedule(TypedDict):
    """`afterwards` names the verbs that follow each update, and `workers` counts those that serve the pool now."""

    deployment: str
    cron: str
    timezone: str
    afterwards: list[str]
    work_pool: str
    workers: int


def present_schedule(result: Schedule) -> Presentation:
    remarks = []
    if not result["workers"]:
        command = f"prefect worker start --pool {result['work_pool']}"
        remarks.append(f"no worker serves this pool yet; start one with: {command}")
    line = f"scheduled {result['deployment']}: {result['cron']} ({result['timezone']})"
    return Presentation([", then ".join([line, *result["afterwards"]])], remarks)
