"""How far saving may have moved a mesh's vertices, judged from its numbers."""

import re

import numpy as np

from distsub.arrays import Array
from distsub.formats.names import unpacked
from distsub.shapes.surface import Surface

#: In mean radii. Every file is allowed the least, since it may have been rounded before it was last moved.
_LEAST = 1.5e-5
#: Coordinates that lie on a grid may have been drawn on it, and then one step is a real difference.
_MOST_IF_DRAWN = 1e-4
#: In the file's units. Where it is less than that, it is allowed too: three decimals leave no trace once moved.
_THOUSANDTH = 1e-3
#: Past this a file is too coarse to say what it is a copy of.
_MOST = 5e-3
#: Whole numbers and tenths are a designer's, and not a writer's.
_FEWEST_DECIMALS = 2
_FEWEST_DIGITS = 4
_FEWEST_DIGITS_IF_DRAWN = 6
_FEWEST_VALUES = 10
_QUANTISER_BITS = range(10, 17)
_USUAL_BITS = 14
_QUANTISERS = re.compile(rb"KHR_(draco_mesh_compression|mesh_quantization)")
_SAMPLE = 200


def names_a_quantiser(name: str, data: bytes) -> bool:
    """Whether a glTF file says that it is quantised. Its meshes may each have a grid of their own."""
    extension, data = unpacked(name, data)
    return extension in (".gltf", ".glb") and _QUANTISERS.search(data) is not None


def rounding_error(vertices: Array, surface: Surface, quantised: bool) -> float:
    """In mean radii, for the vertices of a surface as its file gives them."""
    corners = vertices[surface.faces[:: max(1, len(surface.faces) // _SAMPLE)]].reshape(-1, 3)
    values = np.unique(np.abs(corners))
    values = values[values > 1e-9 * values[-1]]  # what is left of a zero says nothing
    may_be_drawn = len(values) < _FEWEST_VALUES or _is_rectilinear(surface)
    digits = _FEWEST_DIGITS_IF_DRAWN if may_be_drawn else _FEWEST_DIGITS
    step = max(_decimal_step(values), _digit_step(values, digits))
    if may_be_drawn:
        step = min(step, _MOST_IF_DRAWN * surface.radius)
    if _MOST_IF_DRAWN * surface.radius >= _THOUSANDTH:
        step = max(step, _THOUSANDTH)
    step = max(step, _quantiser_step(vertices, corners, quantised), _single_step(values))
    return min(_LEAST + step / surface.radius, _MOST)


def _is_rectilinear(surface: Surface) -> bool:
    along_an_axis = np.abs(surface.normals[:: max(1, len(surface.normals) // _SAMPLE)]).max(1) > 1 - 1e-6
    return bool(along_an_axis.mean() > 0.75)


def _coarsest_grid(values: Array, steps: Array) -> int | None:
    """The first row of steps of which all values are multiples, if most of them need so fine a one."""
    multiples = values / steps
    slack = np.minimum(2e-7 * multiples + 1e-6, 0.05)  # they may have passed through single precision since
    shares = (np.abs(multiples - np.round(multiples)) <= slack).mean(1)
    row = int(shares.argmax())
    if shares[row] == 1 and row > 0 and shares[row - 1] <= 0.5:
        return row
    return None


def _decimal_step(values: Array) -> float:
    """Of a writer that keeps so many decimals."""
    decimals = _coarsest_grid(values, 10.0 ** -np.arange(9)[:, None])
    if decimals is None or decimals < _FEWEST_DECIMALS:
        return 0.0
    return 10.0**-decimals


def _digit_step(values: Array, fewest: int) -> float:
    """Of a writer that keeps so many significant digits, at the largest value."""
    steps = 10.0 ** (np.floor(np.log10(values)) + 1 - np.arange(9)[:, None])
    digits = _coarsest_grid(values, steps)
    if digits is None or digits < fewest:
        return 0.0
    return float(steps[digits, -1])


def _quantiser_step(vertices: Array, corners: Array, quantised: bool) -> float:
    """Of Draco and meshopt, which cut the longest side of the bounding box into 2^bits - 1 steps."""
    low = np.array([column.min() for column in vertices.T])  # by column: far quicker than along an axis
    high = np.array([column.max() for column in vertices.T])
    side = (high - low).max()
    steps = side / (2.0 ** np.array(_QUANTISER_BITS) - 1)
    multiples = np.unique(corners - low) / steps[:, None]
    whole = np.round(multiples)
    for at in np.flatnonzero((np.abs(multiples - whole) < 0.02).all(1)):
        # The box's own ends fit any such grid, and its thirds and fifths fit some.
        if len(np.unique(whole[at])) > 3 and np.gcd.reduce(whole[at].astype(int)) == 1:
            return float(steps[at])
    if quantised:
        return float(side / (2**_USUAL_BITS - 1))
    return 0.0


def _single_step(values: Array) -> float:
    """Of single precision, which matters far from the origin."""
    if (values.astype(np.float32) == values).all():
        return float(np.spacing(np.float32(values[-1])))
    return 0.0
