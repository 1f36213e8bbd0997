"""STEP solids, tessellated by Open CASCADE."""

import re

from distsub.errors import BadFileError, UnavailableFileError, missing_extra
from distsub.formats import gltf
from distsub.geometry.mesh import Mesh

# Open CASCADE follows these records to other files.
_EXTERNAL = re.compile(rb"\b(DOCUMENT_FILE|PRODUCT_DEFINITION_WITH_ASSOCIATED_DOCUMENTS)\s*(\(|/\*)", re.I)
_UNITS = {
    rb"CONVERSION_BASED_UNIT\s*\(\s*'INCH": 0.0254,
    rb"CONVERSION_BASED_UNIT\s*\(\s*'FOOT": 0.3048,
    rb"\.MILLI\.\s*,\s*\.METRE\.": 1e-3,
    rb"\.CENTI\.\s*,\s*\.METRE\.": 1e-2,
    rb"\.MICRO\.\s*,\s*\.METRE\.": 1e-6,
}


def read(data: bytes) -> Mesh:
    if b"ISO-10303-21" not in data[:1000]:
        raise BadFileError("is not a STEP file: it does not start with ISO-10303-21")
    if b"END-ISO-10303-21" not in data:
        raise BadFileError("is cut short: END-ISO-10303-21 is missing")
    if _EXTERNAL.search(data):
        raise BadFileError("refers to other files; export the assembly as a single STEP file")
    try:
        import cascadio
    except ImportError:
        raise UnavailableFileError(missing_extra("step", "STEP")) from None
    tessellated = cascadio.load(data, tol_linear=0.01, tol_angular=0.2, tol_relative=True, use_parallel=False)
    if not tessellated:
        raise BadFileError("has no solid or surface that Open CASCADE can tessellate")
    in_metres = gltf.read(tessellated)
    metres = _length_unit(data)
    return Mesh(in_metres.vertices / metres, in_metres.faces, metres)


def _length_unit(data: bytes) -> float:
    """In metres. A file in inches also has the metric unit that defines them, so inches are looked for first."""
    for pattern, metres in _UNITS.items():
        if re.search(pattern, data, re.IGNORECASE):
            return metres
    return 1.0
