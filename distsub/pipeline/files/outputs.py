"""Files that commands write for users. Each is written aside, and takes its name only when it is whole."""

import os
import shutil
from collections.abc import Iterator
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


def write_text(location: Location, text: str, private: bool = False) -> None:
    path = local_path(location)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with writing(path):
        try:
            draft.touch(file_mode(private))
            draft.write_text(text, "utf-8", errors="backslashreplace", newline="")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def check_room(folder: Path, needed: int, advice: str) -> None:
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    free = shutil.disk_usage(existing).free
    if needed > free:
        raise DistsubError(
            f"the result needs {needed / 1e9:,.1f} GB but {folder} has {free / 1e9:,.1f} GB free; {advice}"
        )
