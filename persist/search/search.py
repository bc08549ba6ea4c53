"""Answers searches. The dashboard's table, its downloads and the command all come through here."""

import contextlib
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from tantivy import DocAddress, Order, Query

from model.errors import UsageError
from persist.items import Item
from persist.search.index import HAS_ANY, ORDER, State, open_index, order_of, read_state
from persist.search.matching import Matcher, all_of
from persist.search.query import Group, find_field, parse
from persist.search.values import leaves_of, read_value

AT_ONCE = 100_000  # matches that an export holds in memory
MAX_BOOKMARKS = 1000
_decode = msgspec.json.Decoder(tuple[str, Item]).decode
# The sort key before each page that may be asked for next. tantivy is slow to skip sorted rows.
_bookmarks: dict[tuple[State, str, str, int], str] = {}


class Row(NamedTuple):
    """One item, with its number in the run and its page's URL."""

    id: int
    url: str
    item: Item

    @property
    def fields(self) -> dict[str, Any]:
        """The item as plain JSON values."""
        return msgspec.json.decode(self.item.json, type=dict[str, Any])


@dataclass
class Results:
    """One page of the items that match a search."""

    count: int = 0
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was not compared, or why nothing matches
    query: Group = field(default_factory=lambda: Group(()))


class Search:
    """One view of an index, which stays the same although another process may add to it."""

    def __init__(self, path: Path, run: str) -> None:
        """It is empty unless the index is of this `run`, which comes from `identity_of`."""
        self.state = read_state(path)
        index = open_index(path, self.state) if self.state.run == run else None
        if index is None or not self.state.items:
            self.state = State()
        else:
            self._index, self._matcher = index, Matcher(index, self.state.fields)

    def sort_field(self, sort: str) -> tuple[str, bool]:
        """Return the field that a sort names, and whether it is descending."""
        is_descending = sort.startswith("-") and sort not in self.state.fields
        name = sort[1:] if is_descending else sort
        found = find_field(name, self.state.fields)
        if sort and self.state.items and found not in self.state.fields:
            inner = [each for each in self.state.fields if found and each.startswith(f"{found}.")]
            hint = f"Sort by a field inside {found}, such as {inner[0]}." if inner else ""
            raise UsageError(hint or self._matcher.no_such_field(name))
        return found, is_descending

    def find(self, text: str, sort: str = "", offset: int = 0, limit: int = 50) -> Results:
        """Return one page of matches: as sorted, or else by relevance, or else in crawl order."""
        if not self.state.items:
            return Results()
        parsed, query = self._compile(text)
        with _explaining():
            if sort:
                count, found = self._sorted(query, text, sort, offset, limit)
            else:
                count, found = self._unsorted(query, offset, limit, is_ranked=_is_ranked(parsed))
        notes = [*self._matcher.notes, *([] if count else self._why_nothing(parsed))]
        return Results(count, list(map(self._row, found)), notes, parsed)

    def every_match(self, text: str, sort: str = "") -> Iterator[Item]:
        """Yield all the matches, in the order in which `find` gives them."""
        if not self.state.items:
            return
        parsed, query = self._compile(text)
        rows = self._all_rows(query, is_ranked=_is_ranked(parsed) and not sort)
        yield from _in_order(rows, *self.sort_field(sort)) if sort else (r.item for r in rows)

    def row(self, item_id: int) -> Row | None:
        """Return the item with this number."""
        if not 0 <= item_id < self.state.items:
            return None
        query = Query.term_query(self._index.schema, "id", item_id)
        return self._row(self._matcher.searcher.search(query, 1).hits[0][1])

    def _compile(self, text: str) -> tuple[Group, Query]:
        parsed = parse(text, self.state.fields)
        self._matcher.notes.clear()
        with _explaining():
            return parsed, self._matcher.query_for(parsed)

    def _unsorted(
        self, query: Query, offset: int, limit: int, *, is_ranked: bool
    ) -> tuple[int, list[DocAddress]]:
        options: Any = {} if is_ranked else {"order_by_field": "id", "order": Order.Asc}
        offset = min(offset, self.state.items)
        found: Any = self._matcher.searcher.search(query, max(limit, 1), offset=offset, **options)
        return found.count, [address for _, address in found.hits[:limit]]

    def _sorted(
        self, query: Query, text: str, sort: str, offset: int, limit: int
    ) -> tuple[int, list[DocAddress]]:
        """The items that lack the field come last, whichever the direction."""
        name, is_descending = self.sort_field(sort)
        matcher, n = self._matcher, self.state.fields.index(name)
        count = with_value = matcher.count(query)
        has_value, wanted = matcher.having(n, HAS_ANY), query
        if matcher.count_having(n, HAS_ANY) < self.state.items:
            wanted = all_of([query, has_value])
            with_value = matcher.count(wanted)
        hits = []
        if limit and offset < with_value:
            skipped, column = offset, f"{ORDER}{n}"
            if key := _bookmarks.get((self.state, text, sort, offset)):
                beyond = f"{column}:{{* TO {key}}}" if is_descending else f"{column}:{{{key} TO *}}"
                wanted, skipped = all_of([wanted, self._index.parse_query(beyond)]), 0
            order = Order.Desc if is_descending else Order.Asc
            hits = matcher.searcher.search(wanted, limit, False, column, skipped, order).hits
            if len(_bookmarks) > MAX_BOOKMARKS:
                _bookmarks.clear()
            _bookmarks[self.state, text, sort, offset + len(hits)] = hits[-1][0]
        found = [address for _, address in hits]
        if len(found) < limit and with_value < count:
            rest, window = all_of([query], [has_value]), max(offset - with_value, 0)
            found += self._unsorted(rest, window, limit - len(found), is_ranked=False)[1]
        return count, found

    def _all_rows(self, query: Query, *, is_ranked: bool) -> Iterator[Row]:
        for offset in range(0, self._matcher.count(query), AT_ONCE):
            yield from map(
                self._row, self._unsorted(query, offset, AT_ONCE, is_ranked=is_ranked)[1]
            )

    def _row(self, address: DocAddress) -> Row:
        searcher = self._matcher.searcher
        item_id: Any = searcher.fast_field_values("id", [address])[0]
        return Row(item_id, *_decode(searcher.doc(address)["item"][0]))

    def _why_nothing(self, parsed: Group) -> list[str]:
        """Name the conditions that no item meets, or else say how many meet each."""
        counts = {
            " OR ".join(term.source for term in Group((member,)).terms()): self._matcher.count(
                self._matcher.query_for(member)
            )
            for member in parsed.members[:10]
        }
        if unmet := [source for source, count in counts.items() if not count]:
            advice = " To leave a word out, write -word." if "NOT" in unmet else ""
            return [f"No item matches {', nor '.join(unmet)}.{advice}"]
        each = ", ".join(f"{source} matches {count:,}" for source, count in counts.items())
        return [
            f"No item meets all the conditions: {each}. For either of two, write OR between them."
        ]


def _is_ranked(parsed: Group) -> bool:
    return any(not (term.field or term.is_negated) for term in parsed.terms())


def _in_order(rows: Iterator[Row], name: str, is_descending: bool) -> Iterator[Item]:
    """Sort any number of rows in flat memory, by the keys that the index has for them."""

    def keyed(row: Row) -> tuple[str | None, bytes]:
        first = next((text for path, text in leaves_of(row.fields) if path == name and text), "")
        key = order_of(read_value(first).order, row.id) if first else None
        return key, msgspec.json.encode(row.item)

    with contextlib.closing(sqlite3.connect("", check_same_thread=False)) as db:
        db.execute("CREATE TABLE rows (key, item)")
        db.executemany("INSERT INTO rows VALUES (?, ?)", map(keyed, rows))
        direction = "DESC" if is_descending else "ASC"
        for (item,) in db.execute(
            f"SELECT item FROM rows ORDER BY key {direction} NULLS LAST, rowid"
        ):
            yield msgspec.json.decode(item, type=Item)


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except ValueError as error:  # such as for a prefix in a phrase that too many words have
        raise UsageError(f"This search cannot be run: {error}") from None
