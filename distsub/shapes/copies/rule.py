"""The rule by which two mesh files are copies, near copies or neither."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.formats import READERS, read_mesh
from distsub.formats.names import format_of
from distsub.geometry.mesh import Mesh
from distsub.kinds.base import InputFile
from distsub.kinds.copies import CopyTest, Match
from distsub.shapes.copies import screening, sizes
from distsub.shapes.copies.overlay import NEAR, Overlay, climbed, fitted_poses, measured, moved, overlay_within
from distsub.shapes.copies.rounding import names_a_quantiser
from distsub.shapes.copies.solid import Solid, solid_of
from distsub.shapes.copies.tessellations import SurfaceTest


class Part(NamedTuple):
    solid: Solid
    units: sizes.Units

    @property
    def nbytes(self) -> int:
        return self.solid.nbytes


def loaded(file: InputFile, mesh: Mesh) -> Part:
    """The file's mesh, or a part of it."""
    reader = READERS[format_of(file.name).removesuffix(".gz")]
    solid = solid_of(mesh, names_a_quantiser(file.name, file.data))
    return Part(solid, sizes.Units(mesh.metres, reader.format_name))


class _Attempt(NamedTuple):
    """One way in which the second may be a copy of the first."""

    conversion: float  #: from the second's numbers to the first's
    resize: bool
    mirrored: bool


@dataclass(frozen=True)
class MeshCopies(CopyTest[Part]):
    key_fields = ("radius", "unit", "spread")
    signature_fields = ("orientation",)
    file_seconds = 0.01

    @property
    def tolerance(self) -> float:
        return self.options.tolerance or NEAR

    def keys(self, fields: Arrays) -> Array:
        return screening.moment_keys(fields, self.tolerance, self.options.rescaled)

    def signatures(self, fields: Arrays) -> Array:
        return screening.area_signatures(fields, self.tolerance)

    def load(self, file: InputFile) -> Part:
        return loaded(file, read_mesh(file.name, file.data, file.side_files))

    def match(self, first: Part, second: Part) -> Match | None:
        if not screening.spreads_agree(first.solid.spreads, second.solid.spreads, self.tolerance):
            return None
        nearest = None
        for attempt in self._attempts(first, second):
            if self.options.tolerance:
                overlay = overlay_within(first.solid, second.solid, self.tolerance, attempt.mirrored)
                is_copy = True
            else:
                overlay, is_copy = _same_geometry(first.solid, second.solid, attempt)
            if overlay is None:
                continue
            found = self._described(first, second, attempt, overlay, is_copy)
            if is_copy:
                return found
            if nearest is None or found.deviation < nearest.deviation / 2:  # the plainer reading, unless far worse
                nearest = found
        return nearest

    def draw_difference(self, first: InputFile, second: InputFile, transform: Array) -> Sequence[Array]:
        from distsub.shapes.copies.difference import difference_pictures

        return difference_pictures(self.load(first).solid, self.load(second).solid, transform)

    def _attempts(self, first: Part, second: Part) -> Iterator[_Attempt]:
        """The plainest first."""
        conversions = sizes.conversions(first.units, second.units)
        # Without a tolerance the overlay is at true size, and shows for itself whether the sizes agree.
        window = self.tolerance / 2 if self.options.tolerance else self.tolerance
        ratio = second.solid.radius / first.solid.radius
        readings = [(each, False) for each in conversions if abs(math.log(ratio * each)) <= window]
        if self.options.rescaled:
            readings.append((conversions[0], True))
        if self.options.tolerance:  # which is measured at equal mean radii, whatever the reading
            readings = readings[:1]
        for conversion, resize in readings:
            yield _Attempt(conversion, resize, mirrored=False)
            if self.options.mirrored:
                yield _Attempt(conversion, resize, mirrored=True)

    def _described(self, first: Part, second: Part, attempt: _Attempt, overlay: Overlay, is_copy: bool) -> Match:
        if first.units.metres != second.units.metres:
            excess = math.inf  # each may agree with the first under another reading of its size
        elif self.options.tolerance:
            excess = overlay.deviation - self.tolerance / 2
        else:
            excess = overlay.deviation - second.solid.rounding
        return Match(
            is_copy=is_copy,
            mirrored=overlay.mirrored,
            scale=overlay.scale * attempt.conversion if attempt.resize else 1.0,
            deviation=overlay.deviation,
            excess=excess,
            distance=overlay.deviation * first.solid.radius,
            unit=sizes.unit_name(first.units, second.units, attempt.conversion),
            place=moved(overlay.farthest, np.linalg.inv(first.solid.from_file)).tolist(),
            transform=overlay.transform.tolist(),
        )


def _same_geometry(first: Solid, second: Solid, attempt: _Attempt) -> tuple[Overlay | None, bool]:
    """The overlay that shows them to be copies, and True; or else that of near copies, if there is one."""
    near = NEAR
    if attempt.resize:
        scale = float(np.linalg.norm(first.spreads) / np.linalg.norm(second.spreads))
    else:
        scale = attempt.conversion * second.radius / first.radius
        # A tolerance would be measured at equal mean radii. All that it would group is to be reported.
        near += min(abs(scale - 1), NEAR / 2) * first.outer_radius
    one_surface = SurfaceTest(first, second, attempt.resize)
    nearest = None
    limit = near
    for pose in fitted_poses(first, second, scale, attempt.mirrored, near, attempt.resize):
        overlay = measured(first, second, pose, limit)
        if overlay.deviation <= first.rounding + second.rounding:
            return overlay, True
        if overlay.deviation <= min(limit, NEAR):
            passing = one_surface.passing_near(overlay)
            if passing:
                return passing, True
        if overlay.deviation <= near:
            nearest = overlay
            near = overlay.deviation / 1.1  # among equals the first is kept, which may leave the files unturned
            limit = max(near, min(one_surface.most_deviation, NEAR))
    if nearest is None:
        return None, False
    return climbed(nearest), False
