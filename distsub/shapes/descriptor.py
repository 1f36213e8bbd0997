"""What a plug-in package declares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from trimesh import Trimesh


@dataclass(frozen=True)
class Descriptor:
    """A shape descriptor of your own, for the entry point group `distsub.methods`.

    An entry point may also name a bare function, which stands for `Descriptor(function)`.

    Args:
        describe: From a `trimesh.Trimesh` to an array of at most 65,536 numbers, of one shape for all meshes. The
            mesh is centred, has a mean radius of one, and lies in its principal frame.
        pose: If given, the array is a field, and gets the equivariant subspace. `pose(field, matrix)` must return
            the field of the mesh whose points `p` were moved to `matrix @ p`, for each of the 48 signed permutation
            matrices. It may only move entries and change their signs. Without it, arrays are compared by cosine.
        revision: Raise it whenever `describe` changes, and indexes describe their files again. By default they do
            so whenever the package's version changes.

    Example:
        >>> import numpy as np
        >>> def area_by_cell(mesh):
        ...     edges = [np.linspace(-2, 2, 9)] * 3
        ...     return np.histogramdd(mesh.triangles_center, edges, weights=mesh.area_faces)[0]
        >>> cells = distsub.Descriptor(area_by_cell, pose=distsub.pose_volume)
    """

    describe: "Callable[[Trimesh], ArrayLike]"
    pose: "Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]] | None" = None
    revision: int | None = None
