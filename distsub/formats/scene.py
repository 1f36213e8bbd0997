"""Scene graphs flattened to one mesh. Sizes are checked first, since nested instances grow exponentially."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Generic, TypeVar

import numpy as np

from distsub import limits
from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.geometry.mesh import Mesh

#: Whatever a format names its nodes by.
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Contents(Generic[Key]):
    """What one node of a scene holds."""

    meshes: Iterable[Mesh] = ()
    children: Iterable[tuple[Key, Array]] = ()  #: each with one or more 4 x 4 transforms


class _Node:
    """A node that has been read, with the size that it will have once flattened."""

    def __init__(self) -> None:
        self.meshes: list[Mesh] = []
        self.children: list[tuple[_Node, Array]] = []
        self.instances = 1
        self.faces = 0
        self.vertices = 0

    def add_mesh(self, mesh: Mesh) -> None:
        self.meshes.append(mesh)
        self._grow(0, len(mesh.faces), len(mesh.vertices))

    def add_child(self, child: "_Node", transforms: Array) -> None:
        self.children.append((child, transforms))
        copies = len(transforms)
        self._grow(copies * child.instances, copies * child.faces, copies * child.vertices)

    def _grow(self, instances: int, faces: int, vertices: int) -> None:
        self.instances += instances
        self.faces += faces
        self.vertices += vertices
        limits.check(self.instances, limits.INSTANCES, "or more instances in its scene")
        limits.check(self.faces, limits.FACES, "or more faces with its instances")
        limits.check(self.vertices, limits.VERTICES, "or more vertices with its instances")


def flatten(root: Key, contents: Callable[[Key], Contents[Key]], metres: float | None) -> Mesh:
    """Every instance of every mesh under the root, in the root's coordinates. A node's meshes make one object."""
    nodes = _parents_first(root, contents)
    placements = {nodes[0]: [np.eye(4)[None]]}
    parts = []
    objects = [np.empty(0, np.int32)]
    first_instance = 0
    for node in nodes:
        to_world = np.concatenate(placements.pop(node))
        instances = first_instance + np.arange(len(to_world), dtype=np.int32)
        first_instance += len(to_world)
        for mesh in node.meshes:
            parts.append(_instanced(mesh, to_world))
            objects.append(instances.repeat(len(mesh.faces)))
        for child, to_parent in node.children:
            every_pair = to_world[:, None] @ to_parent
            placements.setdefault(child, []).append(every_pair.reshape(-1, 4, 4))
    return replace(Mesh.joined(parts), metres=metres, objects=np.concatenate(objects))


def _parents_first(root: Key, contents: Callable[[Key], Contents[Key]]) -> list[_Node]:
    """Each node under the root once, however many parents it has, and after all of them."""
    ancestors: list[Key] = []
    finished: list[_Node] = []

    @cache
    def visit(key: Key) -> _Node:
        if key in ancestors:
            raise BadFileError("has a scene that contains itself")
        limits.check(len(ancestors), limits.SCENE_DEPTH, "or more levels in its scene")
        found = contents(key)
        node = _Node()
        for mesh in found.meshes:
            node.add_mesh(mesh)
        ancestors.append(key)
        for child, transforms in found.children:
            node.add_child(visit(child), transforms.reshape(-1, 4, 4))
        ancestors.pop()
        finished.append(node)
        return node

    visit(root)
    return finished[::-1]


def _instanced(mesh: Mesh, transforms: Array) -> Mesh:
    vertices = mesh.vertices @ transforms[:, :3, :3].swapaxes(1, 2) + transforms[:, None, :3, 3]
    first_vertices = np.arange(len(transforms), dtype=np.int32) * len(mesh.vertices)
    faces = mesh.faces + first_vertices[:, None, None]
    return Mesh(vertices.reshape(-1, 3), faces.reshape(-1, 3))
