"""The scale of a method's distances, by which one set of constants serves every method."""

from typing import NamedTuple

import numpy as np

from distsub.matching import Matcher
from distsub.pipeline.pairs.tiles import ModelSet

_SAMPLE = 256
#: Not the median, which is small wherever one family makes up most of a gallery.
_UNRELATED_QUANTILE = 0.9


class Scale(NamedTuple):
    unrelated: float  #: the usual distance between models that have nothing in common
    alike: float  #: within it, two models are of one design

    @classmethod
    def of(cls, matcher: Matcher, models: ModelSet) -> "Scale":
        features = models[np.random.default_rng(0).permutation(len(models))[:_SAMPLE]].read()
        distances = matcher.against(features)(features)
        if not distances.any():
            return cls(1.0, 0.0)
        median, unrelated = np.quantile(distances[distances > 0], [0.5, _UNRELATED_QUANTILE]).tolist()
        # With few features, distances spread widely, and unrelated models come close by chance.
        concentration = median / unrelated
        return cls(unrelated, concentration * median / 2)
