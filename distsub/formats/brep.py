"""Boundary representations (solids and surfaces from CAD), tessellated by Open CASCADE with no face left out."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from OCP.BRep import BRep_Builder, BRep_Tool
from OCP.BRepBuilderAPI import BRepBuilderAPI_Copy, BRepBuilderAPI_NurbsConvert
from OCP.BRepGProp import BRepGProp
from OCP.BRepMesh import BRepMesh_IncrementalMesh
from OCP.GProp import GProp_GProps
from OCP.Message import Message, Message_PrinterOStream
from OCP.StlAPI import StlAPI_Writer
from OCP.TopAbs import TopAbs_COMPOUND, TopAbs_FACE
from OCP.TopExp import TopExp_Explorer
from OCP.TopLoc import TopLoc_Location
from OCP.TopoDS import TopoDS, TopoDS_Compound, TopoDS_Iterator

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats import stl
from distsub.formats.scene import Contents, flatten
from distsub.geometry.mesh import Mesh

#: Open CASCADE's readers give every shape in this unit, in metres.
MILLIMETRE = 1e-3
#: The greatest chord error, as a share of an edge's length, and the greatest bend between segments, in radians.
_CHORD_ERROR = 0.01
_BEND = 0.2
#: A face is meshed again if its triangles' area is off by more than this share, which chord error cannot explain.
_SUSPECT_SHARE = 0.05
#: A face that then still lacks half its area is a hole. Holes below this share of their solid change no field.
_HOLE_SHARE = 1e-4

# Open CASCADE would print its progress on the standard output, where our results go.
Message.DefaultMessenger_s().RemovePrinters(Message_PrinterOStream.get_type_descriptor_s())


class Note(NamedTuple):
    """What Open CASCADE has to say about one of a file's entities."""

    entity: Any
    text: str
    is_failure: bool  #: or else a warning

    def refusal(self) -> BadFileError:
        return BadFileError(f"has geometry that Open CASCADE cannot build, which would leave a hole: {self.text}")


def transfer_notes(reader: Any) -> Iterator[Note]:
    """From turning entities into shapes. A reader goes on without those that it cannot turn."""
    checks = reader.WS().TransferReader().TransientProcess().CheckList(False)
    checks.Start()
    while checks.More():
        check = checks.Value()
        for number in range(1, check.NbFails() + 1):
            yield Note(check.Entity(), check.CFail(number).strip(), is_failure=True)
        for number in range(1, check.NbWarnings() + 1):
            yield Note(check.Entity(), check.CWarning(number).strip(), is_failure=False)
        checks.Next()


def tessellate(shape: Any, metres: float) -> Mesh:
    """The shape's triangles, in a unit of so many metres. A part that an assembly repeats is meshed once."""
    if shape.IsNull():
        raise BadFileError("has no solid or surface that Open CASCADE can read")
    bodies = {}

    def placed(child: Any) -> tuple[Any, Array]:
        # All instances of a body share its TShape, and differ in their locations.
        key = child.TShape()
        bodies[key] = child.Located(TopLoc_Location())
        return key, _matrix(child.Location())

    def contents(key: Any) -> Contents[Any]:
        if key is None:
            return Contents(children=[placed(shape)])
        if bodies[key].ShapeType() == TopAbs_COMPOUND:
            return Contents(children=map(placed, _children(bodies[key])))
        return Contents(meshes=[_mesh_body(bodies[key])])

    mesh = flatten(None, contents, metres)
    has_loose_faces = any(body.ShapeType() == TopAbs_FACE for body in bodies.values())  # as most IGES files do
    objects = None if has_loose_faces else mesh.objects
    return Mesh(mesh.vertices * (MILLIMETRE / metres), mesh.faces, metres, objects)


def _mesh_body(body: Any) -> Mesh:
    _run_mesher(body)
    faces = []
    total_area = 0.0
    hole_area = 0.0
    for face in _faces(body):
        area = _area(face)
        if abs(_meshed_area(face) - area) > _SUSPECT_SHARE * area:
            face = _better_meshed(face, area)
            if _meshed_area(face) < area / 2:
                hole_area += area - _meshed_area(face)
        total_area += area
        faces.append(face)
    if hole_area > _HOLE_SHARE * total_area:
        raise BadFileError(
            f"has faces that Open CASCADE cannot mesh, which would leave {hole_area / total_area:.2%} of a body's "
            "area open; export it as STL"
        )
    return _triangles(faces)


def _better_meshed(face: Any, area: float) -> Any:
    """The mesher drops some cones, wholly or in part, and yet meshes the same faces as NURBS."""
    unmeshed = BRepBuilderAPI_Copy(face).Shape()
    as_nurbs = TopoDS.Face(BRepBuilderAPI_NurbsConvert(unmeshed).Shape())
    _run_mesher(as_nurbs)
    return min(face, as_nurbs, key=lambda each: abs(_meshed_area(each) - area))


def _run_mesher(shape: Any) -> None:
    BRepMesh_IncrementalMesh(shape, _CHORD_ERROR, isRelative=True, theAngDeflection=_BEND, isInParallel=False)


def _area(face: Any, from_triangles: bool = False) -> float:
    properties = GProp_GProps()
    BRepGProp.SurfaceProperties_s(face, properties, UseTriangulation=from_triangles)
    return abs(float(properties.Mass()))


def _meshed_area(face: Any) -> float:
    if BRep_Tool.Triangulation_s(face, TopLoc_Location()) is None:
        return 0.0
    return _area(face, from_triangles=True)


def _triangles(faces: list[Any]) -> Mesh:
    """By way of binary STL, which is far faster than fetching each vertex through the binding."""
    builder = BRep_Builder()
    compound = TopoDS_Compound()
    builder.MakeCompound(compound)
    for face in faces:
        builder.Add(compound, face)
    writer = StlAPI_Writer()
    writer.ASCIIMode = False
    stream = io.BytesIO()
    if not writer.Write(compound, stream):  # there are only curves or points
        return Mesh.joined([])
    return stl.read(stream.getvalue())


def _matrix(location: Any) -> Array:
    transform = location.Transformation()
    matrix = np.eye(4)
    for row, column in np.ndindex(3, 4):
        matrix[row, column] = transform.Value(row + 1, column + 1)
    return matrix


def _children(compound: Any) -> Iterator[Any]:
    walk = TopoDS_Iterator(compound)
    while walk.More():
        yield walk.Value()
        walk.Next()


def _faces(body: Any) -> Iterator[Any]:
    walk = TopExp_Explorer(body, TopAbs_FACE)
    while walk.More():
        yield TopoDS.Face(walk.Current())
        walk.Next()
