"""The four ways to a Dask cluster. Each closes what it opened, and nothing else."""

import asyncio
import logging
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from multiprocessing import resource_tracker
from pkgutil import resolve_name
from typing import Any

import dask
import distributed

from distsub.errors import DistsubError, PassingError, missing_extra
from distsub.runtime import sandbox
from distsub.runtime.connection import Connection

#: How long a run waits while a running cluster has no worker at all.
NO_WORKER_SECONDS = 120
#: The same for a cluster whose workers may be waiting in a batch queue.
QUEUE_SECONDS = 3600
_DASHBOARD_PORT = 8787
# Functions carry a basis or a sketch: megabytes, but never the size of a gallery.
_CLIENT_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "2GB"}
_WORKER_SETTINGS = {
    **{f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in sandbox.KEEP_MEMORY.items()},
    "distributed.worker.profile.enabled": False,
    # Our workers hold nothing that could be spilled, so one that paused for memory would never resume.
    "distributed.worker.memory.pause": False,
}


@contextmanager
def _connected(client: distributed.Client, patience: float, confined: bool = True) -> Iterator[Connection]:
    with dask.config.set(_CLIENT_SETTINGS):
        yield Connection(client, patience, confined)


@contextmanager
def _without_cancellations_logged() -> Iterator[None]:
    """A client that has lost its scheduler closes itself. If we close it meanwhile, it logs a bare traceback."""

    def is_news(record: logging.LogRecord) -> bool:
        return not isinstance(record.msg, asyncio.CancelledError)

    logger = logging.getLogger("distributed.client")
    logger.addFilter(is_news)
    try:
        yield
    finally:
        logger.removeFilter(is_news)


@contextmanager
def _client_of(target: Any, name: str) -> Iterator[distributed.Client]:
    try:
        client = distributed.Client(target, set_as_default=False)
    except OSError as error:
        raise PassingError(f"cannot reach the Dask scheduler at {name}: {error}") from None
    except (RuntimeError, TypeError, ValueError) as error:
        raise DistsubError(f"cannot reach the Dask scheduler at {name}: {error}") from None
    with _without_cancellations_logged(), client:
        yield client


@contextmanager
def _shared(client: distributed.Client, patience: float) -> Iterator[Connection]:
    """For workers that outlive us, and should not be left with our reader processes."""
    with _connected(client, patience) as connection:
        yield connection
        with suppress(OSError):  # they end by themselves after a minute
            client.run(sandbox.close_idle, on_error="ignore")


@contextmanager
def at_address(address: str) -> Iterator[Connection]:
    with _client_of(address, address) as client, _shared(client, NO_WORKER_SECONDS) as connection:
        yield connection


@contextmanager
def borrowed(own: Any) -> Iterator[Connection]:
    """On a client or a cluster that is the user's own."""
    is_client = isinstance(own, distributed.Client)
    if not is_client and not hasattr(own, "scheduler_address"):
        raise DistsubError(f"cluster must be a distsub.Cluster, a distributed.Client or a Dask cluster, not {own!r}")
    if getattr(own, "asynchronous", False):
        raise DistsubError("the Dask client or cluster is asynchronous; give a blocking one")
    if is_client and own.status != "running":
        raise DistsubError(f"the Dask client is {own.status}")
    with ExitStack() as stack:
        client = own if is_client else stack.enter_context(_client_of(own, type(own).__name__))
        patience = NO_WORKER_SECONDS if client.cluster is None else QUEUE_SECONDS
        yield stack.enter_context(_shared(client, patience))


@contextmanager
def _starting_workers() -> Iterator[None]:
    """Workers need nothing of the caller's script, so spare it the `if __name__ == "__main__"` guard."""
    main = sys.modules["__main__"]
    original = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        with dask.config.set(_WORKER_SETTINGS):
            yield
    finally:
        main.__spec__ = original


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A terminal interrupts all our processes, but stopping the workers is our job.

    Threads that are started in this block inherit its signal mask, and so do the processes that they start.
    """
    resource_tracker.ensure_running()  # its first start would clear the mask
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@_deaf_to_ctrl_c()
def _local_cluster(workers: int, dashboard: bool) -> distributed.LocalCluster:
    port = _DASHBOARD_PORT if dashboard else 0  # the status pages open even with no dashboard
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": dashboard, "dashboard_address": f"127.0.0.1:{port}"},
        security=True,  # throw-away TLS keys, or any user of this machine could run code as us
        silence_logs=logging.CRITICAL,
    )


@contextmanager
def local(workers: int, dashboard: bool) -> Iterator[Connection]:
    if dashboard and not find_spec("bokeh"):
        raise DistsubError(missing_extra("dashboard", "the dashboard"))
    with (
        _starting_workers(),
        _local_cluster(workers, dashboard) as cluster,
        _client_of(cluster, "a local cluster") as client,
        _connected(client, NO_WORKER_SECONDS, confined=False) as connection,
    ):
        yield connection


def _named_cluster(name: str, options: Mapping[str, Any], workers: int | None, stack: ExitStack) -> Any:
    try:
        cluster = stack.enter_context(resolve_name(name)(**options))
        has_none_planned = getattr(cluster, "worker_spec", None) == {}
        if workers or has_none_planned:
            cluster.scale(workers or 1)
    except Exception as error:  # the class is anyone's, and so are its errors
        extra = name.partition(".")[0].removeprefix("dask_")
        if isinstance(error, ImportError) and extra in ("jobqueue", "kubernetes"):
            raise DistsubError(missing_extra(extra, name)) from None
        cause = str(error).partition("\n")[0]
        raise DistsubError(f"cannot start the cluster class {name}: {cause}") from None
    return cluster


@contextmanager
def by_class(name: str, options: Mapping[str, Any], workers: int | None) -> Iterator[Connection]:
    with _starting_workers(), ExitStack() as stack:
        cluster = _named_cluster(name, options, workers, stack)
        client = stack.enter_context(_client_of(cluster, name))
        yield stack.enter_context(_connected(client, QUEUE_SECONDS))
