"""A sliding window of tasks, for threads and for Dask alike. A million tasks never exist at once."""

import queue
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result", covariant=True)
_POLL_SECONDS = 1.0


class Future(Protocol[Result]):
    def add_done_callback(self, callback: Callable[[Any], object], /) -> None: ...

    def result(self) -> Result: ...


def as_finished(
    futures: Iterable[Future[Result]],
    size: Callable[[], int],
    release: Callable[[Any], object],
    while_idle: Callable[[float], None] | None = None,
) -> Iterator[tuple[int, Result]]:
    """(position, result) as each future finishes.

    Args:
        futures: Lazy, so that a task is submitted only when the window has room for it.
        size: How many may be in flight now.
        release: Lets go of a future, whether it has finished or the caller has stopped early.
        while_idle: Told every second for how long nothing has finished. It may raise to end the wait.
    """
    waiting = enumerate(futures)
    running: dict[Future[Result], int] = {}
    finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    idle_seconds = 0.0
    try:
        while True:
            room = max(size() - len(running), 0)
            for position, future in islice(waiting, room):
                running[future] = position
                future.add_done_callback(finished.put)
            if not running:
                return
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                idle_seconds += _POLL_SECONDS
                if while_idle:
                    while_idle(idle_seconds)
                continue
            idle_seconds = 0.0
            yield running[future], future.result()
            del running[future]
            release(future)
    finally:
        for future in running:
            release(future)
