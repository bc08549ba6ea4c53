"""One crawl from start to end: open the job, seed it, run an engine, and conclude."""

import contextlib
import functools
import inspect
import logging
import time
from collections.abc import Callable
from typing import Any

from crawler.conclusion import conclude
from crawler.crawler import Crawler
from crawler.feeding import Feeding
from crawler.login import log_in
from crawler.node import build_engine, child_node, open_crawler
from crawler.plan import Plan
from crawler.report import Report
from crawler.resuming import note_changes
from crawler.seeding import seed
from engine.assembly import Engine
from engine.event_loop import EventLoop
from engine.signals import on_interrupt
from model.repeat import every
from persist.folder import History
from persist.pace import pacing
from scheduler.backlog import Store
from scheduler.sqlite_store import SqliteStore

GRACE = 2.0  # seconds that an interrupted crawl waits for the pages in flight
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

    def stop(self) -> None:
        """Safe to call from any thread. The run stays unfinished, and resumes next time."""
        self._stopped = True
        if self._engine:
            self._engine.stop(GRACE)

    def run(self) -> Report:
        plan, folder, started = self.plan, self.plan.folder, time.monotonic()
        with folder.locked(), contextlib.ExitStack() as stack:
            stack.callback(self._loop.close)
            history, resumed = folder.begin(plan.target, fresh=plan.settings.fresh)
            folder.write_label(self.command, plan.file)
            store = folder.open(history.current, shared=plan.settings.processes > 1)
            if folder.queue != "memory":  # there, the report needs it to stay open
                stack.enter_context(contextlib.closing(store))
            _join(store, plan)
            feeding = stack.enter_context(Feeding(plan, store, self._callback(), self._abort))
            with open_crawler(plan, history, store, self._loop) as crawler:
                note_changes(crawler, self.warn)
                if plan.login and not plan.settings.replay:
                    log_in(crawler, plan.login)
                seed(crawler, self.warn)
                with contextlib.ExitStack() as watching:
                    for watcher in self.watchers:
                        watching.enter_context(watcher(store, resumed))
                    self._work(crawler, history, feeding)
            report = conclude(plan, history, store, feeding, interrupted=self._stopped)
        report.seconds = time.monotonic() - started
        return report

    def _work(self, crawler: Crawler, history: History, feeding: Feeding) -> None:
        crawler.on_stored = feeding.pump_here
        alive: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if (count := self.plan.settings.processes) > 1:
            from engine.processes import Supervisor

            crawler.store.settle([], crawler.notes())
            alive = every(1.0, lambda: crawler.store.beat(""), "heartbeat")  # it feeds the outputs
            node = functools.partial(child_node, self._make_plan, history)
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
        self.stop()


def _join(store: Store, plan: Plan) -> None:
    if isinstance(store, SqliteStore):
        store.take_over()
    store.set_note("run", store.node, only_if="")  # tells it from any other run of its number
    store.set_note("source", plan.source, only_if="")
    if store.note("paused") and not store.nodes():
        store.set_note("paused", "")  # whoever starts it again wants it to go
