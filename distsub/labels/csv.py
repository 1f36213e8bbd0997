"""CSV as people save it: any usual separator, quotes, blank rows, comments and a title above the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from distsub.errors import DistsubError

MOST_BYTES = 1 << 30
#: How many lines are sampled to choose the separator.
_SAMPLE_LINES = 200
#: The start of what a spreadsheet would run as a formula, perhaps already marked as text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        """Empty where the row stops short, or the file has no such column."""
        if column is None or column >= len(self.cells):
            return ""
        return self.cells[column]


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise DistsubError(f"{path}: is larger than {MOST_BYTES:,} bytes")
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DistsubError(f"{path}: is not UTF-8 text (at byte {error.start}); save it as CSV UTF-8") from None
    except OSError as error:
        raise DistsubError(f"{path}: {error.strerror}") from None
    if "\0" in text:
        raise DistsubError(f"{path}: is not UTF-8 text (it holds a NUL byte); save it as CSV UTF-8")
    return text


def read_rows(path: Path, text: str) -> list[Row]:
    """The rows that are not blank, with their line numbers."""
    try:
        return _split(text, _separator(text))
    except csv.Error as error:
        raise DistsubError(f"{path}: is not CSV: {error}") from None


def _separator(text: str) -> str:
    """The one that splits most rows alike. Names often hold spaces, so a space must do twice as well."""
    sample = "\n".join(text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES])
    regularity = partial(_rows_split_alike, sample)
    best = max("\t;,|", key=regularity)
    return best if 2 * regularity(best) > regularity(" ") else " "


def _rows_split_alike(text: str, separator: str) -> int:
    widths = Counter(len(row.cells) for row in _split(text, separator) if len(row.cells) > 1)
    return max(widths.values(), default=0)


def _split(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = []
    for written in reader:
        cells = [_unmarked(cell) for cell in written]
        if any(cells):
            rows.append(Row(reader.line_num, cells))
    return rows


def _unmarked(cell: str) -> str:
    """Without the space around it, and without the quote that `as_csv` puts before a formula."""
    text = cell.strip()
    if text.startswith("'") and _FORMULA.match(text):
        return text[1:]
    return text


def _marked(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(cell):
        return f"'{cell}"
    return cell


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which text that a spreadsheet would run as a formula is marked, with a quote, as text."""
    out = io.StringIO()
    csv.writer(out).writerows(map(_marked, row) for row in (header, *rows))
    return out.getvalue()
