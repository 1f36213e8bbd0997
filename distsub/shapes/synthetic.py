"""Procedural meshes. A family fixes an archetype's proportions; its members vary them, at a random pose.

Each call of `gene` is a random draw, so their order is part of what a seed means.
"""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from distsub.arrays import Array
from distsub.geometry.mesh import Mesh, affine
from distsub.kinds.genes import Genes
from distsub.shapes.surface import with_faces

Triple = tuple[float, float, float]

#: At difficulty one: how far members stray from their family, as a share of each proportion's range.
_MEMBER_SPREAD = 0.14
#: And for variants of a real mesh: the spread of the log of each axis's stretch, and of each wave's height.
_STRETCH = 0.1
_WAVE_HEIGHT = 0.025
#: So many waves bend it, with this spread of radians to half its length.
_WAVES = 4
_WAVE_NUMBER = 1.5
#: Stored bases rest on these shapes, so another seed would change every small gallery's features.
_TRAINING_SEED = 2009


@cache
def _tube_faces(rings: int, segments: int) -> Array:
    """Two triangles for each quadrilateral between one ring of vertices and the next."""
    ring, segment = np.mgrid[: rings - 1, :segments]
    a = ring * segments + segment
    b = ring * segments + (segment + 1) % segments
    c = b + segments
    d = a + segments
    return np.stack([a, b, c, a, c, d], -1).reshape(-1, 3).astype(np.int32)


def lathe(radii: Array | list[float], heights: Array | list[float], segments: int = 16) -> Mesh:
    """A profile turned about z."""
    circle = np.exp(2j * np.pi * (np.arange(segments) + 0.5) / segments)
    rings = np.multiply.outer(radii, circle).ravel()
    vertices = np.stack([rings.real, rings.imag, np.repeat(heights, segments)], -1)
    return Mesh(vertices, _tube_faces(len(heights), segments))


def box(centre: Triple, half: Triple) -> Mesh:
    cube = lathe([0, 2**0.5, 2**0.5, 0], [-1, -1, 1, 1], segments=4)
    return cube.transformed(affine(np.diag(half), np.array(centre)))


def blob(centre: Triple, half: Triple) -> Mesh:
    """An ellipsoid."""
    angles = np.linspace(0, np.pi, 11)
    sphere = lathe(np.sin(angles), -np.cos(angles))
    return sphere.transformed(affine(np.diag(half), np.array(centre)))


def limb(start: Triple, end: Triple, radius: float, taper: float = 1.0, flat: float = 1.0) -> Mesh:
    """A closed cone, `taper` times as wide at its end as at its start, and `flat` times as thick as it is wide."""
    along = np.subtract(end, start)
    x, y, z = along
    across = np.array([y, -x, 0])
    if np.hypot(x, y) <= 1e-9:  # upright, so that any level direction will do
        across = np.array([1.0, 0, 0])
    u, v, _ = across
    normal = np.array([-z * v, z * u, x * v - y * u])  # np.cross would take longer than all the rest
    axes = np.stack([across / np.linalg.norm(across), flat * normal / np.linalg.norm(normal), along], 1)
    cone = lathe([0, radius, radius * taper, 0], [0, 0, 1, 1], segments=12)
    return cone.transformed(affine(axes, np.array(start)))


def _legs(gene: Genes, x: float, y: float, drop: float) -> Iterator[Mesh]:
    radius = gene(0.03, 0.12)
    splay = gene(1.0, 1.3)
    taper = gene(0.5, 1.1)
    for hip_x, hip_y in ((x, y), (x, -y), (-x, y), (-x, -y)):
        yield limb((hip_x, hip_y, 0), (hip_x * splay, hip_y * splay, -drop), radius, taper)


def _table(gene: Genes) -> Iterator[Mesh]:
    x = gene(0.7, 1.6)
    y = gene(0.4, 0.9)
    drop = gene(0.5, 1.4)
    shelf = gene(-0.8, 0.8)
    thickness = gene(0.02, 0.1)
    yield box((0, 0, 0), (x, y, thickness))
    yield from _legs(gene, 0.85 * x, 0.85 * y, drop)
    if shelf > 0.3:
        yield box((0, 0, -shelf * drop), (0.85 * x, 0.85 * y, 0.02))


def _chair(gene: Genes) -> Iterator[Mesh]:
    x = gene(0.4, 0.6)
    y = gene(0.4, 1.0)
    back = gene(0.6, 1.4)
    lean = gene(0, 0.3)
    arms = gene(-0.4, 0.5)
    thickness = gene(0.03, 0.18)
    drop = gene(0.3, 1.1)
    yield box((0, 0, 0), (x, y, thickness))
    yield from _legs(gene, 0.85 * x, 0.85 * y, drop)
    slats = max(2, round(gene(2, 7)))
    for at in np.linspace(-y, y, slats) * (1 - 1 / slats):
        yield limb((-x, at, 0), (-x - lean, at, back), 0.7 * y / slats, flat=0.3)
    yield box((-x - lean, 0, back), (0.04, y, 0.08))
    if arms > 0.15:
        for sign in (1, -1):
            yield box((0, sign * y, arms), (x, 0.05, 0.04))


def _aeroplane(gene: Genes) -> Iterator[Mesh]:
    length = gene(1, 1.6)
    girth = gene(0.08, 0.22)
    span = gene(0.7, 1.7)
    sweep = gene(0, 0.8)
    chord = gene(0.15, 0.4)
    tail = gene(0.25, 0.5)
    engines = gene(-0.4, 0.6)
    tail_root = (-0.8 * length, 0, 0)
    yield blob((0, 0, 0), (length, girth, girth))
    yield limb(tail_root, (-length, 0, tail), 0.02, taper=0.6, flat=8)
    for sign in (1, -1):
        yield limb((0.15, 0, 0), (0.15 - sweep, sign * span, 0.05), chord, taper=0.4, flat=0.08)
        yield limb(tail_root, (-length, sign * tail, 0), chord / 2, taper=0.5, flat=0.1)
        if engines > 0.2:
            yield blob((0.25 - engines * sweep, sign * engines * span, -0.08), (0.25, 0.07, 0.07))


def _vase(gene: Genes) -> Iterator[Mesh]:
    height = gene(1, 3)
    knots = [gene(0.2, 0.6), gene(0.3, 1.0), gene(0.3, 0.9), gene(0.1, 0.6), gene(0.1, 0.7)]
    handle = gene(-0.5, 0.5)
    profile = np.polyfit(np.linspace(0, 1, len(knots)), knots, deg=4)
    levels = np.linspace(0, 1, 20)
    radii = np.maximum(np.polyval(profile, levels), 0.05)
    yield lathe(np.append(0, radii), np.append(0, levels * height), segments=24)
    if handle > 0.15:
        elbow = (radii[12] + 2 * handle, 0, 0.7 * height)
        for ring in (6, 17):
            yield limb((radii[ring], 0, levels[ring] * height), elbow, 0.06)


def _animal(gene: Genes) -> Iterator[Mesh]:
    length = gene(0.6, 1.1)
    girth = gene(0.2, 0.5)
    head = gene(0.15, 0.3)
    crown = (length + gene(0.1, 0.4), 0, gene(0.1, 1.2))
    drop = girth + gene(0.2, 1.0)
    yield blob((0, 0, 0), (length, 0.8 * girth, girth))
    yield from _legs(gene, 0.65 * length, 0.45 * girth, drop)
    yield limb((0.7 * length, 0, 0), crown, 0.5 * girth, taper=0.6)
    yield blob(crown, (1.4 * head, 0.7 * head, 0.8 * head))
    tail_tip = (-length - gene(0.1, 0.9), 0, gene(-0.5, 0.4))
    yield limb((-0.9 * length, 0, 0), tail_tip, 0.06, taper=0.3)


def _lamp(gene: Genes) -> Iterator[Mesh]:
    height = gene(1, 2.6)
    reach = max(gene(-0.8, 1.0), 0)
    foot = gene(0.25, 0.6)
    shade = gene(0.3, 0.8)
    foot_height = gene(0.06, 0.4)
    stem = gene(0.03, 0.09)
    shade_taper = gene(0.1, 0.9)
    shade_drop = gene(0.3, 0.7)
    yield lathe([0, foot, foot, 0], [0, 0, 0.05, foot_height])
    yield limb((0, 0, 0), (0, 0, height), stem)
    yield limb((0, 0, 0.9 * height), (reach, 0, height), 0.03)
    cone = lathe([shade, shade * shade_taper], [-shade_drop, 0.1])
    yield cone.transformed(affine(np.eye(3), np.array([reach, 0, height])))


def _wheel(gene: Genes) -> Iterator[Mesh]:
    thickness = gene(0.05, 0.25)
    width = gene(0.06, 0.35)
    hub = gene(0.1, 0.3)
    axle = gene(0.1, 0.9)
    spokes = max(2, round(gene(3, 9)))
    reach = max(gene(0.6, 1.5), 1)
    radius = gene(0.03, 0.1)
    around_rim = np.linspace(0, 2 * np.pi, 9)
    yield lathe(1 + thickness * np.cos(around_rim), width * np.sin(around_rim), segments=32)
    yield limb((0, 0, -axle), (0, 0, 0.15), hub)
    for angle in np.arange(spokes) * 2 * np.pi / spokes:
        yield limb((0, 0, 0), (reach * np.cos(angle), reach * np.sin(angle), 0), radius)


def _car(gene: Genes) -> Iterator[Mesh]:
    length = gene(1, 1.6)
    width = gene(0.4, 0.6)
    body = gene(0.12, 0.3)
    cabin = gene(0.12, 0.35)
    tyre = gene(0.18, 0.4)
    cabin_x = length * gene(-0.3, 0.5)
    cabin_length = length * gene(0.25, 0.6)
    yield box((0, 0, 0), (length, width, body))
    yield box((cabin_x, 0, body + cabin), (cabin_length, 0.9 * width, cabin))
    for x in (0.62 * length, -0.62 * length):
        for sign in (1, -1):
            yield limb((x, sign * 0.7 * width, -body), (x, sign * 1.1 * width, -body), tyre)


_ARCHETYPES: list[tuple[str, Callable[[Genes], Iterator[Mesh]]]] = [
    ("chair", _chair),
    ("aeroplane", _aeroplane),
    ("vase", _vase),
    ("animal", _animal),
    ("table", _table),
    ("lamp", _lamp),
    ("wheel", _wheel),
    ("car", _car),
]


def _random_pose(mesh: Mesh, rng: np.random.Generator) -> Mesh:
    rotation = np.linalg.qr(rng.normal(size=(3, 3))).Q
    scale = np.exp(rng.uniform(-1, 1))
    shift = rng.normal(size=3)
    return mesh.transformed(affine(rotation * scale, shift))


def procedural(seed: int, family: int, member: int, difficulty: float) -> tuple[str, Mesh]:
    """The family's name and one of its members."""
    number, archetype = divmod(family, len(_ARCHETYPES))
    name, parts = _ARCHETYPES[archetype]
    gene = Genes(seed, family, member, _MEMBER_SPREAD * difficulty)
    upright = Mesh.joined(parts(gene))
    return f"{name}-{number:03d}", _random_pose(upright, gene.sample)


def training_shapes(count: int) -> list[Mesh]:
    """One member each of the first families: what fills up a small training set."""
    return [procedural(_TRAINING_SEED, family, 0, 1.0)[1] for family in range(count)]


def deformed(mesh: Mesh, rng: np.random.Generator, difficulty: float) -> Mesh:
    """A variant of a real mesh or cloud: stretched, bent by a few long waves, and at a random pose."""
    outline = with_faces(mesh)
    centre = outline.vertices[outline.faces[:, 0]].mean(0)
    half_length = np.ptp(outline.vertices[outline.faces.ravel()], axis=0).max() / 2
    stretch = np.exp(_STRETCH * difficulty * rng.normal(size=3))
    points = (mesh.vertices - centre) / half_length * stretch

    wave_vectors = rng.normal(0, _WAVE_NUMBER, (3, _WAVES))
    phases = rng.uniform(0, 2 * np.pi, _WAVES)
    heights = rng.normal(0, _WAVE_HEIGHT * difficulty, (_WAVES, 3))
    bent = points + np.sin(points @ wave_vectors + phases) @ heights
    return _random_pose(Mesh(bent, mesh.faces), rng)
