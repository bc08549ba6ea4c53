"""What the views share: the job that a request names, and the work that they put off."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from flask import abort, current_app, request

from dashboard.background import Background
from dashboard.catalog import Catalog, Entry
from dashboard.snapshot import Snapshot
from persist.folder import CrawlFolder

PER_PAGE = 50
T = TypeVar("T")


def find_job(id: str) -> tuple[Entry, Snapshot]:
    """Return the job and how it stands, or end the request with a 404."""
    catalog: Catalog = current_app.config["CATALOG"]
    entry = catalog.find(id) or abort(404, "There is no such job. It may have been deleted.")
    return entry, entry.snapshot()


def find_crawl(id: str) -> tuple[Entry, Snapshot, CrawlFolder]:
    """Do the same for a view that a task queue lacks."""
    entry, now = find_job(id)
    return entry, now, entry.folder or abort(404, "A task queue has no items.")


def in_background(
    what: str,
    entry: Entry,
    now: Snapshot,
    compute: Callable[[T | None], T],
    *,
    since: Hashable = "",
) -> T | None:
    """Return the latest result of slow work on this run, or None until there is one.

    A result from before `since` changed is not shown at all.
    """
    background: Background = current_app.config["BACKGROUND"]
    counts = now.counts
    # A queue's counts can come back to the same figures, so they do not show every change.
    version = (counts.done, counts.failed, counts.skipped, counts.items) if entry.folder else None
    identity = now.history.current, now.run, since
    result: T | None = background.get((what, entry.id), identity, version, compute)
    return result


def keep_working(what: str, entry: Entry, now: Snapshot, work: Callable[[], None]) -> None:
    """Start slow work whose result is on disk, unless it is under way for this run already."""
    background: Background = current_app.config["BACKGROUND"]
    background.get((what, entry.id), now.run, object(), lambda _: work())


def page_number() -> int:
    """Return the page of a list that the request asks for."""
    return min(max(request.args.get("page", 1, type=int), 1), 10**9)
