"""Reads a list of URLs as people save it: plain text, or one column of a CSV file."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from model.errors import UsageError
from model.text import printable, redact
from model.textfile import read_lines
from model.urls import split_credentials, typed_url

SAMPLE = 200  # lines read to find the layout
_SCHEME = re.compile(r"https?://", re.IGNORECASE)
_BARE_HOST = re.compile(
    r"(localhost|\d+(\.\d+){3}|\[[\w:]+\]|([\w-]+\.)+[^\W\d_][\w-]+)(:\d+)?([/?#]\S*)?",
    re.IGNORECASE,
)
_HEADINGS = ("url", "urls", "link", "links", "address", "website", "site", "domain", "page", "loc")


@dataclass
class BadLine:
    number: int
    text: str
    problem: str


def read_seeds(file: str) -> Iterator[str | BadLine]:
    """The file's layout is checked at once. Its URLs are then streamed."""
    file, column_name = _split_column(file)
    if Path(file).suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise UsageError(f"{file} is a spreadsheet. Save it as CSV.")
    lines = read_lines(file)
    sample = list(itertools.islice(lines, SAMPLE))
    delimiter = _delimiter(sample)
    rows = [cells for _, cells in _rows(iter(sample), delimiter)]
    column = _column(file, rows, column_name)
    return _entries(_rows(itertools.chain(sample, lines), delimiter), column)


def _split_column(file: str) -> tuple[str, str]:
    """shops.csv#website names a column."""
    name, _, column = file.rpartition("#")
    return (name, column) if name and not Path(file).exists() else (file, "")


def seeds_path(file: str) -> Path:
    return Path(_split_column(file)[0])


def _is_url(cell: str) -> bool:
    return bool(_SCHEME.match(cell) or _BARE_HOST.fullmatch(cell))


def _delimiter(sample: list[str]) -> str | None:
    """None for a plain list, in which a comma is part of its URL."""
    lines = [line.strip(" \r\n") for line in sample if line.strip() and not _is_comment(line)]
    for delimiter in "\t;,|":
        rows = [cells for _, cells in _rows(iter(lines), delimiter) if any(cells)]
        with_url = [cells for cells in rows if any(map(_is_url, cells))]
        if not with_url or sum(len(cells) > 1 for cells in with_url) < 0.8 * len(with_url):
            continue
        # Every URL might have a comma of its own, so there must be some other sign of columns.
        has_header = any(len(cells) > 1 for cells in rows[: rows.index(with_url[0])])
        whole = (line for line in lines if _SCHEME.match(line) and delimiter in line)
        is_one_url = [not re.search(rf"\s|\{delimiter}(\"|$|https?:)", line) for line in whole]
        if has_header or len(is_one_url) < len(with_url) / 2 or not all(is_one_url):
            return delimiter
        if all(len(cells) == len(with_url[0]) for cells in with_url) and not any(
            "?" in cells[0] or "/" in cells[-1] for cells in with_url
        ):
            return delimiter
    return None


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#") and not re.match(r"#[\t;,|]", line)


def _rows(lines: Iterator[str], delimiter: str | None) -> Iterator[tuple[int, list[str]]]:
    if delimiter is None:
        for number, line in enumerate(lines, 1):
            yield number, [line.strip().strip("\"'<>").strip()]
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    while True:
        try:
            yield from ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
            return
        except csv.Error as error:
            raise UsageError(
                f"line {reader.line_num} of the seeds is not valid CSV: {error}"
            ) from None


def _column(file: str, rows: list[list[str]], name: str) -> int:
    votes = Counter(index for cells in rows for index, cell in enumerate(cells) if _is_url(cell))
    if not votes:
        raise UsageError(f"{file} has no URL in its first {SAMPLE} lines")
    above = itertools.takewhile(lambda cells: not any(map(_is_url, cells)), rows)
    header = [cell.lower() for cell in max(reversed(list(above)), key=len, default=[])]
    if name.isdigit() or (name.lower() in header and name):
        return int(name) - 1 if name.isdigit() else header.index(name.lower())
    if name:
        raise UsageError(f"{file} has no column {name!r}")
    candidates = [index for index, count in votes.items() if count >= max(votes.values()) / 2]
    for heading in _HEADINGS:
        if heading in header and header.index(heading) in votes:
            return header.index(heading)
    with_scheme = [i for i in candidates if any(_SCHEME.match("".join(c[i : i + 1])) for c in rows)]
    if len(candidates := with_scheme or candidates) > 1:
        choices = [header[index] if index < len(header) else str(index + 1) for index in candidates]
        raise UsageError(
            f"{file} has URLs in several columns ({', '.join(choices)}). "
            f"Name one, as in --seeds '{file}#{choices[0]}'."
        )
    return candidates[0]


def _entries(rows: Iterator[tuple[int, list[str]]], column: int) -> Iterator[str | BadLine]:
    started = False
    for number, cells in rows:
        cell = cells[column] if column < len(cells) else ""
        if not any(cells) or (_is_comment(cells[0]) and not _is_url(cell)):
            continue
        if not started and not _is_url(cell) and "://" not in cell:
            continue  # a title or a header
        started = True
        try:
            if not _is_url(cell) and "://" not in cell:
                raise UsageError(
                    f"{redact(cell[:200])!r} is not a URL" if cell else "it has no URL"
                )
            if split_credentials(url := typed_url(cell))[1]:
                raise UsageError("a seed cannot hold a password; give that with --auth")
            yield url.partition("#")[0]
        except UsageError as error:
            yield BadLine(number, printable(redact(cell[:200])), str(error)[:300])
