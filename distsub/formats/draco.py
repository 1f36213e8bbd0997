"""Draco-compressed meshes, alone or inside glTF."""

from distsub.errors import BadFileError, UnavailableFileError, missing_extra
from distsub.geometry.mesh import Mesh


def read(data: bytes) -> Mesh:
    try:
        import DracoPy
    except ImportError:
        raise UnavailableFileError(missing_extra("draco", "Draco compression")) from None
    try:
        decoded = DracoPy.decode(data)
    except (DracoPy.FileTypeException, ValueError) as error:
        raise BadFileError(f"has Draco data that is cut short or damaged: {error}") from None
    if isinstance(decoded, DracoPy.DracoMesh):
        return Mesh.checked(decoded.points, decoded.faces)
    return Mesh.of_points(decoded.points)
