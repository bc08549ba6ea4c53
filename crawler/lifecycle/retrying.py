"""What `retry` does to a stored crawl."""

import contextlib

from model.metadata import LOGGED_IN, STOP
from persist.folder import CrawlFolder


def revive(folder: CrawlFolder) -> int:
    """Queue the latest run's failed pages again, which makes that run unfinished."""
    run = folder.history().current
    with contextlib.closing(folder.open(run)) as store:
        if not store.counts().failed:
            return 0
        folder.set_state(run, "unfinished")
        store.set_metadata(LOGGED_IN, "")  # they may have failed because the session ended
        store.set_metadata(STOP, "")  # it would skip them
        return store.requeue_failed()
