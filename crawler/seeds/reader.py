"""Reads a list of URLs as people save it: plain text, CSV, JSON or an Excel workbook.

Each format is first read as a table. This file then picks the column, and checks its URLs.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from crawler.seeds.excel_file import excel_table
from crawler.seeds.json_file import JSON_LINES, json_table
from crawler.seeds.table import HEADINGS, SAMPLE, SCHEME, Row, is_comment, is_url
from crawler.seeds.text_file import text_table
from model.errors import UsageError
from support.text import printable, redact
from support.textfile import is_json
from support.urls import split_credentials, typed_url, with_route_only


@dataclass
class BadLine:
    """An entry that gives no URL. It is reported, and the others are still crawled."""

    number: int  # of the line, of the sheet's row, or of the entry in a JSON array
    text: str
    problem: str


def read_seeds(file: str) -> Iterator[str | BadLine]:
    """Check the file's layout at once, and then stream its URLs."""
    file, column_name = _split_column(file)
    suffix = Path(file).suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise UsageError(
            f"{file} is a kind of spreadsheet that is not read. Save it as .xlsx or CSV."
        )
    header: list[str] = []  # only JSON names its columns. In the others, a row may do so.
    if suffix in (".xlsx", ".xlsm"):
        table, column_name = excel_table(file, column_name)
    elif suffix in JSON_LINES or is_json(file):
        table, header = json_table(file)
    else:
        table = text_table(file, has_columns=column_name.isdecimal())
    sample = list(itertools.islice(table, SAMPLE))
    rows = [cells for _, cells in sample]
    column = _column(file, rows, header or _header(rows), column_name)
    body: Iterator[Row] = itertools.chain(sample, table)
    if not header:
        body = itertools.dropwhile(lambda row: _is_title(_cell(row[1], column)), body)
    return _entries(body, column)


def _split_column(file: str) -> tuple[str, str]:
    """Split a name such as shops.csv#website into the file and the column."""
    name, _, column = file.rpartition("#")
    return (name, column) if name and not Path(file).exists() else (file, "")


def seeds_path(file: str) -> Path:
    """Return the file that --seeds names, without any #column."""
    return Path(_split_column(file)[0])


def _header(rows: list[list[str]]) -> list[str]:
    """Return the fullest row above the first URL: of equals the last, as a title comes first."""
    above = itertools.takewhile(lambda cells: not any(map(is_url, cells)), rows)
    return max(reversed(list(above)), key=lambda cells: sum(map(bool, cells)), default=[])


def _column(file: str, rows: list[list[str]], header: list[str], name: str) -> int:
    """Find the column of URLs: by the name given, by its heading, or by what its cells hold."""
    votes = Counter(index for cells in rows for index, cell in enumerate(cells) if is_url(cell))
    if not votes:
        raise UsageError(f"{file} has no URL in its first {SAMPLE} lines")
    header = [cell.lower() for cell in header]
    if name:
        if name.isdecimal() and int(name) - 1 in votes:
            return int(name) - 1
        if name.lower() in header:
            return header.index(name.lower())
        raise UsageError(f"{file} has no column {name!r} with URLs")
    for heading in HEADINGS:
        if heading in header and header.index(heading) in votes:
            return header.index(heading)
    candidates = [index for index, count in votes.items() if count >= max(votes.values()) / 2]
    with_scheme = [i for i in candidates if any(SCHEME.match(_cell(cells, i)) for cells in rows)]
    candidates = with_scheme or candidates
    if len(candidates) > 1:
        choices = [_cell(header, index) or str(index + 1) for index in candidates]
        raise UsageError(
            f"{file} has URLs in several columns ({', '.join(choices)}). "
            f"Name one, as in --seeds '{file}#{choices[0]}'."
        )
    return candidates[0]


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _is_title(cell: str) -> bool:
    return not is_url(cell) and "://" not in cell


def _entries(rows: Iterator[Row], column: int) -> Iterator[str | BadLine]:
    for number, cells in rows:
        cell = _cell(cells, column)
        if not any(cells) or (is_comment(cells[0]) and not is_url(cell)):
            continue
        try:
            yield _checked(cell)
        except UsageError as error:
            yield BadLine(number, printable(redact(cell)[:200]), str(error)[:300])


def _checked(cell: str) -> str:
    if not cell:
        raise UsageError("it has no URL")
    if _is_title(cell):
        raise UsageError(f"{redact(cell)[:200]!r} is not a URL")
    url = typed_url(cell)
    if split_credentials(url)[1]:
        raise UsageError("a seed cannot hold a password; give that with --auth")
    return with_route_only(url)
