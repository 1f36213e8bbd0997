"""Tables for a terminal."""

import math
from collections.abc import Sequence


def printable(text: str) -> str:
    """Text in which a file's name cannot move the cursor or start a new line."""
    if text.isprintable():
        return text
    return "".join(map(_escaped, text))


def _escaped(character: str) -> str:
    if character.isprintable():
        return character
    return character.encode("unicode_escape").decode()


def cell_text(value: object, decimals: int = 1) -> str:
    """A table's value as it is shown. None and NaN are a dash."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.{decimals}f}"
    if type(value) is int:  # a bool is an int too, but no count
        return f"{value:,}"
    return str(value)


def as_text(header: Sequence[str], rows: Sequence[Sequence[object]], decimals: int = 1) -> str:
    """Aligned columns: numbers to the right, text to the left."""
    columns = [_aligned(heading, values, decimals) for heading, *values in zip(header, *rows, strict=True)]
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _aligned(heading: object, values: Sequence[object], decimals: int) -> list[str]:
    cells = [printable(cell_text(value, decimals)) for value in (heading, *values)]
    width = max(map(len, cells))
    if any(isinstance(value, str) for value in values):
        return [cell.ljust(width) for cell in cells]
    return [cell.rjust(width) for cell in cells]
