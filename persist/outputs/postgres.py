"""PostgreSQL: one table for each type of item, kept equal to the last good crawl.

Rows that are sure to be new are inserted while the crawl runs. The rest wait until it is good.

Each row has one column beside the user's, `_id`. It is "crawl:page:number", or "key:digest" for an
item that has a key.
"""

import contextlib
import functools
import hashlib
import itertools
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlencode

import psycopg
from psycopg.sql import SQL, Identifier, Literal

from model.errors import SkitterError, UsageError
from persist.items import DICT_TYPE, Placed, placed, read_pages
from persist.outputs.feeds import Sink, SinkDownError
from persist.outputs.postgres_tables import (
    Connection,
    fit_table,
    is_ours,
    mark_columns,
    read_columns,
)
from persist.outputs.stale import Stale
from persist.outputs.tables import as_text, sql_name
from persist.stores.store import Store
from support.text import redact
from support.urls import dedupe_key

ID = "_id"
MAX_NAME = 63  # bytes in the name of a table or a column
_LIMIT_EXCEEDED = "54"  # the class of SQLSTATE for too many columns and the like
_RESERVED = re.compile(r"_*id|tableoid|[xc]m(in|ax)|ctid")
_MISTAKE = re.compile("password|authentication|does not exist|pg_hba|permission denied")
_DELETE = SQL("""
DELETE FROM {table} WHERE _id IN (SELECT id FROM skitter_known WHERE what = {stale});
DELETE FROM {table} t WHERE _id LIKE {crawl}
    AND ({whole} OR split_part(_id, ':', 2) IN (SELECT id FROM skitter_known WHERE what = 'page'))
    AND NOT EXISTS (SELECT FROM skitter_known k WHERE k.what = {kept} AND k.id = t._id)
""")
log = logging.getLogger("skitter")


class PostgresSink(Sink):
    """Upserts items into their tables, and deletes the rows that a good run has made stale."""

    batch = 500

    def __init__(self, url: str, store: Store, follows_a_good_run: bool) -> None:
        self.name = redact(url)
        self._site = store.get_metadata("site")
        self._follows_a_good_run = follows_a_good_run
        base, _, query = url.partition("?")
        options = dict(parse_qsl(query))
        self._table = options.pop("table", None)
        self._url = base + "?" + urlencode({"connect_timeout": 5} | options).replace("+", "%20")
        self._crawl = _digest(store.get_metadata("source") or "")[:8]
        self._connection: Connection | None = None
        try:  # a wrong URL or table is reported at once, but an outage does not stop the crawl
            with self._transaction() as db:
                if self._table:
                    read_columns(db, self._table)
        except SinkDownError as error:
            log.warning("Cannot reach %s\nThe items wait in the store until it answers.", error)

    def deliver(self, items: list[Placed], *, is_good: bool) -> bool:
        tables: dict[str, list[Placed]] = defaultdict(list)
        # Without a key, a row that looks new may be an old item in a new place.
        must_wait = self._follows_a_good_run and not is_good
        is_complete = True
        for page, number, item in items:
            if item.identity or not must_wait:
                tables[self._table_of(item.type)].append((page, number, item))
            else:
                is_complete = False
        with self._transaction() as db:
            written = [self._write(db, table, rows, is_good) for table, rows in tables.items()]
        return is_complete and all(written)

    def _write(self, db: Connection, table: str, items: list[Placed], is_good: bool) -> bool:
        rows = [{_column_name(k): v for k, v in item.fields().items()} for *_, item in items]
        kinds = fit_table(db, table, rows, may_lose_types=is_good)
        if kinds is None:
            return False
        has_keys = any(item.identity for *_, item in items)
        prefix = self._key_prefix(db, table, may_claim=True) if has_keys else ""
        ids = [
            prefix + _digest(item.identity) if item.identity else self._place_id(page, number)
            for page, number, item in items
        ]
        return _insert(db, table, dict(zip(ids, rows, strict=True)), kinds, overwrite=is_good)

    def _key_prefix(self, db: Connection, table: str, *, may_claim: bool) -> str:
        """Return what the ids of this site's keyed rows begin with.

        Two sites may both have an item 7. The first to write to a table gets the plain "key:".
        """
        if self._site is None:
            return "key:"
        site = _digest(self._site)[:8]
        ours = f"Keys of {site}"
        find = "SELECT col_description(%s::regclass, 1)"
        [(comment,)] = db.execute(find, [Identifier(table).as_string(db)]).fetchall()
        if comment is None and may_claim:
            db.execute(
                SQL("COMMENT ON COLUMN {} IS {}").format(Identifier(table, ID), Literal(ours))
            )
        return "key:" if comment in (None, ours) else f"key:{site}:"

    def delete_stale(self, stale: Stale) -> None:
        """Delete this crawl's rows whose items are gone, or now stand under other ids."""
        self._rewrite_duplicates(stale.store)
        with self._transaction() as db:
            # Only this output's tables: the crawl may have written others by another ?table=.
            ours = [t for t in set(map(self._table_of, stale.types)) if is_ours(db, t)]
            prefixes = {table: self._key_prefix(db, table, may_claim=False) for table in ours}
            db.execute("CREATE TEMP TABLE skitter_known (what text, id text) ON COMMIT DROP")
            with db.cursor().copy("COPY skitter_known FROM STDIN") as copy:
                for place, renamed in stale.pages_and_items():
                    copy.write_row(["page", _digest(place)])
                    for item in renamed:
                        table = self._table_of(item.type)
                        row = prefixes.get(table, "") + _digest(item.identity)
                        copy.write_row([f"stale {table}", row])
                for _, page in read_pages(stale.store):
                    if not page.is_cut_short:  # the page may still have the items of its other rows
                        copy.write_row(["page", _digest(page.place)])
                    for place, number, item in placed(page):
                        if not item.identity:
                            table = self._table_of(item.type)
                            copy.write_row([f"kept {table}", self._place_id(place, number)])
            db.execute("ANALYZE skitter_known")
            for table in ours:
                names = {"table": Identifier(table), "crawl": f"{self._crawl}:%"}
                names |= {"kept": f"kept {table}", "stale": f"stale {table}"}
                db.execute(_DELETE.format(whole=stale.is_whole, **names))

    def _rewrite_duplicates(self, store: Store) -> None:
        """A row that was written during the crawl may have got a duplicate's better URL since."""
        rows = (
            row
            for _, page in read_pages(store)
            if page.content and not page.key.endswith(dedupe_key(page.url))
            for row in placed(page)
        )
        while batch := list(itertools.islice(rows, self.batch)):
            self.deliver(batch, is_good=True)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _place_id(self, page: str, number: int) -> str:
        return f"{self._crawl}:{_digest(page)}:{number}"

    def _table_of(self, type_name: str) -> str:
        if not self._table:
            name = type_name.lower()
        elif type_name == DICT_TYPE:
            name = self._table
        else:
            name = f"{self._table}_{type_name.lower()}"
        return sql_name(name, MAX_NAME)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[Connection]:
        """Connect if need be, and tell an outage, which can be waited for, from a mistake."""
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
            is_too_large = (error.sqlstate or "").startswith(_LIMIT_EXCEEDED)
            if isinstance(error, psycopg.OperationalError) and not is_too_large:
                if connected or not _MISTAKE.search(str(error)):
                    raise SinkDownError(reason) from None
            elif not connected:
                # Only this part of the message is shown, as the rest may quote the password.
                unknown = re.search(r'query parameter: "(\w+)"', str(error))
                hint = f": it has no setting {unknown[1]!r}" if unknown else ""
                raise UsageError(f"{self.name} is not a valid PostgreSQL URL{hint}") from None
            raise SkitterError(f"cannot write to {reason}") from None


def _insert(
    db: Connection,
    table: str,
    rows: dict[str, dict[str, Any]],
    kinds: dict[str, str],
    *,
    overwrite: bool,
) -> bool:
    """Write rows by their ids. Return False if some were left out, as their ids were taken."""
    name = Identifier(table)
    columns = SQL(", ").join(map(Identifier, [ID, *kinds]))
    db.execute(SQL("CREATE TEMP TABLE skitter_batch (LIKE {})").format(name))
    with db.cursor().copy(SQL("COPY skitter_batch ({}) FROM STDIN").format(columns)) as copy:
        for row_id, fields in rows.items():
            copy.write_row([row_id, *(_text(fields.get(field)) for field in kinds)])
    # A field that an item has lost is emptied too. Columns that the user added are not touched.
    ours = mark_columns(db, table, kinds)
    updates = SQL(", ").join(SQL("{0} = excluded.{0}").format(Identifier(f)) for f in {ID, *ours})
    action = SQL("UPDATE SET {}").format(updates) if overwrite else SQL("NOTHING")
    insert = SQL("INSERT INTO {0} ({1}) SELECT {1} FROM skitter_batch ON CONFLICT (_id) DO {2}")
    written = db.execute(insert.format(name, columns, action)).rowcount
    db.execute("DROP TABLE skitter_batch")
    return written == len(rows)


def _text(value: Any) -> str | None:
    """Return a value as COPY takes it. PostgreSQL cannot store NUL, even escaped in JSON."""
    if isinstance(value, list | dict):
        return re.sub(r"\\u0000|(\\.)", lambda escape: escape[1] or "\ufffd", as_text(value))
    return None if value is None else as_text(value).replace("\0", "\ufffd")


def _column_name(field: str) -> str:
    is_reserved = field != "id" and _RESERVED.fullmatch(field)
    return sql_name(f"_{field}" if is_reserved else field, MAX_NAME)


@functools.lru_cache(maxsize=1)  # a page's items come one after another, and each needs its digest
def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
