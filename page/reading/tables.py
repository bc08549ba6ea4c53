"""Reads a table as one dict for each row.

turbohtml's own `records()` is not used, as it knows only one header row, loses a column whose
header is repeated, and takes in text that is hidden, such as Wikipedia's sort keys.
"""

import itertools
import re
from dataclasses import dataclass

from turbohtml import Element

from page.reading.fields import elements_of, text_of
from page.reading.source import Source

MAX_GROWTH = 50  # spans and padding may make this many slots of each cell that the page wrote
_SLOTS_ALWAYS_ALLOWED = 100_000
_MAX_COLSPAN = 1000  # as in a browser
_NUMBER = re.compile(r"\s*\+?0*(\d{1,6})", re.ASCII)


@dataclass(slots=True, eq=False)
class _Cell:
    """A cell, which may cover several slots of the grid."""

    text: str
    is_header: bool
    column: int  # the first that it covers


_Row = dict[int, _Cell]  # the cell that covers each column


def read_table(page: Source, selector: str, header_rows: int | None) -> list[dict[str, str | None]]:
    """Read the first table that matches, or that is inside or around what matches."""
    if header_rows is not None and (type(header_rows) is not int or header_rows < 0):
        raise ValueError(f"header_rows must be a number of rows, not {header_rows!r}")
    for element in elements_of(page, selector):
        is_part = element.tag in ("table", "thead", "tbody", "tr", "caption")
        table = element.closest("table") if is_part else element.select_one("table")
        if table is not None:
            return _records(table, header_rows)
    return []


def _records(table: Element, header_rows: int | None) -> list[dict[str, str | None]]:
    head, *others = _row_groups(table)
    limit = _SLOTS_ALWAYS_ALLOWED + MAX_GROWTH * len(table.select("td, th"))
    rows = _lay_out(head, limit)
    in_head, used = len(rows), sum(map(len, rows))
    for group in others:
        laid_out = _lay_out(group, limit - used)
        used += sum(map(len, laid_out))
        rows += laid_out
    # A column in which no cell begins has no width, as with colspan="99" in a table of three.
    columns = sorted({cell.column for row in rows for cell in row.values()})
    _check_size(len(columns) * len(rows), limit)
    if header_rows is None:
        header_rows = in_head or _count_header_rows(rows)
    headers = rows[:header_rows]
    names = dict(zip(columns, _names(headers, columns), strict=True))
    header_texts = set(map(_texts, headers))  # a long table repeats its header
    return [
        {name: row[at].text or None if at in row else None for at, name in names.items()}
        for row in rows[header_rows:]
        if not (_is_header(row) and _texts(row) in header_texts)
    ]


def _children(parent: Element, *tags: str) -> list[Element]:
    return [child for child in parent if isinstance(child, Element) and child.tag in tags]


def _row_groups(table: Element) -> list[list[Element]]:
    """Return the table's own rows as a browser shows them: the head, the bodies, the foot."""
    head = _children(table, "thead")[:1]
    bodies = [group for group in _children(table, "thead", "tbody") if group not in head]
    groups = [_children(each, "tr") for each in (table, *bodies, *_children(table, "tfoot"))]
    return [_children(head[0], "tr") if head else [], *groups]


def _lay_out(group: list[Element], limit: int) -> list[_Row]:
    """Put each cell in every slot that it spans. No span reaches beyond its group of rows."""
    rows: list[_Row] = [{} for _ in group]
    slots = 0
    for number, row in enumerate(rows):
        column = 0
        for element in _children(group[number], "td", "th"):
            while column in row:
                column += 1
            cell = row[column] = _Cell(text_of(element), element.tag == "th", column)
            colspan, rowspan = element.attr("colspan"), element.attr("rowspan")
            if colspan or rowspan:
                width = min(_span(colspan) or 1, _MAX_COLSPAN)
                spanned = rows[number : number + (_span(rowspan) or len(rows))]  # 0 means all
                slots += width * len(spanned)
                _check_size(slots, limit)
                for each, at in itertools.product(spanned, range(column, column + width)):
                    each.setdefault(at, cell)
    return [row for row in rows if row]


def _span(value: str | None) -> int:
    number = _NUMBER.match(value or "")
    return int(number[1]) if number else 1


def _check_size(slots: int, limit: int) -> None:
    if slots > limit:
        raise ValueError(f"the table would have over {MAX_GROWTH} slots for each of its cells")


def _is_header(row: _Row) -> bool:
    """Say whether a row has only <th> cells, apart from an empty corner."""
    corner = row.get(0)
    cells = [cell for cell in row.values() if cell is not corner or cell.text or cell.is_header]
    return bool(cells) and all(cell.is_header for cell in cells)


def _count_header_rows(rows: list[_Row]) -> int:
    count = 0
    for row in itertools.takewhile(_is_header, rows):
        if count and len(set(row.values())) == 1:  # it is the title of the first section
            break
        count += 1
    return count


def _texts(row: _Row) -> tuple[str, ...]:
    return tuple(row[at].text for at in sorted(row))


def _names(headers: list[_Row], columns: list[int]) -> list[str]:
    """Name each column after the headers above it, and number the names that would repeat."""
    wanted = []
    for number, column in enumerate(columns, 1):
        texts = dict.fromkeys(row[column].text for row in headers if column in row)
        wanted.append(" / ".join(filter(None, texts)) or f"column {number}")
    names, taken = [], set(wanted)
    counts: dict[str, int] = {}
    for name in wanted:
        counts[name] = counts.get(name, 0) + 1
        while counts[name] > 1 and f"{name} {counts[name]}" in taken:
            counts[name] += 1
        names.append(f"{name} {counts[name]}" if counts[name] > 1 else name)
    return names
