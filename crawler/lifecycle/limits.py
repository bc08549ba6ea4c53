"""--max-pages, --max-items and --max-time. At a limit, what is left is skipped and the run ends.

The store holds the pages and items to their limits exactly. This notices when to stop.
"""

import contextlib
import time
from collections.abc import Callable, Iterator

from crawler.request.links import item_skip
from model.job import Outcome, State
from model.metadata import MAX_ITEMS, SECONDS_SPENT
from model.reasons import ITEM_LIMIT, PAGE_LIMIT, TIME_LIMIT
from model.settings import Settings
from persist.items import read_pages
from persist.stores.store import Store
from scheduler.job_queue import POLL
from support.periodic import every


class Limits:
    """The limits of one run. They count what earlier processes and other nodes have done."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self._started = time.monotonic() - float(store.get_metadata(SECONDS_SPENT) or 0)
        if settings.max_items or store.get_metadata(MAX_ITEMS):
            store.set_metadata(MAX_ITEMS, str(settings.max_items or ""))

    def reached(self) -> str:
        """Return the skip reason of a limit that has been reached, or ""."""
        settings = self._settings
        if settings.max_pages and self._store.counts().pages >= settings.max_pages:
            return PAGE_LIMIT
        if settings.max_items and self._store.counts().items >= settings.max_items:
            return ITEM_LIMIT
        if settings.max_time and time.monotonic() - self._started >= settings.max_time:
            return TIME_LIMIT
        return ""

    @contextlib.contextmanager
    def watching(self, stop: Callable[[], None]) -> Iterator[None]:
        """While the block runs, call `stop` at the item limit or the time limit."""

        def check() -> None:
            if self._settings.max_time:
                self._store.set_metadata(SECONDS_SPENT, f"{time.monotonic() - self._started:.2f}")
            if self.reached():
                stop()

        is_needed = self._settings.max_items or self._settings.max_time
        with every(POLL, check, "limits") if is_needed else contextlib.nullcontext():
            yield

    def skip_the_rest(self) -> None:
        """At a limit, end what is still waiting, with that limit as its reason."""
        store, reason = self._store, self.reached()
        if reason:
            store.release()  # the engine has stopped with some jobs in hand
        while reason and not store.is_empty():
            store.end_delays()
            hosts = store.due_hosts()
            for host in hosts:
                jobs = store.claim(host, 5000)
                store.commit([Outcome(job, State.SKIPPED, reason) for job in jobs], {})
            if not hosts:  # another node is skipping some, or has died doing so
                store.heartbeat("")
                time.sleep(POLL)
        if self._settings.max_items and store.counts().items >= self._settings.max_items:
            self._record_cut_items()

    def _record_cut_items(self) -> None:
        skips = [
            item_skip(page.url, page.parent, f"{ITEM_LIMIT}: {page.over_limit:,} of a page's items")
            for _, page in read_pages(self._store)
            if page.over_limit
        ]
        self._store.add(skips)
