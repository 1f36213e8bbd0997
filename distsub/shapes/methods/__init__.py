"""The built-in methods for 3D models."""

from distsub.kinds.method import Method
from distsub.shapes.methods.direct import Direct
from distsub.shapes.methods.equivariant import Equivariant, EquivariantVoxels
from distsub.shapes.methods.thesis import Ica, Nmf, Pca

METHODS: dict[str, Method] = {
    "equivariant": Equivariant(),
    "equivariant-idt": EquivariantVoxels(),
    "pca": Pca(),
    "ica": Ica(),
    "nmf": Nmf(),
    "direct": Direct(),
}
