"""A scan as its scanner saw it: a depth image without spikes, in which ICP finds partners without a search."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array
from distsub.faces.grid import blurred
from distsub.kernels.jit import kernel

#: Millimetres from one pixel to the next.
PITCH = 2.5
#: The window around the scan's median point reaches so many millimetres each way. A face lies well within it.
_WINDOW = (400.0, 400.0, 1000.0)
#: About so many points are enough to find that median.
_MEDIAN_POINTS = 500
#: Empty pixels around the points, so that each has all its neighbours.
_BORDER = 2
#: An image's height and width are multiples of this, so that few blur matrices are ever made.
_SIZE_STEP = 16
#: In millimetres: a point this far from its neighbours' median is a spike, and one this far behind another is hidden.
_SPIKE = 7.0
_BEHIND = 20.0
#: Blurs, in pixels. Noise harms slopes more than heights.
_HEIGHT_BLUR = 0.7
_SLOPE_BLUR = 1.2
_CURVATURE_BLUR = 1.5
#: A blur fills a gap where at least this much of its weight falls on pixels that were seen.
_LEAST_COVER = 0.3
#: A possible nose stands out most in a square of so many pixels.
_NOSE_PIXELS = 7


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
        flat[cell] /= count[cell]  # NaN where there is none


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
                    for at in range(count, 0, -1):  # an insertion sort without a branch
                        near[at - 1], near[at] = min(near[at - 1], near[at]), max(near[at - 1], near[at])
                    count += 1
            if count >= 3:
                out[i, j] = (near[count // 2] + near[(count - 1) // 2]) / 2


def _smoothed(image: Array, sigma: float) -> Array:
    """A blur that leaves out, and fills, small gaps."""
    known = np.isfinite(image)
    total, cover = blurred(np.stack([np.where(known, image, 0), known], dtype=np.float32), sigma)
    return np.where(cover > _LEAST_COVER, total / np.maximum(cover, _LEAST_COVER), np.nan)


def _image_shape(pixels: Array) -> Array:
    needed = pixels.T.max(1, initial=0) + 1 + _BORDER
    steps: Array = np.ceil(needed / _SIZE_STEP).astype(np.intp)
    return steps * _SIZE_STEP


def _without_spikes(pixels: Array, heights: Array) -> tuple[Array, Array]:
    """The image of points with these pixels and heights, and which of the points are sound."""
    shape = _image_shape(pixels)
    cells = pixels[:, 0] * shape[1] + pixels[:, 1]
    drawn = np.zeros(shape, np.float32)
    _draw(cells, heights, drawn)
    medians = np.full(shape, np.nan, np.float32)
    _medians(drawn, medians)
    image = np.where(np.abs(drawn - medians) < _SPIKE, drawn, medians)
    sound = np.abs(heights - medians.ravel()[cells]) < _SPIKE
    return image, sound


def _normals(image: Array) -> list[Array]:
    """Three images: x, y and z."""
    along_x, along_y = np.gradient(_smoothed(image, _SLOPE_BLUR), PITCH)
    length = np.sqrt(1 + along_x**2 + along_y**2)
    return [-along_x / length, -along_y / length, 1 / length]


@dataclass(frozen=True)
class RangeImage:
    points: Array  #: those that are no spikes, and are not hidden
    surface: Array  #: (x, y, 4): height and unit normal; NaN where nothing was seen
    corner: Array  #: x and y of pixel (0, 0)

    @classmethod
    def of(cls, points: Array) -> "RangeImage":
        stride = len(points) // _MEDIAN_POINTS + 1
        middle = np.median(points[::stride], axis=0)
        points = points[(np.abs(points - middle) < _WINDOW).all(1)]
        lowest = points[:, :2].T.min(1, initial=np.inf)
        corner = np.minimum(lowest, middle[:2]) - _BORDER * PITCH
        pixels = ((points[:, :2] - corner) / PITCH + 0.5).astype(np.intp)
        image, sound = _without_spikes(pixels, points[:, 2] - middle[2])
        heights = _smoothed(image, _HEIGHT_BLUR) + middle[2]
        surface = np.stack([heights, *_normals(image)], -1)
        return cls(points[sound], surface.astype(np.float32), corner)

    def prominences(self, count: int) -> Array:
        """(count or fewer, 3): the points that stand out most at the scale of a nose."""
        from scipy.ndimage import maximum_filter

        # How fast the normals spread is the same at any slope; a height above the surroundings would not be.
        across = _smoothed(np.gradient(self.surface[..., 1], axis=0), _CURVATURE_BLUR)
        upwards = _smoothed(np.gradient(self.surface[..., 2], axis=1), _CURVATURE_BLUR)
        spread = np.nan_to_num(np.minimum(across, 2 * upwards))  # a nose is longer than it is wide
        is_peak = (spread == maximum_filter(spread, _NOSE_PIXELS)) & (spread > 0)
        sharpest_first = np.argsort(-spread[is_peak], kind="stable")
        return self._points(np.argwhere(is_peak)[sharpest_first])[:count]

    def lattice(self, step: int) -> Array:
        """Points all over the surface, `step` pixels apart."""
        known = np.isfinite(self.surface[::step, ::step, 0])
        return self._points(np.argwhere(known) * step)

    def _points(self, pixels: Array) -> Array:
        points = np.column_stack([self.corner + PITCH * pixels, self.surface[*pixels.T, 0]])
        known: Array = points[np.isfinite(points[:, 2])]
        return known
