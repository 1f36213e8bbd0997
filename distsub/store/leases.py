"""Leases keep `prune` and writers apart. Each announces itself and then looks for the other."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from distsub.errors import DistsubError, PassingError
from distsub.settings import fingerprint
from distsub.store.faults import clean_up
from distsub.store.layout import LEASES, new_name
from distsub.store.storage import Storage

RENEW_SECONDS = 20
EXPIRY_SECONDS = 300


def _process_table() -> str:
    """A name that two processes share only if they see each other's ids. Linux alone tells; elsewhere none do."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        namespace = Path("/proc/self/ns/pid").stat().st_ino
    except OSError:
        return new_name("unknown")
    return fingerprint(socket.gethostname(), boot, namespace)


@contextmanager
def _before_termination(last_act: Callable[[], None]) -> Iterator[None]:
    """If SIGTERM would end the process on the spot, it still does, but after this. A program's own handler stays."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    holder = os.getpid()

    def terminate(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        if os.getpid() == holder:  # a forked child inherits the handler
            last_act()
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # the first process of a container outlives the signal

    signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


class Lease:
    """An object that holds the time of its last renewal. Its name gives the role and the process of its holder."""

    def __init__(self, storage: Storage, role: str) -> None:
        self.storage = storage
        self.key = f"{LEASES}/{new_name(role)}.{_process_table()}.{os.getpid()}"
        self._renewed = time.time()
        self._lapsed = False
        self._released = False
        self._writing = threading.RLock()

    def _renew(self) -> None:
        now = time.time()
        with self._writing:
            if self._released:
                return
            try:
                self.storage.put(self.key, str(now).encode())
            except DistsubError:
                if not self.storage.folder:
                    raise
                self.storage.put(self.key, b"")  # a full disk still takes an empty file, whose own time then serves
        if now - self._renewed > EXPIRY_SECONDS:
            self._lapsed = True
        self._renewed = now

    def _keep_alive(self, done: threading.Event) -> None:
        while not done.wait(RENEW_SECONDS):
            with suppress(DistsubError):  # the run meets a lasting fault itself; `check` catches a long gap
                self._renew()

    def _release(self) -> None:
        self._released = True
        clean_up(self._remove)  # if that fails, it expires by itself

    def _remove(self) -> None:
        with self._writing:  # a renewal that is under way would bring it back
            self.storage.remove(self.key)

    def check(self) -> None:
        """Refuse to go on if others may have taken this run for dead."""
        if self._lapsed or self._released or time.time() - self._renewed > EXPIRY_SECONDS:
            raise PassingError(f"this run lost touch with {self.storage.url} for over {EXPIRY_SECONDS} s; run it again")

    @classmethod
    @contextmanager
    def held(cls, storage: Storage, role: str) -> Iterator["Lease"]:
        """A lease that a thread renews until the block ends, or the process is told to."""
        lease = cls(storage, role)
        done = threading.Event()
        with _before_termination(lease._release):
            try:
                lease._renew()
                threading.Thread(target=lease._keep_alive, args=[done], daemon=True).start()
                yield lease
            finally:
                done.set()
                lease._release()


def _holder_has_died(key: str) -> bool:
    """Whether it was a process of this machine that is gone, as when a signal ended it under a run on a thread."""
    _, here, process = key.partition(f".{_process_table()}.")
    if not here or not process.isdecimal():
        return False
    try:
        os.kill(int(process), 0)
    except OSError as error:  # another user's process refuses the probe
        return isinstance(error, ProcessLookupError)
    return False


def _last_renewal(storage: Storage, key: str) -> float:
    """For a lease that is empty or garbled, the time of its file. 0 if it has been released since it was listed."""
    with suppress(ValueError):
        renewed = float(storage.get(key) or b"")
        if 0 < renewed < time.time() + EXPIRY_SECONDS:
            return renewed
    with storage.explained(f"read {key} in"), suppress(FileNotFoundError):
        return storage.objects.head(key)["last_modified"].timestamp()
    return 0


def anyone_is(storage: Storage, role: str) -> bool:
    """Whether a live lease has this role. Those of dead holders are cleared away."""
    live = False
    for name in storage.children(LEASES):
        if f"-{role}-" not in name:
            continue
        key = f"{LEASES}/{name.partition('#')[0]}"  # on a disk, a write is staged as NAME#NUMBER
        renewed = _last_renewal(storage, key)
        if not renewed:
            continue
        if time.time() - renewed >= EXPIRY_SECONDS or _holder_has_died(key):
            storage.remove(key)
        else:
            live = True
    return live


@contextmanager
def writing(storage: Storage) -> Iterator[Lease]:
    """A writer's lease, once no pruner is at work."""
    with Lease.held(storage, "writer") as lease:
        while anyone_is(storage, "pruner"):
            time.sleep(1)
        yield lease
