"""What became of an earlier run's pages in a later run.

The work is done in a temporary database, in flat memory.
"""

import contextlib
import sqlite3
from collections.abc import Iterator
from enum import StrEnum

from model.job import Setback
from model.reasons import FORBIDDEN, GONE, OUT_OF_SCOPE, SAME_PAGE
from model.visit import decode_visit
from persist.items import StoredPage, read_pages
from scheduler.backlog import Store


class Fate(StrEnum):
    SEEN = "seen"  # it was parsed again
    GONE = "gone"  # it answers 404, has moved away, or is no longer linked
    LOST = "lost"  # it failed or was refused, or so did a page that led to it
    LEFT_OUT = "left out"  # the later run's start URLs or limits did not take it in


_TABLES = """
CREATE TABLE pages (position INTEGER PRIMARY KEY, url, asked, parent, parser, fate);
CREATE TABLE fetched (url, asked, parent);
CREATE TABLE ended (url, parser, fate);
CREATE TABLE failed_before (url, parser);
"""
_OWN_FATES = """
CREATE INDEX ended_by_url ON ended (url);
UPDATE pages SET fate = 'seen'
    WHERE url IN (SELECT url FROM fetched) OR asked IN (SELECT asked FROM fetched);
-- A page that is parsed several times is lost if one of those fails, unless one always did.
UPDATE pages SET fate = 'lost' WHERE (asked, parser) IN (
    SELECT url, parser FROM ended WHERE fate = 'lost' EXCEPT SELECT * FROM failed_before);
UPDATE pages SET fate = (SELECT fate FROM ended WHERE ended.url IN (pages.asked, pages.url)
    ORDER BY fate DESC LIMIT 1) WHERE fate IS NULL;
UPDATE pages SET fate = 'left out' WHERE fate IS NULL AND parent = '';
"""
# Sitemaps and logins are not stored as pages, so what they led to has no parent among them.
_FROM_SITEMAPS = """
UPDATE pages SET fate = iif(:lost, 'lost',
    iif(:same OR parent IN (SELECT parent FROM fetched), 'gone', 'left out'))
WHERE fate IS NULL AND parent NOT IN (SELECT url FROM pages)
"""
# A page that was not asked for is hidden if the page that led to it is. Otherwise its link is gone.
_INHERITED_FATES = """
CREATE INDEX pages_by_parent ON pages (parent) WHERE fate IS NULL;
CREATE TABLE hidden AS WITH RECURSIVE below(position, url, fate) AS (
    SELECT position, url, fate FROM pages WHERE fate IN ('lost', 'left out')
    UNION SELECT pages.position, pages.url, below.fate FROM below
    JOIN pages ON pages.parent = below.url AND pages.fate IS NULL)
    SELECT position, max(fate) AS fate FROM below GROUP BY position;
UPDATE pages SET fate = hidden.fate FROM hidden WHERE hidden.position = pages.position;
"""


def page_fates(old: Store, new: Store) -> Iterator[tuple[StoredPage, Fate]]:
    """Yield each page of the old run, with what became of it in the new one."""
    with contextlib.closing(sqlite3.connect("")) as db:
        db.executescript(_TABLES)
        pages = ((n, p.url, p.asked or p.url, p.parent, p.parser) for n, p in read_pages(old))
        db.executemany("INSERT INTO pages VALUES (?, ?, ?, ?, ?, NULL)", pages)
        fetched = ((page.url, page.asked or page.url, page.parent) for _, page in read_pages(new))
        db.executemany("INSERT INTO fetched VALUES (?, ?, ?)", fetched)
        failed = (decode_visit(each.payload) for each in old.setbacks() if each.state == "failed")
        failed_before = {(visit.url, visit.parser) for visit in failed}
        db.executemany("INSERT INTO failed_before VALUES (?, ?)", failed_before)
        has_lost_a_sitemap = False
        for setback in new.setbacks():
            if setback.state in ("failed", "skipped"):
                visit, fate = decode_visit(setback.payload), _fate_of(setback)
                db.execute("INSERT INTO ended VALUES (?, ?, ?)", [visit.url, visit.parser, fate])
                is_new = (visit.url, visit.parser) not in failed_before
                has_lost_a_sitemap |= "sitemap" in visit.kind and fate is Fate.LOST and is_new
        db.executescript(_OWN_FATES)
        is_same = old.note("target") == new.note("target")
        db.execute(_FROM_SITEMAPS, {"lost": has_lost_a_sitemap, "same": is_same})
        db.executescript(_INHERITED_FATES)
        fates = db.execute("SELECT ifnull(fate, 'gone') FROM pages ORDER BY position")
        for (_, page), (name,) in zip(read_pages(old), fates, strict=False):
            yield page, Fate(name)


def may_lose_a_page(setback: Setback) -> bool:
    """Say whether the request failed or was refused, although its page may still exist."""
    return setback.reason == FORBIDDEN or (setback.state == "failed" and setback.reason not in GONE)


def _fate_of(setback: Setback) -> Fate:
    if may_lose_a_page(setback):
        return Fate.LOST
    has_moved = setback.reason == SAME_PAGE or setback.reason.startswith(f"{OUT_OF_SCOPE}: ")
    return Fate.GONE if has_moved or setback.reason in GONE else Fate.LEFT_OUT
