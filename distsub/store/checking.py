"""Looking for damage: in a whole version, or in the share of it whose turn has come."""

import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain

from distsub.arrays import spans
from distsub.errors import DamagedIndexError
from distsub.store.chunks import checked_chunk
from distsub.store.damage import REMEDY
from distsub.store.groups import Group
from distsub.store.storage import READ_THREADS
from distsub.store.versions import Snapshot, check_latest_remains

#: A disk needs few. Each holds a chunk, and the C library keeps that memory for its thread.
_DISK_THREADS = 2
#: A run checks about so many models' worth of groups, or more if it would else take over LONGEST_ROUND runs.
MODELS_A_RUN = 1024
LONGEST_ROUND = 32


@contextmanager
def _noted_in(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except DamagedIndexError as error:
        faults.append(str(error).removesuffix(REMEDY))


def _reading_faults(group: Group, name: str) -> list[str]:
    faults: list[str] = []
    array = group.array(name)
    for span in spans(array.shape[0], array.chunk_rows):
        with _noted_in(faults):
            group.read(name, span)
    return faults


def _checksum_faults(group: Group, name: str) -> list[str]:
    faults: list[str] = []
    for key in group.array(name).chunk_keys():
        with _noted_in(faults):
            checked_chunk(group.storage, key)
    return faults


def _group_faults(group: Group, decode: bool) -> list[str]:
    array_faults = _reading_faults if decode else _checksum_faults
    faults: list[str] = []
    with _noted_in(faults):
        for name in group:
            with _noted_in(faults):
                faults.extend(array_faults(group, name))
    return faults


def faults_of(groups: Sequence[Group], decode: bool) -> dict[str, list[str]]:
    """For each damaged group, a line for each bad file. Decoding also tests metadata that has no checksum."""
    is_on_disk = all(group.storage.folder for group in groups)
    with ThreadPoolExecutor(_DISK_THREADS if is_on_disk else READ_THREADS) as pool:
        found = pool.map(partial(_group_faults, decode=decode), groups)
        return {group.name: faults for group, faults in zip(groups, found, strict=True) if faults}


def all_faults(snapshot: Snapshot) -> dict[str, list[str]]:
    return faults_of([snapshot.group(name) for name in snapshot.manifest.groups()], decode=True)


def _refuse(faults: dict[str, list[str]]) -> None:
    if faults:
        raise DamagedIndexError("\n".join(chain.from_iterable(faults.values())) + REMEDY)


def verify(snapshot: Snapshot) -> None:
    """Read all of the version, and raise with a line for each file that is damaged."""
    check_latest_remains(snapshot.storage)
    _refuse(all_faults(snapshot))


def verify_share(snapshot: Snapshot) -> None:
    """Check the groups whose turn has come.

    The version's number gives the turn, so a run that finds damage, and commits nothing, finds it again the next
    night. Each length of round divides the longest, so no group is passed over when the gallery changes its size.
    """
    manifest = snapshot.manifest
    round_length = 1
    while round_length < LONGEST_ROUND and round_length * MODELS_A_RUN < manifest.summary["models"]:
        round_length *= 2
    turn = manifest.version % round_length
    due = [name for name in manifest.groups() if zlib.crc32(name.encode()) % round_length == turn]
    _refuse(faults_of([snapshot.group(name) for name in due], decode=False))
