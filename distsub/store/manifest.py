"""The manifest: all that makes one version of an index. docs/reliability.md describes the format."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from distsub.errors import DistsubError
from distsub.settings import Json, fingerprint

FORMAT = 1
#: Only for versions with an OwnField, whose groups an older release's `prune` would take for orphans.
NEWEST_FORMAT = 2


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
class StoredMethod:
    fitted: Fitted
    features: Layer
    neighbours: str | None = None
    own: OwnField | None = None

    @property
    def form(self) -> str | None:
        return self.own.form if self.own else None

    @classmethod
    def from_dict(cls, stored: Json) -> "StoredMethod":
        own = None
        if "own" in stored:
            own = OwnField(stored["own"]["form"], Layer(**stored["own"]["layer"]), stored["own"]["missing"])
        return cls(Fitted(**stored["fitted"]), Layer(**stored["features"]), stored["neighbours"], own)

    def groups(self) -> Iterator[str]:
        yield self.fitted.basis
        yield from self.features.groups()
        if self.neighbours:
            yield self.neighbours
        if self.own:
            yield self.own.missing
            yield from self.own.layer.groups()


@dataclass(frozen=True)
class Manifest:
    version: int
    created: str
    written_by: str
    recipe: Recipe
    models: str
    failures: str
    description: Description
    fields: Layer
    methods: dict[str, StoredMethod]
    summary: Json  #: the counts of the run that wrote it

    def inputs_of(self, method: str) -> Layer:
        """The layer that a method's features were projected from."""
        own = self.methods[method].own
        return own.layer if own else self.fields

    def groups(self) -> Iterator[str]:
        """Every group that this version needs."""
        yield self.models
        yield self.failures
        if self.description.template:
            yield self.description.template
        yield from self.fields.groups()
        for method in self.methods.values():
            yield from method.groups()

    def to_json(self) -> bytes:
        content = asdict(self)
        for method in content["methods"].values():
            if method["own"] is None:
                del method["own"]
        has_own_fields = any(method.own for method in self.methods.values())
        format_number = NEWEST_FORMAT if has_own_fields else FORMAT
        return json.dumps({"format": format_number, "checksum": fingerprint(content), **content}, indent=1).encode()

    @classmethod
    def from_json(cls, text: bytes, index: str) -> "Manifest":
        """Raises ValueError if the text is not what was written."""
        content = json.loads(text)
        check_format(content.pop("format", FORMAT), index)
        if content.pop("checksum", None) != fingerprint(content):
            raise ValueError
        content |= {
            "recipe": Recipe(**content["recipe"]),
            "description": Description(**content["description"]),
            "fields": Layer(**content["fields"]),
            "methods": {name: StoredMethod.from_dict(stored) for name, stored in content["methods"].items()},
        }
        return cls(**content)


def check_format(found: int, index: str) -> None:
    if found > NEWEST_FORMAT:
        raise DistsubError(
            f"{index} has index format {found}, newer than this distsub reads ({NEWEST_FORMAT}); upgrade distsub"
        )
