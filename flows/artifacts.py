"""What a run leaves in Prefect's interface."""

import re

from prefect.artifacts import Artifact, create_markdown_artifact

from distsub.report import Table
from distsub.report.text import cell_text, printable
from distsub.results import Presentation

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


def publish(result: object, presentation: Presentation) -> None:
    for key, tables in presentation.artifacts.items():
        create_markdown_artifact("\n".join(map(_markdown, tables)), key=key)
    Artifact(type="result", key=RESULT, data=result, description="The result as JSON").create()
