"""The geometry of a line chart."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array
from distsub.report import Chart

#: The edges of the plot, in the units of the template's SVG.
LEFT, RIGHT, TOP, BOTTOM = 56, 464, 12, 300
_MOST_INTERVALS = 6
#: A value this near a tick, in steps, counts as on it.
_ROUNDING = 1e-9


class Mark(NamedTuple):
    position: float
    label: str


@dataclass(frozen=True)
class Axis:
    ticks: Array  #: values or, on a logarithmic axis, their exponents
    start: float  #: the position of the first tick
    end: float  #: the position of the last
    log: bool

    @classmethod
    def over(cls, values: Array, start: float, end: float, log: bool = False) -> "Axis":
        """An axis with round ticks that enclose the values."""
        if log:
            values = np.log10(values)
            step = 1.0
        else:
            step = _round_step(np.ptp(values) or 1.0)
        first = np.floor(values.min() / step + _ROUNDING)
        last = max(np.ceil(values.max() / step - _ROUNDING), first + 1)
        return cls(np.arange(first, last + 1) * step, start, end, log)

    def place(self, values: Array) -> list[float]:
        scaled = np.log10(values) if self.log else values
        positions: list[float] = np.interp(scaled, self.ticks[[0, -1]], (self.start, self.end)).round(1).tolist()
        return positions

    def marks(self) -> list[Mark]:
        values = 10**self.ticks if self.log else self.ticks
        labels = [f"{value:z,.10g}" for value in values]
        return list(map(Mark, self.place(values), labels))


def _round_step(span: float) -> float:
    """The least of 1, 2 or 5 times a power of ten that divides the span into few enough intervals."""
    power = 10.0 ** np.floor(np.log10(span / 5))
    steps = power * np.array([1, 2, 5, 10])
    return float(steps[span / steps <= _MOST_INTERVALS][0])


class Layout(NamedTuple):
    x: Axis
    y: Axis
    lines: list[list[tuple[float, float]]]  #: the positions of each line's points


def layout(chart: Chart) -> Layout:
    lines = [np.array(line, float) for line in chart.lines.values()]
    all_xs, all_ys = np.hstack(lines)
    x_axis = Axis.over(all_xs, LEFT, RIGHT, chart.log_x)
    y_axis = Axis.over(all_ys, BOTTOM, TOP)
    points = [list(zip(x_axis.place(xs), y_axis.place(ys), strict=True)) for xs, ys in lines]
    return Layout(x_axis, y_axis, points)
