"""Where work runs: on a Dask cluster or, if it would be done before one had started, on threads here."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import partial, reduce
from typing import TYPE_CHECKING, Annotated, Any, ParamSpec, Self, TypeAlias, TypeVar

from distsub.errors import DistsubError
from distsub.options import PYTHON_ONLY, Flag
from distsub.runtime import memory, sandbox
from distsub.runtime.window import as_finished

if TYPE_CHECKING:
    from distributed import Client
    from distributed.deploy.cluster import Cluster as DaskCluster

    from distsub.runtime.connection import Connection

    #: A Dask client or cluster that is the user's own.
    UsersDask: TypeAlias = Client | DaskCluster
else:  # importing Dask takes longer than many a command
    UsersDask = Any

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
#: Core-seconds of work that repay starting a local cluster.
START_SECONDS = 15.0
#: Core-seconds of work that repay using one that is already up.
USE_SECONDS = 3.0


def usable_cores() -> int:
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


def _json_or_text(value: str) -> object:
    try:
        return json.loads(value)
    except ValueError:
        return value


class Watcher:
    """Sees the stages of a run go by. The flows turn each into a Prefect task."""

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        return work()

    def progress(self, done: int, total: int) -> None:
        pass


@dataclass
class Cluster:
    """Where heavy verbs run. As a context manager, it keeps one cluster up for all the verbs that are given it.

    With no arguments, large jobs run on a local Dask cluster, and small ones on threads.

    Args:
        workers: The number of workers of a local cluster or a cluster class. By default a local cluster has one for
            each core, and 0 runs all work serially.
        scheduler: The address of a running Dask scheduler.
        factory: Start a cluster of this class, such as dask_jobqueue.SLURMCluster.
        options: An argument of the cluster class.
        progress: Show progress bars on standard error.
        dashboard: Run all work on a local cluster, and serve Dask's dashboard on loopback. It needs the extra of
            that name.
        dask: A `distributed.Client` or a Dask cluster of your own. It is neither scaled nor closed.
        watcher: Is told of each stage and its progress.

    Example:
        >>> with distsub.Cluster(workers=2) as cluster:
        ...     summary = distsub.index("models", "index", cluster=cluster)
        ...     scores = distsub.evaluate("index", cluster=cluster)
    """

    workers: int | None = None
    scheduler: Annotated[str | None, Flag("ADDRESS")] = None
    factory: Annotated[str | None, Flag("CLASS", "--cluster")] = None
    options: Annotated[Mapping[str, Any] | None, Flag(name="--cluster-option", parse=_json_or_text)] = None
    progress: Annotated[bool, PYTHON_ONLY] = True
    _: KW_ONLY
    dashboard: bool = False
    dask: Annotated[UsersDask | None, PYTHON_ONLY] = None
    watcher: Annotated[Watcher, PYTHON_ONLY] = field(default_factory=Watcher)

    def __post_init__(self) -> None:
        starts_its_own = self.factory or self.workers is not None
        if self.scheduler and starts_its_own:
            raise DistsubError("give either a scheduler, or workers and a cluster class, not both")
        if self.dask is not None and (self.scheduler or starts_its_own):
            raise DistsubError("give either a cluster, or workers or a scheduler, not both")
        if self.options and not self.factory:
            raise DistsubError("cluster options are arguments of a cluster class, so give that class too")
        if self.workers is not None and self.workers < 0:
            raise DistsubError("the number of workers cannot be negative")
        if self.dashboard and (self.remote or self.workers == 0):
            raise DistsubError("the dashboard is for a local cluster with workers; any other cluster has its own")
        self._connection: Connection | None = None
        self._resources = ExitStack()
        self._depth = 0
        self._has_run = False
        self._stage = "work"

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._connection = None
            self._resources.close()
            if self._has_run:  # after a query alone, its reader process waits for the next
                sandbox.close_idle()

    @property
    def remote(self) -> bool:
        """Whether workers may be on other machines."""
        return bool(self.scheduler or self.factory) or self.dask is not None

    @property
    def width(self) -> int:
        """How many tasks can run at once."""
        if self.remote:
            return max(self._connect().threads(), 1)
        if self.workers is None:
            return usable_cores()
        return max(self.workers, 1)

    @property
    def dashboard_link(self) -> str:
        """The address of the dashboard. Asking for it starts the cluster."""
        return str(self._connect().client.dashboard_link)

    def _connect(self) -> "Connection":
        if self._connection is None:
            from distsub.runtime import launch

            if self.dask is not None:
                connecting = launch.borrowed(self.dask)
            elif self.scheduler:
                connecting = launch.at_address(self.scheduler)
            elif self.factory:
                connecting = launch.by_class(self.factory, self.options or {}, self.workers)
            else:
                connecting = launch.local(self.width, self.dashboard)
            self._connection = self._resources.enter_context(connecting)
            if self.dashboard and self.progress:
                print(f"dashboard: {self.dashboard_link}", file=sys.stderr)
        return self._connection

    def require(self, check: Callable[[], None]) -> None:
        """Run a check on every worker that may be on another machine, before any work does."""
        if self.remote:
            self._connect().require(check)

    def stage(
        self, name: str, work: Callable[Arguments, Result], /, *arguments: Arguments.args, **keywords: Arguments.kwargs
    ) -> Result:
        """Run one step of a verb. Its name shows in progress bars, on Dask's tasks and in Prefect."""
        self._stage = name
        memory.give_back()
        return self.watcher.stage(name, partial(work, *arguments, **keywords))

    def _distributes(self, seconds: float) -> bool:
        if self.remote or self.dashboard:
            return True
        if self.workers == 0:
            return False
        return seconds > (USE_SECONDS if self._connection else START_SECONDS)

    def map(
        self, function: Callable[[Any], Result], items: Iterable[Any], seconds: float, count: int | None = None
    ) -> Iterator[tuple[int, Result]]:
        """(position, result) as each finishes. All items together take about `seconds` on one core.

        Items that have no length need their `count`.
        """
        if count is None:
            assert isinstance(items, Sized)
            count = len(items)
        results: Iterator[tuple[int, Result]]
        if not count:
            return iter(())
        self._has_run = True
        if self._distributes(seconds):
            results = self._connect().map(self._stage, function, items)
        elif count == 1 or self.workers == 0:
            results = enumerate(map(function, items))
        else:
            results = _on_threads(function, items, self.width)
        return self._with_progress(results, count)

    def _with_progress(self, results: Iterator[Result], count: int) -> Iterator[Result]:
        from tqdm import tqdm

        pause = 0.2 if sys.stderr.isatty() else 20  # a log needs few lines
        timing = {"delay": max(pause, 1), "mininterval": pause, "maxinterval": pause, "smoothing": 0}
        with tqdm(desc=self._stage, total=count, unit="task", leave=False, disable=not self.progress, **timing) as bar:
            for done, result in enumerate(results, 1):
                bar.update()
                self.watcher.progress(done, count)
                yield result

    def gather(self, function: Callable[[Any], Result], items: Sequence[Any], seconds: float) -> list[Result]:
        """The result of each item, in order."""
        results = dict(self.map(function, items, seconds))
        return [results[position] for position in range(len(items))]

    def total(self, function: Callable[[Any], Result], items: Sequence[Any], seconds: float) -> Result:
        """The sum of all results. Each worker adds up its share, and shares are added on the workers too."""
        from distsub.subspaces.streams import add, add_up

        width = min(self.width, len(items))
        shares = [items[first::width] for first in range(width)]
        add_share = partial(add_up, function)
        total: Result
        if self._distributes(seconds):
            total = self._connect().reduce(self._stage, add_share, shares, add)
        else:
            total = reduce(add, self.gather(add_share, shares, seconds))
        return total


def _on_threads(function: Callable[[Any], Result], items: Iterable[Any], width: int) -> Iterator[tuple[int, Result]]:
    from concurrent.futures import Future, ThreadPoolExecutor

    from distsub.runtime.blas import one_thread

    with one_thread(), ThreadPoolExecutor(width) as pool:
        futures = (pool.submit(function, item) for item in items)
        yield from as_finished(futures, size=lambda: width + 1, release=Future.cancel)


#: What the `cluster` parameter of a verb takes.
AnyCluster: TypeAlias = Cluster | UsersDask


@contextmanager
def running_on(
    cluster: AnyCluster | None, workers: int | None = None, scheduler: str | None = None, progress: bool = True
) -> Iterator[Cluster]:
    """The cluster that the four parameters of a heavy verb describe, for as long as the verb runs."""
    if not isinstance(cluster, Cluster):
        cluster = Cluster(workers, scheduler, dask=cluster)
    elif workers is not None or scheduler:
        raise DistsubError("give either a cluster, or workers or a scheduler, not both")
    shows_progress = cluster.progress
    cluster.progress = shows_progress and progress
    try:
        with cluster:
            yield cluster
    finally:
        cluster.progress = shows_progress
