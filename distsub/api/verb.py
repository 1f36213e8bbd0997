"""The register of verbs, and the options that several of them share."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ParamSpec, TypeAlias, TypeVar

from distsub.labels.sides import exists
from distsub.locations import Location
from distsub.options import Flag, Option, options_of
from distsub.results import Presentation

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
#: The parameters by which a heavy verb is told where to run. A command and a flow have `Cluster`'s options instead.
COMPUTE = ("workers", "scheduler", "cluster", "progress", "compute")
_SAME_AS = re.compile(r"As for `(\w+)`\.")

#: A label file, or a folder of the source, which need not exist here.
LabelSource: TypeAlias = Annotated[Location | None, Flag("LABELS", is_path=exists)]
Version: TypeAlias = Annotated[int | None, Flag("VERSION")]
MethodName: TypeAlias = Annotated[str | None, Flag("M")]
MethodNames: TypeAlias = Annotated[Sequence[str], Flag("M", "--method")]
Report: TypeAlias = Annotated[Location | None, Flag("FILE.html")]
Csv: TypeAlias = Annotated[Location | None, Flag("FILE.csv")]


@dataclass(frozen=True)
class Verb:
    function: Callable[..., Any]
    present: Callable[[Any], Presentation]
    has_flow: bool

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def parameters(self) -> dict[str, Option]:
        return options_of(self.function)

    @cached_property
    def options(self) -> dict[str, Option]:
        """All but COMPUTE. One that is described "As for" another verb has that verb's help and flag."""
        options = {}
        for name, option in self.parameters.items():
            if same_as := _SAME_AS.fullmatch(option.help):
                original = VERBS[same_as[1]].options[name]
                option = replace(option, help=original.help, flag=original.flag)
            if name not in COMPUTE:
                options[name] = option
        return options


VERBS: dict[str, Verb] = {}


def verb(
    present: Callable[[Result], Presentation], *, flow: bool = False
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make a function a command too, whose result `present` puts into words; and perhaps a Prefect flow."""

    def register(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        VERBS[function.__name__] = Verb(function, present, flow)
        return function

    return register
