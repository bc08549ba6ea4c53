"""The items that changed since the last good run, a page at a time."""

import sqlite3
import threading
from collections import Counter
from collections.abc import Iterable

import msgspec
from flask import Blueprint, render_template, request

from dashboard.catalog import Entry
from dashboard.jobs import PER_PAGE, find_crawl, in_background, page_number
from dashboard.snapshot import Snapshot
from persist.analysis.diff import Change, changes_of
from persist.folder import CrawlFolder

pages = Blueprint("changes", __name__)


class ChangeList:
    """All of a run's changes, in a temporary database so that any number of them fit."""

    def __init__(self, changes: Iterable[Change]) -> None:
        self.totals: Counter[str] = Counter()
        self._db = sqlite3.connect("", check_same_thread=False)
        self._lock = threading.Lock()
        self._db.execute("CREATE TABLE changes (kind, number, json, UNIQUE (kind, number))")
        for change in changes:
            self.totals[change.kind] += 1
            row = change.kind, self.totals[change.kind], msgspec.json.encode(change)
            self._db.execute("INSERT INTO changes VALUES (?, ?, ?)", row)

    def page(self, kinds: list[str], offset: int) -> list[Change]:
        """Return one page of the changes of these kinds, with one kind after another."""
        query = "SELECT json FROM changes WHERE kind = ? AND number > ? ORDER BY number LIMIT ?"
        rows: list[tuple[bytes]] = []
        with self._lock:
            for kind in kinds:
                rows += self._db.execute(query, [kind, offset, PER_PAGE - len(rows)])
                offset -= self.totals[kind]
        return [msgspec.json.decode(json, type=Change) for (json,) in rows]


def changes_of_run(entry: Entry, now: Snapshot, folder: CrawlFolder) -> ChangeList | None:
    """Return None while the runs cannot be compared, or are being compared."""
    if not (now.has_ended and now.history.compared_with):
        return None
    since = now.retried, now.history.compared_with
    return in_background(
        "changes", entry, now, lambda _: ChangeList(changes_of(folder)), since=since
    )


@pages.get("/job/<id>/changes")
def changes(id: str) -> str:
    """Show the changes of one kind, or all that could be compared."""
    entry, now, folder = find_crawl(id)
    found, kind, page = changes_of_run(entry, now, folder), request.args.get("kind"), page_number()
    kinds = {"unknown": ["unknown", "recovered"], None: ["changed", "added", "removed"]}
    wanted = kinds.get(kind, [kind or ""])
    return render_template(
        "changes.html",
        entry=entry,
        now=now,
        kind=kind,
        page=page,
        totals=found and found.totals,
        count=sum(found.totals[each] for each in wanted) if found else 0,
        changes=found.page(wanted, (page - 1) * PER_PAGE) if found else [],
    )
