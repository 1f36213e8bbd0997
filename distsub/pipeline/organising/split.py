"""`split`: the models that take part, their groups, and the side of each."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distsub.arrays import Array, groups
from distsub.errors import DistsubError
from distsub.evaluation.splits import FREE, deal
from distsub.kinds.copies import CopyOptions
from distsub.labels.classes import components, origins, read_sides
from distsub.labels.csv import as_csv
from distsub.locations import Location
from distsub.pipeline.gallery import Gallery
from distsub.pipeline.organising.relatives import Relatives
from distsub.results.splits import ClassSides, Side, Split
from distsub.runtime.cluster import Cluster

_NO_CLASS = ""


@dataclass(frozen=True)
class Order:
    """`distsub.split` describes each field."""

    shares: dict[str, float]
    seed: int
    labels: Location | None
    class_level: int | None
    extend: Location | None
    keep_one: CopyOptions | None  #: what counts as a copy, if only one of each is wanted


@dataclass(frozen=True)
class Assignment:
    """For each model that takes part, in the gallery's order."""

    ids: Array
    classes: Array
    sides: Array  #: of names

    def csv(self) -> str:
        if (self.classes == _NO_CLASS).all():
            return as_csv(["id", "split"], zip(self.ids, self.sides, strict=True))
        return as_csv(["id", "split", "class"], zip(self.ids, self.sides, self.classes, strict=True))


def split_gallery(gallery: Gallery, order: Order, out: Path, cluster: Cluster) -> tuple[Assignment, Split]:
    if not len(gallery):
        raise DistsubError(f"{gallery.url} has no models to split")
    labels = gallery.labels(order.labels, order.class_level)
    classed = labels.classed(gallery.ids)
    classes = np.full(len(gallery), _NO_CLASS, object)
    classes[classed.models] = classed.classes
    wanted = np.sort(labels.models) if order.labels else np.arange(len(gallery))
    earlier = _earlier_sides(gallery, order)

    relatives = Relatives(gallery, cluster)
    models = wanted
    if order.keep_one:
        models = _one_of_each(wanted, components(gallery.ids, relatives.copies(order.keep_one)), earlier)
    group_of = origins(gallery.ids, relatives.inseparable())[models]
    sides = cluster.stage("deal", _sides, group_of, classes[models], earlier[models], order)

    ids = np.array(gallery.ids, object)
    assignment = Assignment(ids[models], classes[models], np.array(list(order.shares), object)[sides])
    together = sorted((members for members in groups(group_of) if len(members) > 1), key=len, reverse=True)
    counts = np.bincount(sides, minlength=len(order.shares)).tolist()
    return assignment, Split(
        out=str(out),
        models=len(models),
        absent=labels.absent,
        sides=[
            Side(name=name, models=count, share=100 * count / len(models), wanted=100 * share)
            for (name, share), count in zip(order.shares.items(), counts, strict=True)
        ],
        classes=_by_class(assignment.classes, sides, len(order.shares)),
        groups=[assignment.ids[members].tolist() for members in together],
        kept=int((earlier[models] == sides).sum()),
        moved=assignment.ids[(earlier[models] != FREE) & (earlier[models] != sides)].tolist(),
        left_out=ids[np.setdiff1d(wanted, models)].tolist(),
        unchecked=list(relatives.unchecked.values()),
    )


def _earlier_sides(gallery: Gallery, order: Order) -> Array:
    """By gallery position."""
    sides = np.full(len(gallery), FREE)
    if order.extend:
        earlier = read_sides(Path(order.extend), gallery.ids, gallery.source.url)
        number_of = {name: number for number, name in enumerate(order.shares)}
        if unknown := set(earlier.classes) - number_of.keys():
            raise DistsubError(
                f"{order.extend}: has the side {min(unknown)!r}, but --shares names only {', '.join(order.shares)}"
            )
        sides[earlier.models] = [number_of[name] for name in earlier.classes]
    return sides


def _one_of_each(models: Array, copy_groups: Array, earlier: Array) -> Array:
    """The first of each group, or the first that an earlier split has."""
    preferred = models[np.argsort(earlier[models] == FREE, kind="stable")]
    _, firsts = np.unique(copy_groups[preferred], return_index=True)
    return np.sort(preferred[firsts])


def _sides(group_of: Array, classes: Array, earlier: Array, order: Order) -> Array:
    _, firsts, group_of, sizes = np.unique(group_of, return_index=True, return_inverse=True, return_counts=True)
    _, strata = np.unique(classes[firsts], return_inverse=True)
    # A group that lay on several sides goes to the first of them: what has been trained on can never be a test.
    fixed = np.full(len(sizes), FREE)
    for side in reversed(range(len(order.shares))):
        fixed[group_of[earlier == side]] = side
    sides: Array = deal(sizes, strata, fixed, np.array(list(order.shares.values())), order.seed)[group_of]
    return sides


def _by_class(classes: Array, sides: Array, side_count: int) -> list[ClassSides]:
    names, numbers = np.unique(classes, return_inverse=True)
    counts = np.bincount(numbers * side_count + sides, minlength=len(names) * side_count).reshape(-1, side_count)
    rows = zip(names.tolist(), counts.tolist(), strict=True)
    return [ClassSides(label=name, models=row) for name, row in rows if name != _NO_CLASS]
