"""An SQLite file with one table for each type of item. Other tables in it are left alone."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from model.errors import SkitterError
from persist.items import DICT_TYPE, Item
from persist.tables import EXACT_DIGITS, Column, as_text, distinct, sql_name, survey

# SQLite keeps a table's definition word for word, so this comment says whose the table is.
MARK = "/* made by Skitter */"
_TYPES = {"bool": "INTEGER", "int": "INTEGER", "long": "INTEGER", "float": "REAL"}


def write_sqlite(items: Callable[[], Iterable[Item]], path: Path) -> None:
    tables = survey(items, by_type=True)
    with contextlib.closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        if not tables and _is_ours(db, DICT_TYPE):
            db.execute(f"DELETE FROM {DICT_TYPE}")
        for (kind, table), name in zip(tables.items(), distinct(tables), strict=True):
            if _is_ours(db, name) is False:
                raise SkitterError(
                    f"{path} has a table {name!r} that Skitter did not make, so it was left "
                    "alone. Export to another file."
                )
            fields = table.columns or {"": Column()}
            types = [_type(column) for column in fields.values()]
            columns = map(_quote, distinct(sql_name(field, 1000) for field in fields))
            definition = ", ".join(map(" ".join, zip(columns, types, strict=True)))
            db.execute(f"DROP TABLE IF EXISTS {_quote(name)}")
            db.execute(f"CREATE TABLE {_quote(name)} ({MARK} {definition})")
            rows = (item.fields() for item in items() if item.type == kind)
            db.executemany(
                f"INSERT INTO {_quote(name)} VALUES ({','.join('?' * len(types))})",
                (list(map(_value, map(row.get, fields), types)) for row in rows),
            )
        db.execute("COMMIT")


def _is_ours(db: sqlite3.Connection, name: str) -> bool | None:
    """None if there is no such table."""
    found = db.execute("SELECT sql FROM sqlite_master WHERE name = ? COLLATE NOCASE", [name])
    return next((MARK in (sql or "") for (sql,) in found.fetchall()), None)


def _type(column: Column) -> str:
    if column.kind == "decimal" and column.whole_digits + column.scale <= EXACT_DIGITS:
        return "NUMERIC"
    return _TYPES.get(column.kind, "TEXT")


def _value(value: Any, sql_type: str) -> Any:
    return value if value is None or sql_type in ("INTEGER", "REAL") else as_text(value)


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
