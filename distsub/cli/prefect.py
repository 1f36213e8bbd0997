"""The same verbs through Prefect, which is loaded only when one of these runs."""

import json
from functools import partial
from typing import Any

import click

import distsub
from distsub.cli.commands import ALL, Verb, given, take_compute
from distsub.cli.options import flag, option
from distsub.cli.output import say

FLOWS = ("index", "evaluate", "distances", "duplicates", "synth", "sweep", "scale", "tables")
_VERBS = {verb.name: verb for verb in ALL}
_SUBMITTING = [
    option("--deployment", "Send the run to this deployment instead of running it here.", metavar="NAME"),
    flag("--follow", "Wait for the deployment's run, and print its log and its result."),
]


def _submit(verb: Verb, **values: Any) -> None:
    values = given(values)
    as_json, compute = values.pop("json", False), take_compute(values)
    run = distsub.submit(verb.name, compute=compute, log=say, **values)
    say(f"flow run {run['id']}: {run['state']}")
    if run["result"] is not None:
        verb.print(run["result"], as_json)
    else:
        click.echo(json.dumps(run, indent=1) if as_json else run["id"])


submit = click.Group(
    "submit",
    [
        click.Command(
            name,
            callback=partial(_submit, _VERBS[name]),
            params=[*_VERBS[name].params, *_SUBMITTING],
            help=_VERBS[name].help,
        )
        for name in FLOWS
    ],
    help="Run a command as a Prefect flow: here, on a temporary server if none is set, or by a deployment.",
)


def _schedule(**values: Any) -> None:
    values = given(values)
    as_json, compute = values.pop("json", False), take_compute(values)
    made = distsub.schedule(compute=compute, **values)
    if not made["workers"]:
        say(f"no worker serves this pool yet; start one with: prefect worker start --pool {made['work_pool']}")
    click.echo(
        json.dumps(made, indent=1)
        if as_json
        else f"scheduled {made['deployment']}: {made['cron']} ({made['timezone']})"
    )


schedule = click.Command(
    "schedule",
    callback=_schedule,
    params=[
        *_VERBS["index"].params,
        option("--cron", "When to run, such as '0 2 * * *'.", required=True, metavar="CRON"),
        option("--timezone", "An IANA name, such as Europe/Istanbul.  [default: UTC]", metavar="ZONE"),
        option("--work-pool", "The Prefect work pool; made if it is missing.  [default: distsub]", metavar="POOL"),
    ],
    help="Re-index SOURCE into INDEX on a schedule, on the Prefect server at PREFECT_API_URL.",
)
