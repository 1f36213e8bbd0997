"""3MF: the build plate, with components and the production extension's parts."""

import io
import zipfile
import zlib
from array import array
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import unquote

import numpy as np
from lxml import etree

from distsub import limits
from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.scene import Contents, flatten
from distsub.geometry.mesh import Mesh, affine

_METRES = {"micron": 1e-6, "millimeter": 1e-3, "centimeter": 1e-2, "inch": 0.0254, "foot": 0.3048, "meter": 1.0}
_PATH = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_BUILD = ""
#: An object's part, and its id there.
Key = tuple[str, str]


@dataclass
class _Object:
    coordinates: "array[float]" = field(default_factory=lambda: array("d"))
    corners: "array[int]" = field(default_factory=lambda: array("q"))
    children: list[tuple[Key, Array]] = field(default_factory=list)


def _part_name(path: str) -> str:
    return unquote(path).strip("/").lower()


class _Part:
    """One model part, built from parser events so that no XML tree is ever held."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.unit = "millimeter"
        self.objects: dict[str, _Object] = {}
        self.current = _Object()

    def start(self, tag: str, given: dict[str, str]) -> None:
        match tag.rpartition("}")[2]:
            case "triangle":
                self.current.corners.extend((int(given["v1"]), int(given["v2"]), int(given["v3"])))
            case "vertex" if "z" in given:
                self.current.coordinates.extend((float(given["x"]), float(given["y"]), float(given["z"])))
            case "object" | "build":
                self.current = self.objects[given.get("id", _BUILD)] = _Object()
            case "component" | "item":
                rows = np.array(given.get("transform", "1 0 0 0 1 0 0 0 1 0 0 0").split(), float).reshape(4, 3)
                key = _part_name(given.get(_PATH, self.name)), given["objectid"]
                self.current.children.append((key, affine(rows[:3].T, rows[3])))
            case "model":
                self.unit = given.get("unit", self.unit)

    def close(self) -> "_Part":
        return self


def _read_package(package: zipfile.ZipFile) -> Mesh:
    members = {_part_name(member.filename): member for member in package.infolist()}
    limits.check(sum(each.file_size for each in members.values()), limits.UNPACKED_BYTES, "bytes when unpacked")

    def parse(name: str, **options: Any) -> Any:
        with package.open(members[name]) as stream:
            return etree.parse(stream, etree.XMLParser(resolve_entities=False, **options))

    @cache
    def part(name: str) -> _Part:
        parsed: _Part = parse(name, target=_Part(name))
        return parsed

    def contents(key: Key) -> Contents[Key]:
        found = part(key[0]).objects[key[1]]
        vertices = np.array(found.coordinates).reshape(-1, 3)
        faces = np.array(found.corners).reshape(-1, 3)
        return Contents([Mesh.checked(vertices, faces)], found.children)

    links = parse("_rels/.rels").getroot()
    models = [link.get("Target") for link in links if link.get("Type", "").endswith("/3dmodel")]
    root = _part_name(models[0])
    return flatten((root, _BUILD), contents, _METRES.get(part(root).unit))


def read(data: bytes) -> Mesh:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as package:
            return _read_package(package)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadFileError(f"is cut short or is not a 3MF package: {error}") from None
    except (etree.XMLSyntaxError, LookupError, ValueError) as error:
        raise BadFileError(f"is damaged 3MF: {error!r}") from None
