"""Settings as frozen dataclasses, whose fields say what they accept."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from distsub.errors import DistsubError

Value = TypeVar("Value")
Json = dict[str, Any]
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def one_of(default: Value, *others: Value) -> Value:
    return dataclasses.field(default=default, metadata={"choices": (default, *others)})


def between(default: Value, low: float, high: float) -> Value:
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def _parse(field: "dataclasses.Field[Any]", given: object) -> object:
    kind: Any = type(field.default)
    text = str(given).strip().lower()
    choices, bounds = field.metadata.get("choices"), field.metadata.get("range")
    try:
        value = _TRUTH[text] if kind is bool else kind(text)
        if (not choices or value in choices) and (not bounds or bounds[0] <= value <= bounds[1]):
            return value
    except (KeyError, ValueError):
        pass
    number = f"a {'whole ' * (kind is int)}number from {bounds[0]} to {bounds[1]}" if bounds else "true or false"
    wanted = f"one of {', '.join(map(str, choices))}" if choices else number
    raise DistsubError(f"setting {field.name} must be {wanted}, not {given!r}")


@dataclasses.dataclass(frozen=True)
class Settings:
    @property
    def values(self) -> Json:
        """What a user may set: the fields made with `one_of` or `between`."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.metadata}

    def configured(self, given: Mapping[str, object]) -> Self:
        """A copy with those of the given values that it has a setting for."""
        settable = (field for field in dataclasses.fields(self) if field.metadata and field.name in given)
        changes: Json = {field.name: _parse(field, given[field.name]) for field in settable}
        return dataclasses.replace(self, **changes)


def fingerprint(*parts: object) -> str:
    """A short name for JSON values that changes whenever they do."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]
