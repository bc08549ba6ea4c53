"""Seeds as text: a plain list, perhaps with labels, or CSV.

A URL may hold a comma, a semicolon or a space of its own, so `csv.Sniffer` cannot tell the two
apart. Where the text gives no sign either way, a warning says how it was read.
"""

import csv
import functools
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

from crawler.seeds.table import HEADINGS, SAMPLE, SCHEME, Row, is_comment, is_url
from model.errors import UsageError
from support.text import printable, redact
from support.textfile import read_lines

# What follows the comma in "Paris,_Texas", "a,b/c" or "1,2.html", or ";" in "page;id=1".
_REST_OF_URL = re.compile(
    r"""_ | %[0-9A-F]{2} | \+[^\W\d]              # a space as wikis and forms write it
    | (?!\d+/\d+/\d+|https?:) [^\s,;|]*[/=]  # more path or a parameter, but not a date
    | [^\s:]*\.(html?|php|aspx?)\b""",
    re.VERBOSE,
)
# What follows the space in "my file.pdf" or "?q=new york&page=2".
_REST_AFTER_SPACE = re.compile(r"(\.(html?|php|aspx?|pdf|docx?|xlsx?|csv|zip|jpe?g|png)|&\w+=\S*)$")
_URL_IS_WHOLE = re.compile(r"""([/,;|"'>]|\.\w{2,5})$""")
_LABEL_MARK = re.compile(r"""\t| [\s#|("'\[–—-]""")
_BULLET = re.compile(r"([-*•]|\d+[.)])\s+")
log = logging.getLogger("skitter")


def text_table(file: str, *, has_columns: bool) -> Iterator[Row]:
    """Read text as CSV if a delimiter divides it into columns, or else as one URL a line."""
    lines = read_lines(file)
    sample = list(itertools.islice(lines, SAMPLE))
    content = [line.strip(" \r\n") for line in sample if line.strip() and not is_comment(line)]
    for delimiter in "\t;,|":
        if _makes_columns(file, content, delimiter, has_columns):
            width = _width([_split(line, delimiter) for line in content])
            return _csv_rows(file, itertools.chain(sample, lines), delimiter, width)
    return _plain_rows(file, itertools.chain(sample, lines))


def _split(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]  # a cell is too long, which `_csv_rows` reports with the line's number
    return [cell.strip() for cell in cells]


def _makes_columns(file: str, lines: list[str], delimiter: str, has_columns: bool) -> bool:
    """Decide whether this delimiter divides the lines into columns, or is part of their URLs."""
    with_url = [line for line in lines if any(map(is_url, _split(line, delimiter)))]
    if not with_url:
        return False
    above = lines[: lines.index(with_url[0])]
    headers = [line for line in above if len(_split(line, delimiter)) > 1]
    if any(cell.lower() in HEADINGS for line in headers for cell in _split(line, delimiter)):
        return True
    divided = [line for line in with_url if len(_split(line, delimiter)) > 1]
    if len(divided) < 0.8 * len(with_url):
        return False
    if above and above[-1].strip('"').lower() in HEADINGS and delimiter != "\t":
        return all(line.endswith(delimiter) for line in divided)  # the header has one column
    signs = Counter(_sign(line, delimiter) for line in divided)
    is_prose = all(f"{delimiter} " in line for line in headers)  # a title such as "Shops, March"
    if signs["url"] > signs["column"] and is_prose:
        return False
    if signs["column"] or headers or has_columns:
        return True
    # Lines that are all divided alike are more likely to be columns, unless that is in a query.
    shapes = {len(_split(line, delimiter)) for line in divided}
    is_csv = len(divided) > 1 and len(shapes) == 1 and not any("?" in line for line in divided)
    _warn_once(
        f"{file}: the {delimiter!r} in {redact(divided[0])[:200]!r} is read as "
        f"{'the end' if is_csv else 'part'} of the URL, but it could be either. To settle it, add "
        f"a first line: 'url' for whole lines, or 'url{delimiter}name' for columns."
    )
    return is_csv


def _sign(line: str, delimiter: str) -> Literal["column", "url", "none"]:
    """Say whether this line's first delimiter seems to start a column, or to be in the URL."""
    before, _, after = line.partition(delimiter)
    before = before.strip()
    if delimiter == "\t" or not is_url(before):
        return "column"
    if " " in before:
        return "url"  # the delimiter is in a label
    has_path = "/" in SCHEME.sub("", before)
    if not has_path or not after or after.startswith((" ", '"', delimiter)) or SCHEME.match(after):
        return "column"
    if _REST_OF_URL.match(after):
        return "url"
    return "column" if " " in after or before.endswith("/") else "none"


def _width(rows: list[list[str]]) -> int:
    """Count the header's cells, or else the shortest row's, in which "_Texas" is no cell."""
    above = list(itertools.takewhile(lambda cells: not any(map(is_url, cells)), rows))
    if (widest := max(map(len, above), default=0)) > 1:
        return widest
    with_url = [cells for cells in rows if any(map(is_url, cells))]
    return min(sum(not cell.startswith("_") for cell in cells) for cells in with_url)


def _csv_rows(file: str, lines: Iterable[str], delimiter: str, width: int) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if len(cells) > width and delimiter != "\t":
                _rejoin_url(cells, delimiter, width)
            yield reader.line_num, cells
    except csv.Error as error:
        raise UsageError(
            f"{file}, line {reader.line_num}: this is not valid CSV: {error}"
        ) from None


def _rejoin_url(cells: list[str], delimiter: str, width: int) -> None:
    """Rejoin a URL that held the delimiter and was not quoted, and so gave too many cells."""
    for at in range(width):
        while len(cells) > width and is_url(cells[at]) and _REST_OF_URL.match(cells[at + 1]):
            cells[at] += delimiter + cells.pop(at + 1)


def _plain_rows(file: str, lines: Iterable[str]) -> Iterator[Row]:
    has_warned = False
    for number, line in enumerate(lines, 1):
        text = line.strip()
        if bullet := _BULLET.match(text):
            text = text[bullet.end() :]
        first, *rest = text.split(maxsplit=1) or [""]
        url = _unquoted(first.rstrip(",;|"))
        if not rest or not is_url(url) or _is_quoted(text):
            yield number, [_unquoted(text)]
            continue
        has_path = "/" in SCHEME.sub("", url)
        is_label = (
            not has_path or _URL_IS_WHOLE.search(first) or _LABEL_MARK.match(text, len(first))
        )
        if not is_label and _REST_AFTER_SPACE.search(text):
            yield number, [text]
            continue
        if not is_label and not has_warned:
            has_warned = True
            _warn_once(
                f"{file}, line {number}: what follows the space in {redact(text)[:200]!r} is read "
                "as a label, here and on later lines. In a URL, write a space as %20."
            )
        yield number, [url, *rest]


def _is_quoted(text: str) -> bool:
    return bool(re.fullmatch(r""""[^"]*"|'[^']*'|<[^>]*>""", text))


def _unquoted(text: str) -> str:
    return text.strip("\"'<>").strip()


@functools.lru_cache(maxsize=16)
def _warn_once(message: str) -> None:
    """Warn only once, although a crawl reads its seeds several times."""
    log.warning(printable(message))
