"""Reshapes a table into what Markdown can hold: a plain grid of one-line cells, or no table."""

from turbohtml import Element

_NOT_FOR_A_CELL = "table, pre, td :is(h1, h2, h3, h4, h5, h6)"
_MAX_GROWTH = 10  # a grid may have this many times the cells that the page wrote


def simplify_table(table: Element) -> None:
    """Change the table in place, so it must be in a copy of the page's tree."""
    if table.select_one(_NOT_FOR_A_CELL) or _is_for_layout(table) or not _fill_spans(table):
        _dissolve(table)


def _is_for_layout(table: Element) -> bool:
    if table.attr("role") == "presentation" or len(table.select("td, th")) == 1:
        return True
    return not table.select_one("th") and table.select_one("ul, ol, dl, p + p") is not None


def _dissolve(table: Element) -> None:
    """Make a plain block of each cell."""
    pending = [table]
    while pending:
        part = pending.pop()
        if part.tag not in ("td", "th", "caption"):
            pending += [child for child in part if isinstance(child, Element)]
        part.tag = "div"


def _fill_spans(table: Element) -> bool:
    """Put empty cells where a cell spans others. Return False if the grid grows too large."""
    rows = table.select("tr")
    max_width = _MAX_GROWTH * (len(table.select("td, th")) + 100) // max(len(rows), 1)
    covered_until: dict[int, int] = {}  # for each column, the first row that no span covers
    for number, row in enumerate(rows):
        column = 0
        for cell in row.select("td, th"):
            while covered_until.get(column, 0) > number:
                cell.insert_before(Element("td"))
                column += 1
            width, height = _take_span(cell, "colspan"), _take_span(cell, "rowspan")
            if column + width > max_width:
                return False
            for _ in range(width - 1):
                cell.insert_after(Element("td"))
            for spanned in range(column, column + width):
                covered_until[spanned] = number + height
            column += width
    return True


def _take_span(cell: Element, name: str) -> int:
    span = str(cell.attrs.pop(name, "")).strip()
    return max(int(span[:4]), 1) if span.isdecimal() else 1
