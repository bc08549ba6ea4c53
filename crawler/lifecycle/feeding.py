"""Keeps a crawl's live outputs fed.

Servers get a thread, so that an outage never slows the crawl.
"""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from crawler.assessment import RunAssessment, read_assessment
from crawler.plan import Plan
from crawler.report import Report
from model.errors import SkitterError
from persist.outputs.feeds import OF_TYPE, CallbackSink, Feed, SinkDownError, open_sink
from persist.outputs.registry import STDOUT, is_file
from persist.outputs.stale import Stale
from persist.stores.store import Store
from support.periodic import every

LAST_TRIES = 3


class Feeding:
    def __init__(
        self,
        plan: Plan,
        store: Store,
        on_item: Callable[[dict[str, Any]], None] | None,
        abort: Callable[[Exception], None],
        delivered: dict[str, set[int]],
        *,
        follows_a_good_run: bool,
    ) -> None:
        """`delivered` outlives a Redis that rolls back, so the caller hears no item twice."""
        self._plan = plan
        self._store = store
        self._abort = abort
        self._near = [Feed(store, CallbackSink(on_item), None)] if on_item else []
        self._far: list[Feed] = []
        for output in plan.outputs:
            if not is_file(output):
                sink = open_sink(output, store, follows_a_good_run=follows_a_good_run)
                feed = Feed(store, sink, plan.settings.type)
                (self._near if output == STDOUT else self._far).append(feed)
        for feed in self._near if plan.folder.is_fleet else ():
            feed.delivered = delivered.setdefault(feed.sink.name, set())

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

        if not self._far:
            return contextlib.nullcontext()
        return every(0.5, pump, "feed", patience=None, on_failure=self._abort)

    def finish(self, result: RunAssessment, baseline: Store | None, report: Report) -> bool:
        """Deliver the rest. Return False if some items must wait for a server."""
        for feed in self._near + self._far:
            self._pump_to_the_end(feed, is_good=False)
            if feed in self._far and result.is_good and not feed.trouble:
                self._commit(feed, result, baseline)
            if feed.trouble:
                report.remarks.append(
                    f"Items are waiting in the store for {feed.trouble}. The same command "
                    "delivers them."
                )
            elif feed in self._far and not result.is_good and feed.has_held_back:
                report.remarks.append(f"What {feed.sink.name} held was left as it was.")
            elif feed in self._far:
                report.outputs.append(feed.sink.name)
        names = {f"fed {feed.sink.name}" for feed in self._far}
        for note in {
            note.partition(OF_TYPE)[0] for note in self._store.metadata_since()[1]
        } - names:
            if note.startswith("fed ") and "://" in note:
                report.remarks.append(
                    f"{note[4:]} has only a part of this run. `export -o` completes it."
                )
        return not any(feed.trouble for feed in self._far)

    def _pump_to_the_end(self, feed: Feed, *, is_good: bool) -> None:
        tries = 0
        while not feed.pump(is_good=is_good):
            tries += bool(feed.trouble)
            if tries == LAST_TRIES:
                return
            time.sleep(1.0 if feed.trouble else 0.05)
            self._store.heartbeat("")  # if another node was feeding it and died, take over

    def _commit(self, feed: Feed, result: RunAssessment, baseline: Store | None) -> None:
        """The run is good, so its items may now replace those of earlier runs."""
        plan, store = self._plan, self._store
        self._pump_to_the_end(feed, is_good=True)
        # Only a run that saw all that this owner has ever crawled can tell that the rest is gone.
        is_whole = (
            result.is_whole
            and not result.is_partial
            and store.get_metadata("reach") == plan.owner.reach
        )
        is_whole = is_whole and not (plan.settings.seeds or plan.purpose.trial)
        before = read_assessment(baseline) if baseline else None
        types = result.health.types + (before.health.types if before else [])
        earlier = None if plan.purpose.trial else baseline
        try:
            if not feed.trouble:
                feed.sink.delete_stale(Stale(store, earlier, plan.settings.key, types, is_whole))
        except SinkDownError as error:
            feed.trouble = str(error)
