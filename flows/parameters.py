"""A verb's arguments as the parameters of its flow."""

import os
from collections.abc import Mapping
from typing import Any

from distsub.api.verb import Verb
from distsub.locations import anchored
from distsub.options import Option
from distsub.settings import Json

from .verbs import paths_of


def _portable(option: Option, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _portable(option, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(option, each) for each in value]
    if option.is_path(value):
        return anchored(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def portable(verb: Verb, arguments: Json) -> Json:
    """As JSON. A deployment's run starts in another folder, so paths are made absolute."""
    declared = verb.parameters | verb.options
    return {name: _portable(declared[name], value) for name, value in arguments.items()}


def flow_parameters(verb: Verb, arguments: Json, compute: Json | None) -> Json:
    options = portable(verb, arguments)
    paths = {name: options.pop(name) for name in paths_of(verb) if name in options}
    return paths | {"options": options, "compute": dict(compute or {})}
