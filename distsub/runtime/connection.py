"""Feeding a Dask cluster: checking its workers, submitting tasks, and telling a stall from slow work."""

import math
import pickle
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any, TypeAlias

import cloudpickle
import distributed
import psutil
from distributed.comm.core import CommClosedError

from distsub.errors import DistsubError, PassingError
from distsub.runtime.blas import one_thread
from distsub.runtime.sandbox import spare_gigabytes
from distsub.runtime.window import as_finished
from distsub.subspaces.streams import in_pairs
from distsub.version import VERSION

Future: TypeAlias = "distributed.Future[Any]"
#: A worker that Dask has paused for memory gets this long to resume, once nothing else finishes.
PAUSED_SECONDS = 20
#: Compiling the kernels alone takes most of this.
_LEAST_READER_GIGABYTES = 1.0
_TASKS_A_THREAD = 3
_RECOUNT_SECONDS = 1.0


def _load(payload: bytes, version: str) -> Any:
    if version != VERSION:
        raise DistsubError(f"a worker runs distsub {VERSION} but the client runs {version}; install the same on both")
    return pickle.loads(payload)


def _spare_gigabytes() -> float:
    """Dask does not count a reader process, but a container or a batch system does, and would kill the worker."""
    limit = distributed.get_worker().memory_manager.memory_limit
    if not limit:
        return math.inf
    spare: float = (limit - psutil.Process().memory_info().rss) / 2**30
    return max(spare, _LEAST_READER_GIGABYTES)


def _call(function: Callable[[Any], Any], payload: bytes, version: str, confined: bool) -> Any:
    item = _load(payload, version)
    spare_gigabytes.set(_spare_gigabytes() if confined else math.inf)
    with one_thread():
        return function(item)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker:
        raise PassingError("the same task killed several workers; give them more memory") from None
    except (CancelledError, CommClosedError, distributed.client.ClosedClientError) as error:
        cause = str(error).partition("\n")[0]
        raise PassingError(f"lost the Dask scheduler: {cause}") from None


class Connection:
    """A client whose workers run our release.

    `patience` is how long it may have none. Workers are `confined` if someone has allotted each its memory, rather
    than all sharing this machine's.
    """

    def __init__(self, client: distributed.Client, patience: float, confined: bool) -> None:
        self.confined = confined
        self.client = client
        self.patience = patience
        self._threads = 0
        self._counted = -math.inf
        self._last_worker_seen = time.monotonic()
        self._token = secrets.token_hex(8)
        self._numbers = count()
        self._check_workers()

    def _check_workers(self) -> None:
        def installed() -> str:  # nested, so that it travels by value to a worker that lacks distsub
            try:
                from distsub.version import VERSION
            except ImportError:
                return "no distsub"
            return f"distsub {VERSION}"

        # An adaptive cluster starts its first worker only once a task is waiting.
        list(self._finished([self._submit("start", installed)]))
        self._count_threads()
        for address, found in self.client.run(installed).items():
            if found != f"distsub {VERSION}":
                raise DistsubError(f"worker {address} has {found} but the client has distsub {VERSION}")

    def require(self, check: Callable[[], None]) -> None:
        with _explained():
            outcomes = self.client.run(check, on_error="return")
        for address, outcome in outcomes.items():
            if isinstance(outcome, DistsubError):
                raise type(outcome)(f"worker {address}: {outcome}")

    def map(self, stage: str, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        """(position, result) as each finishes."""
        return self._finished(self._tasks(stage, function, items))

    def reduce(
        self, stage: str, function: Callable[[Any], Any], items: Sequence[Any], combine: Callable[[Any, Any], Any]
    ) -> Any:
        """The results combined in pairs, on the workers."""
        with _explained():
            parts = list(self._tasks(stage, function, items))
            root = in_pairs(partial(self._submit, stage, combine), parts)
        [(_, total)] = self._finished([root])
        return total

    def _submit(self, stage: str, function: Callable[..., Any], *arguments: Any) -> Future:
        # Dask shows the part of a key before its first dash as the task's name.
        key = (f"{stage.replace('-', ' ')}-{self._token}", next(self._numbers))
        return self.client.submit(function, *arguments, key=key)

    def _tasks(self, stage: str, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Future]:
        # As the result of a task, the function is sent once a worker and outlives the worker that held it.
        shared = self._submit(stage, _load, cloudpickle.dumps(function), VERSION)
        try:
            for item in items:
                # As bytes, since Dask would search every list and dataclass in an argument for futures.
                yield self._submit(stage, _call, shared, cloudpickle.dumps(item), VERSION, self.confined)
        finally:
            shared.release()

    def _finished(self, futures: Iterable[Future]) -> Iterator[tuple[int, Any]]:
        with _explained():
            yield from as_finished(futures, self._window_size, distributed.Future.release, self._check_not_paused)

    def _window_size(self) -> int:
        threads = self.threads()
        if self._counted - self._last_worker_seen > self.patience:
            raise PassingError(f"the cluster has had no workers for {self.patience:.0f} s")
        return _TASKS_A_THREAD * max(threads, 1)

    def threads(self) -> int:
        """Of all workers. They come and go, also between stages."""
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            self._count_threads()
        return self._threads

    def _count_threads(self) -> None:
        with _explained():
            self._threads = sum(self.client.nthreads().values())
        self._counted = time.monotonic()
        if self._threads:
            self._last_worker_seen = self._counted

    def _check_not_paused(self, idle_seconds: float) -> None:
        """A paused worker that runs nothing has no memory to give back, so whatever waits for it waits for ever."""
        if idle_seconds % PAUSED_SECONDS:
            return
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        if any(worker["metrics"]["task_counts"].get("executing") for worker in workers.values()):
            return
        for address, worker in workers.items():
            if worker["status"] == "paused":
                used, limit = worker["metrics"]["memory"] / 1e9, worker["memory_limit"] / 1e9
                raise PassingError(
                    f"Dask has paused worker {address} at {used:.1f} of its {limit:.1f} GB, and no task is running; "
                    "give workers more memory, or start them with DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False"
                )
