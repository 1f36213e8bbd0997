"""A function's options, read from its signature and docstring. The command line and the flows are built from these."""

import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises|Example):\n", re.MULTILINE)
_ENTRY = re.compile(r"^    (\w+(?:,\s+\w+)*): ", re.MULTILINE)


@dataclass(frozen=True)
class Flag:
    """Marks a parameter, through `Annotated`, with what its name and type do not say."""

    metavar: str | None = None
    name: str | None = None  #: if it is not the parameter's own name with dashes
    repeats: bool = False  #: for an argument that takes any number of words
    python_only: bool = False
    #: For a value that may be a name or a path: tells which. A flow's paths must be made absolute.
    is_path: Callable[[str], bool] | None = None
    #: For KEY=VALUE pairs: turns the text of a value into the value.
    parse: Callable[[str], object] = str


PYTHON_ONLY = Flag(python_only=True)


@dataclass(frozen=True)
class Option:
    """One parameter of a function."""

    name: str
    annotation: Any
    default: Any
    positional: bool
    help: str
    flag: Flag

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def container(self) -> type | None:
        """Mapping or Sequence, if the option holds several values."""
        origins = {get_origin(each) for each in _alternatives(self.annotation)}
        if Mapping in origins:
            return Mapping
        if Sequence in origins or self.flag.repeats:
            return Sequence
        return None

    @property
    def value_type(self) -> type:
        """Of a single value: bool, int or float, and otherwise str."""
        types = _value_types(self.annotation)
        if len(types) == 1 and types[0] in (bool, int, float):
            only: type = types[0]
            return only
        return str

    def is_path(self, value: object) -> bool:
        if not isinstance(value, str | os.PathLike) or not os.fspath(value):
            return False
        if self.flag.is_path:
            return self.flag.is_path(os.fspath(value))
        return os.PathLike[str] in _value_types(self.annotation)


def _alternatives(annotation: Any) -> list[Any]:
    if get_origin(annotation) in (Union, UnionType):
        return [each for each in get_args(annotation) if each is not NoneType]
    return [annotation]


def _value_types(annotation: Any) -> list[Any]:
    types = []
    for each in _alternatives(annotation):
        if get_origin(each) in (Mapping, Sequence):
            types += _value_types(get_args(each)[-1])
        else:
            types.append(each)
    return types


def docstring_sections(documented: object) -> dict[str, str]:
    """The parts of a Google-style docstring by heading. What comes before the first is under ""."""
    introduction, *rest = _SECTION.split(inspect.getdoc(documented) or "")
    return {"": introduction.strip(), **dict(zip(rest[::2], rest[1::2], strict=True))}


def summary_of(documented: object) -> str:
    """The first paragraph of its docstring, on one line."""
    introduction = docstring_sections(documented)[""]
    return " ".join(introduction.partition("\n\n")[0].split())


def described_names(section: str) -> list[tuple[list[str], str]]:
    """The entries of an Args section: one or more names, and what is said of them."""
    _, *parts = _ENTRY.split(section)
    entries = zip(parts[::2], parts[1::2], strict=True)
    return [(re.findall(r"\w+", names), " ".join(text.split())) for names, text in entries]


def options_of(function: Callable[..., object]) -> dict[str, Option]:
    entries = described_names(docstring_sections(function).get("Args", ""))
    helps = {name: text for names, text in entries for name in names}
    options = {}
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        annotation = parameter.annotation
        flag = Flag()
        if get_origin(annotation) is Annotated:
            annotation, flag = get_args(annotation)
        positional = parameter.kind is not parameter.KEYWORD_ONLY
        options[name] = Option(name, annotation, parameter.default, positional, helps.get(name, ""), flag)
    return options
