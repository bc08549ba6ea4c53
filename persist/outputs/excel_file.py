"""Excel, one sheet for each type of item. What does not fit goes on in the next cell or sheet."""

import math
import re
import tempfile
from collections import defaultdict
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import xlsxwriter

from model.errors import SkitterError
from persist.items import Items
from persist.outputs.tables import EXACT_DIGITS, as_text, kind_of

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL = 32_767  # in UTF-16 units
_DATE_FORMATS = {"date": "yyyy-mm-dd", "datetime": "yyyy-mm-dd hh:mm:ss", "time": "hh:mm:ss"}


def write_excel(items: Items, path: Path) -> None:
    """Write a workbook, row by row, so that it is never all in memory."""
    # For each type, how many cells each field needs: long text goes on in the next column.
    widths: dict[str, dict[str, int]] = defaultdict(dict)
    for item in items():
        cells = widths[item.type]
        is_short = len(item.json) < MAX_CELL
        for name, value in item.fields().items():
            needed = 1 if is_short else len(_pieces(as_text(value)))
            cells[name] = max(cells.get(name, 1), needed)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".skitter-") as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        try:
            with xlsxwriter.Workbook(path, options) as workbook:
                sheets = {name: _Sheets(workbook, name, cells) for name, cells in widths.items()}
                for item in items():
                    sheets[item.type].append(item.fields())
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


class _Sheets:
    """The sheet for one type of item, and those that follow it when it is full."""

    def __init__(self, workbook: Any, name: str, cells: dict[str, int]) -> None:
        self._workbook = workbook
        self._name = re.sub(r"[\[\]:*?/\\']", "_", name)[:25]
        self._formats = {
            k: workbook.add_format({"num_format": v}) for k, v in _DATE_FORMATS.items()
        }
        self._header: list[str] = []
        self._first_column = {}
        for field, count in cells.items():
            self._first_column[field] = len(self._header)
            self._header += [field] + [f"{field} ({n})" for n in range(2, count + 1)]
        if len(self._header) > MAX_COLUMNS or any(len(_pieces(h)) > 1 for h in self._header):
            raise SkitterError(f"the fields of {name} do not fit in Excel's columns. Use .jsonl.")
        self._new_sheet()

    def _new_sheet(self) -> None:
        taken = {sheet.name.lower() for sheet in self._workbook.worksheets()} | {"history"}
        names = [self._name] + [f"{self._name} ({n})" for n in range(2, len(taken) + 2)]
        self._sheet = self._workbook.add_worksheet(next(n for n in names if n.lower() not in taken))
        self._sheet.freeze_panes(1, 0)
        self._sheet.set_column(0, max(len(self._header) - 1, 0), 20)
        self._row = 0
        bold = self._workbook.add_format({"bold": True})
        for column, name in enumerate(self._header):
            self._write_text(column, name, bold)

    def append(self, fields: dict[str, Any]) -> None:
        """Write one item as a row, each value in the Excel type that holds it unchanged."""
        if self._row + 1 == MAX_ROWS:
            self._new_sheet()
        self._row += 1
        for name, value in fields.items():
            column = self._first_column[name]
            kind = kind_of(value)
            if kind in ("int", "float") or (kind == "decimal" and _is_exact_as_float(value)):
                self._sheet.write_number(self._row, column, value)
            elif kind == "bool":
                self._sheet.write_boolean(self._row, column, value)
            elif kind in self._formats and _is_in_excels_calendar(value):
                self._sheet.write_datetime(self._row, column, value, self._formats[kind])
            elif value is not None:
                for offset, piece in enumerate(_pieces(as_text(value))):
                    self._write_text(column + offset, piece)

    def _write_text(self, column: int, text: str, *style: Any) -> None:
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter takes such a string for its own markup, and would not escape it.
            self._sheet.write_rich_string(self._row, column, text[0], text[1], text[2:], *style)
        else:
            self._sheet.write_string(self._row, column, text, *style)


def _pieces(text: str) -> list[str]:
    """Cut a text into pieces that each fit in a cell."""
    if len(text) <= MAX_CELL // 2:
        return [text]
    size = MAX_CELL if max(text) <= "\uffff" else MAX_CELL // 2
    return [text[start : start + size] for start in range(0, len(text), size)]


def _is_exact_as_float(value: Decimal | int) -> bool:
    number = Decimal(value)
    return len(number.as_tuple().digits) <= EXACT_DIGITS and math.isfinite(number)


def _is_in_excels_calendar(value: date | time) -> bool:
    return isinstance(value, time) or value.year > 1900
