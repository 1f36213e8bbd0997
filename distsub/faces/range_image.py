"""A scan as its scanner saw it: a depth image without spikes, in which ICP finds partners without a search."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array
from distsub.faces.grid import blurred
from distsub.kernels.jit import kernel

PITCH = 2.5
#: The window, in pixels, around the scan's median point. A face lies well within it.
_MOST_PIXELS = 320
_SPIKE, _BEHIND = 7.0, 20.0


@kernel
def _draw(cells: Array, heights: Array, image: Array) -> None:
    """The mean height of the points in each cell that are not far behind its foremost."""
    front, count = np.full(image.size, -np.inf), np.zeros(image.size)
    flat = image.reshape(-1)
    for at in range(len(cells)):
        front[cells[at]] = max(front[cells[at]], heights[at])
    for at in range(len(cells)):
        if heights[at] > front[cells[at]] - _BEHIND:
            flat[cells[at]] += heights[at]
            count[cells[at]] += 1
    for cell in range(len(flat)):
        flat[cell] /= count[cell]


@kernel
def _medians(image: Array, out: Array) -> None:
    """Of each 3 x 3 neighbourhood that has at least three values."""
    near = np.empty(9, image.dtype)
    for i in range(1, image.shape[0] - 1):
        for j in range(1, image.shape[1] - 1):
            count = 0
            for value in (
                image[i - 1, j - 1], image[i - 1, j], image[i - 1, j + 1], image[i, j - 1], image[i, j],
                image[i, j + 1], image[i + 1, j - 1], image[i + 1, j], image[i + 1, j + 1],
            ):  # fmt: skip
                if not np.isnan(value):
                    near[count] = value
                    for at in range(count, 0, -1):
                        near[at - 1], near[at] = min(near[at - 1], near[at]), max(near[at - 1], near[at])
                    count += 1
            if count >= 3:
                out[i, j] = (near[count // 2] + near[(count - 1) // 2]) / 2


@dataclass(frozen=True)
class RangeImage:
    points: Array  #: those that are no spikes, and are not hidden
    surface: Array  #: (x, y, 4): height and unit normal; NaN where nothing was seen
    corner: Array  #: x and y of pixel (0, 0)

    @classmethod
    def of(cls, points: Array) -> "RangeImage":
        middle = np.median(points[:: len(points) // 500 + 1], axis=0)
        points = points[(np.abs(points - middle) < (_MOST_PIXELS * PITCH / 2, _MOST_PIXELS * PITCH / 2, 1000)).all(1)]
        corner = np.minimum(points[:, :2].T.min(1, initial=np.inf), middle[:2]) - 2 * PITCH
        pixels = ((points[:, :2] - corner) / PITCH + 0.5).astype(np.intp)
        shape = -(-(pixels.T.max(1, initial=0) + 3) // 16) * 16
        cells = pixels[:, 0] * shape[1] + pixels[:, 1]
        raw, median = np.zeros(shape, np.float32), np.full(shape, np.nan, np.float32)
        _draw(cells, points[:, 2] - middle[2], raw)
        _medians(raw, median)
        heights = np.where(np.abs(raw - median) < _SPIKE, raw, median)
        along_x, along_y = np.gradient(_smoothed(heights, 1.2), PITCH)
        length = np.sqrt(1 + along_x**2 + along_y**2)
        surface = np.stack([_smoothed(heights, 0.7) + middle[2], -along_x / length, -along_y / length, 1 / length], -1)
        sound = np.abs(points[:, 2] - middle[2] - median.ravel()[cells]) < _SPIKE
        return cls(points[sound], surface.astype(np.float32), corner)

    def prominences(self, count: int) -> Array:
        """(count or fewer, 3): the points that stand out most at the scale of a nose."""
        from scipy.ndimage import maximum_filter

        # How fast the normals spread is the same at any slope; a height above the surroundings would not be.
        along_x, along_y = (np.gradient(self.surface[..., 1 + axis], axis=axis) for axis in (0, 1))
        spread = np.nan_to_num(np.minimum(_smoothed(along_x, 1.5), 2 * _smoothed(along_y, 1.5)))
        pixels = np.argwhere((spread == maximum_filter(spread, 7)) & (spread > 0))
        return self._points(pixels[np.argsort(-spread[*pixels.T], kind="stable")])[:count]

    def lattice(self, step: int) -> Array:
        """Points all over the surface, `step` pixels apart."""
        return self._points(np.argwhere(np.isfinite(self.surface[::step, ::step, 0])) * step)

    def _points(self, pixels: Array) -> Array:
        points = np.column_stack([self.corner + PITCH * pixels, self.surface[*pixels.T, 0]])
        known: Array = points[np.isfinite(points[:, 2])]
        return known


def _smoothed(image: Array, sigma: float) -> Array:
    """A blur that leaves out, and fills, small gaps."""
    known = np.isfinite(image)
    total, weight = blurred(np.stack([np.where(known, image, 0), known], dtype=np.float32), sigma)
    return np.where(weight > 0.3, total / np.maximum(weight, 0.3), np.nan)
