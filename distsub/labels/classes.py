"""Class labels, from a PSB .cla file, a CSV file or the folders of the source."""

import re
import sys
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.labels.cla import MISCELLANEOUS, cla_labels, is_cla
from distsub.labels.csv import read_text
from distsub.labels.finder import Finder
from distsub.labels.globs import fixed_folders, is_glob, matching
from distsub.labels.label import Label, ViewColumn, composed, folded
from distsub.labels.sheet import csv_labels
from distsub.labels.sides import file_and_side
from distsub.locations import Location

#: How `synth --from` marks the variants of one model.
VARIANT = re.compile(r"\.variant-\d+\.\w+$")
_MOST_NAMED = 20


@dataclass(frozen=True)
class Labels:
    """The labelled models of a gallery, in the order in which the labels list them."""

    models: Array  #: positions in the gallery
    classes: Array  #: of str objects in NFC; NumPy 2.4 can crash sorting a large StringDType array
    absent: int = 0  #: labelled models that the gallery lacks
    views: dict[int, int] = field(default_factory=dict)  #: position -> view, where the file has a ViewColumn
    distractor_class: str | None = None  #: a class whose models are ranked, but are never queries or hits

    def classed(self, ids: Sequence[str]) -> "Labels":
        """Without the models that have no real class: the distractors, and those that are a class under their id."""
        own_ids = np.array([ids[position] for position in self.models.tolist()], object)
        kept = (self.classes != own_ids) & (self.classes != np.array(self.distractor_class, object))
        return replace(self, models=self.models[kept], classes=self.classes[kept])

    def joined(self, other: "Labels") -> "Labels":
        """These models, and then those that only `other` has."""
        new = np.isin(other.models, self.models, invert=True)
        return Labels(np.append(self.models, other.models[new]), np.append(self.classes, other.classes[new]))

    def spelled_as_in(self, other: "Labels") -> "Labels":
        """With each class under the name that `other` has for it, where two files typed it differently."""
        known = set(other.classes)
        spellings = {folded(name): name for name in sorted(known)}
        renamed = {name: spellings.get(folded(name), name) for name in set(self.classes) - known}
        return replace(self, classes=np.array([renamed.get(name, name) for name in self.classes], object))

    def numbers(self) -> Array:
        """Each model's class as a number, in the order of the classes' names."""
        return class_numbers(self.classes)


def class_numbers(classes: Array) -> Array:
    """As the inverse that `np.unique` gives, without its sort of a million strings."""
    number_of = {name: number for number, name in enumerate(sorted(set(classes)))}
    return np.fromiter(map(number_of.__getitem__, classes), np.intp, len(classes))


def read_labels(given: Path, ids: Sequence[str], source: str = "", views: ViewColumn | None = None) -> Labels:
    """The labels that a .cla or CSV file, or one side of a split, gives to the models with these ids.

    Its names may start with `source`.
    """
    path, side = file_and_side(given)
    text = read_text(path)
    if not text.strip():
        raise DistsubError(f"{path}: is empty")
    finder = Finder(ids, source)
    if is_cla(text):
        labels = _resolved(path, _on_side(path, cla_labels(path, text), side), finder, numbered=True)
        return replace(labels, distractor_class=MISCELLANEOUS)
    if path.suffix.lower() == ".cla":
        raise DistsubError(f"{path}: is not a PSB classification: it does not start with 'PSB 1'")
    return _resolved(path, _on_side(path, csv_labels(path, text, finder, views), side), finder, numbered=False)


def read_sides(path: Path, ids: Sequence[str], source: str = "") -> Labels:
    """A split, with each model's side as its class."""
    finder = Finder(ids, source)
    listed = list(csv_labels(path, read_text(path), finder, None))
    _sides_in(path, listed)
    return _resolved(path, _classed_by_side(listed), finder, numbered=False)


def _classed_by_side(listed: Sequence[Label]) -> list[Label]:
    return [label._replace(class_name=folded(label.side)) for label in listed if label.side]


def _sides_in(path: Path, listed: Sequence[Label]) -> list[str]:
    sides = sorted({folded(label.side) for label in listed} - {""})
    if not sides:
        raise DistsubError(f"{path}: is no split, which is a CSV file with the columns id and split")
    return sides


def _on_side(path: Path, labels: Iterable[Label], side: str | None) -> list[Label]:
    listed = list(labels)
    if side is None:
        has_classes = any(label.class_name for label in listed)
        return listed if has_classes else _classed_by_side(listed)
    sides = _sides_in(path, listed)
    if folded(side) not in sides:
        raise DistsubError(f"{path}: has no side {side!r}; it has {', '.join(sides[:_MOST_NAMED])}")
    return [label for label in listed if folded(label.side) == folded(side)]


def _resolved(path: Path, listed: Iterable[Label], finder: Finder, numbered: bool) -> Labels:
    """Find each label's model. In a `numbered` file, a number is a PSB model number and nothing else.

    A model with no class is a class of its own.
    """
    labels: dict[int, Label] = {}
    absent = set()
    for label in listed:
        by_stem = numbered and label.model.isdecimal()
        position = finder.find(label.model, f"{path}: line {label.line}", by_stem)
        if position is None:
            absent.add(label.model)
            continue
        first = labels.setdefault(position, label)
        if first.class_name != label.class_name:
            raise DistsubError(
                f"{path}: {label.model!r} is in class {first.class_name!r} on line {first.line} "
                f"and in class {label.class_name!r} on line {label.line}"
            )
    if not labels and not absent:
        raise DistsubError(f"{path}: gives no model a class")
    if not labels:
        raise DistsubError(f"{path}: none of its {len(absent):,} labelled models is in the gallery")
    classes = np.array([label.class_name or finder.ids[position] for position, label in labels.items()], object)
    views = {position: label.view for position, label in labels.items() if label.view is not None}
    return Labels(np.array(list(labels)), classes, len(absent), views)


def folder_labels(ids: Iterable[str], level: int = 1, under: str = "") -> Labels:
    """The class is a model's folder at this level below `under`; from the end, if the level is negative."""
    prefix = f"{composed(under).strip('/')}/" if under else ""
    depth = level - 1 if level > 0 else level
    positions = array("q")
    classes = []
    for position, path in enumerate(map(composed, ids)):
        if path.startswith(prefix):
            folders = path.removeprefix(prefix).split("/")[:-1]
            if len(folders) >= abs(level):
                positions.append(position)
                classes.append(sys.intern(folders[depth]))  # one string for each class, rather than for each model
    return Labels(np.array(positions, int), np.array(classes, object))


def _glob_labels(ids: Sequence[str], glob: str, level: int, source: str) -> Labels:
    """Class folders are counted below the glob's fixed ones. A model in none is a class of its own."""
    relative = composed(glob).removeprefix(f"{source}/").removeprefix("./")
    chosen = np.flatnonzero(matching(map(composed, ids), [relative])).tolist()
    if not chosen:
        raise DistsubError(f"{glob}: is no file, and matches none of the {len(ids):,} ids as a glob")
    depth = len(Path(fixed_folders(relative)).parts)
    below = [ids[position].split("/", depth)[-1] for position in chosen]
    in_folders = folder_labels(below, level)
    classes = np.array([ids[position] for position in chosen], object)
    classes[in_folders.models] = in_folders.classes
    return Labels(np.array(chosen), classes)


def given_labels(
    given: Location, ids: Sequence[str], source: str, level: int, views: ViewColumn | None = None
) -> Labels:
    """From a label file, or by folder for the models that a glob matches."""
    if is_glob(given):
        return _glob_labels(ids, str(given), level, source)
    return read_labels(Path(given), ids, source, views)


def origins(ids: Sequence[str], copies: Sequence[Sequence[str]] = ()) -> Array:
    """A number that a model shares only with the variants of the same source model, and with its group of copies."""
    original_of = partial(VARIANT.sub, "")
    return components(list(map(original_of, ids)), [list(map(original_of, group)) for group in copies])


def components(names: Sequence[str], linked: Sequence[Sequence[str]]) -> Array:
    """For each name, a number that it shares only with those that the groups link it to, directly or not."""
    numbers: dict[str, int] = {}
    numbered = np.array([numbers.setdefault(name, len(numbers)) for name in names])
    if not linked:
        return numbered
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = [[numbers[name] for name in pair] for group in linked for pair in pairwise(group)]
    graph = coo_array((np.ones(len(links), bool), tuple(np.transpose(links))), shape=(len(numbers), len(numbers)))
    joined: Array = connected_components(graph, directed=False)[1][numbered].astype(np.int64)
    return joined
