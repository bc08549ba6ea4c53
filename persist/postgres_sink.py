"""PostgreSQL: one table for each type of item, kept equal to the crawl by upserts.

Each row has one column beside the user's, `_id`. It is "job:page:number", or "key:digest" for an
item that has a key.
"""

import contextlib
import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlencode

import psycopg
from psycopg.sql import SQL, Identifier, Literal

from model.errors import SkitterError, UsageError
from model.text import redact
from persist.feeds import SinkDownError
from persist.items import DICT_TYPE, Item, Placed, placed, read_pages
from persist.tables import Table, as_text, sql_name, widen
from scheduler.backlog import Store

MARK = "Made by Skitter"
ID = "_id"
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
_RESERVED = re.compile(r"_*id|tableoid|[xc]m(in|ax)|ctid")
_MISTAKE = re.compile("password|authentication|does not exist|pg_hba|permission denied")
log = logging.getLogger("skitter")


class PostgresSink:
    batch = 500

    def __init__(self, url: str, name: str, job: str) -> None:
        self.name = name
        base, _, query = url.partition("?")
        options = dict(parse_qsl(query))
        self._table = options.pop("table", None)
        self._url = base + "?" + urlencode({"connect_timeout": 5} | options).replace("+", "%20")
        self._job = _digest(job)[:8]
        self._connection: psycopg.Connection[Any] | None = None
        try:  # a mistake shows now, but an outage stops nothing
            with self._transaction() as db:
                if self._table:
                    _columns(db, self._table)
        except SinkDownError as error:
            log.warning("Cannot reach %s\nThe items wait in the store until it answers.", error)

    def deliver(self, items: list[Placed]) -> None:
        tables: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
        for page, number, item in items:
            fields = {_column_name(name): value for name, value in item.fields().items()}
            tables[self._table_of(item)][self._row_id(page, number, item)] = fields
        with self._transaction() as db:
            for table, rows in tables.items():
                _upsert(db, table, rows)

    def finish(self, store: Store, *, whole: bool) -> None:
        """Delete this job's unkeyed rows that are gone, as their items may now stand elsewhere."""
        with self._transaction() as db:
            db.execute("CREATE TEMP TABLE skitter_kept (id text) ON COMMIT DROP")
            with db.cursor().copy("COPY skitter_kept FROM STDIN") as copy:
                for _, page in read_pages(store):
                    copy.write_row([_digest(page.key)])
                    for each in placed(page):
                        copy.write_row([f"{self._table_of(each[2])}:{self._row_id(*each)}"])
            db.execute("ANALYZE skitter_kept")
            ours = """SELECT relname FROM pg_class WHERE obj_description(oid, 'pg_class') = %s
                AND pg_table_is_visible(oid) AND has_table_privilege(oid, 'DELETE')"""
            seen = "split_part(t._id, ':', 2) IN (SELECT id FROM skitter_kept)"
            stale = SQL("""DELETE FROM {} t WHERE t._id LIKE {} AND {} AND NOT EXISTS
                (SELECT FROM skitter_kept k WHERE k.id = {} || t._id)""")
            for (table,) in db.execute(ours, [MARK]).fetchall():
                reach = SQL("true" if whole else seen)
                db.execute(stale.format(Identifier(table), f"{self._job}:%", reach, f"{table}:"))

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _row_id(self, page: str, number: int, item: Item) -> str:
        if item.identity:
            return f"key:{_digest(item.identity)}"
        return f"{self._job}:{_digest(page)}:{number}"

    def _table_of(self, item: Item) -> str:
        parts = [self._table, None if self._table and item.type == DICT_TYPE else item.type.lower()]
        return sql_name("_".join(filter(None, parts)), 63)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[psycopg.Connection[Any]]:
        try:
            if self._connection is None or self._connection.closed:
                self._connection = psycopg.connect(
                    self._url, autocommit=True, client_encoding="utf8", tcp_user_timeout=30_000
                )
            with self._connection.transaction():
                yield self._connection
        except psycopg.Error as error:
            connected = self._connection is not None and not self._connection.closed
            reason = f"{self.name}: {redact(str(error).strip().splitlines()[0])}"
            if isinstance(error, psycopg.OperationalError) and (error.sqlstate or "")[:2] != "54":
                if connected or not _MISTAKE.search(str(error)):
                    raise SinkDownError(reason) from None
            elif not connected:
                # Only this part of the message is shown, as the rest may quote the password.
                unknown = re.search(r'query parameter: "(\w+)"', str(error))
                hint = f": it has no setting {unknown[1]!r}" if unknown else ""
                raise UsageError(f"{self.name} is not a valid PostgreSQL URL{hint}") from None
            raise SkitterError(f"cannot write to {reason}") from None


def _columns(db: psycopg.Connection[Any], table: str) -> dict[str, str] | None:
    """The kind of each column, or None if there is no such table."""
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


def _fit(db: psycopg.Connection[Any], table: str, wanted: Table) -> dict[str, str]:
    """Create the table, or add and widen columns, until it holds these rows."""
    name = Identifier(table)
    db.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"skitter {table}"])
    if (kinds := _columns(db, table)) is None:
        db.execute(SQL("CREATE TABLE {} (_id text PRIMARY KEY)").format(name))
        db.execute(SQL("COMMENT ON TABLE {} IS {}").format(name, Literal(MARK)))
        kinds = {}
    for field, column in wanted.columns.items():
        old, change = kinds.get(field), "ADD {0} {1}"
        new = widen(old or "", column.kind) or "text"
        if old == "text" and column.kind not in ("", "text"):
            filled = SQL("SELECT FROM {} WHERE {} IS NOT NULL LIMIT 1").format(
                name, Identifier(field)
            )
            if not db.execute(filled).rowcount:  # it was text for want of a value
                new = column.kind
        kinds[field], sql_type = new, _TYPES.get(new, "bigint")
        if old and _TYPES.get(old, "bigint") == sql_type:
            continue
        change = "ALTER {0} TYPE {1} USING {0}::text::{1}" if old else change
        db.execute(SQL("ALTER TABLE {2} " + change).format(Identifier(field), SQL(sql_type), name))
    return {field: kinds[field] for field in wanted.columns}


def _upsert(db: psycopg.Connection[Any], table: str, rows: dict[str, dict[str, Any]]) -> None:
    wanted = Table()
    for fields in rows.values():
        wanted.take(fields)
    kinds = _fit(db, table, wanted)
    name, columns = Identifier(table), SQL(", ").join(map(Identifier, [ID, *kinds]))
    db.execute(SQL("CREATE TEMP TABLE skitter_batch (LIKE {})").format(name))
    with db.cursor().copy(SQL("COPY skitter_batch ({}) FROM STDIN").format(columns)) as copy:
        for row_id, fields in rows.items():
            copy.write_row([row_id, *(_text(fields.get(field)) for field in kinds)])
    # A field that an item has lost is emptied too. Columns that the user added are not touched.
    ours = db.execute(
        "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0"
        " AND col_description(attrelid, attnum) = %s",
        [name.as_string(db), MARK],
    )
    known = {field for (field,) in ours}
    for field in kinds.keys() - known:
        db.execute(
            SQL("COMMENT ON COLUMN {} IS {}").format(Identifier(table, field), Literal(MARK))
        )
    updates = [SQL("{0} = excluded.{0}").format(Identifier(f)) for f in {ID, *known, *kinds}]
    upsert = SQL(
        "INSERT INTO {0} ({1}) SELECT {1} FROM skitter_batch ON CONFLICT (_id) DO UPDATE SET {2}"
    )
    db.execute(upsert.format(name, columns, SQL(", ").join(updates)))
    db.execute("DROP TABLE skitter_batch")


def _text(value: Any) -> str | None:
    """PostgreSQL has no room for NUL, bare or escaped in JSON."""
    if isinstance(value, list | dict):
        return re.sub(r"\\u0000|(\\.)", lambda escape: escape[1] or "\ufffd", as_text(value))
    return None if value is None else as_text(value).replace("\0", "\ufffd")


def _column_name(field: str) -> str:
    return sql_name(f"_{field}" if field != "id" and _RESERVED.fullmatch(field) else field, 63)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
