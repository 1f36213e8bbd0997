"""Writes to a folder that outlast a power cut. obstore's own give a file its name before it is synced."""

import errno
import os
import secrets
from pathlib import Path

from distsub.errors import DistsubError
from distsub.store.faults import NO_HARD_LINKS

_LINKS_UNSUPPORTED = {errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS}


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _is_private(folder: Path) -> bool:
    return not folder.stat().st_mode & 0o077


def _link(draft: Path, path: Path, folder: Path) -> bool:
    """False if the name is taken."""
    try:
        os.link(draft, path)
    except FileExistsError:
        return draft.samefile(path)  # NFS also says this when it repeats a link whose reply was lost
    except OSError as error:
        if error.errno in _LINKS_UNSUPPORTED:
            raise DistsubError(f"cannot write to {folder}: {NO_HARD_LINKS}") from None
        raise
    return True


def _draft_of(path: Path) -> Path:
    """Named as obstore names its own, so that its listings pass over it."""
    return path.with_name(f"{path.name}#{secrets.randbits(48)}")


def put(folder: Path, key: str, data: bytes, only_if_absent: bool) -> bool:
    """The file takes its name only once it is whole on the disk. False if the name had to be free and was not."""
    mode = 0o600 if _is_private(folder) else 0o666  # raises if the folder has gone, which must not be made anew
    path = folder / key
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_of(path)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if not only_if_absent:
            draft.replace(path)
        elif not _link(draft, path, folder):
            return False
    finally:
        draft.unlink(missing_ok=True)
    for above in Path(key).parents:
        _sync(folder / above)
    return True


def check_links(folder: Path, key: str) -> None:
    """Refuse a folder without hard links. Linux would call a name taken before it said so, so this is a new one."""
    probe = _draft_of(folder / key)
    link = _draft_of(folder / key)
    try:
        probe.touch()
        _link(probe, link, folder)
    finally:
        probe.unlink(missing_ok=True)
        link.unlink(missing_ok=True)


def settle(folder: Path, key: str) -> None:
    """Sync a file that another library wrote, and make it as private as the folder."""
    path = folder / key
    if _is_private(folder):
        path.chmod(0o600)
    _sync(path)
    _sync(path.parent)
