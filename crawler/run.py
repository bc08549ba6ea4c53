"""One crawl from start to end: open its folder, seed it, run an engine, and conclude."""

import contextlib
import functools
import inspect
import itertools
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crawler.lifecycle.conclusion import conclude, new_report
from crawler.lifecycle.feeding import Feeding
from crawler.lifecycle.limits import Limits
from crawler.lifecycle.login import log_in
from crawler.lifecycle.phases import ALIVE, RETRYING, WRITING, in_phase, is_in_phase
from crawler.lifecycle.resuming import apply_changes
from crawler.lifecycle.seeding import seed
from crawler.lineage import choose_folder, ownership
from crawler.plan import Plan
from crawler.report import GAPS, INTERRUPTED, Report
from crawler.request.blocks import blocked_hosts
from crawler.wiring import Parts, child_engine, wire
from engine.protocols import Engine
from engine.runtime.event_loop import EventLoop
from engine.runtime.signals import on_interrupt
from model.errors import RolledBackError
from persist.analysis.pace import pacing
from persist.history import History
from persist.stores.store import Store
from support.periodic import every

GRACE = 2.0  # seconds that an interrupted crawl waits for the pages in flight
MAX_ROLLBACKS = 5
log = logging.getLogger("skitter")

# Entered for as long as the engine runs. Its last argument says whether the run was resumed.
Watcher = Callable[[Plan, Store, bool], contextlib.AbstractContextManager[object]]


def unwatched(plan: Plan, store: Store, resumed: bool) -> contextlib.nullcontext[None]:
    """Show nothing while the engine runs."""
    return contextlib.nullcontext()


class Crawl:
    """One run of a crawl in this process, whether it is new or resumed."""

    def __init__(
        self,
        make_plan: Callable[[], Plan],
        on_item: Callable[[dict[str, Any]], Any] | None = None,
        loop: EventLoop | None = None,
        *,
        warn: Callable[[str], None] = log.warning,
        watch: Watcher = unwatched,
        command: list[str] | None = None,
    ) -> None:
        """`command` is kept in job.json, so that `retry` can run it again."""
        self.plan = make_plan()
        self.plan.check()
        choose_folder(self.plan)
        self._warn = warn
        self._watch = watch
        self._command = command
        self._make_plan = make_plan
        self._on_item = on_item
        self._loop = loop or EventLoop()
        self._engine: Engine | None = None
        self._stopped = False
        self._error: Exception | None = None
        self._delivered: dict[str, set[int]] = {}

    def stop(self) -> None:
        """Stop from any thread. The run stays unfinished, and resumes next time."""
        self._stopped = True
        if self._engine:
            self._engine.stop(GRACE)

    def run(self) -> Report:
        """Crawl until the run ends, is stopped, or has only blocked hosts left."""
        started, fresh = time.monotonic(), self.plan.settings.fresh
        with self.plan.folder.locked(), contextlib.closing(self._loop):
            for rollbacks in itertools.count():
                owner = ownership(self.plan)
                history, resumed = self.plan.folder.begin(self.plan.purpose, fresh=fresh)
                try:
                    report = self._run_once(history, resumed, owner)
                    break
                except RolledBackError as error:
                    # What this process remembers is now wrong. Starting again is as after a kill.
                    is_replaced = self.plan.folder.history().current > history.current
                    if is_replaced or rollbacks == MAX_ROLLBACKS:
                        raise
                    self._warn(f"{error} What it lost is crawled again.")
                    self._error, fresh = None, False
        report.seconds = time.monotonic() - started
        return report

    def _run_once(self, history: History, resumed: bool, owner: dict[str, str]) -> Report:
        plan, folder = self.plan, self.plan.folder
        folder.write_label(plan.label(self._command, is_trial=not history.has_full_run))
        with contextlib.ExitStack() as stack:
            store = folder.open(history.current, shared=plan.settings.processes > 1)
            if folder.backend.is_durable:  # the report needs a store in memory to stay open
                stack.enter_context(contextlib.closing(store))
            _join(store, plan, owner)
            if folder.backend.is_distributed:  # on one machine, the folder's lock shows this
                stack.enter_context(in_phase(store, ALIVE))
            parts = stack.enter_context(wire(plan, store, self._loop, history))
            feeding = Feeding(
                plan,
                store,
                self._callback(),
                self._abort,
                self._delivered,
                follows_a_good_run=parts.baseline is not None,
            )
            stack.enter_context(feeding)
            apply_changes(parts, self._warn)
            if plan.login and not plan.settings.replay:
                log_in(parts, plan.login)
            seed(parts, self._warn)
            while True:
                with self._watch(plan, store, resumed):
                    blocked = self._work_to_the_end(parts, history, feeding)
                if blocked is not None:
                    break
                with in_phase(store, WRITING):
                    while is_in_phase(store, RETRYING):
                        time.sleep(0.05)
                    if store.is_empty():  # or else the dashboard's Retry has just queued pages
                        return conclude(parts, history, feeding)
            feeding.pump_local()
            report = new_report(plan, history, store)
            report.status, report.blocked = (GAPS if blocked else INTERRUPTED), blocked
            return report

    def _work_to_the_end(
        self, parts: Parts, history: History, feeding: Feeding
    ) -> dict[str, str] | None:
        """Return None once every request has ended. If it stops short, return the blocked hosts."""
        store = parts.store
        limits = Limits(self.plan.settings, store)
        while True:  # another node may add requests just as this one runs out of them
            if not limits.reached():
                self._work(parts, history, feeding, limits)
            if self._stopped and not store.is_empty():
                return {}
            limits.skip_the_rest()
            if store.is_empty():
                return None
            if blocked := blocked_hosts(store):
                return blocked

    def _work(self, parts: Parts, history: History, feeding: Feeding, limits: Limits) -> None:
        def stop_engine() -> None:
            if self._engine:
                self._engine.stop(GRACE)

        def after_commit() -> None:
            if self.plan.settings.max_items and limits.reached():
                stop_engine()
            feeding.pump_local()

        alive: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if (count := self.plan.settings.processes) > 1:
            from engine.pools.processes import Supervisor

            parts.store.commit([], parts.state.take_changes())
            beat = functools.partial(parts.store.heartbeat, "")  # this process feeds the outputs
            alive = every(1.0, beat, "heartbeat", on_failure=self._abort)
            child = functools.partial(child_engine, self._make_plan, self.plan.folder, history)
            self._engine = Supervisor(child, count, parts.store, feeding.pump_local)
        else:
            self._engine = parts.new_engine(after_commit)
        with (
            on_interrupt(self.stop),
            feeding.in_background(),
            alive,
            pacing(parts.store),
            limits.watching(stop_engine),
        ):
            if not self._stopped:
                self._engine.run()
        if self._error:
            raise self._error

    def _callback(self) -> Callable[[dict[str, Any]], None] | None:
        on_item = self._on_item

        def call(item: dict[str, Any]) -> None:
            if on_item and inspect.isawaitable(result := on_item(item)):
                self._loop.run(result)

        return call if on_item else None

    def _abort(self, error: Exception) -> None:
        self._error = error
        if self._engine:
            self._engine.stop(GRACE)


def _join(store: Store, plan: Plan, ownership: dict[str, str]) -> None:
    """Record what the run is for, unless an earlier process or another node has done so."""
    store.take_over()
    # Release 0.1.0 wrote the metadata "run" but not "keys", and knew a request by its URL alone.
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
