"""From a point cloud to a skin: evenly spaced points with normals and areas, and triangles between them.

The triangles overlap, and are only good for drawing. Whatever is integrated uses the points.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from distsub import limits
from distsub.arrays import Array, for_kernel
from distsub.errors import BadFileError
from distsub.geometry.cells import cells_of
from distsub.geometry.mesh import Mesh
from distsub.geometry.repeats import first_listings, without_repeats
from distsub.kernels.jit import kernel
from distsub.kernels.vectors import dot, minus, row

#: A larger cloud is sampled. That still leaves dozens of points in a cell.
_ENOUGH_POINTS = 200_000
#: In median distances from the centre. Anything further is a stray, and would upset the grid.
_FURTHEST = 30
#: Points are averaged in cells of this size, in mean radii. It is about half a pixel of the depth images.
_CELL = 0.04
#: Each cell is joined to so many others. With fewer, chance leaves holes in a random sample.
_NEIGHBOURS = 11
#: A tangent plane is fitted to the nearest cells that hold so many points, and to at least so many cells.
_PLANE_POINTS = 16
_PLANE_CELLS = 8

#: Points are strays where they are so many times sparser than is usual, and lie in a layer this thick for its width.
_SPARSE = 6
_THICK = 0.3

#: Density is smoothed over this many mean radii, which leaves the scanner's unevenness and little of the shape's.
_DENSITY_REACH = 0.3
_MOST_REGIONS = 2000
#: The deviation of its logarithm up to which a cloud counts as even, and from which it is evened out in full.
_EVEN, _UNEVEN = 0.18, 0.33


@dataclass(frozen=True)
class Skin:
    points: Array  #: in the file's coordinates
    normals: Array  #: of unit length and either sign
    areas: Array
    faces: Array


@dataclass(frozen=True)
class _Cells:
    """The sums of 1, of x and of x x^T over the points of each cell."""

    counts: Array
    sums: Array
    products: Array

    def __getitem__(self, which: Array) -> "_Cells":
        return _Cells(self.counts[which], self.sums[which], self.products[which])

    @property
    def centres(self) -> Array:
        centres: Array = self.sums / self.counts[:, None]
        return centres


@dataclass(frozen=True)
class _Patches:
    """What lies around each cell."""

    neighbours: Array  #: (cell, 1 + _NEIGHBOURS), itself first
    distances: Array  #: to each of them
    densities: Array  #: points per area
    means: Array  #: a point of the tangent plane
    variances: Array  #: (cell, 3), rising
    axes: Array  #: (cell, 3, 3): the normal and two tangents, as columns


def _usable_points(points: Array) -> Array:
    """Without what scanners write where they saw nothing: NaN, or the same point again and again."""
    if len(points) > _ENOUGH_POINTS:
        seen = np.flatnonzero(np.isfinite(points[:, 0] + points[:, 1] + points[:, 2]))
        if len(seen) > _ENOUGH_POINTS:
            seen = np.sort(np.random.default_rng(0).choice(seen, _ENOUGH_POINTS, replace=False))
        points = points[seen]
    points = points[np.isfinite(points).all(1)]
    numbers = np.arange(len(points), dtype=np.int32)
    distinct: Array = points[first_listings(points, numbers, np.ones(len(points), np.uint8))]
    limits.check_cloud(len(distinct), "distinct points")
    if np.abs(distinct).max() > 1e100:
        raise BadFileError("has a coordinate that is absurdly large")
    return distinct


def without_far_points(points: Array) -> Array:
    """Again and again, since one far point draws the centre away from all others."""
    while True:
        distances = np.linalg.norm(points - points.mean(0), axis=1)
        is_near = distances <= _FURTHEST * np.median(distances)
        if is_near.all():
            return points
        points = points[is_near]


@kernel
def _add_up(points: Array, cells: Array, counts: Array, sums: Array, products: Array) -> None:
    for at, cell in enumerate(cells):
        counts[cell] += 1
        for i in range(3):
            sums[cell, i] += points[at, i]
            for j in range(3):
                products[cell, i, j] += points[at, i] * points[at, j]


def _gathered(points: Array) -> _Cells:
    numbers, count = cells_of(points, _CELL)
    cells = _Cells(np.zeros(count), np.zeros((count, 3)), np.zeros((count, 3, 3)))
    _add_up(points, numbers, cells.counts, cells.sums, cells.products)
    return cells


@kernel
def _pool(counts: Array, sums: Array, products: Array, neighbours: Array, means: Array, covariances: Array) -> None:
    """The mean and the covariance of the points that each tangent plane is fitted to."""
    for cell in range(len(counts)):
        total = 0.0
        for rank, other in enumerate(neighbours[cell]):
            total += counts[other]
            for i in range(3):
                means[cell, i] += sums[other, i]
                for j in range(3):
                    covariances[cell, i, j] += products[other, i, j]
            if total >= _PLANE_POINTS and rank + 1 >= _PLANE_CELLS:
                break
        for i in range(3):
            means[cell, i] /= total
        for i in range(3):
            for j in range(3):
                covariances[cell, i, j] = covariances[cell, i, j] / total - means[cell, i] * means[cell, j]


def _patches(cells: _Cells) -> _Patches:
    centres = cells.centres
    if len(centres) <= _NEIGHBOURS:
        raise BadFileError("has no surface: its points lie in a few clumps")
    distances, neighbours = KDTree(centres, balanced_tree=False).query(centres, 1 + _NEIGHBOURS)
    densities = cells.counts[neighbours].sum(1) / (np.pi * distances[:, -1] ** 2)
    means = np.zeros_like(cells.sums)
    covariances = np.zeros_like(cells.products)
    _pool(cells.counts, cells.sums, cells.products, neighbours, means, covariances)
    return _Patches(neighbours, distances, densities, means, *np.linalg.eigh(covariances))


def _strays(cells: _Cells, patches: _Patches) -> Array:
    """Whether each cell is off the surface. A sparse part of the surface is flat, and its neighbours are as sparse."""
    densities = patches.densities
    usual = np.quantile(densities, 0.5, weights=cells.counts, method="inverted_cdf")
    is_sparse = densities * _SPARSE < usual
    is_thick = patches.variances[:, 0] > _THICK**2 * patches.variances[:, 2]
    # One or two that hover over the surface are further from it than its own neighbourhoods reach.
    reaches = patches.distances[:, -1]
    is_detached = patches.distances[:, 2] > np.median(reaches[patches.neighbours], axis=1)
    is_odd = is_detached | (is_sparse & is_thick)
    # By chance, a few strays lie in a plane with those around them.
    strays: Array = is_odd | (is_sparse & (is_odd[patches.neighbours].mean(1) > 0.4))
    return strays


def _smoothed(values: Array, cells: _Cells) -> Array:
    """A Gaussian mean over the points around each cell, taken region by region."""
    reach = _DENSITY_REACH
    regions, count = cells_of(cells.centres, reach / 2)
    while count > _MOST_REGIONS:  # the points fill a volume
        reach *= 1.5
        regions, count = cells_of(cells.centres, reach / 2)
    sizes = np.bincount(regions, cells.counts)
    middles = np.column_stack([np.bincount(regions, column) for column in cells.sums.T]) / sizes[:, None]
    closeness = np.exp(cdist(middles, middles, "sqeuclidean") / (-2 * reach**2))
    by_region: Array = closeness @ np.bincount(regions, cells.counts * values) / (closeness @ sizes)
    return by_region.take(regions)


def _areas(cells: _Cells, patches: _Patches) -> Array:
    """What each cell's points stand for.

    An even sample of a model is twice as dense wherever two sheets lie close, as on a wing, and those must count twice,
    as they do in the mesh. So only density that varies widely, and over long distances, is put down to the scanner.
    """
    smooth = _smoothed(np.log(patches.densities), cells)
    usual = np.average(smooth, weights=cells.counts)
    deviation = np.sqrt(np.average((smooth - usual) ** 2, weights=cells.counts))
    blame = np.interp(deviation, (_EVEN, _UNEVEN), (0, 1))
    areas: Array = cells.counts / np.exp(usual + blame * (smooth - usual))
    return areas


@kernel
def _fans(points: Array, neighbours: Array, axes: Array, faces: Array) -> None:
    """Triangles from each point to its neighbours, taken in their order around its normal."""
    spokes = neighbours.shape[1] - 1
    angles, ring = np.empty(spokes), np.empty(spokes, np.int32)
    for hub in range(len(points)):
        first = axes[hub, 0, 1], axes[hub, 1, 1], axes[hub, 2, 1]
        second = axes[hub, 0, 2], axes[hub, 1, 2], axes[hub, 2, 2]
        for spoke in range(spokes):
            other = neighbours[hub, spoke + 1]
            offset = minus(row(points, other), row(points, hub))
            angle, at = np.arctan2(dot(offset, first), dot(offset, second)), spoke
            while at > 0 and angles[at - 1] > angle:
                angles[at], ring[at] = angles[at - 1], ring[at - 1]
                at -= 1
            angles[at], ring[at] = angle, other
        for spoke in range(spokes):
            face = hub * spokes + spoke
            faces[face, 0], faces[face, 1], faces[face, 2] = hub, ring[spoke], ring[spoke - 1]


def _triangles(points: Array, patches: _Patches) -> Array:
    faces = np.empty((len(points) * _NEIGHBOURS, 3), np.int32)
    _fans(points, patches.neighbours, for_kernel(patches.axes, np.float64), faces)
    return without_repeats(Mesh(points, faces)).faces


def skin_of(cloud: Array) -> Skin:
    points = without_far_points(_usable_points(cloud))
    # The grid lies along the cloud's own axes, so that a turned copy gives the same cells.
    centre = points.mean(0)
    offsets = points - centre
    radius = np.linalg.norm(offsets, axis=1).mean()
    offsets /= radius
    _, axes = np.linalg.eigh(offsets.T @ offsets)
    cells = _gathered(offsets @ axes)

    patches = _patches(cells)
    strays = _strays(cells, patches)
    if strays.any():
        cells = cells[~strays]
        patches = _patches(cells)

    normals = patches.axes[:, :, 0]
    heights = np.einsum("ij,ij->i", cells.centres - patches.means, normals)
    on_planes = cells.centres - heights[:, None] * normals
    in_file = centre + radius * on_planes @ axes.T
    areas = _areas(cells, patches) * radius**2
    return Skin(in_file, normals @ axes.T, areas, _triangles(on_planes, patches))
