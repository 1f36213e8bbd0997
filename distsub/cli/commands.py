"""A command for each verb, and one under `submit` for each flow. Nothing here knows any particular verb."""

from dataclasses import replace
from functools import partial
from typing import Any

import click

from distsub.api.runs import submit
from distsub.api.verb import VERBS, Verb
from distsub.cli.options import given, in_command_terms, parameters
from distsub.cli.output import put, say, show, show_json
from distsub.options import options_of, summary_of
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


def command(verb: Verb) -> click.Command:
    options = verb.options.values()
    own = parameters(options)
    if verb.parameters.keys() & {"cluster", "compute"}:
        own += parameters(_CLUSTER)
    summary = in_command_terms(summary_of(verb.function), options)
    return click.Command(verb.name, callback=partial(_run, verb), params=[*own, _JSON], help=summary)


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
    group = click.Group("submit", help=summary_of(submit))
    for verb in VERBS.values():
        if verb.has_flow:
            as_flow = command(verb)
            as_flow.params += parameters(_SUBMITTING)
            as_flow.callback = partial(_submit, verb)
            group.add_command(as_flow)
    return group
