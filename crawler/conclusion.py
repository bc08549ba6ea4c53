"""The end of a run: judge it, write its files, and close its history."""

import contextlib
import time
from pathlib import Path

from crawler.feeding import Feeding
from crawler.links import PAGE_LIMIT
from crawler.plan import Plan
from crawler.report import CANNOT_RUN, GAPS, INTERRUPTED, Report
from crawler.verdict import Verdict, judge
from model.errors import SkitterError
from model.job import Outcome, State
from persist.folder import History
from persist.items import read_items
from persist.outputs import SQLITE_SUFFIXES, export_file, is_file
from scheduler.backlog import POLL, Store


def conclude(
    plan: Plan, history: History, store: Store, feeding: Feeding, *, interrupted: bool
) -> Report:
    folder = plan.folder

    def reopen() -> contextlib.AbstractContextManager[Store]:
        if folder.queue == "memory":
            return contextlib.nullcontext(store)
        now = folder.history()
        if history.current not in (now.current, now.previous, now.baseline):
            raise SkitterError("this run's store is gone, as later runs have taken its place")
        return contextlib.closing(folder.open(history.current))

    if interrupted and not store.drained():
        feeding.pump_here()
        return Report(folder.path, store.counts(), reopen, INTERRUPTED)
    skip_the_rest(store, plan.settings.max_pages)
    report = Report(folder.path, store.counts(), reopen)
    if fetched_nothing(store):
        folder.set_state(history.current, "failed")
        report.status = CANNOT_RUN
        return report
    verdict = judge(plan, history, store)
    report.parsers, report.alarms = verdict.health.parsers, verdict.alarms
    report.remarks += verdict.remarks
    write_files(plan, store, verdict, report)
    # The run ends last of all, so that a crash or an outage before this point is resumed.
    if delivered := feeding.finish(verdict, report):
        folder.set_state(history.current, "good" if verdict.is_baseline else "finished")
    if report.counts.gaps or verdict.alarms or not delivered:
        report.status = GAPS
    return report


def skip_the_rest(store: Store, max_pages: int | None) -> None:
    """If the page limit is reached, what is still waiting must end too, with its reason."""
    while max_pages and store.counts().pages >= max_pages and not store.drained():
        store.hurry()
        lanes = store.lanes()
        for lane in lanes:
            jobs = store.claim(lane, 5000)
            store.settle([Outcome(job, State.SKIPPED, PAGE_LIMIT) for job in jobs], {})
        if not lanes:  # another node is skipping some, or has died doing so
            store.beat("")
            time.sleep(POLL)


def fetched_nothing(store: Store) -> bool:
    """No page reached a parser. One that raised has left a traceback."""
    return not any(store.records()) and not any(setback.detail for setback in store.setbacks())


def write_files(plan: Plan, store: Store, verdict: Verdict, report: Report) -> None:
    wanted = plan.settings.type
    if wanted and not any(read_items(store, wanted)) and verdict.health.types:
        report.remarks.append(
            f"No item has the type {wanted}. There are: {', '.join(verdict.health.types)}."
        )
        report.status = GAPS
        return
    for path in (plan.folder.anchored(Path(output)) for output in plan.outputs if is_file(output)):
        aside = path.with_stem(f"{path.stem}.suspect")
        if not verdict.is_sound and path.exists():
            report.remarks.append(
                f"{path} was left as it was, as this run looks broken. "
                "If the site has really changed, run again with --accept."
            )
            path = aside
        if (
            len(verdict.health.types) > 1
            and not wanted
            and path.suffix.lower() in (".csv", ".parquet")
        ):
            report.remarks.append(
                f"{path} mixes {', '.join(verdict.health.types)}. --type picks one."
            )
        export_file(store, path, wanted)
        if verdict.is_sound and path.suffix not in SQLITE_SUFFIXES:
            aside.unlink(missing_ok=True)
        report.outputs.append(str(path))
