"""Tables for a terminal."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Text in which a file's name cannot move the cursor or start a new line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def cell_text(value: object, decimals: int = 1) -> str:
    if isinstance(value, float):
        return f"{value:.{decimals}f}" if value == value else "-"
    return "-" if value is None else f"{value:,}" if type(value) is int else str(value)


def as_text(header: Sequence[str], rows: Sequence[Sequence[object]], decimals: int = 1) -> str:
    """Aligned columns: numbers to the right, text to the left."""
    cells = [[printable(cell_text(value, decimals)) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [not any(isinstance(row[at], str) for row in rows) for at in range(len(header))]
    lines = (
        "  ".join(
            text.rjust(width) if right else text.ljust(width)
            for text, width, right in zip(row, widths, numeric, strict=True)
        )
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)
