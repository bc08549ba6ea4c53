"""What `retry` does to a stored crawl."""

import contextlib
import os

import msgspec
from msgspec.structs import replace

from crawler.lifecycle.phases import RETRYING, WRITING, in_phase, is_in_phase
from model.errors import SkitterError
from model.metadata import LOGGED_IN, RETRIED, REVISION, SECONDS_SPENT, STOP
from persist.folder import CrawlFolder
from persist.items import read_pages
from persist.stores.store import Store


def revive(folder: CrawlFolder) -> int:
    """Queue the latest run's failed pages again, which makes that run unfinished."""
    run = folder.history().current
    with contextlib.closing(folder.open(run)) as store, in_phase(store, RETRYING):
        # A crawl sets its mark and then looks for ours, so at least one of us sees the other's.
        is_alive = folder.backend.is_distributed or folder.is_locked()
        if not (is_alive and is_in_phase(store, WRITING)):
            return _queue_again(folder, run, store) if store.counts().failed else 0
    raise SkitterError("the crawl is writing its output. Retry once it has finished.")


def _queue_again(folder: CrawlFolder, run: int, store: Store) -> int:
    folder.set_state(run, "unfinished")
    store.set_metadata(LOGGED_IN, "")  # they may have failed because the session ended
    store.set_metadata(STOP, "")  # it would skip them
    store.set_metadata(SECONDS_SPENT, "")  # and so would --max-time
    _take_back_on_error_items(store)
    count = store.requeue_failed()
    store.set_metadata(RETRIED, os.urandom(8).hex())
    return count


def _take_back_on_error_items(store: Store) -> None:
    """They stood in for pages that may now arrive. A page that fails again gives them again."""
    for position, page in read_pages(store):
        if page.is_failure and (page.items or page.dropped):
            body = msgspec.json.encode(replace(page, items=[], dropped=[], over_limit=0)).decode()
            store.take_back_items(position, body, [item.identity for item in page.items])
            store.set_metadata(REVISION, os.urandom(8).hex())
