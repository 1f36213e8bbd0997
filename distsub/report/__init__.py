"""Self-contained HTML pages, built from a few kinds of section. All text is escaped by the template."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command line's help needs these classes, and must not wait for NumPy
    from distsub.arrays import Array


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""
    folded: bool = False  #: hidden until the reader opens it
    decimals: int = 1


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    lines: dict[str, tuple[Sequence[float], Sequence[float]]]  #: name -> its x values and its y values
    note: str = ""
    log_x: bool = False


@dataclass(frozen=True)
class Picture:
    title: str
    pixels: "Array"
    note: str = ""


@dataclass(frozen=True)
class Thumbnail:
    pixels: "Array"
    name: str
    detail: str = ""
    tone: str = ""  #: query, hit, miss or none


@dataclass(frozen=True)
class Strips:
    """Rows of thumbnails, each under its heading."""

    title: str
    rows: Sequence[tuple[str, Sequence[Thumbnail]]]
    note: str = ""
    detailed: bool = False  #: with larger pictures and whole names


Section = Table | Chart | Picture | Strips


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    file_names: Sequence[str] = ()  #: of all the report's pages, which lie side by side
    position: int = 0  #: of this one among them
