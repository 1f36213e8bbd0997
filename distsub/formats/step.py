"""STEP solids and surfaces, read by Open CASCADE."""

import io
import re
from typing import Any

from distsub.errors import BadFileError
from distsub.formats.failures import needs_extra
from distsub.geometry.mesh import Mesh

with needs_extra("step", "STEP"):
    from OCP.collections import Sequence_TCollection_AsciiString
    from OCP.IFSelect import IFSelect_RetDone
    from OCP.STEPControl import STEPControl_Reader

    from distsub.formats import brep

#: DOCUMENT_FILE and PRODUCT_DEFINITION_WITH_ASSOCIATED_DOCUMENTS name other files that hold parts of an assembly.
_EXTERNAL = re.compile(rb"DOCUMENT(_FILE|S)\s*(\(|/\*)")
#: By the names that files give them. A file in any other unit is converted to millimetres.
_METRES = {"metre": 1.0, "centimetre": 1e-2, "micrometre": 1e-6, "inch": 0.0254, "foot": 0.3048}
#: How Open CASCADE notes that it has gone on without a piece of the shape.
_DROPPED = re.compile(r"(face|shell|solid|edge)\b.* not mapped", re.IGNORECASE)


def read(data: bytes) -> Mesh:
    _check_whole(data)
    reader = STEPControl_Reader()
    if reader.ReadStream("model.step", io.BytesIO(data)) != IFSelect_RetDone:
        raise BadFileError("is damaged STEP: its records cannot be parsed")
    reader.TransferRoots()
    for note in brep.transfer_notes(reader):
        if _DROPPED.search(note.text):
            raise note.refusal()
    return brep.tessellate(reader.OneShape(), _length_unit(reader))


def _check_whole(data: bytes) -> None:
    if b"ISO-10303-21" not in data[:1000]:
        raise BadFileError("is not a STEP file: it does not start with ISO-10303-21")
    if b"END-ISO-10303-21" not in data:
        raise BadFileError("is cut short: END-ISO-10303-21 is missing")
    if _EXTERNAL.search(data.upper()):
        raise BadFileError("refers to other files; export the assembly as a single STEP file")


def _length_unit(reader: Any) -> float:
    """In metres. Of an assembly whose parts differ in unit, the first."""
    lengths, angles, solid_angles = (Sequence_TCollection_AsciiString() for _ in range(3))
    reader.FileUnits(lengths, angles, solid_angles)
    if lengths.IsEmpty():
        return brep.MILLIMETRE
    return _METRES.get(lengths.First().ToCString().lower(), brep.MILLIMETRE)
