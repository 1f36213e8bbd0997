"""Parts as a CAD program would export them, at any fineness."""

import mapbox_earcut
import numpy as np
import trimesh


def circle(radius, sides, centre=(0, 0), phase=0.0):
    angles = 2 * np.pi * (np.arange(sides) + phase) / sides
    return radius * np.column_stack([np.cos(angles), np.sin(angles)]) + centre


def arc(radius, start, stop, sides, centre=(0, 0)):
    """Between two angles in degrees, cut as a whole circle of so many sides would be."""
    angles = np.radians(np.linspace(start, stop, round(abs(stop - start) / 360 * sides) + 1))
    return radius * np.column_stack([np.cos(angles), np.sin(angles)]) + centre


def rectangle(width, depth, centre=(0, 0)):
    return np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [width / 2, depth / 2] + centre


def rounded(width, depth, radius, sides):
    centres = rectangle(width - 2 * radius, depth - 2 * radius)
    return np.vstack([arc(radius, 180 + 90 * at, 270 + 90 * at, sides, centre) for at, centre in enumerate(centres)])


def sheet(*loops):
    """The flat region within the first loop and outside the others."""
    points = np.vstack(loops).astype(float)
    ends = np.cumsum([len(loop) for loop in loops]).astype(np.uint32)
    faces = mapbox_earcut.triangulate_float64(points, ends).reshape(-1, 3)
    return trimesh.Trimesh(np.column_stack([points, np.zeros(len(points))]), faces, process=False)


def walls(loop, low, high):
    count = len(loop)
    vertices = np.vstack([np.column_stack([loop, np.full(count, level)]) for level in (low, high)])
    here = np.arange(count)
    after = (here + 1) % count
    quads = np.column_stack([here, after, after + count, here + count])
    return trimesh.Trimesh(vertices, trimesh.geometry.triangulate_quads(quads), process=False)


def extruded(height, *loops, pocket=None, depth=0.0):
    """With a pocket sunk into its top or, if the depth is negative, raised from it."""
    pockets = [] if pocket is None else [pocket]
    pieces = [sheet(*loops), sheet(*loops, *pockets).apply_translation([0, 0, height])]
    pieces += [walls(loop, 0, height) for loop in loops]
    for loop in pockets:
        pieces += [walls(loop, height - depth, height), sheet(loop).apply_translation([0, 0, height - depth])]
    return trimesh.util.concatenate(pieces)


def revolved(profile, sides):
    return trimesh.creation.revolve(np.array(profile, float), sections=sides)


def with_box(mesh, low, high):
    return trimesh.util.concatenate([mesh, trimesh.creation.box(bounds=[low, high])])


def plate(hole=3.0, sides=32, thickness=3.0, at=(40, 10), phase=0.0):
    return extruded(thickness, rectangle(200, 120), circle(hole / 2, sides, at, phase))


def tube(wall=5.0, sides=32, radius=125.0, length=50.0):
    return extruded(length, circle(radius, sides), circle(radius - wall, sides))


def square_tube(wall, sides=24):
    return extruded(1000, rounded(100, 100, 10, sides), rounded(100 - 2 * wall, 100 - 2 * wall, 10 - wall, sides))


def prism(sides, length=400):
    return extruded(length, circle(5, sides))


def shaft(edge, sides=48):
    """A rod of radius 10 and length 100, whose upper edge has this profile."""
    return revolved([(0, 0), (10, 0), *edge, (0, 100)], sides)


def chamfered(size, degrees=45, sides=48):
    return shaft([(10, 100 - size), (10 - size * np.tan(np.radians(degrees)), 100)], sides)


def filleted(radius, sides=48):
    return shaft(arc(radius, 0, 90, sides, (10 - radius, 100 - radius)), sides)


def engraved(pocket, depth=0.1):
    return extruded(400, rectangle(2000, 1200), pocket=pocket, depth=depth)


def roof(rise):
    return extruded(80, np.array([(-50, 0), (50, 0), (50, 30), (0, 30 + rise), (-50, 30)]))


def saved(mesh, form):
    """As a writer with this number format would leave it."""
    return trimesh.Trimesh(np.char.mod(form, mesh.vertices).astype(float), mesh.faces, process=False)


def bracket():
    """It has no mirror symmetry."""
    bounds = ([[0, 0, 0], [5, 1, 1]], [[0, 1, 0], [1, 3, 1]], [[4, 0, 1], [5, 1, 2]])
    return trimesh.util.concatenate([trimesh.creation.box(bounds=each) for each in bounds])
