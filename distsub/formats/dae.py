"""COLLADA, parsed by pycollada. Textures are never opened."""

import io
from typing import Any

import collada
import numpy as np
from lxml import etree

from distsub.errors import BadFileError
from distsub.formats.polygons import polygon_mesh
from distsub.formats.scene import Contents, flatten
from distsub.geometry.mesh import Mesh

# What does not bear on shape, and so should not be able to fail a file.
_LOOKS = (
    "library_animations", "library_cameras", "library_effects", "library_images", "library_lights",
    "library_materials", "instance_camera", "instance_light", "bind_material", "extra",
)  # fmt: skip


def _primitive(primitive: Any) -> Mesh:
    corners = np.empty(0, int) if primitive.vertex_index is None else primitive.vertex_index
    vertices = np.empty((0, 3)) if primitive.vertex is None else primitive.vertex
    if isinstance(primitive, collada.polylist.Polylist):
        if primitive.vcounts.sum() != corners.size:
            raise BadFileError("has a polygon list whose counts do not match its indices")
        return polygon_mesh(vertices, corners.ravel(), primitive.vcounts)
    is_surface = isinstance(primitive, collada.triangleset.TriangleSet)
    return Mesh.checked(vertices, (corners if is_surface else corners[:0]).reshape(-1, 3))


def _contents(node: Any) -> Contents[Any]:
    if isinstance(node, collada.geometry.Geometry):
        return map(_primitive, node.primitives), []
    if isinstance(node, collada.scene.GeometryNode):
        return [], [(node.geometry, np.eye(4))]
    if isinstance(node, collada.scene.ControllerNode):
        skinned = isinstance(node.controller, collada.controller.Skin)
        if skinned:
            return [], [(node.controller.geometry, node.controller.bind_shape_matrix)]
        return [], [(node.controller.source_geometry, np.eye(4))]
    children = node.nodes if isinstance(node, collada.scene.Scene) else node.children
    return [], [(child, getattr(child, "matrix", np.eye(4))) for child in children]


def read(data: bytes) -> Mesh:
    try:
        root = etree.fromstring(data, etree.XMLParser(resolve_entities=False, huge_tree=True))
        if root.find(".//{*}ph") is not None:
            raise BadFileError("has polygons with holes, which are not supported; export it as triangles")
        etree.strip_elements(root, *(f"{{*}}{tag}" for tag in _LOOKS))
        document = collada.Collada(io.BytesIO(etree.tostring(root)), aux_file_loader=lambda _: None)
    except etree.XMLSyntaxError as error:
        raise BadFileError(f"is cut short or is not XML: {error}") from None
    except (collada.DaeError, ValueError) as error:
        raise BadFileError(f"is damaged COLLADA: {error}") from None
    scene = document.scene or next(iter(document.scenes), None)
    if scene is None:
        raise BadFileError("has no scene")
    return flatten(scene, _contents, document.assetInfo.unitmeter or 1.0)
