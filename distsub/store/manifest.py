"""The manifest: all that makes one version of an index. docs/reliability.md describes the format."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from distsub.errors import DistsubError
from distsub.settings import Json, fingerprint

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")
#: A version has the oldest format that can hold it: see `Manifest.format`.
FORMAT = 1
NEWEST_FORMAT = 3


@dataclass(frozen=True)
class Recipe:
    """What the operator asked for, which an update remembers."""

    source: str
    kind: str
    methods: list[str]
    settings: dict[str, str] = field(default_factory=dict)
    include: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    fit_on: str | None = None
    basis: str | None = None
    landmarks: str | None = None
    class_level: int = 1
    top_k: int = 0
    recall: float | None = None


@dataclass(frozen=True)
class TablePart:
    """A stretch of the catalogue."""

    group: str
    rows: int
    first: str  #: its first id, which need not be given for the first part


@dataclass(frozen=True)
class Layer:
    """One row for each model, in immutable segments."""

    identity: str  #: of all that made the rows; rows of different identities are never compared
    segments: dict[str, int]  #: group -> its rows, dead ones included
    places: str  #: the group that says where each model's row is

    def groups(self) -> list[str]:
        return [self.places, *self.segments]


@dataclass(frozen=True)
class Description:
    """How files become fields."""

    revision: int
    settings: Json
    template: str | None = None
    template_files: int = 0


@dataclass(frozen=True)
class Fitted:
    """How fields become one method's features."""

    revision: int
    settings: Json
    basis: str
    training: str  #: a fingerprint of where the basis came from
    trained_on: int
    classes: int


@dataclass(frozen=True)
class OwnField:
    """What a plug-in or a user gave a method, in place of the kind's fields."""

    form: str
    layer: Layer
    missing: str  #: the table of the models without a row; all the method's layers and lists skip them


@dataclass(frozen=True)
class StoredCells:
    """Cells of like models, through which a method is searched at a stated recall."""

    centres: str
    fitted_on: int  #: the distinct models that there were then
    homes: str  #: the table of each model's cell
    features: Layer  #: a copy of the method's, in which a cell's members lie together
    reaches: str  #: how far a sample of queries has to search for each of its true neighbours
    #: The recall that was measured for the method's neighbour lists. None if there are none, or if they are exact.
    recall: Json | None

    def groups(self) -> Iterator[str]:
        yield from (self.centres, self.homes, self.reaches)
        yield from self.features.groups()


@dataclass(frozen=True)
class StoredMethod:
    fitted: Fitted
    features: Layer
    neighbours: str | None = None
    own: OwnField | None = None
    cells: StoredCells | None = None

    @property
    def has_exact_lists(self) -> bool:
        return bool(self.neighbours) and not (self.cells and self.cells.recall)

    @property
    def form(self) -> str | None:
        return self.own.form if self.own else None

    def groups(self) -> Iterator[str]:
        yield self.fitted.basis
        yield from self.features.groups()
        if self.neighbours:
            yield self.neighbours
        if self.own:
            yield self.own.missing
            yield from self.own.layer.groups()
        if self.cells:
            yield from self.cells.groups()


@dataclass(frozen=True)
class StoredParts:
    """The distinct parts of the models. Its layers have a row for each, model by model."""

    counts: str  #: the table of how many each model has
    problems: str  #: the table of the models whose parts are not all there
    fields: Layer
    features: dict[str, Layer]  #: for the methods that read the kind's fields

    @property
    def layers(self) -> list[Layer]:
        return [self.fields, *self.features.values()]

    def groups(self) -> Iterator[str]:
        yield self.counts
        yield self.problems
        for layer in self.layers:
            yield from layer.groups()


@dataclass(frozen=True)
class Manifest:
    version: int
    created: str
    written_by: str
    recipe: Recipe
    models: list[TablePart]
    failures: str
    description: Description
    fields: Layer
    methods: dict[str, StoredMethod]
    summary: Json  #: the counts of the run that wrote it
    parts: StoredParts | None = None
    #: Keys that a later release wrote. Under a format that we know, a reader may pass them over. Never stored.
    unknown_keys: tuple[str, ...] = ()

    def inputs_of(self, method: str) -> Layer:
        """The layer that a method's features were projected from."""
        own = self.methods[method].own
        return own.layer if own else self.fields

    def groups(self) -> Iterator[str]:
        """Every group that this version needs."""
        yield from (part.group for part in self.models)
        yield self.failures
        if self.description.template:
            yield self.description.template
        yield from self.fields.groups()
        for method in self.methods.values():
            yield from method.groups()
        if self.parts:
            yield from self.parts.groups()

    @cached_property
    def row_counts(self) -> dict[str, int]:
        """For the groups whose number of rows it records."""
        models = self.summary["models"]
        counts = {part.group: part.rows for part in self.models}
        counts |= {self.fields.places: models, **self.fields.segments}
        for method in self.methods.values():
            counts |= method.features.segments
            if method.cells:
                counts |= method.cells.features.segments
            if method.own:  # it may not cover all models
                counts |= method.own.layer.segments
                continue
            counts[method.features.places] = models
            if method.neighbours:
                counts[method.neighbours] = models
        if self.parts:
            counts[self.parts.counts] = models
            for layer in self.parts.layers:
                counts |= {layer.places: self.summary["parts"], **layer.segments}
        return counts

    def check_understood(self, index: str) -> None:
        """A version that is built on this one would lose whatever its unknown keys say."""
        if self.unknown_keys:
            raise DistsubError(
                f"version {self.version} of {index} is from a newer distsub ({self.written_by}), so this one can only "
                f"read it: it does not know {', '.join(self.unknown_keys)}; upgrade distsub"
            )

    @property
    def format(self) -> int:
        """A release that knows only an older one would misread the version, or prune its groups as orphans."""
        if len(self.models) > 1 or self.recipe.recall:
            return 3
        if self.parts or any(method.own for method in self.methods.values()):
            return 2
        return 1

    def to_json(self) -> bytes:
        content = asdict(self)
        del content["unknown_keys"]
        if len(self.models) == 1:
            content["models"] = self.models[0].group
        _drop_unset(content, "parts")
        _drop_unset(content["recipe"], "recall")
        for method in content["methods"].values():
            _drop_unset(method, "own", "cells")
        return json.dumps({"format": self.format, "checksum": fingerprint(content), **content}, indent=1).encode()

    @classmethod
    def from_json(cls, text: bytes, index: str) -> "Manifest":
        """Raises ValueError if the text is not what was written."""
        content = json.loads(text)
        if not isinstance(content, dict) or not isinstance(content.get("format"), int):
            raise ValueError
        check_format(content.pop("format"), index)
        if content.pop("checksum", None) != fingerprint(content):
            raise ValueError
        return _Parser().manifest(content)


def _drop_unset(record: Json, *keys: str) -> None:
    """Keys that format 1 lacks."""
    for key in keys:
        if record[key] is None:
            del record[key]


class _Parser:
    """Makes records of stored JSON, and notes the keys that they have no field for."""

    def __init__(self) -> None:
        self._unknown_keys: set[str] = set()

    def _record(self, record_type: type[Record], stored: Json, **parsed: object) -> Record:
        known = {each.name for each in fields(record_type)}
        self._unknown_keys |= stored.keys() - known
        values = {key: value for key, value in (stored | parsed).items() if key in known}
        return record_type(**values)

    def _method(self, stored: Json) -> StoredMethod:
        own = None
        if "own" in stored:
            own = self._record(OwnField, stored["own"], layer=self._record(Layer, stored["own"]["layer"]))
        cells = None
        if "cells" in stored:
            cells = self._record(
                StoredCells, stored["cells"], features=self._record(Layer, stored["cells"]["features"])
            )
        fitted = self._record(Fitted, stored["fitted"])
        features = self._record(Layer, stored["features"])
        return self._record(StoredMethod, stored, fitted=fitted, features=features, own=own, cells=cells)

    def _parts(self, stored: Json) -> StoredParts:
        features = {name: self._record(Layer, layer) for name, layer in stored["features"].items()}
        return self._record(StoredParts, stored, fields=self._record(Layer, stored["fields"]), features=features)

    def _models(self, stored: Json) -> list[TablePart]:
        if isinstance(stored["models"], str):
            return [TablePart(stored["models"], stored["summary"]["models"], first="")]
        return [self._record(TablePart, part) for part in stored["models"]]

    def manifest(self, stored: Json) -> Manifest:
        manifest = self._record(
            Manifest,
            stored,
            recipe=self._record(Recipe, stored["recipe"]),
            models=self._models(stored),
            description=self._record(Description, stored["description"]),
            fields=self._record(Layer, stored["fields"]),
            methods={name: self._method(method) for name, method in stored["methods"].items()},
            parts=self._parts(stored["parts"]) if "parts" in stored else None,
        )
        return replace(manifest, unknown_keys=tuple(sorted(self._unknown_keys)))


def check_format(found: int, index: str) -> None:
    if found > NEWEST_FORMAT:
        raise DistsubError(
            f"{index} has index format {found}, newer than this distsub reads ({NEWEST_FORMAT}); upgrade distsub"
        )
