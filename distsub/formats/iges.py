"""IGES solids and surfaces, read by Open CASCADE."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from distsub.errors import BadFileError
from distsub.formats.failures import needs_extra
from distsub.formats.text import plain_text
from distsub.geometry.mesh import Mesh

with needs_extra("step", "IGES"):
    from OCP.IFSelect import IFSelect_RetDone
    from OCP.IGESControl import IGESControl_Reader

    from distsub.formats import brep

#: Each line ends with its section's letter and its number. The sections run from Start or Global to Terminate.
_FIRST_LINE = re.compile(rb"[SG][ 0]*1\b")
_LAST_LINE = re.compile(rb"T[ 0]*1[\0- ]*\Z")
#: The entity types of planes; of spline, ruled, revolved, swept, offset, bounded and trimmed surfaces; and of faces.
_SURFACE_TYPES = (108, 114, 118, 120, 122, 128, 140, 143, 144, 510)


def read(data: bytes) -> Mesh:
    text = plain_text(data)
    if not _FIRST_LINE.search(text[:200]):
        raise BadFileError("is not an IGES file: it has no Start section")
    if not _LAST_LINE.search(text[-1000:]):
        raise BadFileError("is cut short: its Terminate section is missing")
    reader = IGESControl_Reader()
    reader.SetReadVisible(True)  # construction geometry is blanked
    with TemporaryDirectory() as folder:  # this reader takes only a path
        path = Path(folder, "model.iges")
        path.write_bytes(text)
        if reader.ReadFile(str(path)) != IFSelect_RetDone:
            raise BadFileError("is damaged IGES: its records cannot be parsed")
    reader.TransferRoots()
    for note in brep.transfer_notes(reader):
        if note.is_failure and note.entity is not None and note.entity.TypeNumber() in _SURFACE_TYPES:
            raise note.refusal()
    millimetres = reader.IGESModel().GlobalSection().UnitValue()
    return brep.tessellate(reader.OneShape(), millimetres * brep.MILLIMETRE)
