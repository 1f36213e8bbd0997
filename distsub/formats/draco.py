"""Draco-compressed meshes, alone or inside glTF."""

from typing import Any

from distsub.errors import BadFileError
from distsub.formats.failures import needs_extra
from distsub.geometry.mesh import Mesh


def decode(data: bytes) -> Any:
    """DracoPy's mesh or point cloud."""
    with needs_extra("draco", "Draco compression"):
        import DracoPy
    try:
        return DracoPy.decode(data)
    except (DracoPy.FileTypeException, ValueError) as error:
        raise BadFileError(f"has Draco data that is cut short or damaged: {error}") from None


def read(data: bytes) -> Mesh:
    decoded = decode(data)
    if hasattr(decoded, "faces"):
        return Mesh.checked(decoded.points, decoded.faces)
    return Mesh.of_points(decoded.points)
