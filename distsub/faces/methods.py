"""The methods for 3D faces: ours, and every row of thesis tables 4.1 and 4.4."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from distsub.arrays import Array, Arrays
from distsub.faces import grid, representations
from distsub.kinds.recognition import Recognition
from distsub.settings import between, one_of

#: Wider than the crop of the thesis's methods: the outline of the jaw and the brow tells people apart too.
_HEAD = (np.abs(grid.X / 78) ** 2.5 + np.abs((grid.Y - 3) / 97) ** 2.5 < 1).astype(np.float32)
_CROP = (slice(None), *(slice(each.min(), each.max() + 1) for each in np.nonzero(grid.INSIDE)))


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
        given, name = stored[self.inputs[0]].astype(np.float32), self.representation
        weights = representations.mask(self.mask, self.mask_y, self.mask_a, self.mask_b)
        if name == "symmetric-normals":
            # Averaging the two sides halves the noise and hides which way the head was turned.
            normals = grid.normals(grid.blurred((given + given[..., ::-1]) / 2, 2.5))
            return [normals[..., axis] * weights * _HEAD for axis in (0, 1)]
        weights = weights * grid.INSIDE
        if name == "voxels":
            return [representations.voxel_distances(given)]
        if name in ("depth", "warped"):
            return [((given if name == "depth" else given[..., 2]) * weights)[_CROP]]
        if name == "cloud":
            values = given
        else:
            values = (
                representations.surface_normals(given) if name == "normals" else representations.curvatures(given)[name]
            )
        values = values[:, grid.INSIDE].reshape(len(given), grid.INSIDE.sum(), -1) * weights[grid.INSIDE, None]
        # The first column of equation 4.1's 2D DFT is the DFT of x + y + z.
        return [values.sum(2) if self.subspace == "dft" else values]


def _method(representation: str, subspace: str = "raw", **settings: Any) -> FaceMethod:
    return FaceMethod(representation=representation, subspace=subspace, **settings)


_SURFACES = {
    "cloud": "points", "depth": "l1", "normals": "points", "shape-index": "l1", "principal-directions": "l1",
    "mean-curvature": "l1", "gaussian-curvature": "l1",
}  # fmt: skip
METHODS = {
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
