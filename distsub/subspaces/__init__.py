"""Subspaces fitted on streams of row blocks, in memory that does not grow with the number of rows."""

from dataclasses import dataclass

from distsub.arrays import Array


@dataclass(frozen=True)
class Subspace:
    """Features are (x - mean) @ projection; x is approximately mean + features @ components."""

    mean: Array  #: (width,)
    projection: Array  #: (width, dimension)
    components: Array  #: (dimension, width)

    def transform(self, rows: Array) -> Array:
        features: Array = (rows - self.mean) @ self.projection
        return features
