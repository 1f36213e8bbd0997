"""Running a flow here, or by a deployment."""

import json
import time
from collections.abc import Callable
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import ArtifactFilter, LogFilter
from prefect.exceptions import ObjectNotFound

from distsub.api.verb import Verb
from distsub.errors import DistsubError
from distsub.results.runs import FlowRun
from distsub.settings import Json

from . import privacy, verbs
from .artifacts import RESULT
from .parameters import flow_parameters
from .servers import any_server, standing_server

Log = Callable[[str], None]
_POLL_SECONDS = 0.5


def _result(client: SyncPrefectClient, run: UUID) -> Any:
    wanted: Any = {"flow_run_id": {"any_": [run]}, "key": {"any_": [RESULT]}}
    results = client.read_artifacts(artifact_filter=ArtifactFilter(**wanted))
    if not results:
        raise DistsubError(f"flow run {run} completed, but could not leave its result on the server")
    return json.loads(str(results[0].data))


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
    return {"id": str(run), "state": str(state.name), "result": _result(client, run)}


def _run_here(verb: Verb, parameters: Json) -> FlowRun:
    with any_server() as client, privacy.collecting_errors() as withheld:
        client.read_flows(limit=1)  # for a clear error, if the server cannot be used
        state = verbs.flow_of(verb.name)(**parameters, return_state=True)
    if state.is_failed() and withheld:
        raise withheld[-1]
    return {"id": str(state.state_details.flow_run_id), "state": str(state.name), "result": state.result()}


def submit(
    verb: Verb, arguments: Json, compute: Json | None, deployment: str | None, follow: bool, log: Log | None
) -> FlowRun:
    parameters = flow_parameters(verb, arguments, compute)
    if not deployment:
        return _run_here(verb, parameters)
    name = deployment if "/" in deployment else f"{verbs.flow_of(verb.name).name}/{deployment}"
    with standing_server() as client:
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
