"""Seeds in an Excel workbook. openpyxl is loaded only when there is one."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

from crawler.seeds.table import SAMPLE, SCHEME, Row, is_url
from model.errors import UsageError, require


def excel_table(file: str, choice: str) -> tuple[Iterator[Row], str]:
    """Return a sheet's rows, and the column. `choice` is a column, a sheet, or "sheet!column"."""
    sheets = {sheet.title: sheet for sheet in _open(file).worksheets}
    title, _, column = choice.partition("!")
    if title in sheets:
        return _rows(sheets[title]), column
    titles = [
        t for t, sheet in sheets.items() if sheet.sheet_state == "visible" and _has_url(sheet)
    ]
    if len(titles) > 1:
        example = f"{titles[0]}!{choice}" if choice else titles[0]
        raise UsageError(
            f"{file} has URLs in several sheets ({', '.join(titles)}). "
            f"Name one, as in --seeds '{file}#{example}'."
        )
    if not titles:
        raise UsageError(f"{file} has no URL in the first {SAMPLE} rows of any sheet")
    return _rows(sheets[titles[0]]), choice


def _open(file: str) -> Any:
    require("openpyxl", "excel", "Reading seeds from Excel")
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # they are about styles and the like
            # The read-only mode would stream the rows, but it leaves out their hyperlinks.
            return openpyxl.load_workbook(file, data_only=True)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror or error}") from None
    except Exception:  # openpyxl passes on whatever its zip and XML readers raise
        raise UsageError(
            f"cannot read {file}: it is damaged, locked by a password, or not an Excel workbook"
        ) from None


def _rows(sheet: Any) -> Iterator[Row]:
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield number, [_text(cell) for cell in cells]


def _text(cell: Any) -> str:
    """Return a cell's text, or its link if it shows only a label."""
    text = "" if cell.value is None else str(cell.value).strip()
    link = getattr(cell.hyperlink, "target", None) or ""
    return link if SCHEME.match(link) and not is_url(text) else text


def _has_url(sheet: Any) -> bool:
    sample = itertools.islice(_rows(sheet), SAMPLE)
    return any(is_url(cell) for _, cells in sample for cell in cells)
