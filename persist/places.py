"""Gives each item of a run a place, by which a database knows it again in the next run.

A place is a page's key and a number. A page may be parsed several times, as for several records,
and its items are then numbered on from one time to the next.
"""

import itertools
import sqlite3
from collections.abc import Iterator

from persist.items import Item, StoredPage, of_type, read_pages
from scheduler.backlog import Store

Placed = tuple[str, int, Item]  # with its page's key, and its number among all that page's items


class Places:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._counts: sqlite3.Connection | None = None  # made when a page is first parsed twice
        self._position = 0  # of the last page that it has counted

    def read(self, after: int, wanted: str | None) -> Iterator[tuple[int, str, list[Placed]]]:
        """Yield the position, the key and the placed items of each page after a position."""
        if after < self._position:  # a delivery has failed, so the count starts again
            self._counts, self._position = None, 0
        for position, page in read_pages(self._store, self._position):
            first = self._first_number(page)
            self._position = position
            if position > after:
                chosen = set(map(id, of_type(page, wanted)))
                numbered = enumerate(page.items, first)
                placed = [(page.key, n, item) for n, item in numbered if id(item) in chosen]
                yield position, page.key, placed

    def _first_number(self, page: StoredPage) -> int:
        if self._counts is None:
            if not page.instance:
                return 0
            self._counts = sqlite3.connect("", check_same_thread=False)
            self._counts.execute("CREATE TABLE counts (key PRIMARY KEY, n) WITHOUT ROWID")
            pages = read_pages(self._store)
            for _, earlier in itertools.takewhile(lambda p: p[0] <= self._position, pages):
                _count(self._counts, earlier)
        return _count(self._counts, page) - len(page.items)


def _count(counts: sqlite3.Connection, page: StoredPage) -> int:
    add = "INSERT INTO counts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET n = n + ?2 RETURNING n"
    [(total,)] = counts.execute(add, [page.key, len(page.items)]).fetchall()
    return int(total)
