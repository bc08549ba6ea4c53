"""Commands that read a crawl or a task queue: status, failures, export and diff."""

import contextlib
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from commands.console import plural, say
from commands.options import queue_option
from commands.queues import find_queue, show_queue
from model.errors import SkitterError, UsageError
from support.text import redact

if TYPE_CHECKING:
    from crawler.report import Failure
    from persist.analysis.diff import Change
    from persist.folder import CrawlFolder
    from persist.history import History
    from persist.stores.store import Store


def job_command(function: Callable[..., None]) -> click.Command:
    """Make a command that takes an optional JOB and --queue."""
    return click.command()(click.argument("job", required=False)(queue_option(function)))


@job_command
def status(job: str | None, queue: str | None) -> None:
    """Show how far a crawl or a task queue has got."""
    from persist.finding import find_crawl, local_crawls
    from persist.folder import CrawlFolder
    from persist.stores.registry import DEFAULT_BACKEND, driver_for
    from tasks.options import default_backend
    from tasks.queue import TaskQueue

    if job is not None:
        if tasks := find_queue(job, queue):
            show_queue(tasks)
        else:
            _show_crawl(find_crawl(job, queue))
        return
    folders = [] if queue else local_crawls()
    backends = [queue] if queue else dict.fromkeys([DEFAULT_BACKEND, default_backend()])
    shared, queues = [], []
    for backend in backends:
        driver = driver_for(backend)
        queues += [TaskQueue(name, backend=backend) for name in driver.queues()]
        if queue:
            shared = [CrawlFolder(name, queue) for name in driver.crawls()]
    if not (folders or queues or shared):
        where = f"on {redact(queue)}" if queue else "under crawls/ or queues/"
        raise UsageError(f"there are no jobs {where}")
    for path in folders:
        try:
            _show_crawl(find_crawl(str(path)))
        except SkitterError as error:
            say(f"{path}: {error}")
    for folder in shared:
        _show_crawl(folder)
    for tasks in queues:
        show_queue(tasks)


def _show_crawl(folder: "CrawlFolder") -> None:
    from commands.summary import describe, describe_block, parser_table
    from crawler.assessment import read_assessment
    from crawler.request.blocks import blocked_hosts

    history = folder.history()
    with contextlib.closing(folder.open(history.current)) as store:
        counts, nodes = store.counts(), folder.live_nodes(store)
        assessment, blocked = read_assessment(store), blocked_hosts(store)
    state = "finished" if history.state == "good" else history.state
    say(f"{folder.path}: run {history.current} is {'running' if nodes else state}")
    say(f"  {describe(counts)}; {counts.discovered:,} discovered")
    if nodes:
        say(f"  {plural(len(nodes), 'node')}: {', '.join(nodes)}")
    if state == "unfinished":
        for host, reason in blocked.items():
            say(f"  {describe_block(host, reason)}")
    if good := [str(run.number) for run in history.good if run.number != history.current]:
        say(f"  Earlier good runs that are kept: {', '.join(good)}")
    if state == "finished" and assessment:
        alarms = [f"ALARM: {alarm}" for alarm in assessment.alarms]
        for line in parser_table(assessment.health.parsers) + alarms:
            say(line)


@job_command
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
@click.option("--traceback", is_flag=True, help="Show the tracebacks too.")
def failures(job: str | None, queue: str | None, as_json: bool, traceback: bool) -> None:
    """List what failed or was skipped, why, and what linked to it."""
    from crawler.report import read_with_parents
    from persist.finding import find_crawl

    def show(failure: Any, state: str, subject: str, *more: str) -> None:
        if as_json:
            click.echo(json.dumps(vars(failure)))
            return
        say("\t".join([state, subject, " ".join(failure.reason.split()), *more]))
        if traceback and failure.traceback:
            say(failure.traceback)

    if tasks := find_queue(job, queue):
        for dead in tasks.failures():
            show(dead, "dead", f"{tasks.options.name}({dead.arguments})")
        return
    count = 0
    with find_crawl(job, queue).current_run() as store:
        for each in read_with_parents(store):
            count += 1
            show(each, each.state.replace("done", "partial"), each.url, _origin(each))
    if not count:
        say("Nothing failed, and nothing was skipped.", err=True)


def _origin(failure: "Failure") -> str:
    if failure.parent_count > 1:
        more = ", ..." if failure.parent_count > len(failure.parents) else ""
        return f"linked from {failure.parent_count:,} pages: {', '.join(failure.parents)}{more}"
    return f"linked from {failure.parent}" if failure.parent else "a start URL"


@job_command
@click.option("-o", "--output", metavar="PLACE", multiple=True, help="As for crawl.  [-]")
@click.option(
    "--type", "wanted", metavar="NAME", help="Only the items of this dataclass or parser."
)
@click.option("--last-good", is_flag=True, help="The last run that was good, not the latest.")
@click.option("--run", type=int, metavar="N", help="One of the runs that `status` lists.")
def export(
    job: str | None,
    queue: str | None,
    output: tuple[str, ...],
    wanted: str | None,
    last_good: bool,
    run: int | None,
) -> None:
    """Write a job's items to a file, a database or the terminal."""
    from crawler.assessment import read_assessment
    from persist.finding import find_crawl
    from persist.items import read_items
    from persist.outputs.registry import check_output

    folder = find_crawl(job, queue)
    history = folder.history()
    run = _run_to_export(folder, history, run, last_good=last_good)
    for place in output:
        check_output(place)
    with contextlib.closing(folder.open(run)) as store:
        if wanted and not any(read_items(store, wanted)):
            types = ", ".join(dict.fromkeys(item.type for item in read_items(store)))
            raise UsageError(f"no item has the type {wanted}. There are: {types or 'none'}")
        assessment = read_assessment(store) if store.is_empty() else None
        is_good = any(each.number == run for each in history.good)
        is_good = is_good or (assessment is not None and assessment.is_good)
        is_trusted = is_good or assessment is None or not assessment.alarms
        if not store.is_empty():
            say("This run is unfinished, so these are only the items so far.", err=True)
        elif not is_trusted:
            say("This run raised an alarm. --last-good gives the last that was good.", err=True)
        for place in output or ["-"]:
            written, remark = _export_to(place, folder, store, wanted, is_good=is_good)
            if written != place:
                is_trusted = False
                say(f"What {place} held was left as it was, as this run is not good.", err=True)
            if remark:
                say(remark, err=True)
            if written not in ("-", ""):
                say(f"Output: {written}", err="-" in output)
    sys.exit(0 if is_trusted else 3)


def _run_to_export(
    folder: "CrawlFolder", history: "History", run: int | None, *, last_good: bool
) -> int:
    if run is not None:
        if run not in history.runs:
            kept = ", ".join(map(str, sorted(history.runs)))
            raise UsageError(f"{folder.path} has no run {run}. It keeps: {kept}")
        return run
    with contextlib.closing(folder.open(history.current)) as store:
        has_begun = history.state != "failed" and store.counts().done
    if last_good:
        if not history.last_good:
            raise SkitterError(f"{folder.path} has no good run to export")
        return history.last_good
    if has_begun:
        return history.current
    if run := history.last_good or history.previous:
        say(f"The latest run fetched nothing, so these are the items of run {run}.", err=True)
        return run
    raise SkitterError(f"{folder.path} has no run to export")


def _export_to(
    place: str, folder: "CrawlFolder", store: "Store", wanted: str | None, *, is_good: bool
) -> tuple[str, str]:
    """Return where the items went, which is "" if some were held back, and any remark."""
    from crawler.lifecycle.gate import write_file, write_folder
    from persist.outputs.feeds import Feed, open_sink
    from persist.outputs.registry import is_file, is_folder

    if is_file(place):
        write = write_folder if is_folder(place) else write_file
        path, remark = write(folder, store, Path(place), wanted, is_good=is_good)
        return place if path == Path(place) else str(path), remark
    sink = open_sink(place, store, follows_a_good_run=bool(folder.history().good))
    with contextlib.closing(sink):
        feed = Feed(store, sink, wanted, from_start=True)
        if not feed.pump(is_good=is_good):
            raise SkitterError(f"cannot write to {feed.outage}")
    return "" if feed.has_held_back else place, ""


@job_command
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
@click.option("--ignore", metavar="FIELD...", multiple=True, help="Leave this field out of it.")
@click.option("--exit-code", is_flag=True, help="Exit with 1 if anything has changed.")
def diff(
    job: str | None, queue: str | None, as_json: bool, ignore: tuple[str, ...], exit_code: bool
) -> None:
    """List the items added, changed and removed since the last good run."""
    from persist.analysis.diff import changes_of
    from persist.finding import find_crawl

    try:
        totals = _show_changes(changes_of(find_crawl(job, queue), ignore), as_json=as_json)
    except SkitterError as error:
        # With --exit-code, status 1 must mean a change and nothing else.
        raise UsageError(str(error)) if exit_code else error from None
    if exit_code and totals.total():
        sys.exit(1 if totals.total() > totals["unknown"] + totals["recovered"] else 3)


def _show_changes(changes: Iterable["Change"], *, as_json: bool) -> Counter[str]:
    """Print the changes, and return how many there were of each kind."""
    totals: Counter[str] = Counter()
    for change in changes:
        totals[change.kind] += 1
        if change.kind == "unknown":
            continue
        if as_json:
            click.echo(json.dumps(vars(change)))
        else:
            for text in _describe(change):
                say(text)
    line = ", ".join(f"{totals[kind]:,} {kind}" for kind in ("added", "changed", "removed"))
    if unknown := totals["unknown"]:
        line += f"; {unknown:,} not compared, as this run did not see their pages"
    if recovered := totals["recovered"]:
        line += f"; {recovered:,} not compared, as their pages failed in the earlier run"
    say(line, err=as_json)
    return totals


def _describe(change: "Change") -> Iterator[str]:
    if change.old is None or change.new is None:
        sign = {"added": "+", "removed": "-", "recovered": "?"}[change.kind]
        yield f"{sign} {change.url}  {_show(change.new or change.old)}"
        return
    key = "" if change.url in change.key else change.key
    name = "" if change.name in change.key else change.name
    yield "  ".join(filter(None, [f"~ {change.url}", key, name]))
    for field, excerpts, more in change.excerpts():
        for before, old, new, after in excerpts:
            texts = ((before + each + after).replace("\n", "\\n") for each in (old, new))
            yield f"    {field}: {' -> '.join(texts)}"
        if more:
            yield f"    {field}: and {more:,} more. --json gives both values whole."


def _show(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 300 else f"{text[:300]}..."


COMMANDS = (status, failures, export, diff)
