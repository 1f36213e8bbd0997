"""Labels in a CSV file: which columns hold the ids and classes, with or without a header, and what the rows say."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from distsub.errors import DistsubError
from distsub.labels.csv import Row, read_rows
from distsub.labels.finder import Finder
from distsub.labels.label import Label, ViewColumn, composed, folded

#: In lower case and without punctuation, the likeliest first.
_ID_HEADINGS = ("id", "modelid", "path", "filepath", "file", "filename", "model", "sample", "scan", "image", "name")
_CLASS_HEADINGS = ("class", "classname", "label", "category", "person", "subject", "classid", "personid", "identity")
_SIDE_HEADINGS = ("split",)
#: How many rows are searched for a header, or sampled to see what a column holds.
_SAMPLE_ROWS = 50


class _Layout(NamedTuple):
    start: int  #: the first row of data
    id_column: int
    class_column: int | None  #: a split may have none
    view_column: int | None = None
    side_column: int | None = None


def csv_labels(path: Path, text: str, finder: Finder, views: ViewColumn | None) -> Iterator[Label]:
    """Classes that differ only in letter case, spacing or Unicode normalisation are one, under its first spelling.

    Only in a split may a model have no class.
    """
    rows = read_rows(path, text)
    layout = _layout_by_header(rows, finder, views) or _layout_by_content(rows, finder, path)
    header = rows[layout.start - 1].cells if layout.start else []
    width = max(len(header), layout.id_column + 1, (layout.class_column or 0) + 1)
    spellings: dict[str, str] = {}

    def in_gallery(model: str) -> bool:
        return finder.find(model, str(path)) is not None

    for row in rows[layout.start :]:
        model = row.cell(layout.id_column)
        class_name = composed(row.cell(layout.class_column))
        side = row.cell(layout.side_column)
        is_comment = row.cells[0].startswith("#") and not in_gallery(model)
        if is_comment or row.cells == header:  # files that were joined repeat their header
            continue
        if any(row.cells[width:]):
            raise DistsubError(
                f"{path}: line {row.line} has more columns than the header; quote names that hold a separator"
            )
        if not class_name and not side and in_gallery(model):
            raise DistsubError(f"{path}: line {row.line} gives no class for {model!r}")
        view = _view(path, row, layout.view_column, views)
        if class_name or side:
            yield Label(row.line, model, spellings.setdefault(folded(class_name), class_name), view, side)


def _view(path: Path, row: Row, column: int | None, views: ViewColumn | None) -> int | None:
    if views is None or column is None:
        return None
    given = row.cell(column)
    if given and given.casefold() not in views.numbers:
        raise DistsubError(f"{path}: line {row.line} gives the {views.heading} {given!r}; it must be {views.expected}")
    return views.numbers.get(given.casefold())


def _layout_by_header(rows: Sequence[Row], finder: Finder, views: ViewColumn | None) -> _Layout | None:
    """From the first row that has a heading for the id, and one for the class or the side of a split."""
    for start, row in enumerate(rows[:_SAMPLE_ROWS], 1):
        headings = [re.sub(r"[\W_]", "", cell.casefold()) for cell in row.cells]
        id_columns = _columns_headed(headings, _ID_HEADINGS)
        class_column = _first_headed(headings, _CLASS_HEADINGS)
        side_column = _first_headed(headings, _SIDE_HEADINGS)
        if id_columns and (class_column, side_column) != (None, None):
            id_column = _likeliest_id_column(id_columns, rows[start : start + _SAMPLE_ROWS], finder)
            view_column = _first_headed(headings, [views.heading] if views else [])
            return _Layout(start, id_column, class_column, view_column, side_column)
    return None


def _layout_by_content(rows: Sequence[Row], finder: Finder, path: Path) -> _Layout:
    """Without a header there must be two columns, in either order. The data starts where both are filled."""
    filled: set[int] = set()
    for row in rows[len(rows) // 2 :][:_SAMPLE_ROWS]:  # from the middle, past any title
        filled.update(column for column, cell in enumerate(row.cells) if cell)
    if len(filled) != 2:
        raise DistsubError(f"{path}: needs a header with the columns id and class, or just those two columns")
    id_column = _likeliest_id_column(sorted(filled), rows, finder)
    [class_column] = filled - {id_column}
    complete = (at for at, row in enumerate(rows) if row.cell(id_column) and row.cell(class_column))
    return _Layout(next(complete, 0), id_column, class_column)


def _columns_headed(headings: list[str], wanted: Sequence[str]) -> list[int]:
    return [headings.index(heading) for heading in wanted if heading in headings]


def _first_headed(headings: list[str], wanted: Sequence[str]) -> int | None:
    return next(iter(_columns_headed(headings, wanted)), None)


def _likeliest_id_column(columns: list[int], rows: Sequence[Row], finder: Finder) -> int:
    """The column whose values best name the gallery's models; the first, on a tie."""
    return max(columns, key=lambda column: finder.evidence(row.cell(column) for row in rows))
