"""One crawl from start to end: open the job, seed it, run an engine, and conclude."""

import contextlib
import functools
import inspect
import itertools
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crawler.crawler import Crawler
from crawler.lifecycle.conclusion import conclude, new_report, skip_the_rest
from crawler.lifecycle.feeding import Feeding
from crawler.lifecycle.login import log_in
from crawler.lifecycle.resuming import note_changes
from crawler.lifecycle.seeding import seed
from crawler.lineage import choose_folder, ownership
from crawler.plan import Plan
from crawler.report import GAPS, INTERRUPTED, Report
from crawler.request.blocks import blocked_hosts
from crawler.wiring import build_engine, child_node, open_crawler
from engine.factory import Engine
from engine.runtime.event_loop import EventLoop
from engine.runtime.signals import on_interrupt
from model.errors import RolledBackError
from persist.analysis.pace import pacing
from persist.history import History
from persist.stores.sqlite.store import SqliteStore
from persist.stores.store import Store
from support.periodic import every

GRACE = 2.0  # seconds that an interrupted crawl waits for the pages in flight
MAX_ROLLBACKS = 5
log = logging.getLogger("skitter")


class Crawl:
    def __init__(
        self,
        make_plan: Callable[[], Plan],
        on_item: Callable[[dict[str, Any]], Any] | None = None,
        loop: EventLoop | None = None,
    ) -> None:
        self.plan = make_plan()
        self.plan.check()
        choose_folder(self.plan)
        self.warn: Callable[[str], None] = log.warning
        # Entered, with the store and whether the run was resumed, for as long as the engine runs.
        self.watchers: list[Callable[[Store, bool], contextlib.AbstractContextManager[Any]]] = []
        self.command: list[str] | None = None  # lets `retry` run it again
        self._make_plan = make_plan
        self._on_item = on_item
        self._loop = loop or EventLoop()
        self._engine: Engine | None = None
        self._stopped = False
        self._error: Exception | None = None
        self._delivered: dict[str, set[int]] = {}

    def stop(self) -> None:
        """Safe to call from any thread. The run stays unfinished, and resumes next time."""
        self._stopped = True
        if self._engine:
            self._engine.stop(GRACE)

    def run(self) -> Report:
        started, fresh = time.monotonic(), self.plan.settings.fresh
        with self.plan.folder.locked(), contextlib.closing(self._loop):
            for rollbacks in itertools.count():
                notes = ownership(self.plan)
                history, resumed = self.plan.folder.begin(self.plan.purpose, fresh=fresh)
                try:
                    report = self._run_once(history, resumed, notes)
                    break
                except RolledBackError as error:
                    # What this process remembers is now wrong. Starting again is as after a kill.
                    is_replaced = self.plan.folder.history().current > history.current
                    if is_replaced or rollbacks == MAX_ROLLBACKS:
                        raise
                    self.warn(f"{error} What it lost is crawled again.")
                    self._error, fresh = None, False
        report.seconds = time.monotonic() - started
        return report

    def _run_once(self, history: History, resumed: bool, notes: dict[str, str]) -> Report:
        plan, folder = self.plan, self.plan.folder
        folder.write_label(plan.label(self.command, is_trial=not history.has_full_run))
        with contextlib.ExitStack() as stack:
            store = folder.open(history.current, shared=plan.settings.processes > 1)
            if folder.queue != "memory":  # there, the report needs it to stay open
                stack.enter_context(contextlib.closing(store))
            _join(store, plan, notes)
            crawler = stack.enter_context(open_crawler(plan, store, self._loop, history))
            feeding = Feeding(
                plan,
                store,
                self._callback(),
                self._abort,
                self._delivered,
                follows_a_good_run=crawler.baseline is not None,
            )
            stack.enter_context(feeding)
            note_changes(crawler, self.warn)
            if plan.login and not plan.settings.replay:
                log_in(crawler, plan.login)
            seed(crawler, self.warn)
            with contextlib.ExitStack() as watching:
                for watcher in self.watchers:
                    watching.enter_context(watcher(store, resumed))
                blocked = self._work_to_the_end(crawler, history, feeding)
            if blocked is None:
                return conclude(crawler, history, feeding)
            feeding.pump_here()
            report = new_report(plan, history, store)
            report.status, report.blocked = (GAPS if blocked else INTERRUPTED), blocked
            return report

    def _work_to_the_end(
        self, crawler: Crawler, history: History, feeding: Feeding
    ) -> dict[str, str] | None:
        """Return None once every request has ended. If it stops short, return the blocked hosts."""
        store = crawler.store
        while True:  # another node may add requests just as this one runs out of them
            self._work(crawler, history, feeding)
            if self._stopped and not store.is_empty():
                return {}
            skip_the_rest(store, self.plan.settings.max_pages)
            if store.is_empty():
                return None
            if blocked := blocked_hosts(store):
                return blocked

    def _work(self, crawler: Crawler, history: History, feeding: Feeding) -> None:
        crawler.on_stored = feeding.pump_here
        alive: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if (count := self.plan.settings.processes) > 1:
            from engine.pools.processes import Supervisor

            crawler.store.commit([], crawler.notes())
            beat = functools.partial(crawler.store.heartbeat, "")  # this process feeds the outputs
            alive = every(1.0, beat, "heartbeat", on_failure=self._abort)
            node = functools.partial(child_node, self._make_plan, self.plan.folder, history)
            self._engine = Supervisor(node, count, crawler.store, feeding.pump_here)
        else:
            self._engine = build_engine(crawler, self._loop)
        with (
            on_interrupt(self.stop),
            feeding.in_background(),
            alive,
            pacing(crawler.store),
        ):
            if not self._stopped:
                self._engine.run()
        if self._error:
            raise self._error

    def _callback(self) -> Callable[[dict[str, Any]], None] | None:
        def call(item: dict[str, Any]) -> None:
            if inspect.isawaitable(result := on_item(item)):
                self._loop.run(result)

        on_item: Any = self._on_item
        return call if on_item else None

    def _abort(self, error: Exception) -> None:
        self._error = error
        if self._engine:
            self._engine.stop(GRACE)


def _join(store: Store, plan: Plan, ownership: dict[str, str]) -> None:
    if isinstance(store, SqliteStore):
        store.take_over()
    # Release 0.1.0 wrote the note "run" but not "keys", and knew a request by its URL alone.
    is_from_0_1 = store.get_metadata("run") is not None
    store.set_metadata("keys", "by URL" if is_from_0_1 else "by request", only_if="")
    store.set_metadata("run", store.node, only_if="")  # tells it from any other run of its number
    facts = {"site": plan.owner.host, "target": plan.purpose.target}
    facts["job name"] = Path(plan.settings.job or "").name
    for name, value in (ownership | facts).items():
        store.set_metadata(name, value, only_if="")
    store.set_metadata("scope", plan.purpose.scope)
    if store.get_metadata("paused") and not store.nodes():
        store.set_metadata("paused", "")  # whoever starts it again wants it to go
