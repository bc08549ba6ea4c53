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
    jobs: str  # the points of an SVG polyline
    items: str
    top: float
    seconds: float


def chart(pace: list[Pace]) -> Chart | None:
    if len(pace) < 2:
        return None
    start, seconds = pace[0][0], pace[-1][0] - pace[0][0]
    peak = max(1.0, *(max(sample.jobs, sample.items) for sample in pace))
    unit = 10 ** math.floor(math.log10(peak))
    top = next(step * unit for step in (1, 2, 4, 6, 8, 10, 20) if step * unit >= peak * 1.05)

    def line(index: int) -> str:
        return " ".join(
            f"{(s[0] - start) / seconds * WIDTH:.1f},{HEIGHT - s[index] / top * HEIGHT:.1f}"
            for s in pace
        )

    return Chart(line(1), line(2), top, seconds)


def time_left(now: Snapshot) -> str:
    """It can be known only while the backlog shrinks steadily, with little being added."""
    recent = [sample.draining for sample in now.pace[-5:]]
    if (
        now.state != "running"
        or not recent
        or min(recent) < 0
        or sum(recent) <= now.rate * len(recent) / 2
    ):
        return ""
    return duration((now.counts.waiting + now.counts.running) * len(recent) / sum(recent))


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def cell(value: Any) -> str:
    is_plain_list = isinstance(value, list) and all(isinstance(each, str) for each in value)
    text = "" if value is None else ", ".join(value) if is_plain_list else as_text(value)
    return text if len(text) <= MAX_CELL else f"{text[:MAX_CELL]}…"


def number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.{int(value < 100)}f}"
