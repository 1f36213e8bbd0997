"""What is stored for a 3D model. Kernels are imported late: a night without changes needs none."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from distsub import formats
from distsub.arrays import Array, Arrays
from distsub.kinds.base import Field, InputFile, Kind
from distsub.settings import between, one_of


@dataclass(frozen=True)
class Shapes(Kind):
    resolution: int = one_of(32, 16, 24, 48, 64, 96, 128)
    box: float = between(2.5, 0.5, 10.0)

    name = "shape"
    revision = 1
    extensions = frozenset(formats.READERS)
    picture_fields = ("occupancy", "transform")
    default_method = "equivariant"
    file_seconds = 0.003
    fields: ClassVar[Mapping[str, Field]] = {
        "occupancy": Field(("voxel_byte",), "the R x R x R voxels that the surface touches, as packed bits"),
        "contour": Field(("frame", "view", "slope", "u", "v"), "slope directions in 18 depth views"),
        "orientation": Field(("frame", "facing", "x", "y", "z"), "area by cell and by the way it faces"),
        "transform": Field(("row", "column"), "from the file's coordinates to the normalised principal frame"),
        "extent": Field(("axis",), "length along each principal axis, in the file's units"),
        "spread": Field(("axis",), "standard deviation along each principal axis, in radii"),
        "radius": Field((), "mean distance of the surface from its centroid, in the file's units"),
        "unit": Field((), "the file's unit in metres; NaN if its format states none"),
    }

    @property
    def batch_size(self) -> int:
        return min(256, max(8, 256 * 32**3 // self.resolution**3))

    def side_files(self, name: str, data: bytes) -> list[str]:
        return formats.side_files(name, data)

    def describe(self, file: InputFile, template: Arrays) -> Arrays:
        from distsub.shapes.fields import describe_mesh

        return describe_mesh(formats.read_mesh(file.name, file.data, file.side_files), self.resolution, self.box)

    def stock(self, count: int) -> list[Arrays]:
        from distsub.shapes.fields import describe_mesh
        from distsub.shapes.synthetic import procedural

        return [
            describe_mesh(procedural(2009, family, 0, 1.0)[1], self.resolution, self.box) for family in range(count)
        ]

    def picture(self, fields: Arrays, file: InputFile | None) -> Array:
        from distsub.shapes import pictures

        if file is None:
            return pictures.of_voxels(fields["occupancy"])
        return pictures.of_mesh(
            formats.read_mesh(file.name, file.data, file.side_files).transformed(fields["transform"])
        )

    def synthesise(self, seed: int, family: int, member: int, difficulty: float) -> tuple[str, bytes]:
        from distsub.shapes.synthetic import as_ply, procedural

        name, mesh = procedural(seed, family, member, difficulty)
        return f"{name}/{name}-{member:06d}.ply", as_ply(mesh)


KIND = Shapes()
