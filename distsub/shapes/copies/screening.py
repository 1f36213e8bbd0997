"""Numbers from the stored fields that no turn or reflection changes, and that near copies therefore share."""

from functools import cache

import numpy as np

from distsub.arrays import Array, Arrays, unit
from distsub.geometry.poses import Orbits, pose_volume
from distsub.geometry.units import MILLIMETRE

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
    in_millimetres = in_numbers * np.nan_to_num(fields["unit"] / MILLIMETRE, nan=1)
    readings = [
        np.column_stack([proportions, np.log(size) / (1.5 * tolerance)]) for size in (in_numbers, in_millimetres)
    ]
    return np.stack(readings, axis=1)


def area_signatures(fields: Arrays, tolerance: float) -> Array:
    """For each frame, the power spectrum over the 48 poses of where the area lies. Noisy normals leave it alone."""
    stored = fields["orientation"]
    areas = (np.arange(256, dtype=np.float32) ** (1 / _STORED_POWER))[stored].sum(2)
    cells = unit(np.sqrt(areas).reshape(-1, areas[0, 0].size))
    orbits = _orbits(areas.shape[2:])
    blocks = [block.reshape(len(cells), -1, orbits.positions.shape[1]) for block in orbits.spectrum(cells)]
    spectra = np.hstack([np.linalg.norm(block, axis=1) for block in blocks])
    reach = min(_LEAST_REACH + 2 * tolerance, _MOST_REACH)
    signatures: Array = spectra.reshape(*stored.shape[:2], -1) / np.float32(reach)
    return signatures


@cache
def _orbits(shape: tuple[int, ...]) -> Orbits:
    return Orbits.of(pose_volume, shape)
