"""The places that items can go, and the checks made on them before a crawl starts."""

import functools
import hashlib
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from model.errors import SkitterError, UsageError, require
from persist.items import Item, read_items
from persist.stores.registry import KAFKA_SCHEME
from persist.stores.store import Store
from support.atomic import replacing
from support.text import redact

STDOUT = "-"
POSTGRES_SCHEMES = ("postgresql://", "postgres://")
SQLITE_SUFFIXES = (".sqlite", ".sqlite3", ".db")
SUFFIXES = (".jsonl", ".ndjson", ".jl", ".json", ".csv", ".xlsx", ".parquet", *SQLITE_SUFFIXES)

# A format that needs its columns first calls this twice, so no format holds the items in memory.
Items = Callable[[], Iterator[Item]]


def is_file(output: str) -> bool:
    return output != STDOUT and "://" not in output


def is_replaced_whole(output: str) -> bool:
    """A database has room for several jobs, but any other file holds only the last one's items."""
    return is_file(output) and not output.lower().endswith(SQLITE_SUFFIXES)


def check_output(output: str) -> None:
    if output.startswith(POSTGRES_SCHEMES):
        require("psycopg", "postgres", "PostgreSQL output")
    elif output.startswith(KAFKA_SCHEME):
        require("confluent_kafka", "kafka", "Kafka output")
    elif "://" in output:
        raise UsageError(f"cannot write to {redact(output)}: use postgresql:// or kafka://")
    elif output != STDOUT:
        _check_file(Path(output))


def _check_file(path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise UsageError(
            f"cannot tell the format of {path}: end it with one of {' '.join(SUFFIXES)}"
        )
    if suffix == ".xlsx":
        require("xlsxwriter", "excel", "Excel output")
    if suffix == ".parquet":
        require("pyarrow", "parquet", "Parquet output")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
        if path.exists():
            with path.open("rb+") as file:
                if suffix in SQLITE_SUFFIXES and file.read(15) not in (b"", b"SQLite format 3"):
                    raise SkitterError(f"cannot write {path}: it is not an SQLite database")
    except OSError as error:
        problem = f"{error.filename} is a file" if isinstance(error, FileExistsError) else None
        raise SkitterError(f"cannot write {path}: {problem or error.strerror}") from None


def export_file(store: Store, path: Path, wanted: str | None = None) -> str:
    """Write a run's items, and return any remark. An older file stays until this has succeeded."""
    items = functools.partial(read_items, store, wanted)
    try:
        if path.suffix.lower() in SQLITE_SUFFIXES:
            from persist.outputs.sqlite_file import write_sqlite

            # In place, as the file may hold other tables.
            owner = f"{store.get_metadata('source')} {store.get_metadata('job name') or ''}"
            return write_sqlite(items, path, hashlib.sha256(owner.encode()).hexdigest())
        for leftover in path.parent.glob(".*.partial"):
            if leftover.name.startswith(f".{path.name}.") and not store.shared:
                leftover.unlink(missing_ok=True)  # from an export that was killed
        with replacing(path) as temporary:
            _writer(path.suffix.lower())(items, temporary)
    except (OSError, sqlite3.Error) as error:
        raise SkitterError(
            f"cannot write {path}: {getattr(error, 'strerror', None) or error}. "
            "The items are safe in the job's store."
        ) from error
    return ""


def _writer(suffix: str) -> Callable[[Items, Path], None]:
    match suffix:
        case ".csv":
            from persist.outputs.csv_file import write_csv

            return write_csv
        case ".xlsx":
            from persist.outputs.excel_file import write_excel

            return write_excel
        case ".parquet":
            from persist.outputs.parquet_file import write_parquet

            return write_parquet
    return _write_json if suffix == ".json" else _write_json_lines


def json_line(item: Item) -> bytes:
    line = bytes(item.json)
    if not line.isascii():
        # JSON allows these bare, but str.splitlines() and many editors end a line at them.
        for separator in ("\x85", "\u2028", "\u2029"):
            line = line.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return line + b"\n"


def _write_json_lines(items: Items, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(map(json_line, items()))


def _write_json(items: Items, path: Path) -> None:
    with path.open("wb") as file:
        file.write(b"[")
        for index, item in enumerate(items()):
            file.write((b",\n" if index else b"\n") + item.json)
        file.write(b"\n]\n")
