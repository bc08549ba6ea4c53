"""The end of a run: assess it, pass its outputs through the gate, and close its history."""

import contextlib
from pathlib import Path

import msgspec

from crawler.assessment import RunAssessment, assess
from crawler.lifecycle.feeding import Feeding
from crawler.lifecycle.gate import write_file, write_folder
from crawler.lifecycle.resuming import forget_stale_skips
from crawler.plan import Plan
from crawler.report import CANNOT_RUN, GAPS, Report
from crawler.wiring import Parts
from fetcher.files import delete_other_versions
from model.errors import SkitterError
from model.metadata import ENDING
from page.generic import parse_page
from persist.history import History
from persist.items import read_items, read_pages
from persist.outputs.registry import format_of, is_file, is_folder
from persist.stores.store import Store


def new_report(plan: Plan, history: History, store: Store) -> Report:
    """Start the report of the current run."""
    folder = plan.folder

    def reopen() -> contextlib.AbstractContextManager[Store]:
        if not folder.backend.is_durable:
            return contextlib.nullcontext(store)
        if history.current not in folder.history().runs:
            raise SkitterError("this run's store is gone, as later runs have taken its place")
        return contextlib.closing(folder.open(history.current))

    return Report(folder.path, store.counts(), reopen)


def conclude(parts: Parts, history: History, feeding: Feeding) -> Report:
    """Finish a run in which every request has ended."""
    plan, store, folder = parts.plan, parts.store, parts.plan.folder
    forget_stale_skips(store)
    if plan.site.parser is parse_page:
        from crawler.selection.duplicates import settle_duplicates

        settle_duplicates(store)
    report = new_report(plan, history, store)
    if fetched_nothing(store):
        folder.set_state(history.current, "failed")
        report.status = CANNOT_RUN
        return report
    result = assess(plan, history, store, parts.baseline)
    report.parsers, report.alarms = result.health.parsers, result.alarms
    report.dropped, report.changed = result.health.dropped, result.health.changed
    report.filtered = result.health.filtered
    report.remarks += result.remarks + parts.crawler.hints.remarks(report.parsers, store)
    if result.is_good and result.is_partial and not plan.purpose.trial:
        report.remarks.append(
            "This run saw a part of the site, so its output files hold only that part. "
            "`export --last-good -o FILE` writes the whole again."
        )
    write_files(plan, store, result, report)
    parts.page_cache.tidy(is_good=result.is_good)
    if result.is_good and (folder.path / "files").exists():
        saved = (page.file for _, page in read_pages(store) if page.file)
        delete_other_versions(folder.path / "files", saved)
    if plan.settings.record:
        from fetcher.transports.warc import close_recording

        report.remarks += close_recording(folder.path / "warc", history.current, result.is_good)
    # The run ends last of all, so that a crash or an outage before this point is resumed.
    delivered = feeding.finish(result, parts.baseline, report)
    ending = {"outputs": report.outputs, "remarks": report.remarks}
    store.set_metadata(ENDING, msgspec.json.encode(ending).decode())
    if delivered:
        state = "good" if result.is_good else "finished"
        folder.set_state(
            history.current,
            state,
            is_partial=result.is_partial,
            is_limited=result.is_limited,
            is_stopped=result.is_stopped,
        )
    if result.alarms:
        advice = "`retry` asks for the failed pages again. " if report.counts.failed else ""
        report.remarks.append(
            f"This run is not taken as good. {advice}If the site has really changed, run again "
            "with --accept."
        )
    if report.counts.gaps or result.alarms or not delivered:
        report.status = GAPS
    return report


def fetched_nothing(store: Store) -> bool:
    """Say whether no page reached a parser. One that raised has left a traceback."""
    return not any(store.records()) and not any(failure.detail for failure in store.failures())


def write_files(plan: Plan, store: Store, result: RunAssessment, report: Report) -> None:
    """Pass each output file through the gate, and add what came of it to the report."""
    wanted, types = plan.settings.type, result.health.types
    if plan.spared_outputs:
        report.remarks.append("A trial leaves the site's own outputs alone. To write one, add -o.")
    if wanted and types and not any(read_items(store, wanted)):
        report.remarks.append(f"No item has the type {wanted}. There are: {', '.join(types)}.")
        report.status = GAPS
        return
    for output in filter(is_file, plan.outputs):
        path = plan.folder.anchored(Path(output))
        write = write_folder if is_folder(output) else write_file
        written, remark = write(plan.folder, store, path, wanted, is_good=result.is_good)
        if written != path:
            why = "this run looks broken" if result.alarms else "this run has no items"
            report.remarks.append(f"{path} was left as it was, as {why}.")
            report.status = report.status if result.is_partial or result.is_stopped else GAPS
        if remark:
            report.remarks.append(remark)
        if len(types) > 1 and not wanted and write is write_file and format_of(path).has_one_table:
            report.remarks.append(f"{written} mixes {', '.join(types)}. --type picks one.")
        report.outputs.append(str(written))
