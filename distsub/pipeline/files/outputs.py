"""Files that commands write for users. Each is written aside, and takes its name only when it is whole."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from distsub.errors import DistsubError
from distsub.locations import Location


def local_path(location: Location) -> Path:
    """Checked before the work starts, so that none is wasted on a typing error."""
    if "://" in str(location):
        raise DistsubError(f"{location}: only .zarr results can go to a URL; give a local file")
    path = Path(location).expanduser().absolute()
    if path.is_dir():
        raise DistsubError(f"{path} is a folder")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DistsubError(f"cannot write {path}: {error.strerror}") from None


def file_mode(private: bool) -> int:
    return 0o600 if private else 0o666


def folder_mode(private: bool) -> int:
    return 0o700 if private else 0o777


def _descriptor_of(path: Path) -> int | None:
    """The open file of this process that a path such as /dev/stdout or /dev/fd/63 stands for."""
    while path.parent.resolve() != Path("/dev/fd").resolve():
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    return int(path.name)


def _stream_at(path: Path) -> int | None:
    """A new descriptor, if the path leads to what must be written to and not replaced."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return None
    descriptor = _descriptor_of(path)
    if descriptor is not None:
        return os.dup(descriptor)  # opened anew, a file behind it would be overwritten from its start
    if stat.S_ISREG(mode):
        return None
    return os.open(path, os.O_WRONLY)


def _replace(path: Path, data: Iterable[bytes], private: bool) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(file_mode(private))
        with draft.open("wb") as file:
            file.writelines(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(location: Location, text: str | Iterable[str], private: bool = False) -> None:
    """A pipe or a device is written to. A link stays, and the file that it leads to is replaced."""
    path = local_path(location)
    pieces = [text] if isinstance(text, str) else text
    data = (piece.encode(errors="backslashreplace") for piece in pieces)
    with writing(path):
        descriptor = _stream_at(path)
        if descriptor is None:
            _replace(path.resolve(), data, private)
        else:
            with os.fdopen(descriptor, "wb") as stream:
                stream.writelines(data)


def check_room(folder: Path, needed: int, advice: str) -> None:
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    free = shutil.disk_usage(existing).free
    if needed > free:
        raise DistsubError(
            f"the result needs {needed / 1e9:,.1f} GB but {folder} has {free / 1e9:,.1f} GB free; {advice}"
        )
