"""Printing a result. A file's name cannot move the cursor or start a line."""

import json
import sys

import click

from distsub.api.verb import Verb
from distsub.report import Table
from distsub.report.text import as_text, printable


def say(text: str) -> None:
    click.echo(printable(text), err=True)


def show_json(result: object) -> None:
    click.echo(json.dumps(result, indent=1))


def _show_table(table: Table) -> None:
    lines = [printable(table.title), as_text(table.header, table.rows, table.decimals), printable(table.note)]
    click.echo("\n".join(filter(None, lines)))


def show(verb: Verb, result: object, as_json: bool) -> None:
    """Print the verb's result, and exit if it has a status of its own."""
    presentation = verb.present(result)
    for remark in presentation.remarks:
        say(remark)
    if as_json:
        show_json(result)
    else:
        for part in presentation.output:
            if isinstance(part, Table):
                _show_table(part)
            else:
                click.echo(printable(part))
    if presentation.status:
        sys.exit(presentation.status)
