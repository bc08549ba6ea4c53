"""Numbers and values as the pages show them."""

import functools
import json
import math
import re
from dataclasses import dataclass
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup

from dashboard.snapshot import Snapshot
from persist.analysis.pace import Pace, recent_pace
from persist.outputs.tables import as_text
from persist.search.snippets import split_at_matches
from support.urls import WEB_SCHEMES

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
    recent = recent_pace(now.pace)
    if now.state != "running" or recent.draining <= recent.jobs / 2:
        return ""
    return duration((now.counts.waiting + now.counts.running) / recent.draining)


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
    if 0 < value < 0.095:
        return f"{value:.2f}"
    return f"{value:,.1f}" if value < 100 else f"{value:,.0f}"


def marked(text: str | list[str], pattern: re.Pattern[str] | None = None) -> Markup:
    """Highlight what the pattern finds in a text, or every second piece of a snippet."""
    if isinstance(text, str):
        text = split_at_matches(text, pattern) if pattern else [text]
    highlight = Markup("<mark>{}</mark>").format
    return Markup().join(highlight(piece) if n % 2 else piece for n, piece in enumerate(text))


def whole(value: Any) -> str:
    """Write a value in full, with a line for each member of a list."""
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "\n".join(value)
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


@functools.lru_cache(maxsize=4)  # an open page asks for it again every second
def markdown(text: str) -> Markup:
    """Turn scraped Markdown into HTML. Its own HTML stays text, and an image becomes a link."""
    parser = MarkdownIt("js-default").disable("image")
    parser.validateLink = lambda url: url.startswith(WEB_SCHEMES)  # type: ignore[method-assign]
    # A table's alignment is an inline style, which the Content-Security-Policy forbids.
    return Markup(re.sub(r'(<t[hd]) style="[^"]*"', r"\1", parser.render(text)))
