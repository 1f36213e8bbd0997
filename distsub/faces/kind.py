"""What is stored for a face scan."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.errors import BadFileError
from distsub.faces import grid
from distsub.faces.fields import average_face, describe_scan
from distsub.faces.range_image import PITCH, RangeImage
from distsub.faces.synthetic import face_scan
from distsub.formats.names import stem_of
from distsub.formats.scans import READERS, read_points
from distsub.geometry.shading import shaded
from distsub.kinds.base import Field, InputFile, PeopleKind
from distsub.kinds.method import Method
from distsub.kinds.study import Study
from distsub.report import Section

#: Text files that often lie among scans.
_NO_SCANS = ("label", "landmark", "readme", "licen")


def _portrait(depth: Array, shown: Array = grid.INSIDE) -> Array:
    return shaded(np.where(shown, depth / grid.PITCH, np.nan))


@dataclass(frozen=True)
class Faces(PeopleKind):
    name = "face"
    revision = 1
    extensions = frozenset({*READERS, ".ply", ".obj", ".off", ".stl"})
    plain_formats = extensions
    picture_fields = ("depth",)
    default_method = "face"
    template_rounds = 3
    landmark_numbers = 21
    file_seconds = 0.01
    fields: ClassVar[Mapping[str, Field]] = {
        "depth": Field(("y", "x"), "the registered depth image, in mm, with its holes filled"),
        "seen": Field(("y", "x"), "how well each pixel was seen, from 0 to 255"),
        "points": Field(("y", "x", "axis"), "the point that corresponds to each of the average face's"),
        "transform": Field(("row", "column"), "from the file's coordinates to the average face's"),
        "likeness": Field((), "the correlation of its relief with the average face's"),
    }

    @property
    def batch_size(self) -> int:
        return 128

    @property
    def methods(self) -> Mapping[str, Method]:
        from distsub.faces.methods import METHODS

        return METHODS

    def accepts(self, name: str) -> bool:
        is_note = name.lower().endswith((".txt", ".csv")) and stem_of(name).lower().startswith(_NO_SCANS)
        return super().accepts(name) and not is_note

    def describe(self, file: InputFile, template: Arrays) -> Arrays:
        points, unit = read_points(file.name, file.data)
        landmarks = unit * np.reshape(file.landmarks, (7, 3)) if file.landmarks else None
        return describe_scan(points, unit, template["average"], landmarks)

    def template(self, described: Sequence[Arrays]) -> Arrays:
        return {"average": average_face(described)}

    def picture(self, fields: Arrays, file: InputFile | None) -> Array:
        return _portrait(fields["depth"])

    def steps(self, file: InputFile, template: Arrays) -> Arrays:
        points, _ = read_points(file.name, file.data)
        depth = RangeImage.of(points).surface[..., 0]
        steps = {"scan": shaded(depth.T[::-1] / PITCH)}
        with suppress(BadFileError):
            fields = self.describe(file, template)
            steps["registered"] = _portrait(fields["depth"], grid.INSIDE & (fields["seen"] > 100))
            steps["filled"] = _portrait(fields["depth"])
            steps["warped"] = _portrait(fields["points"][..., 2].astype(np.float32))
            steps["average face"] = _portrait(template["average"])
        return steps

    def synthesise(self, seed: int, family: int, member: int, difficulty: float) -> tuple[str, bytes]:
        points = face_scan(seed, family, member, difficulty)
        lines = b"%.2f %.2f %.2f\n" * len(points)
        return f"s{seed}p{family:04d}/{member}.xyz", lines % tuple(points.ravel().tolist())

    def tables(self, study: Study) -> Iterable[Section]:
        from distsub.faces.tables import chapters_4_and_5

        return chapters_4_and_5(study)
