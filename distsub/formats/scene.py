"""Scene graphs flattened to one mesh. Sizes are checked first, since nested instances grow exponentially."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

import numpy as np

from distsub import limits
from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.geometry.mesh import Mesh

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class _Node:
    meshes: list[Mesh]
    children: list[tuple["_Node", Array]]
    instances: int
    faces: int
    vertices: int


Contents = tuple[Iterable[Mesh], Iterable[tuple[Key, Array]]]


def flatten(root: Key, contents: Callable[[Key], Contents[Key]], metres: float | None) -> Mesh:
    """`contents(key)` gives a node's own meshes, and its children, each with one or more 4 x 4 transforms."""
    path: list[Key] = []
    order: list[_Node] = []

    @cache
    def visit(key: Key) -> _Node:
        if key in path:
            raise BadFileError("has a scene that contains itself")
        limits.check(len(path), limits.SCENE_DEPTH, "or more levels in its scene")
        path.append(key)
        own, placed = contents(key)
        meshes = list(own)
        children = [(visit(child), matrices.reshape(-1, 4, 4)) for child, matrices in placed]
        path.pop()
        node = _Node(
            meshes,
            children,
            1 + sum(child.instances * len(copies) for child, copies in children),
            sum(len(mesh.faces) for mesh in meshes) + sum(c.faces * len(copies) for c, copies in children),
            sum(len(mesh.vertices) for mesh in meshes) + sum(c.vertices * len(copies) for c, copies in children),
        )
        limits.check(node.instances, limits.INSTANCES, "or more instances in its scene")
        limits.check(node.faces, limits.FACES, "or more faces with its instances")
        limits.check(node.vertices, limits.VERTICES, "or more vertices with its instances")
        order.append(node)
        return node

    placements = {id(visit(root)): [np.eye(4)[None]]}
    parts = []
    for node in reversed(order):  # parents before their children
        world = np.concatenate(placements.pop(id(node)))
        parts += [_instanced(mesh, world) for mesh in node.meshes]
        for child, copies in node.children:
            placements.setdefault(id(child), []).append((world[:, None] @ copies).reshape(-1, 4, 4))
    return replace(Mesh.joined(parts), metres=metres)


def _instanced(mesh: Mesh, matrices: Array) -> Mesh:
    vertices = mesh.vertices @ matrices[:, :3, :3].swapaxes(1, 2) + matrices[:, None, :3, 3]
    starts = np.arange(len(matrices), dtype=np.int32) * len(mesh.vertices)
    return Mesh(vertices.reshape(-1, 3), (mesh.faces + starts[:, None, None]).reshape(-1, 3))
