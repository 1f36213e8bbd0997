"""The manifest: all that makes one version of an index. docs/reliability.md describes the format."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from distsub.errors import DistsubError
from distsub.settings import Json, fingerprint

FORMAT = 1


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
class StoredMethod:
    fitted: Fitted
    features: Layer
    neighbours: str | None = None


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

    def groups(self) -> Iterator[str]:
        """Every group that this version needs."""
        yield from (self.models, self.failures, *filter(None, [self.description.template]))
        for layer in (self.fields, *(method.features for method in self.methods.values())):
            yield from (layer.places, *layer.segments)
        for method in self.methods.values():
            yield from (method.fitted.basis, *filter(None, [method.neighbours]))

    def to_json(self) -> bytes:
        content = asdict(self)
        return json.dumps({"format": FORMAT, "checksum": fingerprint(content), **content}, indent=1).encode()

    @classmethod
    def from_json(cls, text: bytes, index: str) -> "Manifest":
        """Raises ValueError if the text is not what was written."""
        content = json.loads(text)
        check_format(content.pop("format", FORMAT), index)
        if content.pop("checksum", None) != fingerprint(content):
            raise ValueError
        methods = {
            name: StoredMethod(Fitted(**stored["fitted"]), Layer(**stored["features"]), stored["neighbours"])
            for name, stored in content["methods"].items()
        }
        content |= {
            "recipe": Recipe(**content["recipe"]),
            "description": Description(**content["description"]),
            "fields": Layer(**content["fields"]),
            "methods": methods,
        }
        return cls(**content)


def check_format(found: int, index: str) -> None:
    if found > FORMAT:
        raise DistsubError(
            f"{index} has index format {found}, newer than this distsub reads ({FORMAT}); upgrade distsub"
        )
