"""Fusion of several experts' distances to the same candidates, for every kind of gallery."""

from collections.abc import Callable, Sequence

import numpy as np

from distsub.arrays import Array


def _standardised(distances: Array) -> Array:
    """Each query's distances in standard deviations from their mean, so that experts of any scale can meet."""
    spread = distances.std(-1, keepdims=True)
    scores: Array = (distances - distances.mean(-1, keepdims=True)) / np.where(spread > 0, spread, 1)
    return scores


def _ranks(distances: Array) -> Array:
    from scipy.stats import rankdata

    return np.asarray(rankdata(distances, axis=-1), np.float32)


def _vote(experts: Array) -> Array:
    """Minus the number of experts that put a candidate first; the sum rule breaks ties."""
    votes = (experts == experts.min(-1, keepdims=True)).sum(0)
    scores: Array = 0.5 + np.arctan(_standardised(experts).mean(0)) / np.pi - votes
    return scores


#: name -> (expert, query, candidate) to (query, candidate); lower stays better. Product and max treat
#: the logistic function of a standardised distance as an expert's confidence.
FUSIONS: dict[str, Callable[[Array], Array]] = {
    "sum": lambda experts: _standardised(experts).mean(0),
    "product": lambda experts: np.logaddexp(0, _standardised(experts)).mean(0),
    "max": lambda experts: _standardised(experts).min(0),
    "borda": lambda experts: _ranks(experts).mean(0),
    "vote": _vote,
}


def fuse(experts: Sequence[Array], rule: str) -> Array:
    return FUSIONS[rule](np.stack(experts)).astype(np.float32)


def select_methods(count: int, merit: Callable[[frozenset[int]], float]) -> list[int]:
    """Sequential floating backward search (SFBS): the best subset that it meets; the larger on ties."""
    chosen = frozenset(range(count))
    best = {count: (merit(chosen), chosen)}

    def step(options: list[frozenset[int]]) -> tuple[float, frozenset[int]]:
        return max(((merit(option), option) for option in options), key=lambda pair: pair[0])

    while len(chosen) > 1:
        value, chosen = step([chosen - {expert} for expert in sorted(chosen)])
        if len(chosen) not in best or value > best[len(chosen)][0]:
            best[len(chosen)] = value, chosen
        while len(chosen) < count - 1:  # float: take experts back for as long as that sets a record
            value, grown = step([chosen | {expert} for expert in range(count) if expert not in chosen])
            if value <= best[len(grown)][0]:
                break
            best[len(grown)], chosen = (value, grown), grown
    return sorted(max(best.values(), key=lambda pair: (pair[0], len(pair[1])))[1])
