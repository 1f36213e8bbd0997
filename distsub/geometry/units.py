"""Units of length. CAD programs and slicers take a file that states none to be in millimetres, and so do we."""

import math
import re

import numpy as np

from distsub.arrays import Array

MILLIMETRE = 1e-3
_METRES = {"µm": 1e-6, "mm": MILLIMETRE, "cm": 1e-2, "in": 0.0254, "ft": 0.3048, "m": 1.0, "um": 1e-6}
_LENGTH = re.compile(rf"(.*?)({'|'.join(_METRES)})?")


def name_of(metres: float) -> str:
    """Of the unit of so many metres.

    >>> name_of(0.0254), name_of(0.1)
    ('in', 'x 0.1 m')
    """
    known = (name for name, size in _METRES.items() if math.isclose(size, metres, rel_tol=1e-6))
    return next(known, f"x {metres:g} m")


def in_millimetres(lengths: Array, metres: Array) -> Array:
    """`metres` has each length's unit, or NaN."""
    return np.asarray(lengths * np.where(np.isnan(metres), 1, metres / MILLIMETRE))


def parse_millimetres(length: str | float) -> float:
    """Raises ValueError if it is not a number, with or without a unit.

    >>> parse_millimetres("2 in"), parse_millimetres(40)
    (50.8, 40.0)
    """
    found = _LENGTH.fullmatch(str(length).strip().lower())
    if not found:
        raise ValueError(length)
    return float(found[1]) * (_METRES[found[2] or "mm"] / MILLIMETRE)
