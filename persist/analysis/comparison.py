"""What became of an earlier run's pages in a later run.

The work is done in a temporary database, in flat memory.
"""

import contextlib
import sqlite3
import sys
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from typing import Any

from model.job import FailureRecord
from model.reasons import (
    FORBIDDEN,
    GONE,
    LOGS_OUT,
    NOFOLLOW,
    NOT_CANONICAL,
    OUT_OF_SCOPE,
    SAME_PAGE,
)
from model.stored_request import decode_request
from persist.items import StoredPage, read_pages
from persist.stores.store import Store
from support.identity import place_of
from support.urls import LOGIN_PATH


class PageState(StrEnum):
    """What became of one page of the earlier run."""

    SEEN = "seen"  # it was parsed again
    GONE = "gone"  # it answers 404, has moved away, or is no longer linked
    LOST = "lost"  # it failed, was refused or came back broken, or so did a page that led to it
    LEFT_OUT = "left out"  # the later run's start URLs or limits did not take it in


_COLUMNS = "place, url, asked, parent, is_plain, "
_COLUMNS += "size, least_size, weight, is_login, refused_calls, likeness, is_cut_short"
_TABLES = f"""
CREATE TABLE old ({_COLUMNS}, state);
CREATE TABLE new ({_COLUMNS});
CREATE TABLE ended (place, url, state);
"""
_OWN_STATES = """
CREATE INDEX ended_by_url ON ended (url);
UPDATE old SET state = 'seen' WHERE place IN (SELECT place FROM new);
UPDATE old SET state = ended.state FROM ended WHERE old.state IS NULL AND ended.place = old.place;
-- A page that was simply asked for by its URL may have been given another parser, or have moved.
UPDATE old SET state = 'seen' WHERE state IS NULL AND is_plain
    AND (url IN (SELECT url FROM new) OR asked IN (SELECT asked FROM new));
UPDATE old SET state = (SELECT max(state) FROM ended WHERE ended.url IN (old.asked, old.url))
    WHERE state IS NULL;
-- An error can come with status 200. Such a page is a login form, or it gives less than before
-- and is also empty, far smaller, or has had more of its own requests or items refused.
WITH pairs AS (
    SELECT old.rowid AS was, new.rowid AS now FROM old JOIN new USING (place)
    UNION SELECT old.rowid, new.rowid FROM old JOIN new USING (asked)
    WHERE old.is_plain AND new.is_plain AND new.url != old.url)
UPDATE old SET state = 'lost' WHERE rowid IN (
    SELECT was FROM pairs JOIN old ON old.rowid = was JOIN new ON new.rowid = now
    WHERE new.is_login > old.is_login OR (new.weight < old.weight AND (
        new.size = 0 OR new.size < old.least_size OR new.refused_calls > old.refused_calls)));
-- Pages are lost too if several that used to differ now all have the same body.
UPDATE old SET state = 'lost' WHERE weight > 0 AND place IN (
    SELECT place FROM new WHERE likeness IN (
        SELECT new.likeness FROM old JOIN new USING (place)
        WHERE new.likeness NOT IN (0, old.likeness) AND old.size > 0 GROUP BY new.likeness
        HAVING count(DISTINCT iif(old.likeness, old.likeness, old.url)) > 3));
-- A few pages may come to redirect to another. Many at once are sent to an error page.
UPDATE old SET state = (
    SELECT iif(total(state = 'merged' AND weight > 0) > max(3, count() / 20), 'lost', 'gone')
    FROM old
) WHERE state = 'merged';
UPDATE old SET state = 'left out' WHERE state IS NULL AND parent = '';
"""
# A page that was cut short may still have its other items.
_CUT_SHORT = (
    "UPDATE old SET state = 'left out' WHERE place IN (SELECT place FROM new WHERE is_cut_short)"
)
# Sitemaps and logins are not stored as pages, so what they led to has no parent among them.
_FROM_SITEMAPS = """
UPDATE old SET state = iif(:lost, 'lost',
    iif(:same OR parent IN (SELECT parent FROM new), 'gone', 'left out'))
WHERE state IS NULL AND parent NOT IN (SELECT url FROM old)
"""
# A page that was not asked for is lost or left out if the page that led to it is. Any other page
# that was not asked for is gone, as nothing links to it any more.
_INHERITED_STATES = """
CREATE INDEX old_by_parent ON old (parent) WHERE state IS NULL;
CREATE TABLE hidden AS WITH RECURSIVE below(url, state) AS (
    SELECT url, state FROM old WHERE state IN ('lost', 'left out')
    UNION SELECT old.url, below.state FROM below
    JOIN old ON old.parent = below.url AND old.state IS NULL)
    SELECT url, max(state) AS state FROM below GROUP BY url;
UPDATE old SET state = hidden.state FROM hidden WHERE old.state IS NULL AND old.parent = hidden.url;
"""


def compare_pages(old: Store, new: Store) -> Iterator[tuple[StoredPage, PageState]]:
    """Yield each page of the old run, with what became of it in the new one."""
    with contextlib.closing(sqlite3.connect("")) as db:
        db.executescript(_TABLES)
        for table, store in (("old", old), ("new", new)):
            insert = f"INSERT INTO {table} ({_COLUMNS}) VALUES ({', '.join('?' * 12)})"
            pages = (page for _, page in read_pages(store))
            # What `on_error` gave for a page is no sign that the page was seen.
            db.executemany(insert, (_row(p) for p in pages if store is old or not p.is_failure))
        failed_before = {
            place_of(decode_request(each.payload))
            for each in old.failures()
            if may_still_exist(each)
        }
        has_lost_a_sitemap = False
        copies = Counter(f.reason for f in new.failures() if f.reason.startswith(NOT_CANONICAL))
        for failure in new.failures():
            request = decode_request(failure.payload)
            state = _state_of(failure, copies[failure.reason])
            if failure.state in ("failed", "skipped") and place_of(request) not in failed_before:
                db.execute(
                    "INSERT INTO ended VALUES (?, ?, ?)", [place_of(request), request.url, state]
                )
                has_lost_a_sitemap |= "sitemap" in request.kind and state is PageState.LOST
        db.executescript(_OWN_STATES)
        db.executescript(_CUT_SHORT)
        is_same = old.get_metadata("target") == new.get_metadata("target")
        db.execute(_FROM_SITEMAPS, {"lost": has_lost_a_sitemap, "same": is_same})
        db.executescript(_INHERITED_STATES)
        states = db.execute("SELECT ifnull(state, 'gone') FROM old ORDER BY rowid")
        for (_, page), (name,) in zip(read_pages(old), states, strict=False):
            yield page, PageState(name)


def hidden_before(old: Store, new: Store) -> Iterator[tuple[StoredPage, bool]]:
    """Yield each page of the new run, and whether a failure kept the old run from seeing it.

    That is the page's own failure, or that of the page which has now led to it.
    """
    failures = (each for each in old.failures() if each.state == "failed" and may_still_exist(each))
    hidden = {decode_request(each.payload).url for each in failures}
    seen = {hash(p.place) for _, p in read_pages(old) if not p.is_failure} if hidden else set()
    for _, page in read_pages(new):
        is_hidden = hash(page.place) not in seen and not hidden.isdisjoint(
            (page.url, page.asked, page.parent)
        )
        if is_hidden:
            hidden.add(page.url)
        yield page, is_hidden


def _row(page: StoredPage) -> tuple[Any, ...]:
    """Return a page's values for `_COLUMNS`.

    Its weight is how much data it gave. A later body below its least size is not believable.
    """
    is_plain = not page.instance and page.key.count(" ") <= 2  # its key names no method and body
    weight = page.size if page.file else sum([len(item.json) for item in page.items])
    least_size = 0 if page.is_data or page.size < 500 else page.size / 10
    is_login = bool(page.asked and LOGIN_PATH.search(page.url.partition("?")[0]))
    where = page.place, page.url, page.asked or page.url, page.parent, is_plain
    size, likeness = page.size, page.likeness
    if f"HTTP {page.status}" in GONE:  # its parser has been told, so it is no error in disguise
        size, likeness = sys.maxsize, 0
    body = size, least_size, weight, is_login, page.refused_calls + page.invalid, likeness
    return *where, *body, page.is_cut_short


def may_still_exist(failure: FailureRecord) -> bool:
    """Say whether the request failed or was refused, although its page may still exist."""
    if failure.reason.startswith(f"{LOGS_OUT}: "):  # some sites end a session with this redirect
        return True
    return failure.reason == FORBIDDEN or (failure.state == "failed" and failure.reason not in GONE)


def _state_of(failure: FailureRecord, copies: int) -> str:
    """`copies` counts the pages that have given way to the same canonical page as this one."""
    if may_still_exist(failure):
        return PageState.LOST
    if failure.reason.startswith(SAME_PAGE) or copies > 3:
        return "merged"  # it becomes lost or gone, by how many there are
    if copies or failure.reason == NOFOLLOW:  # the site has withdrawn it, which is no user's limit
        return PageState.GONE
    has_moved = failure.reason.startswith(f"{OUT_OF_SCOPE}: ")
    is_gone = failure.reason.removesuffix(")").endswith(GONE)  # a Skip has its status in brackets
    return PageState.GONE if has_moved or is_gone else PageState.LEFT_OUT
