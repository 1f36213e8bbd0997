"""3MF: the build plate as it would be printed, with components and the production extension's parts."""

import io
import zipfile
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cache
from typing import Any

from lxml import etree

from distsub import limits
from distsub.errors import BadFileError
from distsub.formats.scene import Contents, flatten
from distsub.formats.slicers import SETTINGS_PARTS, Role, Volume, marked_objects
from distsub.formats.threemf_model import BUILD, Key, Model, Object, part_name
from distsub.geometry.mesh import Mesh

_METRES = {"micron": 1e-6, "millimeter": 1e-3, "centimeter": 1e-2, "inch": 0.0254, "foot": 0.3048, "meter": 1.0}
_ENCRYPTED = 1  # among a ZIP member's flags


def read(data: bytes) -> Mesh:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _Package(archive).build_plate()
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError) as error:
        raise BadFileError(f"is cut short or is not a 3MF package: {error}") from None


class _Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {part_name(member.filename): member for member in archive.infolist()}
        size = sum(member.file_size for member in self._members.values())
        limits.check(size, limits.UNPACKED_BYTES, "bytes when unpacked")
        self._model = cache(self._parse_model)
        self._root = self._root_part()
        self._volumes = dict(self._marked_objects())

    def build_plate(self) -> Mesh:
        model = self._model(self._root)
        if BUILD not in model.objects:
            raise BadFileError("has no build plate")
        return flatten(Key(self._root, BUILD), self._contents, _METRES.get(model.unit))

    def _contents(self, key: Key) -> Contents[Key]:
        found = self._object(key)
        if key in self._volumes:
            return Contents(meshes=_printed(self._volume_meshes(found, self._volumes[key])))
        if found.is_helper:
            return Contents(children=found.components)
        return Contents([found.mesh()], found.components)

    def _volume_meshes(self, whole: Object, volumes: list[Volume]) -> Iterator[tuple[Role, Mesh]]:
        """An object's volumes in the slicer's order and in the object's coordinates."""
        mesh = whole.mesh()
        roles: dict[str, deque[Role]] = defaultdict(deque)  # two components may share a mesh, and so an id
        for role, where in volumes:
            if isinstance(where, range):
                yield role, _triangle_range(mesh, where)
            else:
                roles[where].append(role)
        for key, transform in whole.components:
            role = roles[key.id].popleft() if roles[key.id] else Role.SOLID
            yield role, flatten(key, self._every_mesh, metres=None).transformed(transform)

    def _every_mesh(self, key: Key) -> Contents[Key]:
        """Whatever its type, since some slicers give negative parts the type "other"."""
        found = self._object(key)
        return Contents([found.mesh()], found.components)

    def _object(self, key: Key) -> Object:
        objects = self._model(key.part).objects
        if key.id not in objects:
            raise BadFileError(f"uses object {key.id}, which {key.part} does not hold")
        return objects[key.id]

    def _root_part(self) -> str:
        for link in self._parse("_rels/.rels").getroot().iterfind("*"):
            if link.get("Type", "").endswith("/3dmodel"):
                return part_name(link.attrib["Target"])
        raise BadFileError("is a package without a 3D model")

    def _marked_objects(self) -> Iterator[tuple[Key, list[Volume]]]:
        for name in SETTINGS_PARTS:
            if name in self._members:
                # Slicers write names into their settings without always escaping them.
                settings = self._parse(name, recover=True).getroot()
                for object_id, volumes in marked_objects(settings):
                    yield Key(self._root, object_id), volumes

    def _parse_model(self, name: str) -> Model:
        model: Model = self._parse(name, target=Model(name))
        return model

    def _parse(self, name: str, **options: Any) -> Any:
        if name not in self._members:
            raise BadFileError(f"is not a whole 3MF package: it lacks {name}")
        if self._members[name].flag_bits & _ENCRYPTED:
            raise BadFileError("is protected by a password")
        with self._archive.open(self._members[name]) as stream:
            try:
                return etree.parse(stream, etree.XMLParser(resolve_entities=False, **options))
            except etree.XMLSyntaxError as error:
                raise BadFileError(f"is damaged 3MF: {name} is not XML: {error.msg}") from None


def _triangle_range(mesh: Mesh, triangles: range) -> Mesh:
    if triangles.start < 0 or triangles.stop > len(mesh.faces):
        raise BadFileError("has slicer settings that name triangles which its model lacks")
    return mesh.subset(slice(triangles.start, triangles.stop))


def _printed(volumes: Iterator[tuple[Role, Mesh]]) -> list[Mesh]:
    solids: list[Mesh] = []
    face_count = 0
    for role, mesh in volumes:
        face_count += len(mesh.faces)
        limits.check(face_count, limits.FACES, "or more faces with its instances")
        if role == Role.SOLID:
            solids.append(mesh)
        elif role == Role.NEGATIVE:
            from distsub.formats.booleans import subtract

            solids = [subtract(solid, mesh) for solid in solids]
    return solids
