"""Pages whose parser this node does not have, as when the nodes of a crawl run different code."""

import logging
import time

from model.errors import SkitterError
from model.job import Job, Outcome, State
from persist.stores.store import Store

PATIENCE = 5.0
log = logging.getLogger("skitter")


class MissingParsers:
    """Leaves such pages to the nodes that have their parsers. A lone node fails them."""

    def __init__(self, store: Store, *, is_distributed: bool) -> None:
        self._store = store
        self._is_distributed = is_distributed
        self._lacking: set[str] = set()
        self._progress = (-1, 0.0)  # how many jobs had ended, and since when

    def leave(self, jobs: list[tuple[Job, str]]) -> list[Outcome]:
        """Return outcomes for jobs just claimed, each given with its parser's name."""
        if not self._is_distributed:
            return [
                Outcome(job, State.FAILED, f"the site no longer has a parser {name}", is_gap=True)
                for job, name in jobs
            ]
        store, names = self._store, {name for _, name in jobs}
        for name in names - self._lacking:
            log.warning("This node has no parser %s, so it leaves those pages to others.", name)
            store.mark_seen([f"{store.node} lacks {name}"])
        self._lacking |= names
        workers = [node for node, status in store.nodes().items() if status]
        marks = [f"{node} lacks {name}" for node in workers for name in names]
        if len(store.seen(marks)) < len(marks):
            self._progress = (-1, 0.0)
            return [Outcome(job, State.RETURNED) for job, _ in jobs]
        # Nobody can do these. They wait long enough for the jobs behind them to get their chance.
        counts, now = store.counts(), time.monotonic()
        delay = 1.0 + min(counts.waiting / 5000, 30.0)
        ended = counts.done + counts.failed + counts.skipped
        if ended != self._progress[0]:
            self._progress = ended, now
        elif now - self._progress[1] > PATIENCE + delay and counts.running <= len(jobs):
            raise SkitterError(
                f"the pages that remain need {', '.join(names)}. Run a node that has it."
            )
        return [Outcome(job, State.RETURNED, delay=delay) for job, _ in jobs]
