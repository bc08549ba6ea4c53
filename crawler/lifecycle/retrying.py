"""Changes to a job that is stored."""

import contextlib

from crawler.lifecycle.login import NOTE
from persist.folder import CrawlFolder


def revive(folder: CrawlFolder) -> int:
    """Queue the latest run's failed pages again, which makes that run unfinished."""
    run = folder.history().current
    with contextlib.closing(folder.open(run)) as store:
        if not store.counts().failed:
            return 0
        folder.set_state(run, "unfinished")
        store.set_metadata(NOTE, "")  # they may have failed because the session ended
        return store.requeue_failed()
