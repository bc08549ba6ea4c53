"""The formats that items can be written in. A new format is one file and one row of `FORMATS`.

A row for a file names a function `write(items, path)`. `items()` yields each `Item`, and may be
called again, so a format that needs its columns first does not have to hold the items in memory.
A row for a server names a `Sink` class (see feeds.py).
"""

import contextlib
import importlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from model.errors import SkitterError, UsageError, require
from support.text import redact

STDOUT = "-"


@dataclass(frozen=True)
class Format:
    """One row of the registry. It has `suffixes` if it is a file, and `schemes` if a server."""

    name: str
    writer: str  # as ".module:name". The module is imported only when the format is used.
    suffixes: tuple[str, ...] = ()
    schemes: tuple[str, ...] = ()
    library: str = ""  # an optional library that the writer imports,
    extra: str = ""  # and the extra that installs it
    has_one_table: bool = False  # items of several types get each other's columns
    # Such a file is changed in place. Its writer is also told whose items these are, must be
    # atomic by itself, and returns any remark for the user.
    is_shared_by_crawls: bool = False
    # Its writer is called as write(store, wanted, path), to see each item's page, and returns any
    # remark.
    reads_the_store: bool = False
    checker: str = ""  # a function that refuses an existing file of another kind


MARKDOWN = Format("Markdown", ".markdown_file:write_markdown", (".md",), reads_the_store=True)
FORMATS = [
    Format("JSON Lines", ".json_lines_file:write_json_lines", (".jsonl", ".ndjson", ".jl")),
    Format("JSON", ".json_file:write_json", (".json",)),
    Format("CSV", ".csv_file:write_csv", (".csv",), has_one_table=True),
    MARKDOWN,
    Format("Excel", ".excel_file:write_excel", (".xlsx",), library="xlsxwriter", extra="excel"),
    Format(
        "Parquet",
        ".parquet_file:write_parquet",
        (".parquet",),
        library="pyarrow",
        extra="parquet",
        has_one_table=True,
    ),
    Format(
        "SQLite",
        ".sqlite_file:write_sqlite",
        (".sqlite", ".sqlite3", ".db"),
        is_shared_by_crawls=True,
        checker=".sqlite_file:check_sqlite",
    ),
    Format(
        "PostgreSQL",
        ".postgres:PostgresSink",
        schemes=("postgresql://", "postgres://"),
        library="psycopg",
        extra="postgres",
    ),
    Format(
        "Kafka", ".kafka:KafkaSink", schemes=("kafka://",), library="confluent_kafka", extra="kafka"
    ),
]


def format_of(output: str | Path) -> Format:
    """Find the row for a file's suffix or a URL's scheme."""
    if isinstance(output, str) and not is_file(output):
        for row in FORMATS:
            if output.startswith(row.schemes):
                return row
        raise UsageError(f"cannot write to {redact(output)}: use {_usual_schemes()}")
    path = Path(output)
    for row in FORMATS:
        if path.suffix.lower() in row.suffixes:
            return row
    suffixes = " ".join(suffix for row in FORMATS for suffix in row.suffixes)
    raise UsageError(
        f"cannot tell the format of {path}: end it with one of {suffixes}, or with / for a folder"
    )


def load(name: str) -> Any:
    """Import the function or class that a row names."""
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module, __package__), attribute)


def describe_formats() -> str:
    """List the formats for `--help`."""
    *others, last = (row.suffixes[0] for row in FORMATS if row.suffixes)
    return f"A {' '.join(others)} or {last} file, a FOLDER/ of Markdown, a {_usual_schemes()} URL"


def _usual_schemes() -> str:
    return " or ".join(row.schemes[0] for row in FORMATS if row.schemes)


def is_file(output: str) -> bool:
    """Say whether the output is a file or a folder, and not a server or standard output."""
    return output != STDOUT and "://" not in output


def is_folder(output: str) -> bool:
    """Say whether the output is a folder of Markdown files. A `Path` loses its final slash."""
    if not is_file(output):
        return False
    return output.endswith(("/", os.sep)) or (os.path.isdir(output) and not Path(output).suffix)


def is_markdown(output: str) -> bool:
    """Say whether the output is made of its items' `markdown` fields."""
    is_one_file = is_file(output) and output.lower().endswith(MARKDOWN.suffixes)
    return is_one_file or is_folder(output)


def is_replaced_whole(output: str) -> bool:
    """Say whether the output holds only the items of the last crawl that wrote it."""
    return is_file(output) and not is_folder(output) and not format_of(output).is_shared_by_crawls


def check_output(output: str) -> None:
    """Refuse an output that could not be written, so that the user learns it before the crawl."""
    if output == STDOUT:
        return
    if is_folder(output):
        with _explaining(Path(output)):
            _check_folder(Path(output))
        return
    row = format_of(output)
    if row.library:
        require(row.library, row.extra, f"{row.name} output")
    if is_file(output):
        with _explaining(Path(output)):
            _check_file(Path(output), row)


def _check_file(path: Path, row: Format) -> None:
    _check_folder(path.parent)
    if path.exists():
        path.open("rb+").close()
        if row.checker:
            load(row.checker)(path)


def _check_folder(path: Path) -> None:
    import tempfile  # it is slow to import, and `--help` loads this module

    path.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path).close()


@contextlib.contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"{error.filename} is a file" if isinstance(error, FileExistsError) else None
        raise SkitterError(f"cannot write {path}: {problem or error.strerror}") from None
