"""Kinds and methods by name. A name only ever selects among what is installed; it is never imported."""

import re
from collections.abc import Mapping
from pkgutil import resolve_name

from distsub.errors import DistsubError
from distsub.kinds.base import Kind
from distsub.kinds.method import Method

#: Each is loaded on first use, since its kernels and libraries take a while.
KINDS = {"shape": "distsub.shapes.kind:Shapes", "face": "distsub.faces.kind:Faces", "hand": "distsub.hands.kind:Hands"}
DEFAULT_KIND = "shape"
#: The form of a method whose field is vectors that the user gave.
GIVEN = "given"


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise DistsubError(f"unknown kind {name!r}; choose from {', '.join(KINDS)}")
    kind: Kind = resolve_name(KINDS[name])()
    return kind


def _unconfigured(kind: Kind, name: str, form: str | None) -> Method:
    if form == GIVEN:
        from distsub.kinds.vectors import PeopleVectors, Vectors

        return PeopleVectors() if kind.identifies_people else Vectors()
    if form is not None:
        return kind.plug_in(name, form)
    if name in kind.methods:
        return kind.methods[name]
    plug_ins = kind.plug_in_names()
    if name not in plug_ins:
        raise DistsubError(
            f"unknown method {name!r} for {kind.name}s; choose from {', '.join([*kind.methods, *plug_ins])}"
        )
    return kind.plug_in(name)


def method_named(kind: Kind, name: str, settings: Mapping[str, object], form: str | None = None) -> Method:
    """A method with its settings: `key` for all methods, `method.key` for one, and last those in the name itself.

    `form` is what an index recorded for a method with its own field.

    >>> method = method_named(kind_named("shape"), "ica:dimension=40", {"ica.metric": "l2", "dimension": 70})
    >>> method.values["dimension"], method.values["metric"]
    (40, 'l2')
    """
    base, _, suffix = name.partition(":")
    method = _unconfigured(kind, base, form)
    in_name = {}
    for pair in filter(None, suffix.split(",")):
        key, _, value = pair.partition("=")
        if key not in method.values:
            raise DistsubError(f"method {base} has no setting {key!r}; it has {', '.join(method.values) or 'none'}")
        in_name[key] = value
    prefix = f"{base}."
    scoped = {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}
    return method.configured({**settings, **scoped, **in_name})


def variable_prefix(method: str) -> str:
    """How the names of the method's variables and dimensions start in a dataset."""
    return re.sub(r"\W", "_", method)


def with_settings(method: str, **settings: object) -> str:
    """The name of a method that has settings of its own.

    >>> with_settings("ica", dimension=40, poses="cbarr")
    'ica:dimension=40,poses=cbarr'
    """
    if not settings:
        return method
    separator = "," if ":" in method else ":"
    return method + separator + ",".join(f"{key}={value}" for key, value in settings.items())
