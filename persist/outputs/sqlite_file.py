"""An SQLite file with one table for each crawl and type of item. Other tables are left alone."""

import contextlib
import re
import sqlite3
from pathlib import Path
from typing import Any

from model.errors import SkitterError
from persist.items import Items
from persist.outputs.tables import EXACT_DIGITS, Column, as_text, distinct, sql_name, survey

# SQLite keeps a table's definition word for word, so comments in it say whose the table is.
MARK = "/* made by Skitter */"
_OWNER = re.compile(r"/\* for (\w+) \*/")
_TYPES = {"bool": "INTEGER", "int": "INTEGER", "long": "INTEGER", "float": "REAL"}


def check_sqlite(path: Path) -> None:
    """Refuse a file that holds anything but an SQLite database."""
    with path.open("rb") as file:
        if file.read(15) not in (b"", b"SQLite format 3"):
            raise SkitterError(f"cannot write {path}: it is not an SQLite database")


def write_sqlite(items: Items, path: Path, crawl: str) -> str:
    """Replace the crawl's tables. Return a remark if one could not have its usual name."""
    tables = survey(items, by_type=True)
    remarks = []
    with contextlib.closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        known = dict(db.execute("SELECT lower(name), ifnull(sql, '') FROM sqlite_master"))
        if not tables:
            for name in (name for name, sql in known.items() if _owner(crawl) in sql):
                db.execute(f"DELETE FROM {_quote(name)}")
        for (kind, table), usual in zip(tables.items(), distinct(tables), strict=True):
            fields = table or {"": Column()}
            columns = list(map(_quote, distinct(sql_name(field, 1000) for field in fields)))
            name = _choose_name(usual, known, crawl, columns)
            if MARK not in known.get(name.lower(), MARK):
                raise SkitterError(
                    f"{path} has a table {name!r} that Skitter did not make, so it was left "
                    "alone. Export to another file."
                )
            if name != usual:
                remarks.append(f"The table {usual} in {path} is another job's, so see {name}.")
            types = [_type(column) for column in fields.values()]
            definition = ", ".join(map(" ".join, zip(columns, types, strict=True)))
            db.execute(f"DROP TABLE IF EXISTS {_quote(name)}")
            db.execute(f"CREATE TABLE {_quote(name)} ({MARK} {_owner(crawl)} {definition})")
            rows = (item.fields() for item in items() if item.type == kind)
            db.executemany(
                f"INSERT INTO {_quote(name)} VALUES ({','.join('?' * len(types))})",
                (list(map(_value, map(row.get, fields), types)) for row in rows),
            )
        db.execute("COMMIT")
    return " ".join(remarks)


def _owner(crawl: str) -> str:
    return f"/* for {crawl[:8]} */"


def _choose_name(usual: str, known: dict[str, str], crawl: str, columns: list[str]) -> str:
    """Return the crawl's table: `usual` or, where other crawls came first, `usual_2` and so on."""
    names = [usual] + [f"{usual}_{n}" for n in range(2, len(known) + 2)]
    for name in names:
        if _owner(crawl) in known.get(name.lower(), ""):
            return name
    sql = known.get(usual.lower(), "")
    # A table from release 0.1.0 names no owner, so its columns must tell.
    shares_a_column = any(column in sql for column in columns if column != '"url"')
    if MARK not in sql or (shares_a_column and not _OWNER.search(sql)):
        return usual
    return next(name for name in names if name.lower() not in known)


def _type(column: Column) -> str:
    if column.kind == "decimal" and column.whole_digits + column.scale <= EXACT_DIGITS:
        return "NUMERIC"
    return _TYPES.get(column.kind, "TEXT")


def _value(value: Any, sql_type: str) -> Any:
    return value if value is None or sql_type in ("INTEGER", "REAL") else as_text(value)


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
