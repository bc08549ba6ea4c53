"""What may have changed since a run began, when another command takes it up."""

import hashlib
import itertools
from collections.abc import Callable, Iterator

from crawler.request.blocks import ACCEPTED, blocked_hosts
from crawler.request.links import skipped_key
from crawler.wiring import Parts
from model.job import FailureRecord
from model.metadata import LIMITS_CHANGED, LOGGED_IN
from model.reasons import FILTERS, NOFOLLOW, NOTHING_NEW, PROVISIONAL
from model.stored_request import decode_request
from persist.stores.store import Store
from scheduler.job_queue import BLOCKED
from support.identity import url_key

BATCH = 1000


def apply_changes(parts: Parts, warn: Callable[[str], None]) -> None:
    """Bring a run into line with this command's limits and cookies, and warn of other changes."""
    store, settings, fetcher = parts.store, parts.plan.settings, parts.fetcher
    file = parts.plan.file
    code = _digest(file.read_bytes()) if file and file.is_file() else ""
    if _has_changed(store, "site file", code) and not parts.plan.folder.backend.is_distributed:
        warn("The site's file has changed since this run began. --fresh redoes it.")
    if _has_changed(store, "record", str(settings.record)):
        warn("Only a part of this run is recorded. To record it all, add --record --fresh.")
    if _has_changed(store, "all URLs", str(settings.all_urls)):
        warn("--all-urls has changed since this run began. --fresh applies it to every page.")
    if _has_changed(store, "limits", parts.plan.limits):
        store.set_metadata(LIMITS_CHANGED, "yes")
        _reconsider_skips(parts)
        store.set_metadata("limits", parts.plan.limits)
        parts.state.catch_up()
    # The server's copy of a cookie goes before the user's, unless the user has brought a new one.
    given = fetcher.credentials.private.get("Cookie", "")
    if _has_changed(store, "given cookies", digest := _digest(given.encode())):
        fetcher.cookies.forget({pair.partition("=")[0].strip() for pair in given.split(";")})
        store.commit([], parts.state.take_changes() | {"given cookies": digest})
    if not store.nodes():
        for host in blocked_hosts(store):
            store.set_metadata(BLOCKED + host, ACCEPTED if settings.accept else "")
            store.set_metadata(LOGGED_IN, "")  # the session may be what ended


def forget_stale_skips(store: Store) -> None:
    """Forget the skips of links that were reached in another way, such as by a shorter path."""
    for skips in _skipped_links(store, PROVISIONAL):
        reached = store.seen([key for skip in skips if (key := skipped_key(skip))])
        if stale := [skip for skip in skips if skipped_key(skip) in reached]:
            store.unskip(stale, [])


def _reconsider_skips(parts: Parts) -> None:
    """Queue the links that the earlier limits kept out and the current ones let in."""
    links = parts.links
    reasons = (*FILTERS, NOFOLLOW, NOTHING_NEW) if parts.plan.settings.all_urls else FILTERS
    for skips in _skipped_links(parts.store, reasons) if not links.is_from_0_1 else ():
        requests = [decode_request(skip.payload) for skip in skips]
        let_in = [n for n, request in enumerate(requests) if not links.skip_reason(request)]
        if let_in:
            jobs = [links.job(requests[n], url_key(requests[n].url, requests[n])) for n in let_in]
            parts.store.unskip([skips[n] for n in let_in], jobs)


def _skipped_links(store: Store, reasons: tuple[str, ...]) -> Iterator[list[FailureRecord]]:
    # A filter's reason with more after it is that of a redirect, whose own URL was let in.
    skips = (
        each
        for each in store.failures()
        if each.reason in reasons
        or (NOTHING_NEW in reasons and each.reason.startswith(NOTHING_NEW))
    )
    while batch := list(itertools.islice(skips, BATCH)):
        yield batch


def _has_changed(store: Store, name: str, value: str) -> bool:
    store.set_metadata(name, value, only_if="")
    return store.get_metadata(name) != value


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
