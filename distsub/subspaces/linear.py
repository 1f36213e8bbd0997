"""What PCA, ICA and NMF all give."""

from dataclasses import dataclass

from distsub.arrays import Array


@dataclass(frozen=True)
class Subspace:
    """Features are (x - mean) @ projection; x is approximately mean + features @ components."""

    mean: Array  #: (width,)
    projection: Array  #: (width, dimension)
    components: Array  #: (dimension, width)
    variances: Array | None = None  #: along each component, where they are principal ones

    def transform(self, rows: Array) -> Array:
        features: Array = (rows - self.mean) @ self.projection
        return features
