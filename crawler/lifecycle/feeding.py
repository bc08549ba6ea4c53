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
from persist.outputs.feeds import OF_TYPE, CallbackSink, Feed, Sink, SinkDownError, open_sink
from persist.outputs.registry import STDOUT, is_file
from persist.outputs.stale import Stale
from persist.stores.store import Store
from support.periodic import every

LAST_TRIES = 3


class Feeding:
    """The feeds of one run: `on_item` and standard output, which are local, and the servers."""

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
        self._local: list[Feed] = []
        self._remote: list[Feed] = []

        def local_feed(sink: Sink, wanted: str | None) -> Feed:
            may_roll_back = plan.folder.backend.is_distributed
            marks = delivered.setdefault(sink.name, set()) if may_roll_back else None
            return Feed(store, sink, wanted, delivered=marks)

        if on_item:
            self._local.append(local_feed(CallbackSink(on_item), None))
        for output in (each for each in plan.outputs if not is_file(each)):
            sink = open_sink(output, store, follows_a_good_run=follows_a_good_run)
            if output == STDOUT:
                self._local.append(local_feed(sink, plan.settings.type))
            else:
                self._remote.append(Feed(store, sink, plan.settings.type))

    def __enter__(self) -> "Feeding":
        return self

    def __exit__(self, *error: object) -> None:
        for feed in self._remote:
            feed.sink.close()

    def pump_local(self) -> None:
        """Deliver the new items to the local feeds, on this thread."""
        for feed in self._local:
            feed.pump()

    def in_background(self) -> contextlib.AbstractContextManager[None]:
        """Deliver new items to the servers from another thread, for as long as the block runs."""

        def pump() -> None:
            try:
                for feed in self._remote:
                    feed.pump()
            except SkitterError as error:
                self._abort(error)

        if not self._remote:
            return contextlib.nullcontext()
        return every(0.5, pump, "feed", patience=None, on_failure=self._abort)

    def finish(self, result: RunAssessment, baseline: Store | None, report: Report) -> bool:
        """Deliver the rest. Return False if some items must wait for a server."""
        for feed in self._local + self._remote:
            self._pump_to_the_end(feed, is_good=False)
            if feed in self._remote and result.is_good and not feed.outage:
                self._commit(feed, result, baseline)
            if feed.outage:
                report.remarks.append(
                    f"Items are waiting in the store for {feed.outage}. The same command "
                    "delivers them."
                )
            elif feed in self._remote and not result.is_good and feed.has_held_back:
                report.remarks.append(f"What {feed.sink.name} held was left as it was.")
            elif feed in self._remote:
                report.outputs.append(feed.sink.name)
        names = {f"fed {feed.sink.name}" for feed in self._remote}
        for name in {
            name.partition(OF_TYPE)[0] for name in self._store.metadata_since()[1]
        } - names:
            if name.startswith("fed ") and "://" in name:
                report.remarks.append(
                    f"{name[4:]} has only a part of this run. `export -o` completes it."
                )
        return not any(feed.outage for feed in self._remote)

    def _pump_to_the_end(self, feed: Feed, *, is_good: bool) -> None:
        tries = 0
        while not feed.pump(is_good=is_good):
            tries += bool(feed.outage)
            if tries == LAST_TRIES:
                return
            time.sleep(1.0 if feed.outage else 0.05)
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
            if not feed.outage:
                feed.sink.delete_stale(Stale(store, earlier, plan.settings.key, types, is_whole))
        except SinkDownError as error:
            feed.outage = str(error)
