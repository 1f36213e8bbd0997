"""The time and the peak memory that a piece of work takes on this machine."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from distsub.results.experiments import Usage

_SAMPLE_SECONDS = 0.2


def _megabytes(process: psutil.Process, with_readers: bool) -> float:
    with suppress(psutil.Error):
        readers = process.children() if with_readers else []
        return float(sum(each.memory_info().rss for each in (process, *readers))) / 1e6
    return 0.0


@contextmanager
def measured(pid: int | None = None) -> Iterator[Usage]:
    """Of this process or another, and its workers. The figures are complete once the block has ended."""
    usage = Usage(client_mb=0.0, worker_mb=0.0, seconds=0.0)
    client = psutil.Process(pid)
    done = threading.Event()

    def watch() -> None:
        while True:
            usage["client_mb"] = max(usage["client_mb"], _megabytes(client, with_readers=False))
            with suppress(psutil.Error):
                for worker in client.children():
                    usage["worker_mb"] = max(usage["worker_mb"], _megabytes(worker, with_readers=True))
            if done.wait(_SAMPLE_SECONDS):
                return

    watcher = threading.Thread(target=watch, daemon=True)
    start = time.perf_counter()
    watcher.start()
    try:
        yield usage
    finally:
        usage["seconds"] = time.perf_counter() - start
        done.set()
        watcher.join()
