"""A verb's stages as Prefect tasks. Batches stay plain Dask futures, which cost a fortieth as much."""

import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

import httpx
from prefect import task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.exceptions import CancelledRun

from distsub.api.verb import COMPUTE, Verb
from distsub.errors import DistsubError, PassingError
from distsub.runtime.cluster import Cluster, Watcher
from distsub.settings import Json

from . import privacy
from .artifacts import publish

Result = TypeVar("Result")
RETRY_SECONDS: list[float] = [30, 120, 600]
_PROGRESS_SECONDS = 5
#: The stages that are long, and one pass over their tasks.
_WITH_PROGRESS = ("describe", "match", "score", "synthesise", "confirm", "folds", "check", "classify")


def _drop_our_tracebacks(record: logging.LogRecord) -> bool:
    """Our own errors say all in their one line, and a run that gave way to a later one is no error."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, DistsubError):
        record.exc_info = None
    return not isinstance(error, CancelledRun)


logging.getLogger("prefect.flow_runs").addFilter(_drop_our_tracebacks)
logging.getLogger("prefect.task_runs").addFilter(_drop_our_tracebacks)


def _as_task(name: str, work: Callable[[], Result], **options: Any) -> Result:
    """The result stays out of Prefect's hands, which would search through it and might store it."""
    results = []

    def stage() -> None:
        results.append(work())

    task(name=name, cache_policy=NO_CACHE, persist_result=False, **options)(stage)()
    return results[-1]


def _as_private_task(name: str, work: Callable[[], Result], reason: str) -> Result:
    """An error stays out of Prefect's hands too: the task fails with a stand-in, and the caller gets the real one."""
    errors: list[Exception] = []

    def guarded() -> Result:
        try:
            return work()
        except Exception as error:
            errors.append(error)
        raise privacy.stand_in(errors[0], reason)  # out here, it has no link to the real one

    try:
        return _as_task(name, guarded)
    except DistsubError:
        if not errors:
            raise
    raise errors[0]


class TaskWatcher(Watcher):
    def __init__(self, why_private: str | None) -> None:
        self._why_private = why_private
        self._name = ""
        self._artifact: Any = None
        self._shown = 0.0
        self._server_is_down = False

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        self._name = name
        self._artifact = None
        if self._why_private:
            return _as_private_task(name, work, self._why_private)
        return _as_task(name, work)

    def progress(self, done: int, total: int) -> None:
        if self._name not in _WITH_PROGRESS or self._server_is_down:
            return
        percent = 100 * done / total
        try:
            if self._artifact is None:
                self._artifact = create_progress_artifact(percent, description=self._name)
            elif done == total or time.monotonic() - self._shown > _PROGRESS_SECONDS:
                self._shown = time.monotonic()
                update_progress_artifact(self._artifact, percent)
        except httpx.HTTPError:  # the work needs no server, and each try would hold it up for a minute
            self._server_is_down = True


def _is_passing(_task: object, _run: object, state: State[Any]) -> bool:
    return isinstance(state.data, PassingError)


def with_retries(name: str, work: Callable[[], Result], retry_seconds: list[float] | None) -> Result:
    """A task that is tried again after a passing fault."""
    delays = retry_seconds or []
    retrying = {"retries": len(delays), "retry_delay_seconds": delays or None, "retry_condition_fn": _is_passing}
    return _as_task(name, work, **retrying)


def cluster_of(compute: Json | None, why_private: str | None = None) -> Cluster:
    """One that runs each stage as a task."""
    return Cluster(**(compute or {}), watcher=TaskWatcher(why_private))


def run_verb(verb: Verb, arguments: Json, compute: Json | None) -> Any:
    """Run a verb with a task for each stage, and leave its result in Prefect."""
    own = {name: value for name, value in arguments.items() if name not in COMPUTE}
    compute = (compute or {}) | {name: value for name, value in arguments.items() if name in COMPUTE}
    why_private = privacy.why_private(own)
    try:
        result = verb.function(**own, cluster=cluster_of(compute, why_private))
    except Exception as error:
        if not why_private:
            raise
        privacy.tell_operator(error)
        failure = privacy.stand_in(error, why_private)
    else:
        publish(verb, privacy.without_names(result) if why_private else result)
        return result
    raise failure  # out here, it has no link to the real one
