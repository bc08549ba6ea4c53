"""CSV that opens right in a spreadsheet, and in which no scraped text can become a formula."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from persist.items import Items
from persist.outputs.tables import as_text

_FORMULA = re.compile(r"(?![-+]?(\d+([.,]\d+)*|\.\d+)([eE][-+]?\d+)?\Z)(\s*[-+=@＝＋－＠]|[\t\r])")


def write_csv(items: Items, path: Path) -> None:
    """Write one table, with a column for every field that any item has."""
    # The byte order mark is how Excel knows that the file is UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(csv_rows(items))


def csv_rows(items: Items) -> Iterator[list[Any]]:
    """Yield the header, and then a row for each item."""
    columns: dict[str, Any] = {}
    for item in items():
        columns.update(msgspec.json.decode(item.json))
    if columns:
        yield [_cell(name) for name in columns]
        for item in items():
            yield list(map(_cell, map(item.fields().get, columns)))


def _cell(value: Any) -> Any:
    if type(value) is str:
        return f"'{value}" if _FORMULA.match(value) else value
    return value if value is None or type(value) in (int, float) else as_text(value)
