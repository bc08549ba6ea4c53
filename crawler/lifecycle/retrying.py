"""What `retry` does to a stored crawl."""

import contextlib

import msgspec
from msgspec.structs import replace

from model.metadata import LOGGED_IN, SECONDS_SPENT, STOP, TAKEN_BACK
from persist.folder import CrawlFolder
from persist.items import read_pages
from persist.stores.store import Store


def revive(folder: CrawlFolder) -> int:
    """Queue the latest run's failed pages again, which makes that run unfinished."""
    run = folder.history().current
    with contextlib.closing(folder.open(run)) as store:
        if not store.counts().failed:
            return 0
        folder.set_state(run, "unfinished")
        store.set_metadata(LOGGED_IN, "")  # they may have failed because the session ended
        store.set_metadata(STOP, "")  # it would skip them
        store.set_metadata(SECONDS_SPENT, "")  # and so would --max-time
        _take_back_on_error_items(store)
        return store.requeue_failed()


def _take_back_on_error_items(store: Store) -> None:
    """They stood in for pages that may now arrive. A page that fails again gives them again."""
    for position, page in read_pages(store):
        if page.is_failure and (page.items or page.dropped):
            body = msgspec.json.encode(replace(page, items=[], dropped=[], over_limit=0)).decode()
            store.take_back_items(position, body, [item.identity for item in page.items])
            store.set_metadata(TAKEN_BACK, str(position))  # a search index must start again
