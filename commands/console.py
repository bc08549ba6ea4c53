"""All output passes through here, so that text from a page cannot drive the terminal."""

import sys
from collections.abc import Sequence

import click

from support.text import printable, redact


def say(text: str = "", *, err: bool = False) -> None:
    """Print a line, with its secrets hidden and its control codes escaped."""
    stream = sys.stderr if err else sys.stdout
    encoding = stream.encoding or "utf-8"
    clear = "\r\x1b[K" if stream.isatty() and sys.stderr.isatty() else ""  # the progress line
    safe = printable(redact(text)).encode(encoding, "backslashreplace").decode(encoding)
    click.echo(clear + safe, err=err)


def program() -> str:
    """Return what the user typed to start Skitter, such as "python main.py", for use in hints."""
    return click.get_current_context().find_root().info_name or "skitter"


def plural(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 page" and "1,200 pages"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """Align rows as lines: numbers to the right, text to the left."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = [str.rjust if isinstance(cell, int) else str.ljust for cell in rows[-1]]
    return [
        "  ".join(
            align(cell, width) for cell, width, align in zip(row, widths, aligns, strict=True)
        ).rstrip()
        for row in cells
    ]
