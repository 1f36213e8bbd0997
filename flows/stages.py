"""A verb's stages as Prefect tasks. Batches stay plain Dask futures, which cost a fortieth as much."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from prefect import task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from distsub.api.verb import COMPUTE, Verb
from distsub.errors import PassingError
from distsub.runtime.cluster import Cluster, Watcher
from distsub.settings import Json

Result = TypeVar("Result")
RETRY_SECONDS: list[float] = [30, 120, 600]
_PROGRESS_SECONDS = 5
#: The stages that are long, and one pass over their tasks.
_WITH_PROGRESS = ("describe", "match", "score", "synthesise", "confirm", "folds")


def _as_task(name: str, work: Callable[[], Result], **options: Any) -> Result:
    """The result stays out of Prefect's hands, which would search through it and might store it."""
    results = []

    def stage() -> None:
        results.append(work())

    task(name=name, cache_policy=NO_CACHE, persist_result=False, **options)(stage)()
    return results[-1]


class TaskWatcher(Watcher):
    def __init__(self) -> None:
        self._name = ""
        self._artifact: Any = None
        self._shown = 0.0

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        self._name = name
        self._artifact = None
        return _as_task(name, work)

    def progress(self, done: int, total: int) -> None:
        if self._name not in _WITH_PROGRESS:
            return
        percent = 100 * done / total
        if self._artifact is None:
            self._artifact = create_progress_artifact(percent, description=self._name)
        elif done == total or time.monotonic() - self._shown > _PROGRESS_SECONDS:
            self._shown = time.monotonic()
            update_progress_artifact(self._artifact, percent)


def _is_passing(_task: object, _run: object, state: State[Any]) -> bool:
    return isinstance(state.data, PassingError)


def run_verb(verb: Verb, arguments: Json, compute: Json | None, retry_seconds: list[float] | None) -> Any:
    """The whole verb is tried again after a passing fault, since a rival's commit changes what there is to do."""
    own = {name: value for name, value in arguments.items() if name not in COMPUTE}
    compute = (compute or {}) | {name: value for name, value in arguments.items() if name in COMPUTE}

    def attempt() -> Any:
        return verb.function(**own, cluster=Cluster(**compute, watcher=TaskWatcher()))

    delays = retry_seconds or []
    retrying = {"retries": len(delays), "retry_delay_seconds": delays or None, "retry_condition_fn": _is_passing}
    return _as_task(verb.name, attempt, **retrying)
