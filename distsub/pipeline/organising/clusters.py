"""`clusters`: families from the neighbour lists, joined where their typical members are of one design."""

import math

import numpy as np

from distsub.arrays import Array, groups
from distsub.errors import DistsubError
from distsub.labels.csv import as_csv
from distsub.matching import families
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.organising.scale import Scale
from distsub.pipeline.pairs.nearest import nearest
from distsub.results.families import Families, Family
from distsub.runtime.cluster import Cluster


def find_families(gallery: Gallery, indexed: IndexedMethod, resolution: float, cluster: Cluster) -> Families:
    if not 0 < resolution < math.inf:
        raise DistsubError("--resolution must be above 0")
    if len(indexed.positions) < 2:
        raise DistsubError(f"{gallery.url} has fewer than two models to match by {indexed.name}")
    gallery.require_on(cluster)
    lists = cluster.stage("match", gallery.neighbours, indexed, families.NEIGHBOURS, cluster)
    alike = Scale.of(indexed.matcher, indexed.covered).alike
    graph = families.affinities(lists)
    family = cluster.stage("families", families.first_families, graph, resolution)

    is_odd = families.odd_ones(lists, alike)
    typicality = families.typicality(graph, family)
    typical = [members[typicality[members].argmax()] for members in groups(family)]
    models = indexed.covered[np.array(typical)]
    between = cluster.stage("join", nearest, indexed.matcher, models, families.NEIGHBOURS, cluster)
    family = families.joined(lists, family, between, alike, resolution)
    is_odd |= np.bincount(family, ~is_odd)[family] < 2

    ids = np.array(gallery.ids, object)[indexed.positions]
    odd = _highest_first(np.flatnonzero(is_odd), lists.distances[:, 0])
    ordinary = _highest_first(np.flatnonzero(~is_odd), typicality)
    by_family = sorted((ids[ordinary[rows]].tolist() for rows in groups(family[ordinary])), key=len, reverse=True)
    return Families(
        method=indexed.name,
        models=len(ids),
        absent=len(gallery) - len(ids),
        families=_named(by_family),
        odd=ids[odd].tolist(),
    )


def _highest_first(rows: Array, values: Array) -> Array:
    return rows[np.argsort(-values[rows], kind="stable")]


def _named(by_family: list[list[str]]) -> list[Family]:
    digits = len(str(len(by_family)))
    return [
        Family(label=f"family-{number:0{digits}}", typical=members[0], members=members)
        for number, members in enumerate(by_family, 1)
    ]


def families_csv(result: Families) -> str:
    """Valid as labels. An odd one out is a class of its own, under its id."""
    rows = [
        (name, family["label"], "typical" if name == family["typical"] else "member")
        for family in result["families"]
        for name in family["members"]
    ]
    return as_csv(["id", "class", "role"], [*rows, *((name, name, "odd") for name in result["odd"])])
