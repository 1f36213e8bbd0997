"""Where work runs: on a Dask cluster or, if it would be done before one had started, on threads here."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, TypeVar

from distsub.errors import DistsubError
from distsub.runtime import sandbox
from distsub.subspaces.streams import add, add_up

if TYPE_CHECKING:
    from distsub.runtime.connection import Connection

Result = TypeVar("Result")
#: Core-seconds of work that repay starting a local cluster, and using one that is already up.
START_SECONDS, USE_SECONDS = 15.0, 3.0


def usable_cores() -> int:
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


class Watcher:
    """Sees the stages of a run go by. The flows turn each into a Prefect task."""

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        return work()

    def progress(self, done: int, total: int) -> None:
        pass


@dataclass
class Cluster:
    """A context manager that commands can share, so that one local cluster serves several.

    workers: of a local cluster or a cluster class; all cores by default. 0 runs all work in this thread.
    scheduler: the address of a running Dask scheduler.
    factory, options: a cluster class by name, such as dask_jobqueue.SLURMCluster, and its arguments.
    """

    workers: int | None = None
    scheduler: str | None = None
    factory: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    progress: bool = True
    watcher: Watcher = field(default_factory=Watcher)

    def __post_init__(self) -> None:
        if self.scheduler and (self.factory or self.workers is not None):
            raise DistsubError("give either a scheduler, or workers and a cluster class, not both")
        if (self.workers or 0) < 0:
            raise DistsubError("the number of workers cannot be negative")
        self._connection: Connection | None = None
        self._resources, self._depth, self._stage = ExitStack(), 0, "work"

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._connection = None
            self._resources.close()
            sandbox.close_idle()

    @property
    def remote(self) -> bool:
        return bool(self.scheduler or self.factory)

    @property
    def width(self) -> int:
        """How many tasks can run at once."""
        if self.remote:
            return max(self._connect().threads, 1)
        return usable_cores() if self.workers is None else max(self.workers, 1)

    def _connect(self) -> "Connection":
        if self._connection is None:
            from distsub.runtime.connection import connect

            workers = self.workers or (None if self.remote else usable_cores())
            self._connection = self._resources.enter_context(
                connect(workers, self.scheduler, self.factory, self.options)
            )
        return self._connection

    def require(self, check: Callable[[], None]) -> None:
        """Run a check on every worker that may be on another machine, before any work does."""
        if self.remote:
            self._connect().require(check)

    def stage(self, name: str, work: Callable[..., Result], *arguments: Any) -> Result:
        self._stage = name
        return self.watcher.stage(name, partial(work, *arguments))

    def _distributes(self, seconds: float) -> bool:
        return self.remote or (self.workers != 0 and seconds > (USE_SECONDS if self._connection else START_SECONDS))

    def map(
        self, function: Callable[[Any], Result], items: Iterable[Any], seconds: float, count: int | None = None
    ) -> Iterator[tuple[int, Result]]:
        """(position, result) as each finishes. Only a few items a worker are ever in flight."""
        count = len(items) if count is None else count  # type: ignore[arg-type]
        if not count:
            return iter(())
        if self._distributes(seconds):
            return self._counted(self._connect().map(function, items), count)
        if count == 1 or self.workers == 0:
            return self._counted(enumerate(map(function, items)), count)
        return self._counted(_on_threads(function, items, self.width), count)

    def _counted(self, results: Iterator[Result], count: int) -> Iterator[Result]:
        from tqdm import tqdm

        pause = 0.2 if sys.stderr.isatty() else 20  # a log needs few lines
        with tqdm(
            desc=self._stage, total=count, unit="task", delay=max(pause, 1), mininterval=pause, maxinterval=pause,
            leave=False, smoothing=0, disable=not self.progress,
        ) as bar:  # fmt: skip
            for done, result in enumerate(results, 1):
                bar.update()
                self.watcher.progress(done, count)
                yield result

    def gather(self, function: Callable[[Any], Result], items: Sequence[Any], seconds: float) -> list[Result]:
        results = dict(self.map(function, items, seconds))
        return [results[position] for position in range(len(items))]

    def total(self, function: Callable[[Any], Result], items: Sequence[Any], seconds: float) -> Result:
        """The sum of all results. Each worker adds up its share, and shares are added on the workers too."""
        width = self.width
        shares = [items[first::width] for first in range(min(width, len(items)))]
        if self._distributes(seconds):
            total: Result = self._connect().reduce(partial(add_up, function), shares, add)
        else:
            total = reduce(add, self.gather(partial(add_up, function), shares, seconds))
        return total


def _on_threads(function: Callable[[Any], Result], items: Iterable[Any], width: int) -> Iterator[tuple[int, Result]]:
    from threadpoolctl import threadpool_limits

    waiting, running = enumerate(items), dict[Future[Result], int]()
    with threadpool_limits(1), ThreadPoolExecutor(width) as pool:
        while True:
            running |= {pool.submit(function, item): at for at, item in islice(waiting, width + 1 - len(running))}
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
