"""Leases keep `prune` and writers apart. Each side announces itself and then looks for the other."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from distsub.errors import DistsubError, PassingError
from distsub.store.groups import new_name
from distsub.store.storage import Storage

LEASES = "leases"
RENEW_SECONDS, EXPIRY_SECONDS = 20, 300


class Lease:
    def __init__(self, storage: Storage, role: str) -> None:
        self.storage, self.key = storage, f"{LEASES}/{new_name(role)}"
        self._renewed, self._lapsed, self._done = time.time(), False, threading.Event()

    def _renew(self) -> None:
        now = time.time()
        self.storage.put(self.key, str(now).encode())
        self._lapsed |= now - self._renewed > EXPIRY_SECONDS
        self._renewed = now

    def _keep_alive(self) -> None:
        while not self._done.wait(RENEW_SECONDS):
            with suppress(DistsubError):  # the run meets a lasting fault itself; `check` catches a long gap
                self._renew()

    def check(self) -> None:
        """Refuse to go on if others may have taken this run for dead."""
        if self._lapsed or time.time() - self._renewed > EXPIRY_SECONDS:
            raise PassingError(f"this run lost touch with {self.storage.url} for over {EXPIRY_SECONDS} s; run it again")

    @classmethod
    @contextmanager
    def held(cls, storage: Storage, role: str) -> Iterator["Lease"]:
        lease = cls(storage, role)
        lease._renew()
        keeper = threading.Thread(target=lease._keep_alive, daemon=True)
        keeper.start()
        try:
            yield lease
        finally:
            lease._done.set()
            keeper.join()
            with suppress(DistsubError):  # it expires by itself
                storage.remove(lease.key)


def anyone_is(storage: Storage, role: str) -> bool:
    """Whether a live lease has this role. Expired ones are cleared away."""
    live = False
    for name in storage.children(LEASES):
        if f"-{role}-" in name and (renewed := storage.get(key := f"{LEASES}/{name.partition('#')[0]}")) is not None:
            if time.time() - float(renewed or 0) < EXPIRY_SECONDS:
                live = True
            else:
                storage.remove(key)
    return live


@contextmanager
def writing(storage: Storage) -> Iterator[Lease]:
    with Lease.held(storage, "writer") as lease:
        while anyone_is(storage, "pruner"):
            time.sleep(1)
        yield lease
