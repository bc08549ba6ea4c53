"""The tables that Skitter makes in PostgreSQL, and how they grow to hold new rows."""

from collections.abc import Iterable
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier, Literal

from model.errors import SkitterError
from persist.outputs.tables import Table, fit_columns, widen

Connection = psycopg.Connection[Any]
MARK = "Made by Skitter"
_TYPES = {
    "text": "text",
    "bool": "boolean",
    "long": "bigint",
    "float": "double precision",
    "decimal": "numeric",
    "date": "date",
    "time": "time without time zone",
    "datetime": "timestamp without time zone",
    "instant": "timestamp with time zone",
    "json": "jsonb",
}
_KINDS = {sql_type: kind for kind, sql_type in _TYPES.items()}


def read_columns(db: Connection, table: str) -> dict[str, str] | None:
    """Return the kind of each column, or None if there is no such table."""
    find = "SELECT to_regclass(%(t)s)::oid, obj_description(to_regclass(%(t)s), 'pg_class')"
    [(oid, comment)] = db.execute(find, {"t": Identifier(table).as_string(db)}).fetchall()
    if oid is None:
        return None
    if comment != MARK:
        raise SkitterError(
            f"the database has a table {table!r} that Skitter did not make, so it was left alone. "
            "Name another by ending the URL with ?table=NAME."
        )
    query = """SELECT attname, format_type(atttypid, NULL) FROM pg_attribute
        WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped"""
    return {name: _KINDS.get(sql_type, "text") for name, sql_type in db.execute(query, [oid])}


def is_ours(db: Connection, table: str) -> bool:
    """Say whether Skitter made the table, and this user may delete its rows."""
    query = """SELECT FROM pg_class WHERE oid = to_regclass(%s)
        AND obj_description(oid, 'pg_class') = %s AND has_table_privilege(oid, 'DELETE')"""
    return bool(db.execute(query, [Identifier(table).as_string(db), MARK]).rowcount)


def fit_table(
    db: Connection, table: str, rows: list[dict[str, Any]], *, may_lose_types: bool
) -> dict[str, str] | None:
    """Create the table, or add and widen columns, and return the kinds of the rows' columns.

    Unless `may_lose_types`, return None and change nothing if a typed column would become text.
    """
    name = Identifier(table)
    wanted: Table = {}
    for fields in rows:
        fit_columns(wanted, fields)
    db.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"skitter {table}"])
    if (before := read_columns(db, table)) is None:
        db.execute(SQL("CREATE TABLE {} (_id text PRIMARY KEY)").format(name))
        db.execute(SQL("COMMENT ON TABLE {} IS {}").format(name, Literal(MARK)))
        before = {}
    kinds = {}
    for field, column in wanted.items():
        old = before.get(field, "")
        kinds[field] = widen(old, column.kind) or "text"
        if old == "text" and column.kind not in ("", "text") and _is_empty(db, table, field):
            kinds[field] = column.kind  # it was text only because it had no value yet
        elif kinds[field] == "text" and old not in ("", "text") and not may_lose_types:
            return None
    for field, kind in kinds.items():
        sql_type = _TYPES.get(kind, "bigint")
        if field not in before:
            change = "ALTER TABLE {2} ADD {0} {1}"
        elif _TYPES[before[field]] != sql_type:
            change = "ALTER TABLE {2} ALTER {0} TYPE {1} USING {0}::text::{1}"
        else:
            continue
        db.execute(SQL(change).format(Identifier(field), SQL(sql_type), name))
    return kinds


def mark_columns(db: Connection, table: str, fields: Iterable[str]) -> set[str]:
    """Mark these columns as Skitter's, and return all the columns that are."""
    query = """SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0
        AND col_description(attrelid, attnum) = %s"""
    ours = {field for (field,) in db.execute(query, [Identifier(table).as_string(db), MARK])}
    for field in set(fields) - ours:
        comment = SQL("COMMENT ON COLUMN {} IS {}")
        db.execute(comment.format(Identifier(table, field), Literal(MARK)))
    return ours.union(fields)


def _is_empty(db: Connection, table: str, field: str) -> bool:
    filled = SQL("SELECT FROM {} WHERE {} IS NOT NULL LIMIT 1")
    return not db.execute(filled.format(Identifier(table), Identifier(field))).rowcount
