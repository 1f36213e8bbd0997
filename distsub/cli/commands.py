"""A command for each verb, and one under `submit` for each flow. Nothing here knows any particular verb."""

from collections.abc import Callable, Sequence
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
_SUBMITTING = [options_of(submit)[name] for name in ("deployment", "follow")]
_JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON.")


def _run(verb: Verb, as_json: bool, **values: Any) -> None:
    arguments = given(values, verb.options.values())
    compute = given(values, _CLUSTER)
    if "cluster" in verb.parameters:
        arguments["cluster"] = Cluster(**compute)
    if "compute" in verb.parameters:
        arguments["compute"] = compute
    show(verb, verb.function(**arguments), as_json)


class _VerbCommand(click.Command):
    """Makes its parameters when it is chosen: making those of all commands would delay every query."""

    def __init__(self, verb: Verb, run: Callable[..., None], further: Sequence[Option]) -> None:
        summary = in_command_terms(summary_of(verb.function), verb.options.values())
        super().__init__(verb.name, callback=partial(run, verb), help=summary)
        self._verb = verb
        self._further = further

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        if not self.params:
            self.params = parameters(self._verb.options.values())
            if self._verb.parameters.keys() & {"cluster", "compute"}:
                self.params += parameters(_CLUSTER)
            self.params += [_JSON, *parameters(self._further)]
        return super().get_params(ctx)


def command(verb: Verb) -> click.Command:
    return _VerbCommand(verb, _run, ())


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


def submit_group() -> click.Group:
    commands = [_VerbCommand(verb, _submit, _SUBMITTING) for verb in VERBS.values() if verb.has_flow]
    return click.Group("submit", commands, help=summary_of(submit))
