"""What users hand to `query`, `compare` and `verify`: paths, bytes, file objects, and meshes or clouds in memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from distsub import limits
from distsub.errors import BadFileError, DistsubError
from distsub.formats.names import format_of
from distsub.formats.write import as_ply
from distsub.kinds.base import InputFile, Kind
from distsub.labels.landmarks import Coordinates, ProbeLandmarks
from distsub.locations import Location, absolute
from distsub.pipeline.files.limited import is_small_and_plain, limited
from distsub.pipeline.files.read import load
from distsub.pipeline.files.source import Source
from distsub.pipeline.files.zips import splits_at_zips
from distsub.runtime.sandbox import Allowance, guarded

Result = TypeVar("Result")
_BYTES = bytes | bytearray | memoryview
_MOST_CORNERS = 255


@dataclass(frozen=True)
class GivenFile:
    name: str  #: as results show it
    #: An absolute path or URL, which is read when it is needed; or the file; or why there is neither.
    contents: str | InputFile | DistsubError
    landmarks: Coordinates = ()


@dataclass(frozen=True)
class GivenReader:
    """Applies functions to given files, within the limits of a reader."""

    kind: Kind
    allowance: Allowance
    #: A path's side files may lie in its own folder, or anywhere in here if it is in here.
    home: str = ""

    def open(self, file: GivenFile) -> InputFile:
        if isinstance(file.contents, DistsubError):
            raise BadFileError(str(file.contents))
        if isinstance(file.contents, InputFile):
            return replace(file.contents, landmarks=file.landmarks)
        source, name = self._locate(file.contents)
        return load(source, self.kind, name, file.landmarks).file

    def _locate(self, path: str) -> tuple[Source, str]:
        outer, _ = next(splits_at_zips(path), (path, ""))
        root = outer.rpartition("/")[0] or "/"
        if self.home and path.startswith(f"{self.home}/"):
            root = self.home
        return Source.at(root), path.removeprefix(root).lstrip("/")

    def _is_harmless(self, file: GivenFile) -> bool:
        if isinstance(file.contents, InputFile):
            return is_small_and_plain(self.kind, file.contents.name, len(file.contents.data))
        if isinstance(file.contents, DistsubError):
            return True
        source, name = self._locate(file.contents)
        size, _ = source.stamp(name)
        return is_small_and_plain(self.kind, name, size)

    def _call(self, function: Callable[..., Result], files: Sequence[GivenFile]) -> Result:
        return function(*map(self.open, files))

    def attempt(
        self, function: Callable[..., Result], *files: GivenFile, trusted: bool = True
    ) -> Result | BadFileError:
        """The function of the opened files. One that is not `trusted`, such as a plug-in's, never runs here."""
        harmless = trusted and all(map(self._is_harmless, files))
        return limited(partial(self._call, function), files, harmless, self.allowance)

    def apply(self, function: Callable[..., Result], *files: GivenFile, trusted: bool = True) -> Result:
        """As `attempt`, but an error is raised, with the files' names."""
        outcome = self.attempt(function, *files, trusted=trusted)
        if isinstance(outcome, BadFileError):
            raise type(outcome)(f"{' and '.join(file.name for file in files)}: {outcome}")
        return outcome


def _absolute(path: str) -> str:
    if "://" in path:
        return absolute(path)
    outer, _ = next(splits_at_zips(path), (path, ""))
    folder = Path(outer).parent
    return f"{absolute(folder)}/{Path(path).relative_to(folder)}"  # a link keeps its own name, which gives its format


def _holds_bytes(item: object) -> bool:
    return isinstance(item, _BYTES) or hasattr(item, "read")


def _is_typed_bytes(item: Any) -> bool:
    """(bytes or a file object, its type). A path in second place makes it two files instead."""
    if not (isinstance(item, tuple) and len(item) == 2 and _holds_bytes(item[0]) and isinstance(item[1], str)):
        return False
    return item[1].lower().removeprefix(".").removesuffix(".gz").isalnum()


def _is_table(item: Any) -> bool:
    """Whether it is rows of numbers, as an array or as lists."""
    if isinstance(item, list | tuple):
        return bool(item) and isinstance(item[0], list | tuple | np.ndarray) and not _is_table(item[0])
    return getattr(item, "ndim", 0) == 2


def _is_arrays(item: Any) -> bool:
    """(vertices, faces)."""
    return isinstance(item, tuple | list) and len(item) == 2 and all(map(_is_table, item))


def _is_points(item: Any) -> bool:
    """An array with a row for each point."""
    return isinstance(item, np.ndarray) and item.ndim == 2 and item.dtype.kind in "fiu"


def _is_mesh(item: object) -> bool:
    """By their attributes, since importing trimesh takes longer than a query."""
    return hasattr(item, "vertices") or hasattr(item, "to_mesh")


def _is_one_file(item: object) -> bool:
    tests = (_holds_bytes, _is_typed_bytes, _is_arrays, _is_points, _is_mesh)
    return isinstance(item, str | os.PathLike) or any(test(item) for test in tests)


def _from_arrays(vertices: Any, faces: Any) -> InputFile:
    """As a file, so that a mesh in memory is checked and described exactly as one on disk is."""
    vertices = np.asarray(vertices, np.float64)
    faces = np.asarray(faces) if len(faces) else np.empty((0, 3), int)
    if vertices.ndim != 2 or vertices.shape[1] != 3:
        raise BadFileError(f"has vertices of shape {vertices.shape}; they must be N x 3")
    if faces.ndim != 2 or not 3 <= faces.shape[1] <= _MOST_CORNERS or faces.dtype.kind not in "iu":
        raise BadFileError(f"has faces of shape {faces.shape} and type {faces.dtype}; they must be N x 3 integers")
    # Clipped, so that an index too large for 32 bits cannot wrap round into range.
    return InputFile("mesh.ply", as_ply(vertices, faces.astype(np.int64).clip(-1, len(vertices))))


def _from_bytes(holder: Any, file_type: str | None) -> InputFile:
    if file_type:
        extension = f".{file_type.removeprefix('.')}"
    else:
        extension = format_of(str(getattr(holder, "name", "")))
    if not extension:
        raise BadFileError("has no name that tells its format; give its file_type, such as 'stl'")
    data = bytes(holder) if isinstance(holder, _BYTES) else holder.read(limits.FILE_BYTES + 1)
    if isinstance(data, str):
        data = data.encode()
    limits.check(len(data), limits.FILE_BYTES, "bytes or more")
    return InputFile(f"file{extension}", data)


def _contents(item: Any, file_type: str | None) -> InputFile:
    if _is_typed_bytes(item):
        return _from_bytes(*item)
    if _holds_bytes(item):
        return _from_bytes(item, file_type)
    if _is_arrays(item):
        return _from_arrays(*item)
    if _is_points(item):
        return _from_arrays(item[:, :3], ())
    if not _is_mesh(item):
        raise BadFileError(
            f"is of type {type(item).__name__}, not a path, a mesh, (vertices, faces), points, bytes or a file object"
        )
    mesh = item if hasattr(item, "vertices") else item.to_mesh()
    return _from_arrays(mesh.vertices, getattr(mesh, "faces", ()))


def given_file(item: Any, file_type: str | None, unnamed: str) -> GivenFile:
    """Anything but a path is read at once: a generator may close a file, or change a mesh, as it goes on."""
    if isinstance(item, str | os.PathLike):
        return GivenFile(str(item), guarded(_absolute, os.fspath(item)))
    name = getattr(item[0] if _is_typed_bytes(item) else item, "name", None)
    if not isinstance(name, str) or not name:
        name = unnamed
    return GivenFile(name, guarded(lambda each: _contents(each, file_type), item))


def given_files(files: Any, file_type: str | None) -> Iterator[GivenFile]:
    """One file or any iterable of them, lazily."""
    if files is None:
        return
    is_several = isinstance(files, Iterable) and not _is_one_file(files)
    for number, item in enumerate(files if is_several else [files]):
        yield given_file(item, file_type, f"<query {number}>")


def with_landmarks(files: Iterable[GivenFile], landmarks: Location, kind: Kind) -> Iterator[GivenFile]:
    """Each file with its row of a landmark file, if it has one. At least one must."""
    table = ProbeLandmarks(Path(landmarks).expanduser(), kind.landmark_numbers)
    is_used = False
    for file in files:
        paths = [path for path in (file.name, file.contents) if isinstance(path, str)]
        coordinates = table.of(*paths)
        is_used |= bool(coordinates)
        yield replace(file, landmarks=coordinates)
    if not is_used:
        raise DistsubError(f"{landmarks}: names none of the given files in its first column")
