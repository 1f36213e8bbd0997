"""A NumPy array of points, as data sets for learning keep them."""

import io

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from distsub.errors import BadFileError
from distsub.geometry.mesh import Mesh

#: Enough for normals, colours and labels. A wider array holds features of something, and not points.
_MOST_COLUMNS = 16


def read(data: bytes) -> Mesh:
    """N x 3, or with more columns after x, y and z, or records with fields of those names."""
    if not data.startswith(np.lib.format.MAGIC_PREFIX):
        raise BadFileError("is not a NumPy array file")
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise BadFileError(f"is cut short, or is no plain array of numbers: {error}") from None
    if set(array.dtype.names or ()) >= {"x", "y", "z"}:
        array = structured_to_unstructured(array[["x", "y", "z"]].ravel())
    if array.ndim != 2 or not 3 <= array.shape[1] <= _MOST_COLUMNS or array.dtype.kind not in "fiu":
        raise BadFileError(
            f"holds {array.dtype} of shape {array.shape}; points are N rows of 3 to {_MOST_COLUMNS} numbers"
        )
    return Mesh.of_points(array[:, :3])
