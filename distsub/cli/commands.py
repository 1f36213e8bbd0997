"""A command for each verb, and one under `submit` for each flow. Nothing here knows any particular verb."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import click

from distsub.api.runs import submit
from distsub.api.verb import VERBS, Verb
from distsub.cli.options import given, in_command_terms, parameters
from distsub.cli.output import put, say, show, show_json
from distsub.options import Option, options_of, summary_of
from distsub.runtime.cluster import Cluster

_CLUSTER = [replace(option, positional=False) for option in options_of(Cluster).values()]
_SUBMITTING = [option for option in options_of(submit).values() if option.name in ("deployment", "follow")]
_JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON.")


def _run(verb: Verb, as_json: bool, **values: Any) -> None:
    arguments = given(values, verb.options.values())
    compute = given(values, _CLUSTER)
    if "cluster" in verb.parameters:
        arguments["cluster"] = Cluster(**compute)
    if "compute" in verb.parameters:
        arguments["compute"] = compute
    show(verb, verb.function(**arguments), as_json)


def _command(verb: Verb, run: Callable[..., None], further: Sequence[Option] = ()) -> click.Command:
    own = verb.options.values()
    params = parameters(own)
    if verb.parameters.keys() & {"cluster", "compute"}:
        params += parameters(_CLUSTER)
    params += [_JSON, *parameters(further)]
    summary = in_command_terms(summary_of(verb.function), own)
    return click.Command(verb.name, callback=partial(run, verb), params=params, help=summary)


def command(verb: Verb) -> click.Command:
    return _command(verb, _run)


def _submit(verb: Verb, as_json: bool, **values: Any) -> None:
    arguments = given(values, [*verb.options.values(), *_SUBMITTING])
    run = submit(verb.name, compute=given(values, _CLUSTER), log=say, **arguments)
    say(f"flow run {run['id']}: {run['state']}")
    if run["result"] is not None:
        show(verb, run["result"], as_json)
    elif as_json:
        show_json(run)
    else:
        put(run["id"])


class OnDemand(click.Group):
    """Makes a command only when it is chosen: making them all would delay every query."""

    def __init__(self, name: str, makers: Mapping[str, Callable[[], click.Command]], **settings: Any) -> None:
        super().__init__(name, **settings)
        self._makers = makers

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._makers)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self._makers:
            return self._makers[cmd_name]()
        self.commands = {name: make() for name, make in self._makers.items()}  # from which click suggests one
        return None


def _submit_group() -> click.Group:
    flows = {name: partial(_command, verb, _submit, _SUBMITTING) for name, verb in VERBS.items() if verb.has_flow}
    return OnDemand("submit", flows, help=summary_of(submit))


def makers() -> dict[str, Callable[[], click.Command]]:
    """Of all the commands, by name."""
    return {name: partial(command, verb) for name, verb in VERBS.items()} | {"submit": _submit_group}
