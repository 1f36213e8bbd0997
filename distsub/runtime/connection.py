"""A Dask `distributed` cluster: starting or reaching it, checking its workers, and feeding it."""

import logging
import pickle
import queue
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from itertools import islice
from pkgutil import resolve_name
from typing import Any, TypeAlias

import cloudpickle
import dask
import distributed
from distributed.comm.core import CommClosedError
from threadpoolctl import threadpool_limits

from distsub.errors import DistsubError, PassingError, missing_extra
from distsub.runtime.sandbox import KEEP_MEMORY
from distsub.subspaces.streams import in_pairs
from distsub.version import VERSION

#: How long a run waits while the cluster has no worker at all. A batch queue can be slow.
NO_WORKER_SECONDS = {"scheduler": 120, "factory": 3600}
_TASKS_A_THREAD = 3
Future: TypeAlias = "distributed.Future[Any]"
_CONFIGURATION = {
    # Functions carry a basis or a sketch: megabytes, but never the size of a gallery.
    "distributed.admin.large-graph-warning-threshold": "2GB",
    **{f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in KEEP_MEMORY.items()},
    "distributed.worker.profile.enabled": False,
    # Our workers hold nothing that could be spilled, so one that paused for memory would never resume.
    "distributed.worker.memory.pause": False,
}


def _load(payload: bytes, version: str) -> Any:
    if version != VERSION:
        raise DistsubError(f"a worker runs distsub {VERSION} but the client runs {version}; install the same on both")
    return pickle.loads(payload)


def _call(function: Callable[[Any], Any], payload: bytes, version: str) -> Any:
    threadpool_limits(1)  # Dask's threads are the whole budget; our own kernels start none
    return function(_load(payload, version))


class Connection:
    def __init__(self, client: distributed.Client, patience: float) -> None:
        self.client, self.patience = client, patience
        self._last_worker_seen = time.monotonic()
        while not self._count_threads():
            time.sleep(0.2)

        def installed() -> str:  # nested, so that it travels by value to a worker that lacks distsub
            try:
                from distsub.version import VERSION
            except ImportError:
                return "no distsub"
            return f"distsub {VERSION}"

        for address, found in client.run(installed).items():
            if found != f"distsub {VERSION}":
                raise DistsubError(f"worker {address} has {found} but the client has distsub {VERSION}")

    def _count_threads(self) -> int:
        self.threads: int = sum(self.client.nthreads().values())
        if self.threads:
            self._last_worker_seen = time.monotonic()
        elif time.monotonic() - self._last_worker_seen > self.patience:
            raise PassingError(f"the cluster has had no workers for {self.patience:.0f} s")
        return self.threads

    def require(self, check: Callable[[], None]) -> None:
        for address, outcome in self.client.run(check, on_error="return").items():
            if isinstance(outcome, DistsubError):
                raise type(outcome)(f"worker {address}: {outcome}")

    def _share(self, function: Callable[..., Any]) -> Future:
        """As the result of a task, a function is sent once a worker and outlives the worker that held it."""
        return self.client.submit(_load, cloudpickle.dumps(function), VERSION, pure=False)

    def _submit(self, shared: Future, item: Any) -> Future:
        # As bytes, since Dask would search every list and dataclass in an argument for futures.
        return self.client.submit(_call, shared, cloudpickle.dumps(item), VERSION, pure=False)

    def _finished(self, futures: Iterator[Future]) -> Iterator[tuple[int, Any]]:
        done: queue.SimpleQueue[Future] = queue.SimpleQueue()
        waiting, running, counted = enumerate(futures), dict[Any, int](), time.monotonic()
        try:
            while True:
                for position, future in islice(waiting, max(_TASKS_A_THREAD * max(self.threads, 1) - len(running), 0)):
                    running[future] = position
                    future.add_done_callback(done.put)
                if not running:
                    return
                if time.monotonic() - counted > 1:  # workers come and go
                    counted = time.monotonic()
                    self._count_threads()
                try:
                    future = done.get(timeout=1)
                except queue.Empty:
                    continue
                yield running.pop(future), future.result()
                future.release()
        except distributed.KilledWorker:
            raise PassingError("the same task killed several workers; give them more memory") from None
        except (CancelledError, CommClosedError, distributed.client.ClosedClientError) as error:
            raise PassingError(f"lost the Dask scheduler: {error}".partition("\n")[0]) from None
        finally:
            for future in running:
                future.release()

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        shared = self._share(function)
        return self._finished(self._submit(shared, item) for item in items)

    def reduce(self, function: Callable[[Any], Any], items: Sequence[Any], combine: Callable[[Any, Any], Any]) -> Any:
        shared = self._share(function)
        parts = [self._submit(shared, item) for item in items]
        root = in_pairs(lambda a, b: self.client.submit(combine, a, b, pure=False), parts)
        [(_, total)] = self._finished(iter([root]))
        return total


@contextmanager
def _main_not_rerun() -> Iterator[None]:
    """Workers need nothing of the caller's script, so spare it the `if __name__ == "__main__"` guard."""
    main = sys.modules["__main__"]
    before, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = before


def _local_cluster(workers: int | None) -> distributed.LocalCluster:
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its status pages open even with no dashboard
        security=True,  # throw-away TLS keys, or any user of this machine could run code as us
        silence_logs=logging.CRITICAL,
    )


def _named_cluster(name: str, options: Mapping[str, Any]) -> Any:
    try:
        return resolve_name(name)(**options)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        extra = name.partition(".")[0].removeprefix("dask_")
        if isinstance(error, ImportError) and extra in ("jobqueue", "kubernetes"):
            raise DistsubError(missing_extra(extra, name)) from None
        raise DistsubError(f"cannot start the cluster class {name}: {error}") from None


@contextmanager
def connect(
    workers: int | None, scheduler: str | None, factory: str | None, options: Mapping[str, Any]
) -> Iterator[Connection]:
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_CONFIGURATION))
        target = scheduler
        if not scheduler:
            stack.enter_context(_main_not_rerun())
            cluster = target = stack.enter_context(
                _named_cluster(factory, options) if factory else _local_cluster(workers)
            )
            if factory and workers:
                cluster.scale(workers)
        try:
            client = stack.enter_context(distributed.Client(target, set_as_default=False))
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            kind = PassingError if isinstance(error, OSError) else DistsubError
            raise kind(f"cannot reach the Dask scheduler at {scheduler or factory}: {error}") from None
        yield Connection(client, NO_WORKER_SECONDS["factory" if factory else "scheduler"])
