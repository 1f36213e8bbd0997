"""What a run leaves in Prefect's interface."""

import re
from collections.abc import Sequence

from prefect.artifacts import Artifact, create_markdown_artifact

from distsub.report.text import cell_text, printable
from distsub.settings import Json

RESULT = "distsub-result"
_MOST_ROWS = 200
_MEASURES = ("queries", "nn", "ft", "st", "e", "dcg", "rank1", "eer")


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Markdown in which a file's name is text, whatever signs it holds."""

    def cell(value: object) -> str:
        text = printable(cell_text(value, 2))
        return re.sub(r"[^\w ,-]|_", lambda sign: f"&#{ord(sign[0])};", text) if isinstance(value, str) else text

    lines = [header, ["---"] * len(header), *([cell(value) for value in row] for row in rows[:_MOST_ROWS])]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def publish(result: Json) -> None:
    if "added" in result:
        counts = {key: result[key] for key in ("version", "models", "added", "changed", "removed")}
        text = _table([*counts, "failed"], [[*counts.values(), len(result["failed"])]])
        failures = [(each["id"], each["reason"]) for each in result["failed"]]
        create_markdown_artifact(
            f"{text}\n{_table(['failed', 'reason'], failures) if failures else ''}", key="distsub-summary"
        )
    if scores := result.get("results"):
        keys = ["method", *(key for key in _MEASURES if key in scores[0])]
        create_markdown_artifact(_table(keys, [[each[key] for key in keys] for each in scores]), key="distsub-scores")
    Artifact(type="result", key=RESULT, data=result, description="The result as JSON").create()
