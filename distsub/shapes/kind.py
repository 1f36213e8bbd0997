"""What is stored for a 3D model. Kernels are imported late: a night without changes needs none."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from distsub import formats
from distsub.arrays import Array, Arrays
from distsub.formats.write import as_ply
from distsub.geometry.mesh import Mesh
from distsub.kinds.base import Field, InputFile, MeshKind
from distsub.kinds.copies import CopyOptions, CopyTest
from distsub.kinds.method import Method, PlugIn
from distsub.report import Section
from distsub.results.search import Overlay
from distsub.settings import between, one_of

if TYPE_CHECKING:
    from trimesh import PointCloud, Trimesh

    from distsub.kinds.parts import Splitter
    from distsub.kinds.study import Study


def _read(file: InputFile) -> Mesh:
    return formats.read_mesh(file.name, file.data, file.side_files)


@dataclass(frozen=True)
class Shapes(MeshKind):
    resolution: int = one_of(32, 16, 24, 48, 64, 96, 128)
    box: float = between(2.5, 0.5, 10.0)

    name = "shape"
    revision = 4
    parts_revision = 2
    extensions = frozenset(formats.READERS)
    plain_formats = frozenset({".obj", ".off", ".ply", ".stl", ".xyz", ".pts", ".npy"})
    picture_fields = ("occupancy", "transform")
    default_method = "equivariant"
    file_seconds = 0.003
    fields: ClassVar[Mapping[str, Field]] = {
        "occupancy": Field(("voxel_byte",), "the R x R x R voxels that the surface touches, as packed bits"),
        "contour": Field(("frame", "view", "slope", "u", "v"), "slope directions in 18 depth views"),
        "orientation": Field(("frame", "facing", "x", "y", "z"), "area by cell and by the way it faces"),
        "local": Field(("moment",), "how the neighbourhoods of its points vary, whatever its pose"),
        "transform": Field(("row", "column"), "from the file's coordinates to the normalised principal frame"),
        "extent": Field(("axis",), "length along each principal axis, in the file's units"),
        "spread": Field(("axis",), "standard deviation along each principal axis, in radii"),
        "radius": Field((), "mean distance of the surface from its centroid, in the file's units"),
        "unit": Field((), "the file's unit in metres; NaN if its format states none"),
    }

    @property
    def batch_size(self) -> int:
        return min(256, max(8, 256 * 32**3 // self.resolution**3))

    @property
    def methods(self) -> Mapping[str, Method]:
        from distsub.shapes.methods import METHODS

        return METHODS

    def plug_in_names(self) -> list[str]:
        from distsub.shapes.methods.plug_ins import installed_names

        return installed_names()

    def plug_in(self, name: str, form: str | None = None) -> PlugIn:
        from distsub.shapes.methods.plug_ins import plug_in

        return plug_in(name, form)

    def side_files(self, name: str, data: bytes) -> list[str]:
        return formats.side_files(name, data)

    def describe(self, file: InputFile, template: Arrays) -> Arrays:
        from distsub.shapes.fields import describe_mesh

        return describe_mesh(_read(file), self.resolution, self.box)

    def synthetic_fields(self, count: int) -> list[Arrays]:
        from distsub.shapes.fields import describe_mesh
        from distsub.shapes.synthetic import training_shapes

        return [describe_mesh(mesh, self.resolution, self.box) for mesh in training_shapes(count)]

    def picture(self, fields: Arrays, file: InputFile | None) -> Array:
        from distsub.shapes import pictures

        if file is None:
            return pictures.of_voxels(fields["occupancy"], fields["transform"])
        return pictures.of_model(_read(file), fields["transform"])

    def mesh(self, file: InputFile, normalised: bool = False) -> "Trimesh | PointCloud":
        from distsub.shapes.normalised import for_users

        return for_users(_read(file), normalised)

    def compare(self, first: InputFile, second: InputFile) -> Overlay:
        from distsub.shapes.copies.scans import overlay_of

        fit = overlay_of(_read(first), _read(second))
        return Overlay(
            transform=fit.transform.tolist(), scale=fit.scale, mirrored=fit.mirrored, deviation=fit.deviation
        )

    def splitter(self) -> "Splitter":
        from distsub.shapes.parts.splitter import MeshSplitter

        return MeshSplitter(self.resolution, self.box)

    def copy_test(self, options: CopyOptions) -> CopyTest[Any]:
        from distsub.shapes.copies.rule import MeshCopies

        return MeshCopies(options)

    def synthesise(self, seed: int, family: int, member: int, difficulty: float) -> tuple[str, bytes]:
        from distsub.shapes.synthetic import procedural

        name, mesh = procedural(seed, family, member, difficulty)
        return f"{name}/{name}-{member:06d}.ply", as_ply(mesh.vertices.astype(np.float32), mesh.faces)

    def deform(
        self, file: InputFile, rngs: Iterable[np.random.Generator], difficulty: float
    ) -> Iterator[tuple[str, bytes]]:
        from distsub.shapes.synthetic import deformed

        original = _read(file)
        for rng in rngs:
            variant = deformed(original, rng, difficulty)
            yield ".ply", as_ply(variant.vertices.astype(np.float32), variant.faces)

    def tables(self, study: "Study") -> Iterable[Section]:
        from distsub.shapes.tables import chapter_6

        return chapter_6(study)
