"""What changed between two runs. The work is done in a temporary database, in flat memory."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from json import dumps
from typing import Any

import msgspec

from model.errors import SkitterError, UsageError
from persist.analysis.comparison import PageState, compare_pages, hidden_before
from persist.analysis.excerpts import Excerpt, excerpts, name_of
from persist.folder import CrawlFolder
from persist.items import StoredPage, key_in
from persist.stores.store import Store

SHORT = 100  # a value of up to this many characters is shown whole
MAX_EXCERPTS = 20  # of one field
_COMPARE = """
-- An item that is the same in both runs is no change, even if it has moved to another page.
CREATE TABLE rest AS WITH numbered AS (
    SELECT rowid AS id, is_new, total(is_new) OVER alike AS new, count() OVER alike AS both,
        row_number() OVER (PARTITION BY digest, is_new ORDER BY is_unseen, rowid) AS n
    FROM digests WINDOW alike AS (PARTITION BY digest))
    SELECT items.rowid AS id, items.* FROM numbered JOIN items ON items.rowid = numbered.id
    WHERE n > iif(numbered.is_new, both - new, new);
"""
_CHANGES = """
SELECT json_group_array(json_array(is_new, page, type, json, is_unseen)), identity FROM rest
GROUP BY identity ORDER BY min(id)
"""


@dataclass
class Change:
    """One item that differs between two runs."""

    # Added, changed or removed. An item is unknown if this run could not see its page, and
    # recovered if the earlier run could not.
    kind: str
    url: str
    type: str
    old: dict[str, Any] | None
    new: dict[str, Any] | None
    key: str = ""  # the values of the site's key

    @property
    def name(self) -> str:
        """What to call the item: its name or title, or else its key."""
        return name_of(self.new or self.old or {}) or self.key

    def excerpts(self) -> Iterator[tuple[str, list[Excerpt], int]]:
        """Yield each changed field, the first places at which it changed, and how many more."""
        for name in self.changed_fields():
            old, new = (self.old or {}).get(name), (self.new or {}).get(name)
            texts = [dumps(each, ensure_ascii=False) for each in (old, new)]
            if max(map(len, texts)) <= SHORT:
                yield name, [Excerpt("", texts[0], texts[1], "")], 0
                continue
            found = excerpts(*((old, new) if type(old) is type(new) is str else texts))
            yield name, found[:MAX_EXCERPTS], len(found[MAX_EXCERPTS:])

    def changed_fields(self) -> list[str]:
        """Name the fields that were added, removed or changed. 1 and 1.0 count as different."""
        old, new = self.old or {}, self.new or {}
        return [
            n for n in old | new if n not in old or n not in new or repr(old[n]) != repr(new[n])
        ]


def changes_of(folder: CrawlFolder, ignored: Sequence[str] = ()) -> Iterator[Change]:
    """Compare a crawl's latest run with the last good run, or else the run, before it."""
    history = folder.history()
    if history.last_finished != history.current:
        what = "fetched nothing" if history.state == "failed" else "has not finished"
        raise SkitterError(f"the latest run of {folder.path} {what}")
    if not history.compared_with:
        raise SkitterError(f"{folder.path} has had only one run. Crawl it again, then compare.")
    with (
        folder.opened(history.compared_with) as old,
        folder.opened(history.current) as new,
    ):
        yield from diff(old, new, ignored)


def diff(old: Store, new: Store, ignored: Sequence[str] = ()) -> Iterator[Change]:
    """Yield the changes from one run to another.

    Items are matched by the site's key, or else by being the one item that changed on a page.
    The `ignored` fields are left out of both. "offer.seen" names a field inside another.
    """
    unmet = set(ignored)
    with contextlib.closing(sqlite3.connect("")) as db:
        db.executescript("""
            CREATE TABLE items (is_new, page, type, identity, json, is_unseen, digest);
            CREATE VIEW digests AS SELECT rowid, is_new, is_unseen, digest FROM items;""")
        insert = "INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?)"
        for page, state in compare_pages(old, new):
            is_unseen = state in (PageState.LOST, PageState.LEFT_OUT)
            db.executemany(insert, _rows(page, ignored, unmet, is_new=False, is_unseen=is_unseen))
        for page, was_hidden in hidden_before(old, new):
            db.executemany(insert, _rows(page, ignored, unmet, is_new=True, is_unseen=was_hidden))
        if unmet and db.execute("SELECT 1 FROM items").fetchone():
            raise UsageError(f"--ignore {min(unmet)}: no item of either run has that field")
        db.executescript(_COMPARE)
        for group, identity in db.execute(_CHANGES):
            key = key_in(identity) if identity.startswith("item ") else ""
            yield from _changes(sorted(msgspec.json.decode(group), key=lambda row: row[0]), key)


def _rows(
    page: StoredPage, ignored: Sequence[str], unmet: set[str], *, is_new: bool, is_unseen: bool
) -> Iterator[tuple[Any, ...]]:
    """Yield a row for each item, and take the ignored fields that it has out of `unmet`."""
    for item in page.items:
        fields = msgspec.json.decode(item.json)
        unmet.difference_update([name for name in ignored if _remove(fields, name)])
        json = msgspec.json.encode(fields) if ignored else bytes(item.json)
        plain = msgspec.json.encode([item.type, fields], order="sorted")
        identity = item.identity or f"page {item.type} {page.url}"
        digest = hashlib.blake2b(plain, digest_size=16).digest()
        yield is_new, page.url, item.type, identity, json.decode(), is_unseen, digest


def _remove(value: object, path: str) -> bool:
    """Delete a field, and say whether it was there. In a list, each member loses it."""
    if isinstance(value, list):
        return sum(_remove(member, path) for member in value) > 0
    if not isinstance(value, dict):
        return False
    if path in value:
        del value[path]
        return True
    name, _, rest = path.partition(".")
    return bool(rest) and _remove(value.get(name), rest)


def _changes(group: list[list[Any]], key: str) -> Iterator[Change]:
    """Turn the differing items of one identity into changes. An old and a new one are a pair."""
    changes = []
    for is_new, url, type_name, json, is_unseen in group:
        fields = msgspec.json.decode(json)
        if is_new:
            changes.append(
                Change("recovered" if is_unseen else "added", url, type_name, None, fields, key)
            )
        else:
            kind = "unknown" if is_unseen else "removed"
            changes.append(Change(kind, url, type_name, fields, None, key))
    match changes:
        case [Change(new=None) as before, Change(old=None) as after]:
            yield replace(after, kind="changed", old=before.old)
        case _:
            yield from changes
