"""CSV as people save it: any usual separator, quotes, blank rows, comments and a title above the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from distsub.errors import DistsubError

MOST_BYTES = 1 << 30
Row = tuple[int, list[str]]
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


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
        raise DistsubError(f"{path}: is not UTF-8 text; save it as CSV UTF-8")
    return text


def _cell(text: str) -> str:
    text = text.strip()
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _split(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [_cell(cell) for cell in cells]) for cells in reader)
    return [(line, cells) for line, cells in rows if any(cells)]


def read_rows(path: Path, text: str) -> list[Row]:
    """The rows that are not blank, with their line numbers. The separator is the one that splits most rows alike."""

    def regularity(separator: str) -> int:
        widths = Counter(len(cells) for _, cells in _split(sample, separator) if len(cells) > 1)
        return max(widths.values(), default=0)

    sample = "\n".join(text.split("\n", 200)[:200])
    try:
        best = max("\t;,|", key=regularity)
        return _split(text, best if 2 * regularity(best) > regularity(" ") else " ")
    except csv.Error as error:
        raise DistsubError(f"{path}: is not CSV: {error}") from None


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which text that a spreadsheet would run as a formula is marked, with a quote, as text."""
    out = io.StringIO()
    for row in (header, *rows):
        csv.writer(out).writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)
    return out.getvalue()
