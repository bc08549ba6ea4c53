"""What changed between two runs. The work is done in a temporary database, in flat memory."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from model.errors import SkitterError
from model.visit import decode_visit
from persist.folder import JobFolder
from persist.items import read_pages
from scheduler.backlog import SAME_PAGE, Store

GONE = ("HTTP 404", "HTTP 410")  # any other failure only hides a page
_COMPARE = """
CREATE INDEX pages_by_parent ON pages (parent);
-- Pages that the new run could not see: those that failed, and those found only through them.
CREATE TABLE unseen AS WITH RECURSIVE blind(url) AS (
    SELECT url FROM pages WHERE asked IN missed OR url IN missed
    UNION SELECT pages.url FROM pages JOIN blind ON pages.parent = blind.url
    WHERE pages.url NOT IN fetched AND pages.asked NOT IN gone) SELECT url FROM blind;
-- An item that is the same in both runs is no change, even if it has moved to another page.
CREATE TABLE rest AS WITH numbered AS (
    SELECT rowid AS id, is_new, total(is_new) OVER alike AS new, count() OVER alike AS both,
        row_number() OVER (PARTITION BY digest, is_new ORDER BY page IN unseen, rowid) AS n
    FROM digests WINDOW alike AS (PARTITION BY digest))
    SELECT items.rowid AS id, items.* FROM numbered JOIN items ON items.rowid = numbered.id
    WHERE n > iif(numbered.is_new, both - new, new);
"""
_CHANGES = """
SELECT json_group_array(json_array(is_new, page, type, json, page IN unseen)), identity FROM rest
GROUP BY identity ORDER BY min(id)
"""


@dataclass
class Change:
    kind: str  # added, changed, removed, or unknown where the page could not be seen
    url: str
    type: str
    old: dict[str, Any] | None
    new: dict[str, Any] | None
    key: str = ""  # the values of the site's key

    def changed_fields(self) -> list[str]:
        old, new = self.old or {}, self.new or {}
        return [
            n for n in old | new if n not in old or n not in new or repr(old[n]) != repr(new[n])
        ]


def changes_of(folder: JobFolder) -> Iterator[Change]:
    history = folder.history()
    if history.last_finished != history.current:
        raise SkitterError(f"the latest run of {folder.path} has not finished")
    if not history.previous:
        raise SkitterError(f"{folder.path} has had only one run. Crawl it again, then compare.")
    with (
        contextlib.closing(folder.open(history.previous)) as old,
        contextlib.closing(folder.open(history.current)) as new,
    ):
        yield from diff(old, new)


def diff(old: Store, new: Store) -> Iterator[Change]:
    """Items are matched by the site's key, or else by being the one item that changed on a page."""
    with contextlib.closing(sqlite3.connect("")) as db:
        db.executescript("""
            CREATE TABLE items (is_new, page, type, identity, json, digest);
            CREATE VIEW digests AS SELECT rowid, is_new, page, digest FROM items;
            CREATE TABLE pages (url, asked, parent);
            CREATE TABLE fetched (url); CREATE TABLE missed (url); CREATE TABLE gone (url);""")
        for store in (old, new):
            db.executemany(
                "INSERT INTO items VALUES (?, ?, ?, ?, ?, ?)", _rows(store, store is new)
            )
        pages = ((page.url, page.asked or page.url, page.parent) for _, page in read_pages(old))
        db.executemany("INSERT INTO pages VALUES (?, ?, ?)", pages)
        db.executemany(
            "INSERT INTO fetched VALUES (?)", ([page.url] for _, page in read_pages(new))
        )
        has_lost_a_sitemap = False
        for setback in new.setbacks():
            visit = decode_visit(setback.payload)
            if setback.reason in GONE:
                db.execute("INSERT INTO gone VALUES (?)", [visit.url])
            elif setback.reason != SAME_PAGE:
                db.execute("INSERT INTO missed VALUES (?)", [visit.url])
                has_lost_a_sitemap |= "sitemap" in visit.kind
        if has_lost_a_sitemap:  # sitemaps are not stored, so any page from one may have been in it
            db.execute("""INSERT INTO missed SELECT url FROM pages WHERE parent != '' AND
                parent NOT IN (SELECT url FROM pages)
                AND url NOT IN fetched AND asked NOT IN gone""")
        db.executescript(_COMPARE)
        for group, identity in db.execute(_CHANGES):
            key = identity.split(" ", 2)[2] if identity.startswith("item ") else ""
            yield from _changes(sorted(msgspec.json.decode(group), key=lambda row: row[0]), key)


def _rows(store: Store, is_new: bool) -> Iterator[tuple[Any, ...]]:
    for _, page in read_pages(store):
        for item in page.items:
            plain = msgspec.json.encode([item.type, msgspec.json.decode(item.json)], order="sorted")
            identity = item.identity or f"page {item.type} {page.url}"
            digest = hashlib.blake2b(plain, digest_size=16).digest()
            yield is_new, page.url, item.type, identity, bytes(item.json).decode(), digest


def _changes(group: list[list[Any]], key: str) -> Iterator[Change]:
    fields = [msgspec.json.decode(row[3]) for row in group]
    if [row[0] for row in group] == [0, 1]:
        yield Change("changed", group[1][1], group[1][2], fields[0], fields[1], key)
        return
    for (is_new, url, kind, _, is_unseen), item in zip(group, fields, strict=True):
        if is_new:
            yield Change("added", url, kind, None, item, key)
        else:
            yield Change("unknown" if is_unseen else "removed", url, kind, item, None, key)
