"""The Princeton Shape Benchmark's classification format, .cla.

After `PSB 1` and the numbers of classes and of models, each class gives its name, its parent and a count, and then
its models. White space alone separates the words, so we write other ids and names with URL escapes.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from distsub.arrays import Array
from distsub.errors import DistsubError
from distsub.formats.names import stem_of
from distsub.labels.csv import read_text
from distsub.labels.finder import Finder
from distsub.labels.label import Label, composed

#: The class of the models that fit no other. PSB's own tools rank them, but never query them.
MISCELLANEOUS = "-1"


def is_cla(text: str) -> bool:
    return bool(re.match(r"(\s|#.*\n)*PSB\s+\d", text, re.IGNORECASE))


class _Words:
    """A file's words outside comments, one at a time."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.line = 1  #: of the last word taken
        self.remaining = self._split(text)

    def _split(self, text: str) -> Iterator[str]:
        for line, content in enumerate(text.split("\n"), 1):
            for word in content.partition("#")[0].split():
                self.line = line
                yield word

    def take(self, count: int) -> Iterator[str]:
        taken = 0
        for word in islice(self.remaining, count):
            taken += 1
            yield word
        if taken < count:
            raise DistsubError(f"{self.path}: is cut short after line {self.line}")

    def as_count(self, word: str, expected: str) -> int:
        if not word.isdecimal() or len(word) > 18:
            raise DistsubError(f"{self.path}: line {self.line} should give {expected}")
        return int(word)


def cla_labels(path: Path, text: str) -> Iterator[Label]:
    words = _Words(path, text)
    _psb, _version, *totals = words.take(4)
    class_count, model_count = (words.as_count(total, "the numbers of classes and of models") for total in totals)
    listed = 0
    for _ in range(class_count):
        escaped_name, _parent, count = words.take(3)
        class_name = composed(unquote(escaped_name))
        for model in words.take(words.as_count(count, "a class, its parent and a count")):
            yield Label(words.line, unquote(model), class_name)
            listed += 1
    if any(words.remaining) or listed != model_count:
        raise DistsubError(
            f"{path}: its counts ({class_count} classes, {model_count} models) do not match what it lists"
        )


def matrix_rows(path: Path, ids: Sequence[str]) -> Array:
    """The gallery position of each model that a .cla file lists, or -1 if it is absent."""
    finder = Finder(ids)
    labels = cla_labels(path, read_text(path))
    found = (finder.find(label.model, str(path), by_stem=label.model.isdecimal()) for label in labels)
    return np.array([-1 if position is None else position for position in found], int)


def as_cla(ids: Sequence[str], classes: Sequence[str], gallery: Sequence[str]) -> str:
    """A classification of exactly these models in this order, by PSB number where those tell models apart."""
    names = _model_numbers(ids, gallery) or [quote(each) for each in ids]
    blocks = []
    for class_name, run in groupby(zip(classes, names, strict=True), key=itemgetter(0)):
        lines = [f"{name}\n" for _, name in run]
        blocks.append(f"\n{quote(class_name, safe='')} 0 {len(lines)}\n" + "".join(lines))
    return f"PSB 1\n{len(blocks)} {len(ids)}\n" + "".join(blocks)


def _model_numbers(ids: Sequence[str], gallery: Sequence[str]) -> list[str] | None:
    """The models' PSB numbers, if each has one that no other model of the gallery shares."""
    finder = Finder(gallery)
    numbers = [stem_of(each).casefold().removeprefix("m") for each in ids]
    try:
        if all(number.isdecimal() and finder.find(number, "", by_stem=True) is not None for number in numbers):
            return numbers
    except DistsubError:  # a number is ambiguous
        pass
    return None
