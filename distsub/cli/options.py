"""A function's options as click's parameters."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import click

from distsub.options import Option


def spelling(option: Option) -> str:
    """As it is typed, or as usage lines name it."""
    if option.positional:
        return option.name.upper()
    return option.flag.name or f"--{option.name.replace('_', '-')}"


def in_command_terms(text: str, options: Iterable[Option]) -> str:
    """A docstring's text, with each `parameter` spelled as on the command line."""
    spellings = {option.name: spelling(option) for option in options}
    return re.sub(r"`(\w+)`", lambda name: spellings.get(name[1], name[1]), text)


def _pairs(
    parse: Callable[[str], object], _context: object, _parameter: object, words: Iterable[str]
) -> dict[str, Any]:
    pairs = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise click.BadParameter(f"{word!r} is not KEY=VALUE")
        pairs[key.strip()] = parse(value)
    return pairs


def _metavar(option: Option) -> str:
    if option.flag.metavar:
        return option.flag.metavar
    if option.container is Mapping:
        return "KEY=VALUE"
    return "N" if option.value_type is int else option.name.upper()


def _help(option: Option, others: Iterable[Option]) -> str:
    text = in_command_terms(option.help, others)
    if option.container:
        return f"{text} Repeatable."
    if option.required or option.default is None or option.default is False:
        return text
    return f"{text}  [default: {option.default}]"


def _parameter(option: Option, others: Iterable[Option]) -> click.Parameter:
    if option.positional:
        count = -1 if option.container else 1
        return click.Argument([option.name], type=option.value_type, required=option.required, nargs=count)
    make = partial(click.Option, [spelling(option), option.name], help=_help(option, others))
    if option.value_type is bool:
        if option.default is None:  # remembered, unless it is switched on or off
            switch = f"{spelling(option)}/--no-{spelling(option).removeprefix('--')}"
            return click.Option([switch, option.name], default=None, help=_help(option, others))
        return make(is_flag=True)
    make = partial(make, required=option.required, multiple=bool(option.container), metavar=_metavar(option))
    if option.container is Mapping:
        return make(callback=partial(_pairs, option.flag.parse))
    return make(type=option.value_type)


def parameters(options: Collection[Option]) -> list[click.Parameter]:
    return [_parameter(option, options) for option in options if not option.flag.python_only]


def given(values: Mapping[str, Any], options: Iterable[Option]) -> dict[str, Any]:
    """Those of these options that the user gave. The rest are left to the function's own defaults."""
    chosen = {}
    for option in options:
        value = values.get(option.name)
        is_unset = value is None or value in ((), {}) or (value is False and option.default is not None)
        if not is_unset:
            chosen[option.name] = value
    return chosen
