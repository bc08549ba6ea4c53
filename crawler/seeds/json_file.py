"""Seeds as JSON: an array of strings or of objects, an object that holds one, or JSON Lines."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crawler.seeds.table import HEADINGS, SAMPLE, Row, is_url
from model.errors import UsageError
from support.textfile import open_text, read_json, read_lines

JSON_LINES = (".jsonl", ".ndjson", ".jl")


def json_table(file: str) -> tuple[Iterator[Row], list[str]]:
    """Return the rows and the header of a table in which each key of the objects is a column."""
    entries = _lines(file) if _is_json_lines(file) else enumerate(_array(file), 1)
    records = ((number, _fields(entry)) for number, entry in entries)
    sample = list(itertools.islice(records, SAMPLE))
    header = list(dict.fromkeys(name for _, fields in sample for name in fields))
    rows = (
        # The last cell keeps an entry that has none of these keys from passing as a blank row.
        (number, [*(fields.get(name, "") for name in header), "entry"])
        for number, fields in itertools.chain(sample, records)
    )
    return rows, header


def _is_json_lines(file: str) -> bool:
    with open_text(file) as text:
        lines = filter(None, (line.lstrip("\ufeff").strip() for line in text))
        first, second = next(lines, ""), next(lines, "")
    if Path(file).suffix.lower() in JSON_LINES and first != "{" and not first.startswith("["):
        return True
    return bool(second) and not isinstance(_value(first), str)


def _lines(file: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(read_lines(file), 1):
        if line.strip():
            yield number, _value(line)


def _value(line: str) -> Any:
    """Parse a line. One that is not JSON stays text, and is reported later as a bad line."""
    try:
        return json.loads(line)
    except ValueError:
        return line


def _array(file: str) -> list[Any]:
    document = read_json(file)
    if isinstance(document, list):
        return document
    arrays = [key for key, value in document.items() if isinstance(value, list) and _has_url(value)]
    if not arrays:
        return [document]
    own = [key for key in document if key.lower() in HEADINGS and isinstance(document[key], str)]
    if len(arrays + own) > 1:
        raise UsageError(
            f"{file} has URLs under several keys ({', '.join(own + arrays)}). "
            "Save the array that you want as a file of its own."
        )
    return list(document[arrays[0]])


def _has_url(entries: list[Any]) -> bool:
    return any(is_url(text) for entry in entries[:SAMPLE] for text in _fields(entry).values())


def _fields(entry: Any, name: str = "") -> dict[str, str]:
    """Return the entry's values as text. A nested one has a name such as "shop.url"."""
    if isinstance(entry, list) and not name:
        entry = {str(number): value for number, value in enumerate(entry, 1)}
    if not isinstance(entry, dict):
        text = "" if entry is None else str(entry).strip()
        return {name or "url": text}
    fields = {}
    for key, value in entry.items():
        fields.update(_fields(value, f"{name}.{key}" if name else key))
    return fields
