"""COLLADA, parsed by pycollada. Textures are never opened."""

import io
import re
from typing import Any

import collada
import numpy as np
from lxml import etree

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.polygons import polygon_mesh
from distsub.formats.scene import Contents, flatten
from distsub.geometry.mesh import Mesh

# What does not bear on shape, and so should not be able to fail a file.
_LOOKS = (
    "library_animations", "library_cameras", "library_effects", "library_images", "library_lights",
    "library_materials", "instance_camera", "instance_light", "bind_material", "extra",
)  # fmt: skip
_NUMBER_LISTS = ("float_array", "matrix", "translate", "rotate", "scale", "lookat", "bind_shape_matrix")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


def _primitive(primitive: Any) -> Mesh:
    if primitive.vertex is None or primitive.vertex_index is None:
        return Mesh.of_points(np.empty((0, 3)))
    corners = primitive.vertex_index
    if isinstance(primitive, collada.polylist.Polylist):
        if primitive.vcounts.sum() != corners.size:
            raise BadFileError("has a polygon list whose counts do not match its indices")
        return polygon_mesh(primitive.vertex, corners.ravel(), primitive.vcounts)
    if isinstance(primitive, collada.triangleset.TriangleSet):
        return Mesh.checked(primitive.vertex, corners.reshape(-1, 3))
    return Mesh.of_points(primitive.vertex)


def _contents(node: Any) -> Contents[Any]:
    match node:
        case collada.geometry.Geometry():
            return Contents(meshes=map(_primitive, node.primitives))
        case collada.scene.GeometryNode():
            return Contents(children=[(node.geometry, np.eye(4))])
        case collada.scene.ControllerNode(controller=collada.controller.Skin() as skin):
            return Contents(children=[(skin.geometry, skin.bind_shape_matrix)])
        case collada.scene.ControllerNode(controller=morph):
            return Contents(children=[(morph.source_geometry, np.eye(4))])
        case collada.scene.Scene():
            return Contents(children=map(_placed, node.nodes))
    return Contents(children=map(_placed, node.children))


def _placed(node: Any) -> tuple[Any, Array]:
    return node, getattr(node, "matrix", np.eye(4))


def _replace_commas(root: Any) -> None:
    """Exporters that follow their machine's locale write decimal commas, and a few put commas between numbers."""
    for element in root.iter(*(f"{{*}}{tag}" for tag in _NUMBER_LISTS)):
        text = element.text or ""
        if "," not in text:
            continue
        if "." not in text and len(text.split(maxsplit=1)) > 1:
            text = _DECIMAL_COMMA.sub(".", text)
        element.text = text.replace(",", " ")
    for unit in root.iterfind(".//{*}asset/{*}unit[@meter]"):
        unit.set("meter", unit.get("meter").replace(",", "."))


def _load(data: bytes) -> Any:
    # pycollada takes a comment for an unknown element, and stops reading a list at one.
    parser = etree.XMLParser(resolve_entities=False, huge_tree=True, remove_comments=True, remove_pis=True)
    root = etree.fromstring(data, parser)
    if root.find(".//{*}ph") is not None:
        raise BadFileError("has polygons with holes, which are not supported; export it as triangles")
    etree.strip_elements(root, *(f"{{*}}{tag}" for tag in _LOOKS))
    _replace_commas(root)
    return collada.Collada(io.BytesIO(etree.tostring(root)), aux_file_loader=lambda _: None)


def read(data: bytes) -> Mesh:
    try:
        document = _load(data)
    except etree.XMLSyntaxError as error:
        raise BadFileError(f"is cut short or is not XML: {error.msg}") from None
    except collada.DaeError as error:
        raise BadFileError(f"is damaged COLLADA: {error.msg}") from None
    if not document.scenes:
        raise BadFileError("has no scene")
    scene = document.scene or document.scenes[0]
    return flatten(scene, _contents, document.assetInfo.unitmeter or 1.0)
