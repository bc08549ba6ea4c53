"""Keeps a crawl's live outputs fed.

Servers get a thread, so that an outage never slows the crawl.
"""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from crawler.plan import Plan
from crawler.report import Report
from crawler.verdict import Verdict
from model.errors import SkitterError
from model.repeat import every
from persist.feeds import OF_TYPE, CallbackSink, Feed, SinkDownError, open_sink
from persist.outputs import STDOUT, is_file
from scheduler.backlog import Store

LAST_TRIES = 3


class Feeding:
    def __init__(
        self,
        plan: Plan,
        store: Store,
        on_item: Callable[[dict[str, Any]], None] | None,
        abort: Callable[[Exception], None],
    ) -> None:
        self._store = store
        self._abort = abort
        self._near = [Feed(store, CallbackSink(on_item), None)] if on_item else []
        self._far: list[Feed] = []
        for output in plan.outputs:
            if not is_file(output):
                feed = Feed(store, open_sink(output, store), plan.settings.type)
                (self._near if output == STDOUT else self._far).append(feed)

    def __enter__(self) -> "Feeding":
        return self

    def __exit__(self, *error: object) -> None:
        for feed in self._far:
            feed.sink.close()

    def pump_here(self) -> None:
        for feed in self._near:
            feed.pump()

    def in_background(self) -> contextlib.AbstractContextManager[None]:
        def pump() -> None:
            try:
                for feed in self._far:
                    feed.pump()
            except SkitterError as error:
                self._abort(error)

        return every(0.5, pump, "feed", patience=None) if self._far else contextlib.nullcontext()

    def finish(self, verdict: Verdict, report: Report) -> bool:
        """Deliver the rest. Return False if some items must wait for a server."""
        for feed in self._near + self._far:
            tries = 0
            while not feed.pump() and (tries := tries + bool(feed.trouble)) < LAST_TRIES:
                time.sleep(1.0 if feed.trouble else 0.05)
                self._store.beat("")  # if another node was feeding it and died, take over
            try:
                if verdict.is_sound and not feed.trouble:
                    feed.sink.finish(self._store, whole=verdict.is_whole)
            except SinkDownError as error:
                feed.trouble = str(error)
            if feed.trouble:
                report.remarks.append(
                    f"Items are waiting in the store for {feed.trouble}. The same command "
                    "delivers them."
                )
            elif feed in self._far:
                report.outputs.append(feed.sink.name)
        names = {f"fed {feed.sink.name}" for feed in self._far}
        for note in {note.partition(OF_TYPE)[0] for note in self._store.notes()[1]} - names:
            if note.startswith("fed ") and "://" in note:
                report.remarks.append(
                    f"{note[4:]} has only a part of this run. `export -o` completes it."
                )
        return not any(feed.trouble for feed in self._far)
