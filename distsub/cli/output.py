"""Printing a result. A file's name cannot move the cursor or start a line."""

import json
import os
import sys

import click

from distsub.api.verb import Verb
from distsub.errors import DistsubError
from distsub.report import Table
from distsub.report.text import as_text, printable


def say(text: str) -> None:
    click.echo(printable(text), err=True)


def put(text: str) -> None:
    """Print on standard output. A pipe whose reader has had enough is left to click, which ends quietly."""
    if sys.stdout is None:
        raise DistsubError("cannot write the result: standard output is closed")
    try:
        click.echo(text)
    except BrokenPipeError:
        raise
    except OSError as error:
        # Python would try to flush the rest at exit, and complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise DistsubError(f"cannot write the result to standard output: {error.strerror}") from None


def show_json(result: object) -> None:
    put(json.dumps(result, indent=1))


def _show_table(table: Table) -> None:
    lines = [printable(table.title), as_text(table.header, table.rows, table.decimals), printable(table.note)]
    put("\n".join(filter(None, lines)))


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
                put(printable(part))
    if presentation.status:
        sys.exit(presentation.status)
