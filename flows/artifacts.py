"""What a run leaves in Prefect's interface."""

import re

import httpx
from prefect import get_run_logger
from prefect.artifacts import Artifact, create_markdown_artifact

from distsub.api.verb import Verb
from distsub.report import Table
from distsub.report.text import cell_text, printable

RESULT = "distsub-result"
_MOST_ROWS = 200


def _cell(value: object) -> str:
    """A file's name stays text, whatever signs it holds."""
    text = printable(cell_text(value, 2))
    if not isinstance(value, str):
        return text
    return re.sub(r"[^\w ,-]|_", lambda sign: f"&#{ord(sign[0])};", text)


def _markdown(table: Table) -> str:
    lines = [[_cell(value) for value in row] for row in (table.header, *table.rows[:_MOST_ROWS])]
    lines.insert(1, ["---"] * len(table.header))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def publish(verb: Verb, result: object) -> None:
    """The work is done by now, so a server that is down does not undo it."""
    try:
        for key, tables in verb.present(result).artifacts.items():
            create_markdown_artifact("\n".join(map(_markdown, tables)), key=key)
        Artifact(type="result", key=RESULT, data=result, description=f"The result of {verb.name} as JSON").create()
    except httpx.HTTPError as error:
        get_run_logger().warning("The result of %s could not be left on the server: %r", verb.name, error)
