"""Mesh files as bytes in, triangles out. Readers are handed bytes only, so no file can make them open another."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from distsub.errors import BadFileError
from distsub.formats.names import format_of, unpacked

if TYPE_CHECKING:
    from distsub.geometry.mesh import Mesh

#: Extension -> the module that reads it, loaded on first use.
READERS = {
    ".off": "off",
    ".obj": "obj",
    ".stl": "stl",
    ".ply": "ply",
    ".gltf": "gltf",
    ".glb": "gltf",
    ".3mf": "threemf",
    ".dae": "dae",
    ".step": "step",
    ".stp": "step",
    ".drc": "draco",
}

#: How a failed download starts -> what it is.
_IMPOSTORS = {
    b"<!doctype html": "a web page",
    b"<html": "a web page",
    b"version https://git-lfs": "a Git LFS pointer (run git lfs pull)",
}


def side_files(name: str, data: bytes) -> list[str]:
    """The paths, relative to this file's folder, of other files that hold part of its geometry."""
    if READERS.get(format_of(name).removesuffix(".gz")) != "gltf":
        return []
    from distsub.formats import gltf

    _, data = _unpacked_mesh(name, data)
    return gltf.side_files(data)


def read_geometry(name: str, data: bytes, side_files: Mapping[str, bytes] | None = None) -> "Mesh":
    """Whatever vertices and faces a file holds; a point cloud has no faces."""
    extension, data = _unpacked_mesh(name, data)
    read: Callable[..., Mesh] = import_module(f"{__name__}.{READERS[extension]}").read
    if side_files:
        return read(data, side_files)
    return read(data)


def read_mesh(name: str, data: bytes, side_files: Mapping[str, bytes] | None = None) -> "Mesh":
    """The triangles of a file, with scene transforms and instances applied."""
    mesh = read_geometry(name, data, side_files)
    if len(mesh.faces):
        return mesh
    if len(mesh.vertices):
        raise BadFileError("has no faces: only points or lines")
    raise BadFileError("has no faces")


def _unpacked_mesh(name: str, data: bytes) -> tuple[str, bytes]:
    extension, data = unpacked(name, data)
    if extension not in READERS:
        raise BadFileError(f"is not in a supported format ({' '.join(READERS)})")
    start = data[:200].lstrip().lower()
    for opening, impostor in _IMPOSTORS.items():
        if start.startswith(opening):
            raise BadFileError(f"is {impostor}, not a mesh")
    return extension, data
