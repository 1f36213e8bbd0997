"""The methods for 3D models."""

from distsub.shapes.methods.equivariant import Equivariant, EquivariantVoxels
from distsub.shapes.methods.thesis import Direct, Ica, Nmf, Pca

METHODS = {
    "equivariant": Equivariant(),
    "equivariant-idt": EquivariantVoxels(),
    "pca": Pca(),
    "ica": Ica(),
    "nmf": Nmf(),
    "direct": Direct(),
}
