"""Files are read in a child process, so that one that crashes, hangs or exhausts its reader fails alone."""

import atexit
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from distsub.errors import BadFileError, DistsubError, PassingError, UnavailableFileError

if TYPE_CHECKING:  # imported where they are used, since most commands start no child
    from multiprocessing.connection import Connection

Result = TypeVar("Result")
_IDLE_SECONDS = 60
_START_SECONDS = 120
_POLL_SECONDS = 0.05
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
# glibc would hand each file's arrays back to the system, and the next file would fault them in again.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(128 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
_BUSY = "busy"
_READY = "ready"


@dataclass(frozen=True)
class Allowance:
    """What one file may take."""

    seconds: float = 120
    gigabytes: float = 12

    def __post_init__(self) -> None:
        if not (self.seconds > 0 and self.gigabytes > 0):
            raise DistsubError("--file-seconds and --file-gigabytes must be above 0")


#: What a worker can spare for the reader of its current task, if it has a limit that others may enforce.
spare_gigabytes: ContextVar[float] = ContextVar("spare_gigabytes", default=math.inf)


def _check_memory(gigabytes: float, allowance: Allowance) -> None:
    if gigabytes > allowance.gigabytes:
        raise UnavailableFileError(f"needs more than {allowance.gigabytes:g} GB of memory to read")
    spare = spare_gigabytes.get()
    if gigabytes > spare:
        raise UnavailableFileError(f"needs more than the {spare:.1f} GB of memory that its worker can spare")


class _Child:
    def __init__(self) -> None:
        import subprocess
        from multiprocessing.connection import Pipe

        self.pipe, theirs = Pipe()
        start = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import serve; serve({theirs.fileno()})"
        self.process = subprocess.Popen(
            [sys.executable, "-c", start],
            pass_fds=[theirs.fileno()],
            env=os.environ | _ONE_THREAD | KEEP_MEMORY,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # libraries print there, and it is where our results go
            process_group=0,  # Ctrl-C is for us to handle
        )
        theirs.close()
        self.search_path = list(sys.path)
        self.idle_since = time.monotonic()

    def receive(self, allowance: Allowance) -> Any:
        """The next outcome. Raises EOFError if the child died, and UnavailableFileError if it is over a limit."""
        seconds = allowance.seconds
        while True:
            self._wait(seconds, allowance)
            message = self.pipe.recv()
            is_status = isinstance(message, str) and message in (_BUSY, _READY)
            if not is_status:
                return message
            seconds = _START_SECONDS if message == _BUSY else allowance.seconds

    def _wait(self, seconds: float, allowance: Allowance) -> None:
        import psutil

        deadline = time.monotonic() + seconds
        while not self.pipe.poll(_POLL_SECONDS):
            if time.monotonic() > deadline:
                raise UnavailableFileError(f"took more than {allowance.seconds:g} s to read")
            with suppress(psutil.Error):
                _check_memory(psutil.Process(self.process.pid).memory_info().rss / 2**30, allowance)

    def stop(self) -> int:
        self.process.kill()
        self.pipe.close()
        return self.process.wait()


_idle: list[_Child] = []


@atexit.register
def close_idle() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().stop()


def _take_child() -> _Child:
    with suppress(IndexError):
        while True:
            child = _idle.pop()
            may_be_ending = time.monotonic() - child.idle_since > _IDLE_SECONDS / 2
            if not may_be_ending and child.search_path == sys.path:
                return child
            child.stop()
    child = _Child()
    with suppress(EOFError):
        if child.pipe.poll(_START_SECONDS) and child.pipe.recv():
            return child
    raise PassingError(f"cannot start a reader process (exit status {child.stop()})")


def _crash(status: int) -> BadFileError:
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    if status == -signal.SIGKILL:  # the system's doing, most likely for want of memory
        return UnavailableFileError(f"crashed its reader ({cause})")
    return BadFileError(f"crashed its reader ({cause})")


def run_each(
    function: Callable[[Any], Result], items: Sequence[Any], allowance: Allowance
) -> list[Result | BadFileError]:
    """The function's result for each item, or the error that is that item's fault."""
    outcomes: list[Result | BadFileError] = []
    suspect = None
    while len(outcomes) < len(items):
        child = _take_child()
        try:
            child.pipe.send((function, items[len(outcomes) :]))
            while len(outcomes) < len(items):
                outcome = child.receive(allowance)
                if isinstance(outcome, DistsubError) and not isinstance(outcome, BadFileError):
                    raise outcome
                outcomes.append(outcome)
        except UnavailableFileError as error:
            child.stop()
            outcomes.append(error)
        except (EOFError, ConnectionError):
            status = child.stop()
            if suspect == len(outcomes):  # once may be chance, such as an operator's kill; twice is the file
                outcomes.append(_crash(status))
            else:
                suspect = len(outcomes)
        except BaseException:
            child.stop()
            raise
        else:
            child.idle_since = time.monotonic()
            _idle.append(child)
    return outcomes


def guarded(function: Callable[[Any], Result], item: Any) -> Result | DistsubError:
    """The function's result, or whatever went wrong as an error of ours."""
    try:
        return function(item)
    except DistsubError as error:
        return error
    except (ImportError, MemoryError, OSError) as error:
        return UnavailableFileError(f"cannot be read now: {str(error) or 'out of memory'}")
    except Exception as error:  # a library's own complaint about a file that no check of ours foresaw
        return BadFileError(f"is damaged, or of a form that its reader does not know ({error})")


#: In a child, its pipe to the parent.
_parents: list["Connection"] = []


def off_the_clock(steps: Iterable[Result]) -> Iterator[Result]:
    """Steps whose time is not the file's doing, such as those of a download. There may be any number."""
    try:
        _tell_parent(_BUSY)
        for step in steps:
            _tell_parent(_BUSY)
            yield step
    finally:
        _tell_parent(_READY)


def _tell_parent(status: str) -> None:
    for pipe in _parents:
        pipe.send(status)


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def serve(descriptor: int) -> None:
    """The child's whole life."""
    from multiprocessing.connection import Connection

    from numba.core import event

    pipe = Connection(descriptor)
    _parents.append(pipe)

    class StopTheClock(event.Listener):  # type: ignore[misc]
        """Compiling a kernel, or loading a compiled one, is not the file's doing."""

        def on_start(self, _: object) -> None:
            _tell_parent(_BUSY)

        def on_end(self, _: object) -> None:
            _tell_parent(_READY)

    event.register("numba:compiler_lock", StopTheClock())
    threading.Thread(target=_exit_with, args=[os.getppid()], daemon=True).start()
    with suppress(EOFError, ConnectionError):
        pipe.send(_READY)
        while pipe.poll(_IDLE_SECONDS):
            function, items = pipe.recv()
            for item in items:
                pipe.send(guarded(function, item))
    os._exit(0)
