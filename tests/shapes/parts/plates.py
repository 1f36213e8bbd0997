"""Print plates: parts laid out side by side, as one mesh."""

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation


def turned(mesh, rng):
    """About the vertical by any angle; one in three lies on another side as well."""
    turn = Rotation.from_euler("z", rng.uniform(0, 360), degrees=True)
    if rng.random() < 1 / 3:
        turn = Rotation.random(rng=rng)
    return trimesh.Trimesh(turn.apply(np.array(mesh.vertices)), mesh.faces, process=False)


def laid_out(meshes, seed=0):
    """Each turned, in rows of four, a twentieth of a middling part's size apart."""
    rng = np.random.default_rng(seed)
    gap = np.median([mesh.extents.max() for mesh in meshes]) / 20
    placed = []
    corner = np.zeros(3)
    row_depth = 0
    for mesh in (turned(mesh, rng) for mesh in meshes):
        placed.append(mesh.apply_translation(corner - mesh.bounds[0]))
        corner[0] += mesh.extents[0] + gap
        row_depth = max(row_depth, mesh.extents[1])
        if len(placed) % 4 == 0:
            corner = np.array([0, corner[1] + row_depth + gap, 0])
            row_depth = 0
    return placed


def plate(meshes, seed=0):
    return trimesh.util.concatenate(laid_out(meshes, seed))


WEDGE = trimesh.Trimesh([[0, 0, 0], [5, 0, 0], [1, 3, 0], [0.5, 1, 2]], [[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]])
_ROD = trimesh.creation.cylinder(1, 9, sections=16)
_TILE = trimesh.creation.box([6, 4, 0.5]).apply_translation([30, 0, 0])
PARTS = {
    "wedge": WEDGE,
    "cone": trimesh.creation.cone(3, 8, sections=24),
    "ring": trimesh.creation.annulus(3, 5, 2),
    "pair": trimesh.util.concatenate([_ROD, _TILE]),
    "rod": _ROD,
    "unused": trimesh.creation.torus(6, 1, 16, 8),
}
PLATES = {
    "one": ["wedge", "cone", "wedge", "ring", "wedge"],
    "two": ["pair", "cone", "pair"],
    "three": ["ring", "rod", "wedge", "ring"],
}


def plate_source(folder):
    """parts/NAME.stl and plates/NAME.stl."""
    for name in ("parts", "plates"):
        (folder / name).mkdir(parents=True)
    for name, mesh in PARTS.items():
        mesh.export(folder / f"parts/{name}.stl")
    for seed, (name, held) in enumerate(PLATES.items()):
        plate([PARTS[each] for each in held], seed).export(folder / f"plates/{name}.stl")
    return folder
