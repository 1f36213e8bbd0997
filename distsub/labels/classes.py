"""Class labels, from a PSB .cla file, a CSV file or the folders of the source."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.formats.names import stem_of
from distsub.labels.csv import Row, read_rows, read_text
from distsub.labels.finder import Finder

_ID_HEADINGS = ("id", "modelid", "path", "filepath", "file", "filename", "model", "sample", "scan", "image", "name")
_CLASS_HEADINGS = ("class", "classname", "label", "category", "person", "subject", "classid", "personid", "identity")
#: How `synth --from` marks the variants of one model.
VARIANT = re.compile(r"\.variant-\d+\.\w+$")


class ViewColumn(NamedTuple):
    """An optional column that tells unlike views of one subject apart, such as a person's two hands."""

    heading: str
    numbers: Mapping[str, int]  #: what a cell may hold, in lower case -> the view's number
    expected: str  #: the same in words, for an error


class Label(NamedTuple):
    line: int
    name: str
    label: str
    view: int | None = None


@dataclass(frozen=True)
class Labels:
    """The labelled models of a gallery, in the order in which the labels list them."""

    models: Array  #: positions in the gallery
    classes: Array  #: of str objects; NumPy 2.4 can crash sorting a large StringDType array
    absent: int = 0  #: labelled models that the gallery lacks
    views: dict[int, int] = field(default_factory=dict)  #: position -> view, where the file has a ViewColumn

    def joined(self, other: "Labels") -> "Labels":
        new = np.isin(other.models, self.models, invert=True)
        return Labels(np.append(self.models, other.models[new]), np.append(self.classes, other.classes[new]))

    def numbers(self) -> Array:
        numbers: Array = np.unique(self.classes, return_inverse=True)[1]
        return numbers


def _cla_labels(path: Path, text: str) -> Iterator[Label]:
    lines = enumerate(text.split("\n"), 1)
    words = [(line, word) for line, content in lines for word in content.partition("#")[0].split()]
    line, remaining = 1, iter(words[2:])
    try:
        (_, classes), (_, promised) = next(remaining), next(remaining)
        total = 0
        for _ in range(int(classes)):
            (_, name), _parent, (line, count) = next(remaining), next(remaining), next(remaining)
            for _ in range(int(count)):
                line, model = next(remaining)
                yield Label(line, unquote(model), unquote(name))
            total += int(count)
    except StopIteration:
        raise DistsubError(f"{path}: is cut short after line {line}") from None
    except ValueError:
        raise DistsubError(f"{path}: line {line} should give a class, its parent and a count") from None
    if next(remaining, None) or str(total) != promised:
        raise DistsubError(f"{path}: its counts ({classes} classes, {promised} models) do not match what it lists")


def _columns(rows: list[Row], finder: Finder, path: Path, view_heading: str | None) -> tuple[int, int, int, int | None]:
    """Where the data starts, and the columns of id, class and view."""
    for at, (_, cells) in enumerate(rows[:50]):
        headings = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
        ids, classes = (
            [headings.index(h) for h in known if h in headings] for known in (_ID_HEADINGS, _CLASS_HEADINGS)
        )
        if ids and classes:
            # Of several headings that could name the model, take the one whose values do.
            values = [[row[c] for _, row in rows[at + 1 : at + 51] if c < len(row)] for c in ids]
            found = list(map(finder.evidence, values))
            return (
                at + 1,
                ids[found.index(max(found))],
                classes[0],
                headings.index(view_heading) if view_heading in headings else None,
            )
    filled = sorted({c for _, cells in rows[len(rows) // 2 :][:50] for c, cell in enumerate(cells) if cell})
    if len(filled) != 2:
        raise DistsubError(f"{path}: needs a header with the columns id and class, or just those two columns")
    found = [finder.evidence(row[c] for _, row in rows if c < len(row)) for c in filled]
    id_column, class_column = filled if found[0] >= found[1] else filled[::-1]
    complete = (at for at, (_, row) in enumerate(rows) if len(row) > filled[1] and row[filled[0]] and row[filled[1]])
    return next(complete, 0), id_column, class_column, None


def _csv_labels(path: Path, text: str, finder: Finder, views: ViewColumn | None) -> Iterator[Label]:
    rows = read_rows(path, text)
    start, id_column, class_column, view_column = _columns(rows, finder, path, views.heading if views else None)
    width = max(len(rows[start - 1][1]) if start else 0, id_column + 1, class_column + 1)
    spellings: dict[str, str] = {}
    for line, cells in rows[start:]:
        name, label, view = (
            cells[c] if c is not None and c < len(cells) else "" for c in (id_column, class_column, view_column)
        )
        if (start and cells == rows[start - 1][1]) or (
            cells[0].startswith("#") and finder.find(name, str(path)) is None
        ):
            continue
        if any(cells[width:]):
            raise DistsubError(
                f"{path}: line {line} has more columns than the header; quote names that hold a separator"
            )
        if not label and finder.find(name, str(path)) is not None:
            raise DistsubError(f"{path}: line {line} gives no class for {name!r}")
        if views and view and view.casefold() not in views.numbers:
            raise DistsubError(f"{path}: line {line} gives the {views.heading} {view!r}; it must be {views.expected}")
        if label:
            key = " ".join(label.casefold().split())
            yield Label(
                line, name, spellings.setdefault(key, label), views.numbers.get(view.casefold()) if views else None
            )


def _resolved(path: Path, found: Iterable[Label], finder: Finder, by_stem: bool) -> Labels:
    labels: dict[int, Label] = {}
    absent = set()
    for label in found:
        position = finder.find(label.name, f"{path}: line {label.line}", by_stem and label.name.isdecimal())
        if position is None:
            absent.add(label.name)
        elif (first := labels.setdefault(position, label)).label != label.label:
            raise DistsubError(
                f"{path}: {label.name!r} is in class {first.label!r} on line {first.line} "
                f"and in class {label.label!r} on line {label.line}"
            )
    if not labels:
        raise DistsubError(f"{path}: none of its {len(absent):,} labelled models is in the gallery")
    classes = np.array([label.label for label in labels.values()], object)
    views = {position: label.view for position, label in labels.items() if label.view is not None}
    return Labels(np.array(list(labels)), classes, len(absent), views)


def is_cla(text: str) -> bool:
    return bool(re.match(r"(\s|#.*\n)*PSB\s+\d", text, re.IGNORECASE))


def read_labels(path: Path, ids: Sequence[str], source: str = "", views: ViewColumn | None = None) -> Labels:
    text, finder = read_text(path), Finder(ids, source)
    if not text.strip():
        raise DistsubError(f"{path}: is empty")
    if is_cla(text):
        return _resolved(path, _cla_labels(path, text), finder, by_stem=True)
    if path.suffix.lower() == ".cla":
        raise DistsubError(f"{path}: is not a PSB classification: it does not start with 'PSB 1'")
    return _resolved(path, _csv_labels(path, text, finder, views), finder, by_stem=False)


def matrix_rows(path: Path, ids: Sequence[str]) -> Array:
    """The gallery position of each model that a .cla file lists, or -1 if it is absent."""
    finder = Finder(ids)
    found = (finder.find(each.name, str(path), each.name.isdecimal()) for each in _cla_labels(path, read_text(path)))
    return np.array([-1 if position is None else position for position in found], int)


def folder_labels(ids: Sequence[str], level: int = 1, under: str = "") -> Labels:
    """The class is a model's folder at this level below `under`; from the end, if the level is negative."""
    prefix = f"{under.strip('/')}/" if under else ""
    folders = {at: each.removeprefix(prefix).split("/")[:-1] for at, each in enumerate(ids) if each.startswith(prefix)}
    classes = {at: path[level - (level > 0)] for at, path in folders.items() if len(path) >= abs(level)}
    return Labels(np.array(list(classes), int), np.array(list(classes.values()), object))


def origins(ids: Sequence[str]) -> Array:
    """A number that a model shares only with the variants of the same source model."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(VARIANT.sub("", each), len(numbers)) for each in ids])


def as_cla(ids: Sequence[str], classes: Sequence[str], gallery: Sequence[str]) -> str:
    """A classification of exactly these models in this order, by PSB number where those tell models apart."""
    finder = Finder(gallery)
    numbers = [stem_of(each).casefold().removeprefix("m") for each in ids]
    try:
        numbered = all(number.isdecimal() and finder.find(number, "", by_stem=True) is not None for number in numbers)
    except DistsubError:
        numbered = False
    names = numbers if numbered else [quote(each) for each in ids]
    starts = [at for at in range(len(ids)) if at == 0 or classes[at] != classes[at - 1]]
    blocks = [
        f"\n{quote(classes[start], safe='')} 0 {end - start}\n" + "".join(f"{name}\n" for name in names[start:end])
        for start, end in zip(starts, [*starts[1:], len(ids)], strict=True)
    ]
    return f"PSB 1\n{len(blocks)} {len(ids)}\n" + "".join(blocks)
