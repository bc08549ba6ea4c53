"""A search index beside a run's store. It is only a cache: it can always be built again."""

import contextlib
import itertools
import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from model.errors import SkitterError
from model.metadata import TAKEN_BACK
from persist.analysis.query import column_of, comparable, parse, spaced
from persist.items import Item, read_pages
from persist.stores.store import FORMAT_VERSION, Store

MAX_FIELDS = 200  # further fields can be searched by word, but not filtered or sorted
COUNT_LIMIT = 10_000
PAGES_AT_ONCE = 2000


@dataclass
class Results:
    """One page of the items that match a search."""

    fields: list[str]
    count: int  # it stops just above COUNT_LIMIT, unless the query is empty
    rows: list[tuple[str, dict[str, Any]]]  # the page's URL, and the item


@dataclass(frozen=True)
class State:
    """How much of which run the index holds. The field names are stored in the index."""

    run: str  # which run it is of
    position: int = 0
    items: int = 0
    fields: tuple[str, ...] = ()


class SearchIndex:
    """An SQLite file in which a run's items can be searched, filtered and sorted.

    `items` holds their JSON, `cells` their values for comparing, and `words` their text for FTS5.
    """

    def __init__(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(
                path, timeout=600, isolation_level=None, check_same_thread=False
            )
            self._db.executescript("""PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                PRAGMA cache_size = -32000;
                CREATE TABLE IF NOT EXISTS state (json)""")
        except (OSError, sqlite3.Error) as error:
            raise SkitterError(f"cannot use the search index {path}: {error}") from None

    def close(self) -> None:
        self._db.close()

    @property
    def state(self) -> State:
        """What the index holds now."""
        row = self._db.execute("SELECT json FROM state").fetchone()
        return msgspec.json.decode(row[0], type=State) if row else State("")

    def update(self, store: Store) -> None:
        """Take in the pages that were stored since the last time."""
        run = f"{FORMAT_VERSION} {store.get_metadata('run')} {store.get_metadata(TAKEN_BACK)}"
        while True:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                state = self.state if self.state.run == run else self._start_again(State(run))
                if not self._add_batch(store, state):
                    # Last, as sorting once is much quicker than keeping order row by row.
                    for n in range(len(state.fields)):
                        self._db.execute(f"CREATE INDEX IF NOT EXISTS by_c{n} ON cells (c{n})")
                    return

    def _start_again(self, state: State) -> State:
        """Empty the index. FTS5 cannot add a column, so each new field needs this."""
        columns = _columns(state)
        for table in ("items", "cells", "words"):
            self._db.execute(f"DROP TABLE IF EXISTS {table}")
        self._db.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, url, json)")
        self._db.execute(f"CREATE TABLE cells ({columns} id INTEGER PRIMARY KEY)")
        self._db.execute(f"""CREATE VIRTUAL TABLE words USING fts5({columns} others, content='',
            columnsize=0, tokenize='unicode61 remove_diacritics 2')""")
        self._save(state)
        return state

    def _save(self, state: State) -> None:
        self._db.execute(
            "REPLACE INTO state (rowid, json) VALUES (1, ?)", [msgspec.json.encode(state)]
        )

    def _add_batch(self, store: Store, state: State) -> bool:
        """Index some more pages. Return False if there were none left."""
        items: list[tuple[int, str, bytes]] = []
        cells, words = [], []
        known = set(state.fields)
        position = state.position
        for at, page in itertools.islice(read_pages(store, state.position), PAGES_AT_ONCE):
            position = at
            for item in page.items:
                fields = msgspec.json.decode(item.json)
                if len(known) < MAX_FIELDS and not known.issuperset(fields):
                    self._start_again(State(state.run, fields=_all_fields(store)))
                    return True
                number = state.items + len(items) + 1
                texts = [_text(fields.pop(name, None)) for name in state.fields]
                items.append((number, page.url, bytes(item.json)))
                cells.append([*(comparable(text) if text else None for text in texts), number])
                words.append([number, *map(spaced, texts), spaced(_text(fields)) if fields else ""])
            if len(items) > 10 * PAGES_AT_ONCE:
                break
        places = ", ?" * len(state.fields)
        self._db.executemany("INSERT INTO items VALUES (?, ?, ?)", items)
        self._db.executemany(f"INSERT INTO cells VALUES (?{places})", cells)
        self._db.executemany(
            f"INSERT INTO words (rowid, {_columns(state)} others) VALUES (?, ?{places})", words
        )
        self._save(replace(state, position=position, items=state.items + len(items)))
        return position > state.position

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Keep one view of the index for the block, although another process may add to it."""
        with self._db:
            self._db.execute("BEGIN")
            yield

    def search(self, text: str, sort: str = "", offset: int = 0, limit: int = 50) -> Results:
        """Find one page of matches. `sort` is a field's name, after a minus if descending."""
        with self.frozen():
            state = self.state
            if not state.items:
                return Results([], 0, [])
            source, values = self._source(text)
            counting = f"SELECT count() FROM (SELECT 1 FROM {source} LIMIT {COUNT_LIMIT + 1})"
            count = (
                self._db.execute(counting, values).fetchone()[0] if text.strip() else state.items
            )
            ids = self._ids(text, sort, is_common=count > COUNT_LIMIT, window=(limit, offset))
            rows = [(url, msgspec.json.decode(json)) for url, json in map(self._item, ids)]
        return Results(list(state.fields), count, rows)

    def every_match(self, text: str, sort: str = "") -> Iterator[Item]:
        """Yield all the matches, for an export."""
        if self.state.items:
            for number in self._ids(text, sort, is_common=True):
                yield Item(msgspec.Raw(self._item(number)[1]))

    def _item(self, number: int) -> Any:
        return self._db.execute("SELECT url, json FROM items WHERE id = ?", [number]).fetchone()

    def _ids(
        self, text: str, sort: str, *, is_common: bool, window: tuple[int, int] = (-1, 0)
    ) -> Iterator[int]:
        fields = list(self.state.fields)
        is_descending = sort.startswith("-") and sort not in fields
        name = sort[1:] if is_descending else sort
        column = column_of(name, fields) if sort else ""
        # Many matches are soon met by walking in order. A few are quicker to find and then sort.
        source, values = self._source(text, walk=column if is_common else None)
        direction = " DESC" if is_descending else ""
        first = "words.rowid" if source.startswith("words") else "id"
        order = f"cells.{column}{direction}, id{direction}" if column else first
        if not is_common:
            order = f"+{order}"  # a plus keeps SQLite from using a column's index
        query = f"SELECT id FROM {source} ORDER BY {order} LIMIT ? OFFSET ?"
        return (number for (number,) in self._db.execute(query, [*values, *window]))

    def _source(self, text: str, walk: str | None = None) -> tuple[str, list[Any]]:
        """Return a query's FROM and WHERE. `walk` is the column in whose order it will be read."""
        query = parse(text, list(self.state.fields))

        def qualified(column: re.Match[str]) -> str:
            # A plus keeps SQLite from choosing a column's index over the order that was asked for.
            plus = "" if walk in (None, column[0]) else "+"
            return f"{plus}cells.{column[0]}"

        conditions = [re.sub(r"\bc\d+", qualified, each) for each in query.conditions]
        source = "cells"
        values = query.values
        matching = "IN (SELECT rowid FROM words WHERE words MATCH ?)"
        if query.wanted:
            values.append(" NOT ".join([f"({' AND '.join(query.wanted)})", *query.unwanted]))
            conditions.append(f"+id {matching}" if walk else "words MATCH ?")
            source = source if walk else "words CROSS JOIN cells ON id = words.rowid"
        elif query.unwanted:
            values.append(" OR ".join(query.unwanted))
            conditions.append(f"+id NOT {matching}")
        return f"{source} WHERE {' AND '.join(conditions) or 1}", values


def _columns(state: State) -> str:
    return "".join(f"c{n}, " for n in range(len(state.fields)))


def _all_fields(store: Store) -> tuple[str, ...]:
    names: dict[str, Any] = {}
    for _, page in read_pages(store):
        for item in page.items:
            names.update(msgspec.json.decode(item.json))
        if len(names) >= MAX_FIELDS:
            break
    return tuple(names)[:MAX_FIELDS]


def _text(value: Any) -> str:
    if type(value) is str:
        return value
    if isinstance(value, list | dict):
        return " ".join(map(_text, value.values() if isinstance(value, dict) else value))
    if type(value) is float and "e" in str(value):
        return f"{value:f}"
    return "" if value is None else str(value)
