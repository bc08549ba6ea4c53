"""Numbers and values as the pages show them."""

import math
from dataclasses import dataclass
from typing import Any

from dashboard.catalog import Snapshot
from persist.analysis.pace import Pace
from persist.outputs.tables import as_text

WIDTH, HEIGHT = 600, 160
MAX_CELL = 300


@dataclass
class Chart:
    """The lines of the pace chart, with the ends of its axes."""

    jobs: str  # the points of an SVG polyline
    items: str
    top: float
    seconds: float


def chart(pace: list[Pace]) -> Chart | None:
    """Scale the samples to the chart, or return None if there are too few."""
    if len(pace) < 2:
        return None
    start = pace[0].at
    seconds = pace[-1].at - start
    peak = max(1.0, *(max(sample.jobs, sample.items) for sample in pace))
    unit = 10 ** math.floor(math.log10(peak))
    top = next(step * unit for step in (1, 2, 4, 6, 8, 10, 20) if step * unit >= peak * 1.05)

    def points(values: list[float]) -> str:
        return " ".join(
            f"{(sample.at - start) / seconds * WIDTH:.1f},{HEIGHT - value / top * HEIGHT:.1f}"
            for sample, value in zip(pace, values, strict=True)
        )

    return Chart(points([s.jobs for s in pace]), points([s.items for s in pace]), top, seconds)


def time_left(now: Snapshot) -> str:
    """Estimate the time left, but only while the queue shrinks steadily and little is added."""
    recent = [sample.draining for sample in now.pace[-5:]]
    is_steady = recent and min(recent) >= 0 and sum(recent) > now.rate * len(recent) / 2
    if now.state != "running" or not is_steady:
        return ""
    return duration((now.counts.waiting + now.counts.running) * len(recent) / sum(recent))


def duration(seconds: float) -> str:
    """Write a length of time in the largest unit that it has two of."""
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def cell(value: Any) -> str:
    """Write an item's value for a table's cell, cut to a readable length."""
    if value is None:
        return ""
    is_plain_list = isinstance(value, list) and all(isinstance(each, str) for each in value)
    text = ", ".join(value) if is_plain_list else as_text(value)
    return text if len(text) <= MAX_CELL else f"{text[:MAX_CELL]}…"


def number(value: float) -> str:
    """Write a count or a rate, with a decimal only where it matters."""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.1f}" if value < 100 else f"{value:,.0f}"
