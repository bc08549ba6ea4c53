"""What may have changed since a run began, when another command takes it up."""

import hashlib
from collections.abc import Callable

from crawler.crawler import Crawler
from crawler.verdict import LIMITS, limits_of
from scheduler.backlog import Store


def note_changes(crawler: Crawler, warn: Callable[[str], None]) -> None:
    store, settings, fetcher = crawler.store, crawler.settings, crawler.fetcher
    if _has_changed(store, "code", crawler.parsing.code) and not crawler.plan.folder.is_fleet:
        warn("The site's code or its data has changed since this run began. --fresh redoes it.")
    if _has_changed(store, "record", str(settings.record)):
        warn("Only a part of this run is recorded. To record it all, add --record --fresh.")
    if _has_changed(store, LIMITS, limits_of(settings)):
        store.set_note(LIMITS, "mixed")
    # The server's copy of a cookie goes before the user's, unless the user has brought a new one.
    given = fetcher.credentials.private.get("Cookie", "")
    if _has_changed(store, "given cookies", digest := hashlib.sha256(given.encode()).hexdigest()):
        fetcher.cookies.forget({pair.partition("=")[0].strip() for pair in given.split(";")})
        store.settle([], crawler.notes() | {"given cookies": digest})


def _has_changed(store: Store, note: str, value: str) -> bool:
    store.set_note(note, value, only_if="")
    return store.note(note) != value
