"""Running the many small jobs that list a tree, of which each may lead to more."""

import resource
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from operator import call
from typing import TypeVar

Result = TypeVar("Result")
_THREADS = 16
_JOBS_A_WAVE = 128


def _sleeps() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


def _watched(job: Callable[[], Result]) -> tuple[Result, bool]:
    """With whether it spent most of its time asleep. Being kept from the processor by other work does not count."""
    sleeps = _sleeps()
    processor = time.thread_time()
    start = time.perf_counter()
    result = job()
    is_slow = time.perf_counter() - start > 3 * (time.thread_time() - processor)
    return result, is_slow and _sleeps() > sleeps


def in_turn(jobs: deque[Callable[[], Result]], remote: bool = False) -> Iterator[Result]:
    """The jobs' results in order, until none is left. The caller may add jobs meanwhile.

    Threads help while jobs wait for a disk or a server. On folders that the system has cached they would only fight
    over Python's lock, and take twice as long, so a job that runs alone decides for the next wave.
    """
    with ThreadPoolExecutor(_THREADS) as pool:
        while jobs:
            waits = remote
            if not remote:
                result, waits = _watched(jobs.popleft())
                yield result
            if waits:
                wave = [jobs.popleft() for _ in range(min(len(jobs), _THREADS if remote else _JOBS_A_WAVE))]
                yield from pool.map(call, wave)
