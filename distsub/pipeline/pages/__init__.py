"""What each report shows. A page's size does not grow with the gallery."""

from distsub.locations import Location
from distsub.pipeline.files.outputs import write_text
from distsub.report import Page
from distsub.report.render import as_html

#: Of a table, of a section of pictures, and of one row of those.
MOST_TABLE_ROWS = 300
MOST_ROWS = 60
MOST_IN_ROW = 13


def write_page(path: Location, page: Page, private: bool = False) -> None:
    write_text(path, as_html(page), private)


def count_shown(count: int, what: str) -> str:
    if count > MOST_ROWS:
        return f"{count:,} {what}; the first {MOST_ROWS} are shown."
    return f"{count:,} {what}."
