"""What became of an earlier run's pages in a later run.

The work is done in a temporary database, in flat memory.
"""

import contextlib
import sqlite3
from collections.abc import Iterator
from enum import StrEnum
from typing import Any

from model.job import FailureRecord
from model.reasons import FORBIDDEN, GONE, OUT_OF_SCOPE, SAME_PAGE
from model.stored_request import decode_request
from persist.items import StoredPage, read_pages
from persist.stores.store import Store
from support.identity import place_of
from support.urls import LOGIN_PATH


class PageState(StrEnum):
    SEEN = "seen"  # it was parsed again
    GONE = "gone"  # it answers 404, has moved away, or is no longer linked
    LOST = "lost"  # it failed, was refused or came back broken, or so did a page that led to it
    LEFT_OUT = "left out"  # the later run's start URLs or limits did not take it in


_COLUMNS = "place, url, asked, parent, is_plain, "
_COLUMNS += "size, least_size, weight, is_login, refused_calls, likeness"
_TABLES = f"""
CREATE TABLE old ({_COLUMNS}, fate);
CREATE TABLE new ({_COLUMNS});
CREATE TABLE ended (place, url, fate);
"""
_OWN_FATES = """
CREATE INDEX ended_by_url ON ended (url);
UPDATE old SET fate = 'seen' WHERE place IN (SELECT place FROM new);
UPDATE old SET fate = ended.fate FROM ended WHERE old.fate IS NULL AND ended.place = old.place;
-- A page that was simply asked for by its URL may have been given another parser, or have moved.
UPDATE old SET fate = 'seen' WHERE fate IS NULL AND is_plain
    AND (url IN (SELECT url FROM new) OR asked IN (SELECT asked FROM new));
UPDATE old SET fate = (SELECT max(fate) FROM ended WHERE ended.url IN (old.asked, old.url))
    WHERE fate IS NULL;
-- An error can come with status 200. It is a login form, or gives less and shows another sign.
WITH pairs AS (
    SELECT old.rowid AS was, new.rowid AS now FROM old JOIN new USING (place)
    UNION SELECT old.rowid, new.rowid FROM old JOIN new USING (asked)
    WHERE old.is_plain AND new.is_plain AND new.url != old.url)
UPDATE old SET fate = 'lost' WHERE rowid IN (
    SELECT was FROM pairs JOIN old ON old.rowid = was JOIN new ON new.rowid = now
    WHERE new.is_login > old.is_login OR (new.weight < old.weight AND (
        new.size = 0 OR new.size < old.least_size OR new.refused_calls > old.refused_calls)));
-- So is one page that has come to stand in for several different ones.
UPDATE old SET fate = 'lost' WHERE weight > 0 AND place IN (
    SELECT place FROM new WHERE likeness IN (
        SELECT new.likeness FROM old JOIN new USING (place)
        WHERE new.likeness NOT IN (0, old.likeness) AND old.size > 0 GROUP BY new.likeness
        HAVING count(DISTINCT iif(old.likeness, old.likeness, old.url)) > 3));
-- A few pages may come to redirect to another. Many at once are sent to an error page.
UPDATE old SET fate = (
    SELECT iif(total(fate = 'merged' AND weight > 0) > max(3, count() / 20), 'lost', 'gone')
    FROM old
) WHERE fate = 'merged';
UPDATE old SET fate = 'left out' WHERE fate IS NULL AND parent = '';
"""
# Sitemaps and logins are not stored as pages, so what they led to has no parent among them.
_FROM_SITEMAPS = """
UPDATE old SET fate = iif(:lost, 'lost',
    iif(:same OR parent IN (SELECT parent FROM new), 'gone', 'left out'))
WHERE fate IS NULL AND parent NOT IN (SELECT url FROM old)
"""
# A page that was not asked for is hidden if the page that led to it is. Otherwise its link is gone.
_INHERITED_FATES = """
CREATE INDEX old_by_parent ON old (parent) WHERE fate IS NULL;
CREATE TABLE hidden AS WITH RECURSIVE below(url, fate) AS (
    SELECT url, fate FROM old WHERE fate IN ('lost', 'left out')
    UNION SELECT old.url, below.fate FROM below
    JOIN old ON old.parent = below.url AND old.fate IS NULL)
    SELECT url, max(fate) AS fate FROM below GROUP BY url;
UPDATE old SET fate = hidden.fate FROM hidden WHERE old.fate IS NULL AND old.parent = hidden.url;
"""


def compare_pages(old: Store, new: Store) -> Iterator[tuple[StoredPage, PageState]]:
    """Yield each page of the old run, with what became of it in the new one."""
    with contextlib.closing(sqlite3.connect("")) as db:
        db.executescript(_TABLES)
        for table, store in (("old", old), ("new", new)):
            insert = f"INSERT INTO {table} ({_COLUMNS}) VALUES ({', '.join('?' * 11)})"
            db.executemany(insert, (_row(page) for _, page in read_pages(store)))
        failed_before = {
            place_of(decode_request(each.payload)) for each in old.failures() if _may_lose(each)
        }
        has_lost_a_sitemap = False
        for setback in new.failures():
            visit, fate = decode_request(setback.payload), _fate_of(setback)
            if setback.state in ("failed", "skipped") and place_of(visit) not in failed_before:
                db.execute("INSERT INTO ended VALUES (?, ?, ?)", [place_of(visit), visit.url, fate])
                has_lost_a_sitemap |= "sitemap" in visit.kind and fate is PageState.LOST
        db.executescript(_OWN_FATES)
        is_same = old.get_metadata("target") == new.get_metadata("target")
        db.execute(_FROM_SITEMAPS, {"lost": has_lost_a_sitemap, "same": is_same})
        db.executescript(_INHERITED_FATES)
        fates = db.execute("SELECT ifnull(fate, 'gone') FROM old ORDER BY rowid")
        for (_, page), (name,) in zip(read_pages(old), fates, strict=False):
            yield page, PageState(name)


def _row(page: StoredPage) -> tuple[Any, ...]:
    """A page's weight is how much it gave. Its least size is the smallest that is believable."""
    is_plain = not page.instance and page.key.count(" ") <= 2  # its key names no method and body
    weight = page.size if page.file else sum([len(item.json) for item in page.items])
    least_size = 0 if page.is_data or page.size < 500 else page.size / 10
    is_login = bool(page.asked and LOGIN_PATH.search(page.url.partition("?")[0]))
    where = page.place, page.url, page.asked or page.url, page.parent, is_plain
    return *where, page.size, least_size, weight, is_login, page.refused_calls, page.likeness


def _may_lose(setback: FailureRecord) -> bool:
    """Say whether the request failed or was refused, although its page may still exist."""
    return setback.reason == FORBIDDEN or (setback.state == "failed" and setback.reason not in GONE)


def _fate_of(setback: FailureRecord) -> str:
    if _may_lose(setback):
        return PageState.LOST
    if setback.reason == SAME_PAGE:
        return "merged"  # it becomes lost or gone, by how many there are
    has_moved = setback.reason.startswith(f"{OUT_OF_SCOPE}: ")
    return PageState.GONE if has_moved or setback.reason in GONE else PageState.LEFT_OUT
