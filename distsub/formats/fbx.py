"""FBX, binary and text, parsed by Assimp. Textures are never opened."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.failures import needs_extra
from distsub.formats.scene import Contents, flatten
from distsub.geometry.mesh import Mesh


def read(data: bytes) -> Mesh:
    scene = _load(data)
    return flatten(scene.root_node, partial(_contents, scene), metres=None)


def _load(data: bytes) -> Any:
    with needs_extra("fbx", "FBX"):
        import assimp_py
    # Assimp reads only from a path. In a folder of its own, the file has no neighbours to refer to.
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.fbx")
        path.write_bytes(data)
        try:
            return assimp_py.import_file(str(path), assimp_py.Process_Triangulate)
        except RuntimeError:  # its text cannot be passed on: for a file without meshes, it is an earlier file's
            raise BadFileError("is cut short, holds no mesh, or is not FBX 7 or later") from None
        except ValueError:  # the binding hands over triangles only
            raise BadFileError("holds lines or points, which the FBX reader refuses; export only the meshes") from None


def _contents(scene: Any, node: Any) -> Contents[Any]:
    meshes = (_triangles(scene.meshes[number]) for number in node.mesh_indices)
    return Contents(meshes, map(_placed, node.children))


def _triangles(mesh: Any) -> Mesh:
    vertices = np.asarray(mesh.vertices).reshape(-1, 3)
    return Mesh.checked(vertices, np.asarray(mesh.indices).reshape(-1, 3))


def _placed(node: Any) -> tuple[Any, Array]:
    return node, np.array(node.transformation)
