"""The parts of mesh files, as the pipeline asks for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from distsub import formats, limits
from distsub.arrays import Array, Arrays
from distsub.geometry.mesh import Mesh
from distsub.kinds.base import InputFile
from distsub.kinds.copies import CopyOptions
from distsub.kinds.parts import MOST_QUERY_PARTS, DescribedParts, Splitter
from distsub.shapes.fields import describe_mesh
from distsub.shapes.parts.split import Part, Split, split

if TYPE_CHECKING:
    from trimesh import PointCloud, Trimesh

    from distsub.shapes.copies import rule

_LEFT_OUT = f"has over {limits.PARTS} distinct parts or {limits.PIECES:,} pieces, so only the largest are indexed"


def _read(file: InputFile) -> Mesh:
    return formats.read_objects(file.name, file.data, file.side_files)


def _loaded(file: InputFile, mesh: Mesh) -> "rule.Part":
    from distsub.shapes.copies.rule import loaded  # few files need the kernels that lay one surface on another

    return loaded(file, mesh)


def _are_copies(file: InputFile, first: Mesh, second: Mesh) -> bool:
    from distsub.shapes.copies.rule import MeshCopies

    match = MeshCopies(CopyOptions()).match(_loaded(file, first), _loaded(file, second))
    return match is not None and match.is_copy


def _split(file: InputFile, mesh: Mesh) -> Split:
    return split(mesh, partial(_are_copies, file))


@dataclass(frozen=True)
class MeshSplitter(Splitter):
    resolution: int
    box: float

    def _fields(self, part: Part) -> Arrays:
        counts = {"copies": np.array(part.copies), "apart": np.array(part.apart), "share": np.array(part.share)}
        return describe_mesh(part.mesh, self.resolution, self.box) | counts

    def describe(self, file: InputFile) -> DescribedParts:
        parts, is_complete = _split(file, _read(file))
        return DescribedParts([self._fields(part) for part in parts], "" if is_complete else _LEFT_OUT)

    def describe_query(self, file: InputFile) -> list[Arrays]:
        parts = sorted(split(_read(file), are_copies=None).parts, key=lambda part: -part.share)
        return [self._fields(part) for part in parts[:MOST_QUERY_PARTS] if part.apart]

    def loader(self, file: InputFile) -> Callable[[int], "rule.Part"]:
        parts = _split(file, _read(file)).parts
        return lambda number: _loaded(file, parts[number - 1].mesh)

    def mesh(self, file: InputFile, number: int, normalised: bool) -> "Trimesh | PointCloud":
        from distsub.shapes.normalised import for_users

        return for_users(_split(file, _read(file)).parts[number - 1].mesh, normalised)

    def picture(self, fields: Arrays, file: InputFile, numbers: Sequence[int]) -> Array:
        from distsub.shapes.parts.highlight import highlighted

        mesh = _read(file)
        parts = _split(file, mesh).parts
        faces = np.concatenate([parts[number - 1].faces for number in numbers])
        return highlighted(mesh, fields["transform"], faces)
