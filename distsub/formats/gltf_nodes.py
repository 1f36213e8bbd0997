"""Where the nodes of a glTF document stand."""

from collections.abc import Iterable

import numpy as np

from distsub.arrays import Array, unit
from distsub.formats.gltf_data import Json

#: The parts of a transform that moves nothing.
IDENTITY = {"translation": [0, 0, 0], "rotation": [0, 0, 0, 1], "scale": [1, 1, 1]}


def compose(translation: Array, rotation: Array, scale: Array) -> Array:
    """(instance, 4, 4) from rows of translations, quaternions (x, y, z, w) and scales, which broadcast."""
    x, y, z, w = unit(rotation.astype(np.float64)).T
    zero = np.zeros_like(x)
    skew = np.array([[zero, -z, y], [z, zero, -x], [-y, x, zero]]).transpose(2, 0, 1)
    turn = np.eye(3) + 2 * w[:, None, None] * skew + 2 * skew @ skew
    linear = turn * scale[:, None]
    matrices = np.tile(np.eye(4), (max(len(linear), len(translation)), 1, 1))
    matrices[:, :3, :3] = linear
    matrices[:, :3, 3] = translation
    return matrices


def local_transform(node: Json) -> Array:
    """From the node's coordinates to its parent's."""
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    parts = {name: np.array([node.get(name, default)], float) for name, default in IDENTITY.items()}
    return compose(**parts).reshape(4, 4)


def parentless(nodes: list[Json]) -> list[int]:
    children = {child for node in nodes for child in node.get("children", [])}
    return [number for number in range(len(nodes)) if number not in children]


def world_transforms(nodes: list[Json], roots: Iterable[int]) -> dict[int, Array]:
    """For the roots and every node under them: from the node's coordinates to the scene's."""
    transforms: dict[int, Array] = {}
    waiting = [(root, np.eye(4)) for root in roots]
    while waiting:
        number, of_parent = waiting.pop()
        if number not in transforms:
            transforms[number] = of_parent @ local_transform(nodes[number])
            waiting += [(child, transforms[number]) for child in nodes[number].get("children", [])]
    return transforms
