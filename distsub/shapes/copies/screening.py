"""Numbers from the stored fields that no turn or reflection changes, and that near copies therefore share."""

import math
from functools import cache

import numpy as np

from distsub.arrays import Array, Arrays, for_kernel, unit
from distsub.geometry.poses import Orbits, pose_volume
from distsub.geometry.units import in_millimetres
from distsub.kernels.jit import kernel

#: Spreads tell a thin sheet from a thicker one, which distance would not. They may differ by so many tolerances,
_SPREAD_TOLERANCES = 3
#: and by so many mean radii besides, for the sake of flat models.
_SPREAD_FLOOR = 1e-4
#: The spectra of two exports of one part lie under this apart, and noise within a tolerance adds about twice that.
_LEAST_REACH = 0.02
#: Further out, spectra no longer tell unrelated models apart, and every pair would be read and compared.
_MOST_REACH = 0.07
#: The stored orientation field is this power of each cell's area.
_STORED_POWER = 3 / 8
_AREA_OF_LEVEL = np.arange(256, dtype=np.float32) ** (1 / _STORED_POWER)


def spreads_agree(first: Array, second: Array, tolerance: float) -> bool:
    allowed = _SPREAD_TOLERANCES * tolerance * np.maximum(first, second) + _SPREAD_FLOOR
    return bool((np.abs(first - second) <= allowed).all())


def moment_keys(fields: Arrays, tolerance: float, rescaled: bool) -> Array:
    """Proportions and size. These are exact integrals, so among many near copies a true one is still the nearest."""
    window = _SPREAD_TOLERANCES * tolerance
    spreads = fields["spread"].astype(float)
    proportions = np.log(unit(spreads) + _SPREAD_FLOOR / window) / (1.2 * window)
    if rescaled:
        return proportions[:, None]
    in_numbers = fields["radius"] * np.linalg.norm(spreads, axis=1)
    sizes = (in_numbers, in_millimetres(in_numbers, fields["unit"]))
    readings = [np.column_stack([proportions, np.log(size) / (1.5 * tolerance)]) for size in sizes]
    return np.stack(readings, axis=1)


@kernel
def _add_areas(levels: Array, area_of_level: Array, areas: Array) -> None:
    for field in range(levels.shape[0]):
        for axis in range(levels.shape[1]):
            for cell in range(levels.shape[2]):
                areas[field, cell] += area_of_level[levels[field, axis, cell]]


def area_signatures(fields: Arrays, tolerance: float) -> Array:
    """For each frame, the power spectrum over the 48 poses of where the area lies. Noisy normals leave it alone."""
    stored = fields["orientation"]
    models, frames, axes, *grid = stored.shape
    areas = np.zeros((models * frames, math.prod(grid)), np.float32)
    _add_areas(for_kernel(stored, np.uint8).reshape(len(areas), axes, -1), _AREA_OF_LEVEL, areas)
    cells = unit(np.sqrt(areas))
    orbits = _orbits(tuple(grid))
    blocks = [block.reshape(len(cells), -1, orbits.positions.shape[1]) for block in orbits.spectrum(cells)]
    spectra = np.hstack([np.linalg.norm(block, axis=1) for block in blocks])
    reach = min(_LEAST_REACH + 2 * tolerance, _MOST_REACH)
    signatures: Array = spectra.reshape(models, frames, -1) / np.float32(reach)
    return signatures


@cache
def _orbits(shape: tuple[int, ...]) -> Orbits:
    return Orbits.of(pose_volume, shape)
