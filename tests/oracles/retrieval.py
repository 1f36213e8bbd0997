"""Retrieval scores, straight from their definitions. It shares no code with distsub."""

from math import log2
from statistics import mean

E_DEPTH = 32


def scores(distances, classes):
    """NN, FT, ST, E, DCG and mAP in per cent, as means over the queries of a square distance matrix.

    A class of fewer than three models is never queried, but its models are still ranked.
    """
    classes = list(classes)
    queries = [query for query, name in enumerate(classes) if classes.count(name) >= 3]
    each = [query_scores(ranked_hits(distances[query], classes, query)) for query in queries]
    return {key: 100 * mean(one[key] for one in each) for key in each[0]}


def ranked_hits(row, classes, query):
    """For every other model, nearest first, whether it is of the query's class. Ties go to the lower index."""
    others = [model for model in range(len(classes)) if model != query]
    others.sort(key=lambda model: (row[model], model))
    return [bool(classes[model] == classes[query]) for model in others]


def query_scores(hits):
    """The scores of one ranked list, as shares of one."""
    relevant = sum(hits)
    return {
        "nn": float(hits[0]),
        "ft": sum(hits[:relevant]) / relevant,
        "st": sum(hits[: 2 * relevant]) / relevant,
        "e": e_measure(hits[:E_DEPTH], relevant),
        "dcg": discounted_gain(hits) / discounted_gain([True] * relevant),
        "map": mean(precision_at(hits, rank) for rank, hit in enumerate(hits, 1) if hit),
    }


def precision_at(hits, depth):
    return sum(hits[:depth]) / depth


def e_measure(retrieved, relevant):
    """The harmonic mean of precision and recall."""
    if not any(retrieved):
        return 0.0
    precision = sum(retrieved) / len(retrieved)
    recall = sum(retrieved) / relevant
    return 2 / (1 / precision + 1 / recall)


def discounted_gain(hits):
    return sum(1 / log2(max(rank, 2)) for rank, hit in enumerate(hits, 1) if hit)
