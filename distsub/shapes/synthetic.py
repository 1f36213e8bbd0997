"""Procedural meshes. A family fixes an archetype's proportions; its members vary them, at a random pose."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from distsub.arrays import Array
from distsub.geometry.mesh import Mesh, affine
from distsub.kinds.genes import Genes

Triple = tuple[float, float, float]


@cache
def _tube_faces(rings: int, sides: int) -> Array:
    ring, side = np.mgrid[: rings - 1, :sides]
    a, b = ring * sides + side, ring * sides + (side + 1) % sides
    return np.stack([a, b, b + sides, a, b + sides, a + sides], -1).reshape(-1, 3).astype(np.int32)


def lathe(radii: Array | list[float], heights: Array | list[float], sides: int = 16) -> Mesh:
    """A profile turned about z."""
    around = np.multiply.outer(radii, np.exp(2j * np.pi * (np.arange(sides) + 0.5) / sides))
    vertices = np.stack([around.real, around.imag, np.repeat(heights, sides).reshape(-1, sides)], -1)
    return Mesh(vertices.reshape(-1, 3), _tube_faces(len(heights), sides))


def box(centre: Triple, half: Triple) -> Mesh:
    return lathe([0, 2**0.5, 2**0.5, 0], [-1, -1, 1, 1], 4).transformed(affine(np.diag(half), np.array(centre)))


def blob(centre: Triple, half: Triple) -> Mesh:
    angles = np.linspace(0, np.pi, 11)
    return lathe(np.sin(angles), -np.cos(angles)).transformed(affine(np.diag(half), np.array(centre)))


def limb(start: Triple, end: Triple, radius: float, taper: float = 1.0, flat: float = 1.0) -> Mesh:
    along = np.subtract(end, start)
    across = np.array([along[1], -along[0], 0]) if np.hypot(*along[:2]) > 1e-9 else np.array([1.0, 0, 0])
    (x, y, z), (u, v, _) = along, across
    normal = np.array([-z * v, z * u, x * v - y * u])
    axes = np.stack([across / np.linalg.norm(across), flat * normal / np.linalg.norm(normal), along], 1)
    return lathe([0, radius, radius * taper, 0], [0, 0, 1, 1], 12).transformed(affine(axes, np.array(start)))


def _legs(gene: Genes, x: float, y: float, drop: float) -> Iterator[Mesh]:
    radius, splay, taper = gene(0.03, 0.12), gene(1.0, 1.3), gene(0.5, 1.1)
    for i, j in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        yield limb((i * x, j * y, 0), (i * x * splay, j * y * splay, -drop), radius, taper)


def _table(gene: Genes) -> Iterator[Mesh]:
    x, y, drop, shelf = gene(0.7, 1.6), gene(0.4, 0.9), gene(0.5, 1.4), gene(-0.8, 0.8)
    yield box((0, 0, 0), (x, y, gene(0.02, 0.1)))
    yield from _legs(gene, 0.85 * x, 0.85 * y, drop)
    if shelf > 0.3:
        yield box((0, 0, -shelf * drop), (0.85 * x, 0.85 * y, 0.02))


def _chair(gene: Genes) -> Iterator[Mesh]:
    x, y, back, lean, arms = gene(0.4, 0.6), gene(0.4, 1.0), gene(0.6, 1.4), gene(0, 0.3), gene(-0.4, 0.5)
    yield box((0, 0, 0), (x, y, gene(0.03, 0.18)))
    yield from _legs(gene, 0.85 * x, 0.85 * y, gene(0.3, 1.1))
    slats = max(2, round(gene(2, 7)))
    for at in np.linspace(-y, y, slats) * (1 - 1 / slats):
        yield limb((-x, at, 0), (-x - lean, at, back), 0.7 * y / slats, flat=0.3)
    yield box((-x - lean, 0, back), (0.04, y, 0.08))
    if arms > 0.15:
        yield from (box((0, side * y, arms), (x, 0.05, 0.04)) for side in (1, -1))


def _aeroplane(gene: Genes) -> Iterator[Mesh]:
    length, girth, span, sweep, chord = (gene(1, 1.6), gene(0.08, 0.22), gene(0.7, 1.7), gene(0, 0.8), gene(0.15, 0.4))
    tail, engines = gene(0.25, 0.5), gene(-0.4, 0.6)
    yield blob((0, 0, 0), (length, girth, girth))
    yield limb((-0.8 * length, 0, 0), (-length, 0, tail), 0.02, 0.6, 8)
    for side in (1, -1):
        yield limb((0.15, 0, 0), (0.15 - sweep, side * span, 0.05), chord, 0.4, 0.08)
        yield limb((-0.8 * length, 0, 0), (-length, side * tail, 0), chord / 2, 0.5, 0.1)
        if engines > 0.2:
            yield blob((0.25 - engines * sweep, side * engines * span, -0.08), (0.25, 0.07, 0.07))


def _vase(gene: Genes) -> Iterator[Mesh]:
    height, steps = gene(1, 3), np.linspace(0, 1, 20)
    knots = [gene(0.2, 0.6), gene(0.3, 1.0), gene(0.3, 0.9), gene(0.1, 0.6), gene(0.1, 0.7)]
    radii = np.maximum(np.polyval(np.polyfit(np.linspace(0, 1, 5), knots, 4), steps), 0.05)
    yield lathe(np.append(0, radii), np.append(0, steps * height), 24)
    if (handle := gene(-0.5, 0.5)) > 0.15:
        elbow = (radii[12] + 2 * handle, 0, 0.7 * height)
        yield from (limb((radii[at], 0, steps[at] * height), elbow, 0.06) for at in (6, 17))


def _animal(gene: Genes) -> Iterator[Mesh]:
    length, girth, head = gene(0.6, 1.1), gene(0.2, 0.5), gene(0.15, 0.3)
    crown = (length + gene(0.1, 0.4), 0, gene(0.1, 1.2))
    yield blob((0, 0, 0), (length, 0.8 * girth, girth))
    yield from _legs(gene, 0.65 * length, 0.45 * girth, girth + gene(0.2, 1.0))
    yield limb((0.7 * length, 0, 0), crown, 0.5 * girth, 0.6)
    yield blob(crown, (1.4 * head, 0.7 * head, 0.8 * head))
    yield limb((-0.9 * length, 0, 0), (-length - gene(0.1, 0.9), 0, gene(-0.5, 0.4)), 0.06, 0.3)


def _lamp(gene: Genes) -> Iterator[Mesh]:
    height, reach, foot, shade = gene(1, 2.6), max(gene(-0.8, 1.0), 0), gene(0.25, 0.6), gene(0.3, 0.8)
    yield lathe([0, foot, foot, 0], [0, 0, 0.05, gene(0.06, 0.4)])
    yield limb((0, 0, 0), (0, 0, height), gene(0.03, 0.09))
    yield limb((0, 0, 0.9 * height), (reach, 0, height), 0.03)
    cone = lathe([shade, shade * gene(0.1, 0.9)], [-gene(0.3, 0.7), 0.1])
    yield cone.transformed(affine(np.eye(3), np.array([reach, 0, height])))


def _wheel(gene: Genes) -> Iterator[Mesh]:
    angles, thick, wide, hub = (np.linspace(0, 2 * np.pi, 9), gene(0.05, 0.25), gene(0.06, 0.35), gene(0.1, 0.3))
    yield lathe(1 + thick * np.cos(angles), wide * np.sin(angles), 32)
    yield limb((0, 0, -gene(0.1, 0.9)), (0, 0, 0.15), hub)
    spokes, reach, radius = max(2, round(gene(3, 9))), max(gene(0.6, 1.5), 1), gene(0.03, 0.1)
    for angle in np.arange(spokes) * 2 * np.pi / spokes:
        yield limb((0, 0, 0), (reach * np.cos(angle), reach * np.sin(angle), 0), radius)


def _car(gene: Genes) -> Iterator[Mesh]:
    length, width, body, cabin, tyre = (
        gene(1, 1.6),
        gene(0.4, 0.6),
        gene(0.12, 0.3),
        gene(0.12, 0.35),
        gene(0.18, 0.4),
    )
    yield box((0, 0, 0), (length, width, body))
    yield box((length * gene(-0.3, 0.5), 0, body + cabin), (length * gene(0.25, 0.6), 0.9 * width, cabin))
    for x in (0.62 * length, -0.62 * length):
        yield from (limb((x, side * 0.7 * width, -body), (x, side * 1.1 * width, -body), tyre) for side in (1, -1))


_ARCHETYPES: list[Callable[[Genes], Iterator[Mesh]]] = [_chair, _aeroplane, _vase, _animal, _table, _lamp, _wheel, _car]


def _random_pose(mesh: Mesh, rng: np.random.Generator) -> Mesh:
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    return mesh.transformed(affine(rotation * np.exp(rng.uniform(-1, 1)), rng.normal(size=3)))


def procedural(seed: int, family: int, member: int, difficulty: float) -> tuple[str, Mesh]:
    """The family's name and one of its members."""
    archetype, gene = _ARCHETYPES[family % len(_ARCHETYPES)], Genes(seed, family, member, 0.14 * difficulty)
    name = f"{archetype.__name__[1:]}-{family // len(_ARCHETYPES):03d}"
    return name, _random_pose(Mesh.joined(archetype(gene)), gene.sample)


def deformed(mesh: Mesh, rng: np.random.Generator, difficulty: float) -> Mesh:
    """A variant of a real mesh: stretched, bent by a few long waves, and at a random pose."""
    used = mesh.vertices[mesh.faces[:, 0]]
    points = (mesh.vertices - used.mean(0)) / (np.ptp(mesh.vertices[mesh.faces.ravel()], axis=0).max() / 2)
    points = points * np.exp(0.1 * difficulty * rng.normal(size=3))
    waves = np.sin(points @ rng.normal(0, 1.5, (3, 4)) + rng.uniform(0, 2 * np.pi, 4))
    return _random_pose(Mesh(points + waves @ rng.normal(0, 0.025 * difficulty, (4, 3)), mesh.faces), rng)


def as_ply(mesh: Mesh) -> bytes:
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {len(mesh.vertices)}\n"
        "property float x\nproperty float y\nproperty float z\n"
        f"element face {len(mesh.faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    faces = np.empty(len(mesh.faces), [("size", "u1"), ("corners", "<i4", 3)])
    faces["size"], faces["corners"] = 3, mesh.faces
    return header.encode() + mesh.vertices.astype("<f4").tobytes() + faces.tobytes()
