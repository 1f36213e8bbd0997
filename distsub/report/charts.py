"""The geometry of a line chart."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array
from distsub.report import Chart

LEFT, RIGHT, TOP, BOTTOM = 56, 464, 12, 300


@dataclass(frozen=True)
class Axis:
    ticks: Array
    start: float
    end: float
    log: bool

    @classmethod
    def over(cls, values: Array, start: float, end: float, log: bool = False) -> "Axis":
        low, high = (np.log10(values) if log else values).min(), (np.log10(values) if log else values).max()
        span = (high - low) or 1.0
        steps = 10.0 ** np.floor(np.log10(span / 5)) * np.array([1, 2, 5, 10])
        step = 1.0 if log else steps[np.argmax(span / steps <= 6)]
        first = np.floor(low / step + 1e-9)
        ticks = np.arange(first, max(np.ceil(high / step - 1e-9), first + 1) + 1) * step
        return cls(ticks, start, end, log)

    def place(self, values: Array) -> Array:
        scaled = np.log10(values) if self.log else values
        return np.interp(scaled, self.ticks[[0, -1]], (self.start, self.end)).round(1)

    def marks(self) -> list[tuple[float, str]]:
        values = 10**self.ticks if self.log else self.ticks
        return [(at, f"{value + 0:,.10g}") for at, value in zip(self.place(values).tolist(), values, strict=True)]


def layout(chart: Chart) -> tuple[Axis, Axis, list[list[tuple[float, float]]]]:
    """Both axes, and each line's points."""
    lines = [np.array(line, float) for line in chart.lines.values()]
    xs, ys = np.hstack(lines)
    x, y = Axis.over(xs, LEFT, RIGHT, chart.log_x), Axis.over(ys, BOTTOM, TOP)
    return x, y, [list(zip(x.place(a).tolist(), y.place(b).tolist(), strict=True)) for a, b in lines]
