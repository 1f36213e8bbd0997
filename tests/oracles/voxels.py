"""Surface voxels by the definition: a voxel is set if something is left of a triangle that is cut down to it."""

import numpy as np


def _kept_part(polygon, heights):
    """The part of a convex polygon where a linear function, given at its corners, is not negative."""
    kept = []
    for at in range(len(polygon)):
        before = at - 1
        if (heights[before] < 0) != (heights[at] < 0):
            share = heights[before] / (heights[before] - heights[at])
            kept.append(polygon[before] + share * (polygon[at] - polygon[before]))
        if heights[at] >= 0:
            kept.append(polygon[at])
    return np.reshape(kept, (-1, 3))


def _slices(polygon, axis, walls):
    """The number of each layer between two walls that holds some of the polygon, and the part that it holds."""
    along = polygon[:, axis]
    for layer in np.flatnonzero((walls[:-1] <= along.max()) & (walls[1:] >= along.min())):
        above = _kept_part(polygon, along - walls[layer])
        between = _kept_part(above, walls[layer + 1] - above[:, axis])
        if len(between):
            yield layer, between


def voxelise(triangles, resolution, box):
    """(R, R, R) booleans over the cube [-box, box]^3, from (triangle, corner, axis)."""
    walls = np.linspace(-box, box, resolution + 1)
    grid = np.zeros((resolution, resolution, resolution), bool)
    for triangle in triangles:
        for x, in_slab in _slices(triangle, 0, walls):
            for y, in_column in _slices(in_slab, 1, walls):
                for z, _ in _slices(in_column, 2, walls):
                    grid[x, y, z] = True
    return grid
