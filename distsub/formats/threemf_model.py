"""The XML of one model part of a 3MF package: its objects, and its build plate."""

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.geometry.mesh import Mesh, affine

#: The id that the build plate goes by among the objects.
BUILD = ""
_PATH = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_NO_TRANSFORM = "1 0 0 0 1 0 0 0 1 0 0 0"
#: Extensions that we read, or that leave the shape alone, by a word in their namespaces.
_KNOWN_EXTENSIONS = ("/core/", "/production/", "/material/", "/trianglesets/")
_HELPER_TYPES = ("support", "solidsupport", "other")
#: Cura sets one of these to True on a mesh that only steers the slicing.
_CURA_HELPERS = ("cura:anti_overhang_mesh", "cura:cutting_mesh", "cura:infill_mesh", "cura:support_mesh")


class Key(NamedTuple):
    """Names an object throughout its package."""

    part: str
    id: str


@dataclass
class Object:
    is_helper: bool = False  #: its mesh is no part of the product
    coordinates: "array[float]" = field(default_factory=lambda: array("d"))
    corners: "array[int]" = field(default_factory=lambda: array("q"))
    components: list[tuple[Key, Array]] = field(default_factory=list)

    def mesh(self) -> Mesh:
        vertices = np.array(self.coordinates).reshape(-1, 3)
        faces = np.array(self.corners).reshape(-1, 3)
        return Mesh.checked(vertices, faces)


def part_name(path: str) -> str:
    return unquote(path).strip("/").lower()


class Model:
    """A target for lxml's parser, so that no XML tree is ever held."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.unit = "millimeter"
        self.objects: dict[str, Object] = {}
        self._current = Object()
        self._namespaces: dict[str, str] = {}
        self._in_cura_setting = False

    def start_ns(self, prefix: str, namespace: str) -> None:
        self._namespaces[prefix] = namespace

    def start(self, tag: str, given: dict[str, str]) -> None:
        match tag.rpartition("}")[2]:
            case "triangle":
                self._current.corners.extend((int(given["v1"]), int(given["v2"]), int(given["v3"])))
            case "vertex" if "z" in given:  # the slice extension has vertices in the plane
                self._current.coordinates.extend((float(given["x"]), float(given["y"]), float(given["z"])))
            case "object" | "build":
                self._current = Object(is_helper=given.get("type") in _HELPER_TYPES)
                self.objects[given.get("id", BUILD)] = self._current
            case "component" | "item":
                rows = np.array(given.get("transform", _NO_TRANSFORM).split(), float).reshape(4, 3)
                key = Key(part_name(given.get(_PATH, self.name)), given["objectid"])
                self._current.components.append((key, affine(rows[:3].T, rows[3])))
            case "metadata":
                self._in_cura_setting = given.get("name") in _CURA_HELPERS
            case "model":
                self.unit = given.get("unit", self.unit)
                for prefix in given.get("requiredextensions", "").split():
                    self._require(prefix)
            case "beam":  # its writer should have declared the extension as required
                _check_extension(tag[1:].partition("}")[0])

    def data(self, text: str) -> None:
        if self._in_cura_setting:
            self._current.is_helper |= text.strip().lower() == "true"
            self._in_cura_setting = False

    def close(self) -> "Model":
        return self

    def _require(self, prefix: str) -> None:
        if prefix in self._namespaces:  # otherwise nothing in the file can use it
            _check_extension(self._namespaces[prefix])


def _check_extension(namespace: str) -> None:
    if not any(known in namespace for known in _KNOWN_EXTENSIONS):
        raise BadFileError(f"requires a 3MF extension that is not supported ({namespace}); export it as a plain mesh")
