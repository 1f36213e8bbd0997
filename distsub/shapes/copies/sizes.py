"""When two files mean the same size, whatever units they state or leave out."""

from dataclasses import dataclass

from distsub.geometry.units import MILLIMETRE, name_of


@dataclass(frozen=True)
class Units:
    metres: float | None  #: in the file's unit, if it states one
    format: str


def conversions(first: Units, second: Units) -> list[float]:
    """Factors that may turn the second's numbers into the first's. The first is what the files say."""
    if first.metres and second.metres:
        stated = second.metres / first.metres
        if first.format == second.format:
            return [stated]
        return list(dict.fromkeys([stated, 1.0]))  # converters often keep the numbers and drop the unit
    # CAD programs and slicers take a file without a unit to be in millimetres.
    assumed = (second.metres or MILLIMETRE) / (first.metres or MILLIMETRE)
    return list(dict.fromkeys([1.0, assumed]))


def unit_name(first: Units, second: Units, conversion: float) -> str | None:
    """Of the first's numbers, as it states it or as follows from the second."""
    if first.metres:
        metres = first.metres
    elif second.metres:
        metres = second.metres / conversion
    else:
        return None
    return name_of(metres)
