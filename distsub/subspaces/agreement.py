"""Weights for equivariant features, by how well near neighbours agree on each direction. It needs no labels.

Like shapes agree on what makes their kind, and differ in the accidents of one model. PCA cannot tell the two apart.
"""

import numpy as np

from distsub.arrays import Array, ceil_div, spans
from distsub.matching.equivariant import EquivariantMatcher, unflatten
from distsub.matching.neighbours import Neighbours

#: So many models are drawn from the training set. Some of them are paired with their nearest among all.
SAMPLE = 3072
_MOST_ANCHORS = 1024
_NEIGHBOURS = 32
_ANCHORS_IN_CACHE = 8
#: This share of a block's mean variance counts as ordinary in every direction, so that rare ones get no odd weights.
_SHRINKAGE = 0.1
_LEAST_AGREEMENT = 0.02


def _nearest(matcher: EquivariantMatcher, features: Array, anchors: Array) -> tuple[Array, Array]:
    """Each anchor's neighbours, and weights that fall to zero at the next one, so that no tie makes a jump."""
    lists = Neighbours.empty(len(anchors), min(_NEIGHBOURS + 1, len(features) - 1))
    lists.offer(matcher.against(features)(features[anchors]), anchors, np.arange(len(features)))
    weights = lists.distances[:, -1:] - lists.distances[:, :-1] + np.float32(1e-6)
    return lists.indices[:, :-1], weights / weights.sum(1, keepdims=True)


def _scatters(matcher: EquivariantMatcher, features: Array) -> list[Array]:
    """For each block, the columns' products, summed over all models and frames."""
    leading = (0, 1, 2)
    return [
        np.tensordot(block, block, (leading, leading)).astype(float) for block in unflatten(features, matcher.widths)
    ]


def _weighting(scatter: Array, differences: Array) -> Array:
    """It scales each direction by the root of the correlation between neighbours along it."""
    from scipy.linalg import eigh

    size = len(scatter)
    if not np.trace(scatter) > 0:
        return np.eye(size, dtype=np.float32)
    scatter, differences = (each + np.eye(size) * _SHRINKAGE * np.trace(each) / size for each in (scatter, differences))
    disagreements, directions = eigh(differences / 2, scatter)
    weights = np.sqrt((1 - disagreements).clip(_LEAST_AGREEMENT))
    weighting: Array = (directions * weights) @ directions.T @ scatter
    return weighting.astype(np.float32)


def agreement_weights(matcher: EquivariantMatcher, features: Array) -> list[Array]:
    """A square matrix for each block. It mixes columns only, so a pose acts on the result as it did before."""
    anchors = np.arange(0, len(features), ceil_div(len(features), _MOST_ANCHORS))
    neighbours, weights = _nearest(matcher, features, anchors)
    differences = [np.zeros((width, width)) for width in matcher.widths]
    for span in spans(len(anchors), _ANCHORS_IN_CACHE):
        ours = features[anchors[span].repeat(neighbours.shape[1])]
        theirs = matcher.turned(features[neighbours[span].ravel()], onto=ours)
        gaps = (ours - theirs) * np.sqrt(weights[span]).reshape(-1, 1, 1)
        for total, product in zip(differences, _scatters(matcher, gaps), strict=True):
            total += product / len(anchors)
    scatters = [product / len(features) for product in _scatters(matcher, features)]
    return list(map(_weighting, scatters, differences))
