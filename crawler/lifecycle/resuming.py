"""What may have changed since a run began, when another command takes it up."""

import hashlib
import itertools
from collections.abc import Callable, Iterator

from crawler.crawler import Crawler
from crawler.lifecycle.login import NOTE as LOGGED_IN
from crawler.request.blocks import ACCEPTED, blocked_hosts
from crawler.request.links import skipped_key
from model.job import FailureRecord
from model.reasons import FILTERS
from model.stored_request import decode_request
from persist.stores.store import Store
from scheduler.job_queue import BLOCKED

BATCH = 1000


def note_changes(crawler: Crawler, warn: Callable[[str], None]) -> None:
    store, settings, fetcher = crawler.store, crawler.settings, crawler.fetcher
    file = crawler.plan.file
    code = _digest(file.read_bytes()) if file and file.is_file() else ""
    if _has_changed(store, "site file", code) and not crawler.plan.folder.is_fleet:
        warn("The site's file has changed since this run began. --fresh redoes it.")
    if _has_changed(store, "record", str(settings.record)):
        warn("Only a part of this run is recorded. To record it all, add --record --fresh.")
    if _has_changed(store, "limits", crawler.plan.limits):
        store.set_metadata("limits changed", "yes")
        _reconsider_skips(crawler)
        store.set_metadata("limits", crawler.plan.limits)
        crawler.catch_up()
    # The server's copy of a cookie goes before the user's, unless the user has brought a new one.
    given = fetcher.credentials.private.get("Cookie", "")
    if _has_changed(store, "given cookies", digest := _digest(given.encode())):
        fetcher.cookies.forget({pair.partition("=")[0].strip() for pair in given.split(";")})
        store.commit([], crawler.notes() | {"given cookies": digest})
    if not store.nodes():
        for host in blocked_hosts(store):
            store.set_metadata(BLOCKED + host, ACCEPTED if settings.accept else "")
            store.set_metadata(LOGGED_IN, "")  # the session may be what ended


def forget_stale_skips(store: Store) -> None:
    """A link that was skipped, as too deep for instance, may have been reached in another way."""
    for skips in _filtered_links(store):
        reached = store.seen([key for skip in skips if (key := skipped_key(skip))])
        if stale := [skip for skip in skips if skipped_key(skip) in reached]:
            store.unskip(stale, [])


def _reconsider_skips(crawler: Crawler) -> None:
    """Queue the links that the earlier limits kept out and the current ones let in."""
    links = crawler.links
    for skips in _filtered_links(crawler.store) if not links.is_from_0_1 else ():
        visits = [decode_request(skip.payload) for skip in skips]
        let_in = [n for n, visit in enumerate(visits) if not links.refusal(visit)]
        if let_in:
            jobs = [links.job(visits[n], "") for n in let_in]
            crawler.store.unskip([skips[n] for n in let_in], jobs)


def _filtered_links(store: Store) -> Iterator[list[FailureRecord]]:
    skips = (each for each in store.failures() if each.reason in FILTERS)
    while batch := list(itertools.islice(skips, BATCH)):
        yield batch


def _has_changed(store: Store, note: str, value: str) -> bool:
    store.set_metadata(note, value, only_if="")
    return store.get_metadata(note) != value


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
