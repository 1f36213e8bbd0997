"""The methods for 3D faces: ours, and every row of thesis tables 4.1 and 4.4."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.faces import grid, representations
from distsub.kinds.method import Method
from distsub.kinds.recognition import Recognition
from distsub.settings import between, one_of

#: Wider than the crop of the thesis's methods: the outline of the jaw and the brow tells people apart too.
_HEAD = (np.abs(grid.X / 78) ** 2.5 + np.abs((grid.Y - 3) / 97) ** 2.5 < 1).astype(np.float32)


def _cropped(images: Array, mask: Array) -> Array:
    """Masked, and cut to the smallest rectangle that holds the face."""
    rows, columns = np.nonzero(grid.INSIDE)
    masked: Array = images * (mask * grid.INSIDE)
    return masked[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


@dataclass(frozen=True)
class FaceMethod(Recognition):
    mask: str = one_of("none", "ellipse", "gaussian", "super-gaussian", "raised-cosine")
    mask_y: float = between(20.0, -100, 100)
    mask_a: float = between(50.0, 1, 300)
    mask_b: float = between(55.0, 1, 300)

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("depth",) if self.representation in ("depth", "symmetric-normals") else ("points",)

    def represent(self, stored: Arrays) -> list[Array]:
        given = stored[self.inputs[0]].astype(np.float32)
        mask = representations.mask(self.mask, self.mask_y, self.mask_a, self.mask_b)
        match self.representation:
            case "symmetric-normals":
                # Averaging the two halves lessens the noise, and hides which way the head was turned.
                symmetric = (given + given[..., ::-1]) / 2
                normals = grid.normals(grid.blurred(symmetric, 2.5))
                return [normals[..., axis] * mask * _HEAD for axis in (0, 1)]
            case "voxels":
                return [representations.voxel_distances(given)]
            case "depth":
                return [_cropped(given, mask)]
            case "warped":
                return [_cropped(given[..., 2], mask)]
            case "cloud":
                return [self._inside(given, mask)]
            case "normals":
                return [self._inside(representations.surface_normals(given), mask)]
        return [self._inside(representations.curvatures(given)[self.representation], mask)]

    def _inside(self, values: Array, mask: Array) -> Array:
        """(sample, point, channel) for the points of the face alone."""
        by_point = values[:, grid.INSIDE].reshape(len(values), grid.INSIDE.sum(), -1)
        weighted: Array = by_point * mask[grid.INSIDE, None]
        if self.subspace == "dft":  # the first column of equation 4.1's 2D DFT is the DFT of x + y + z
            weighted = weighted.sum(2)
        return weighted


def _method(representation: str, subspace: str = "raw", **settings: Any) -> FaceMethod:
    return FaceMethod(representation=representation, subspace=subspace, **settings)


#: Each representation of thesis table 4.4, with the metric for comparing it directly.
_SURFACES = {
    "cloud": "points", "depth": "l1", "normals": "points", "shape-index": "l1", "principal-directions": "l1",
    "mean-curvature": "l1", "gaussian-curvature": "l1",
}  # fmt: skip
METHODS: dict[str, Method] = {
    "face": _method("symmetric-normals", "dct", order=20, shrinkage=0.3),
    **{name: _method(name, step="none", metric=metric) for name, metric in _SURFACES.items()},
    **{f"{name}-pca": _method(name, "pca", dimension=100) for name in (*_SURFACES, "warped")},
    **{f"{name}-{subspace}": _method(name, subspace) for name in ("cloud", "depth") for subspace in ("ica", "nmf")},
    "cloud-dft": _method("cloud", "dft", order=400),
    "depth-dft": _method("depth", "dft"),
    "depth-dct": _method("depth", "dct", order=11),
    "depth-block-dft": _method("depth", "block-dft", order=2),
    "depth-block-dct": _method("depth", "block-dct", order=3),
    "depth-block-dft-vote": _method("depth", "block-dft", order=3, blocks_vote=True),
    "depth-block-dct-vote": _method("depth", "block-dct", order=6, blocks_vote=True),
    "warped-dft": _method("warped", "dft"),
    "voxel-dft": _method("voxels", "dft", order=4),
}
