"""Settings as frozen dataclasses, whose fields say what they accept."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self, TypeVar

from distsub.errors import DistsubError

Value = TypeVar("Value")
Json = dict[str, Any]
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def one_of(default: Value, *others: Value) -> Value:
    """A setting with these choices, of which the first is the default."""
    return dataclasses.field(default=default, metadata={"choices": (default, *others)})


def between(default: Value, low: float, high: float) -> Value:
    """A number of the default's type, from `low` to `high`."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def _parse(field: dataclasses.Field[Any], given: object) -> object:
    """The value that was meant, whether it came as itself or as text."""
    value_type: Any = type(field.default)
    text = str(given).strip().lower()
    with suppress(KeyError, ValueError):
        value = _TRUTH[text] if value_type is bool else value_type(text)
        if _accepts(field, value):
            return value
    raise DistsubError(f"setting {field.name} must be {_accepted_in_words(field)}, not {given!r}")


def _accepts(field: dataclasses.Field[Any], value: Any) -> bool:
    if "choices" in field.metadata:
        return value in field.metadata["choices"]
    low, high = field.metadata["range"]
    return bool(low <= value <= high)


def _accepted_in_words(field: dataclasses.Field[Any]) -> str:
    if "choices" in field.metadata:
        return f"one of {', '.join(map(str, field.metadata['choices']))}"
    low, high = field.metadata["range"]
    number = "a whole number" if isinstance(field.default, int) else "a number"
    return f"{number} from {low} to {high}"


@dataclasses.dataclass(frozen=True)
class Settings:
    """The base of whatever a user can configure. Its settings are the fields made with `one_of` or `between`."""

    @property
    def values(self) -> Json:
        return {field.name: getattr(self, field.name) for field in self._settable()}

    def configured(self, given: Mapping[str, object]) -> Self:
        """A copy with those of the given values that it has a setting for."""
        fields = [field for field in self._settable() if field.name in given]
        changes: Json = {field.name: _parse(field, given[field.name]) for field in fields}
        return dataclasses.replace(self, **changes)

    def _settable(self) -> list[dataclasses.Field[Any]]:
        return [field for field in dataclasses.fields(self) if field.metadata]


def fingerprint(*parts: object) -> str:
    """A short name for JSON values that changes whenever they do."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]
