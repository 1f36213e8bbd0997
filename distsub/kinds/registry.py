"""The table of methods. A method names a representation, a subspace and a matcher."""

from collections.abc import Mapping
from importlib import import_module

from distsub.errors import DistsubError
from distsub.kinds.method import Method


def table(kind: str) -> Mapping[str, Method]:
    methods: Mapping[str, Method] = import_module(f"distsub.{kind}s.methods").METHODS
    return methods


def method_named(kind: str, name: str, settings: Mapping[str, object]) -> Method:
    """A method with its settings: `key` for all methods, `method.key` for one, and last those in the name itself.

    >>> method_named("shape", "ica:dimension=40", {"ica.metric": "l2", "dimension": 70}).values["dimension"]
    40
    """
    base, _, suffix = name.partition(":")
    if base not in table(kind):
        raise DistsubError(f"unknown method {base!r} for {kind}s; choose from {', '.join(table(kind))}")
    method = table(kind)[base]
    own = dict(pair.partition("=")[::2] for pair in suffix.split(",") if pair)
    if unknown := sorted(own.keys() - method.values.keys()):
        raise DistsubError(f"method {base} has no setting {unknown[0]!r}; it has {', '.join(method.values)}")
    scoped = {key.removeprefix(f"{base}."): value for key, value in settings.items() if key.startswith(f"{base}.")}
    return method.configured({**settings, **scoped, **own})
