"""Leases keep `prune` and writers apart. Each announces itself and then looks for the other."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from distsub.errors import DistsubError, PassingError
from distsub.store.groups import new_name
from distsub.store.storage import Storage

LEASES = "leases"
RENEW_SECONDS = 20
EXPIRY_SECONDS = 300


class Lease:
    """An object that holds the time of its last renewal. Its name says whether a writer or a pruner holds it."""

    def __init__(self, storage: Storage, role: str) -> None:
        self.storage = storage
        self.key = f"{LEASES}/{new_name(role)}"
        self._renewed = time.time()
        self._lapsed = False
        self._done = threading.Event()

    def _renew(self) -> None:
        now = time.time()
        self.storage.put(self.key, str(now).encode())
        if now - self._renewed > EXPIRY_SECONDS:
            self._lapsed = True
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
        """A lease that a thread renews until the block ends."""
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
        if f"-{role}-" not in name:
            continue
        key = f"{LEASES}/{name.partition('#')[0]}"  # on a disk, obstore stages a write as NAME#1
        content = storage.get(key)
        if content is None:  # released since it was listed
            continue
        renewed = float(content or 0)
        if time.time() - renewed < EXPIRY_SECONDS:
            live = True
        else:
            storage.remove(key)
    return live


@contextmanager
def writing(storage: Storage) -> Iterator[Lease]:
    """A writer's lease, once no pruner is at work."""
    with Lease.held(storage, "writer") as lease:
        while anyone_is(storage, "pruner"):
            time.sleep(1)
        yield lease
