"""Files as bytes in, triangles or points out. Readers are handed bytes only, so no file can make them open one."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from distsub import limits
from distsub.errors import BadFileError
from distsub.formats.failures import damage_reported
from distsub.formats.names import format_of, unpacked

if TYPE_CHECKING:
    from distsub.geometry.mesh import Mesh


class Reader(NamedTuple):
    module: str  #: loaded on first use; its function `read` takes the file's bytes
    format_name: str
    #: A file without faces is a point cloud. In other formats it is a drawing of lines, or a mesh that was cut short.
    has_clouds: bool = False
    #: The function that also numbers the objects, if that takes longer than `read`.
    with_objects: str = "read"


#: By extension.
READERS = {
    ".off": Reader("off", "OFF"),
    ".obj": Reader("obj", "OBJ", with_objects="read_objects"),
    ".stl": Reader("stl", "STL", with_objects="read_objects"),
    ".ply": Reader("ply", "PLY", has_clouds=True),
    ".gltf": Reader("gltf", "glTF"),
    ".glb": Reader("gltf", "glTF"),
    ".3mf": Reader("threemf", "3MF"),
    ".dae": Reader("dae", "COLLADA"),
    ".fbx": Reader("fbx", "FBX"),
    ".step": Reader("step", "STEP"),
    ".stp": Reader("step", "STEP"),
    ".iges": Reader("iges", "IGES"),
    ".igs": Reader("iges", "IGES"),
    ".drc": Reader("draco", "Draco", has_clouds=True),
    ".xyz": Reader("columns", "XYZ", has_clouds=True),
    ".pts": Reader("pts", "PTS", has_clouds=True),
    ".pcd": Reader("pcd", "PCD", has_clouds=True),
    ".npy": Reader("npy", "NumPy", has_clouds=True),
}

#: How a failed download starts -> what it is.
_IMPOSTORS = {
    b"<!doctype html": "a web page",
    b"<html": "a web page",
    b"version https://git-lfs": "a Git LFS pointer (run git lfs pull)",
}


def side_files(name: str, data: bytes) -> list[str]:
    """The paths, relative to this file's folder, of other files that hold part of its geometry."""
    if format_of(name).removesuffix(".gz") not in (".gltf", ".glb"):
        return []
    from distsub.formats import gltf

    _, data = _unpacked_mesh(name, data)
    with damage_reported("glTF"):
        return gltf.side_files(data)


def _read(name: str, data: bytes, side_files: Mapping[str, bytes] | None, with_objects: bool) -> "Mesh":
    extension, data = _unpacked_mesh(name, data)
    reader = READERS[extension]
    module = import_module(f"{__name__}.{reader.module}")
    read: Callable[..., Mesh] = getattr(module, reader.with_objects) if with_objects else module.read
    with damage_reported(reader.format_name):
        if side_files:
            return read(data, side_files)
        return read(data)


def read_geometry(name: str, data: bytes, side_files: Mapping[str, bytes] | None = None) -> "Mesh":
    """Whatever vertices and faces a file holds; a point cloud has no faces."""
    return _read(name, data, side_files, with_objects=False)


def read_objects(name: str, data: bytes, side_files: Mapping[str, bytes] | None = None) -> "Mesh":
    """The same, with each face's object if the format has objects."""
    return _read(name, data, side_files, with_objects=True)


def read_mesh(name: str, data: bytes, side_files: Mapping[str, bytes] | None = None) -> "Mesh":
    """The triangles of a file, with scene transforms and instances applied; or the points of a cloud, with no faces."""
    mesh = read_geometry(name, data, side_files)
    if len(mesh.faces):
        return mesh
    if not len(mesh.vertices):
        raise BadFileError("has no faces")
    if not READERS[format_of(name).removesuffix(".gz")].has_clouds:
        raise BadFileError("has no faces: only points or lines. A point cloud can be PLY, XYZ, PTS, PCD or .npy")
    limits.check_cloud(len(mesh.vertices), "points")
    return mesh


def _unpacked_mesh(name: str, data: bytes) -> tuple[str, bytes]:
    extension, data = unpacked(name, data)
    if extension not in READERS:
        raise BadFileError(f"is not in a supported format ({' '.join(READERS)})")
    start = data[:200].lstrip().lower()
    for opening, impostor in _IMPOSTORS.items():
        if start.startswith(opening):
            raise BadFileError(f"is {impostor}, not a mesh")
    return extension, data
