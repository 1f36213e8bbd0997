"""Functions of an occupancy grid's exact distance transform (thesis 6.3.3)."""

from collections.abc import Callable

import numpy as np

from distsub.arrays import Array, for_kernel
from distsub.kernels.jit import kernel

#: name -> the function of distance (in voxels) and width.
FUNCTIONS: dict[str, Callable[[Array, float], Array]] = {
    "binary": lambda distance, _: distance == 0,
    "dt": lambda distance, _: distance,
    "idt": lambda distance, _: 1 / (1 + distance),
    "gdt": lambda distance, sigma: np.exp(-((distance / sigma) ** 2)),
    "ldt": lambda distance, k: np.maximum(1 - distance / k, 0),
}
#: name -> the power of an offset along one axis; the three axes' powers add up.
_POWERS = {"euclidean": 2, "manhattan": 1}


@kernel
def _sweep(source: Array, costs: Array, target: Array, turned: Array) -> None:
    """Per slab i, the least of source[j] + costs[|i - j|]; `turned` gets it with the slab axis last.

    Trying every j does more work than the lower-envelope algorithm, but all of it in wide vectors.
    """
    size, width = source.shape
    for i in range(size):
        target[i, :] = source[i]
    for j in range(size):
        if source[j].min() == costs[size]:  # an empty slab
            continue
        for i in range(size):
            cost, given, best = costs[abs(i - j)], source[j], target[i]
            for at in range(width):
                best[at] = min(best[at], np.uint16(given[at] + cost))
    for at in range(width):
        for i in range(size):
            turned[at * size + i] = target[i, at]


@kernel
def _transform(bits: Array, costs: Array, table: Array, volumes: Array) -> None:
    """Unpack each grid, sweep it along its three axes in turn, and look up the function of each total cost."""
    size = len(costs) - 1
    grid, work = np.empty(size**3, np.uint16), np.empty((size, size * size), np.uint16)
    for model in range(len(bits)):
        for byte in range(bits.shape[1]):
            for bit in range(8):
                grid[8 * byte + bit] = 0 if bits[model, byte] & (128 >> bit) else costs[size]
        for _ in range(3):
            _sweep(grid.reshape(size, size * size), costs, work, grid)
        for at in range(size**3):
            volumes[model, at] = table[grid[at]]


def resolution_of(bits: Array) -> int:
    """R, for rows of R^3 packed bits."""
    return round(float(np.cbrt(8 * bits.shape[-1])))


def distance_function(bits: Array, function: str = "idt", width: float = 1.0, metric: str = "euclidean") -> Array:
    """(model, R, R, R) float32 from (model, R^3 / 8) packed occupancy, for R up to 128."""
    size = resolution_of(bits)
    power = _POWERS[metric]
    beyond_reach = 3 * size**power
    # An empty voxel starts at a cost to which one more offset can be added within 16 bits.
    empty_cost = min(beyond_reach, np.iinfo(np.uint16).max - size**power)
    costs = np.append(np.arange(size) ** power, empty_cost).astype(np.uint16)
    distances = np.arange(beyond_reach + 1) ** (1 / power)
    table = FUNCTIONS[function](distances, width).astype(np.float32)
    volumes = np.empty((len(bits), size**3), np.float32)
    _transform(for_kernel(bits, np.uint8), costs, table, volumes)
    return volumes.reshape(-1, size, size, size)


def pooled(volumes: Array, most: int) -> Array:
    """Volumes averaged over the smallest equal cubes that bring their resolution to at most `most`."""
    resolution = volumes.shape[-1]
    if resolution <= most:
        return volumes
    cubes = max(count for count in range(1, most + 1) if resolution % count == 0)
    edge = resolution // cubes
    coarse: Array = volumes.reshape(-1, cubes, edge, cubes, edge, cubes, edge).mean((2, 4, 6))
    return coarse
