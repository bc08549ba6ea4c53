"""The dashboard's pages. Jinja renders them and escapes every value; the script only refreshes."""

import codecs
import contextlib
import copy
import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from flask import Blueprint, Flask, abort, current_app, redirect, render_template, request, url_for
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from crawler.assessment import read_assessment
from crawler.lifecycle.retrying import revive
from crawler.report import Failure, group_by_reason, read_failures
from dashboard import display
from dashboard.background import Background
from dashboard.catalog import Catalog, Entry, Snapshot
from dashboard.security import protect
from model.errors import SkitterError, UsageError
from persist.analysis.diff import Change, changes_of
from persist.analysis.health import Health, percent
from persist.analysis.search import COUNT_LIMIT, SearchIndex
from persist.folder import CrawlFolder
from persist.outputs.csv_file import csv_rows
from persist.outputs.json_lines_file import json_line
from support.text import redact
from tasks.queue import DeadTask

PER_PAGE = 50
EXAMPLES = 20
CHANGES_SHOWN = 200
pages = Blueprint("pages", __name__)


def create_app(catalog: Catalog, token: str | None = None, names: Sequence[str] = ()) -> Flask:
    """Build the Flask application. `names` are the host names that it may be reached by."""
    app = Flask(__name__)
    app.config.update(CATALOG=catalog, BACKGROUND=Background(), MAX_CONTENT_LENGTH=10_000)
    jinja = app.jinja_env
    jinja.filters.update(number=display.number, cell=display.cell, duration=display.duration)
    jinja.filters.update(percent=percent, redact=redact)
    jinja.globals.update(chart=display.chart, time_left=display.time_left)
    jinja.globals.update(per_page=PER_PAGE, count_limit=COUNT_LIMIT)
    protect(app, token, names)
    app.register_blueprint(pages)
    return app


@pages.app_errorhandler(HTTPException)
def refuse(error: HTTPException) -> tuple[str, int]:
    """Show an HTTP error in the dashboard's own layout."""
    page = render_template("error.html", title=error.name, message=error.description)
    return page, error.code or 500


@pages.app_errorhandler(SkitterError)
def explain(error: SkitterError) -> tuple[str, int]:
    """Show one of our errors, such as a back end that is down."""
    page = render_template("error.html", title="That did not work", message=error)
    return page, 400 if isinstance(error, UsageError) else 503


def _find(id: str) -> Entry:
    catalog: Catalog = current_app.config["CATALOG"]
    entries = {entry.id: entry for entry in catalog.entries()}
    if id not in entries:
        abort(404, "There is no such job.")
    return entries[id]


def _find_crawl(id: str) -> tuple[Entry, CrawlFolder]:
    entry = _find(id)
    if entry.folder is None:
        abort(404, "A task queue has no items.")
    return entry, entry.folder


def _in_background(what: str, entry: Entry, now: Snapshot, compute: Any) -> tuple[Any, bool]:
    """Return the latest result of slow work, and whether it is up to date with the counts."""
    background: Background = current_app.config["BACKGROUND"]
    version = now.counts.done, now.counts.failed, now.counts.skipped
    return background.get((what, entry.id, now.history.current), version, compute)


@pages.get("/")
def overview() -> str:
    """List the crawls and task queues, with the running ones first."""
    catalog: Catalog = current_app.config["CATALOG"]
    rows, problems = [], []
    for entry in catalog.entries():
        try:
            rows.append((entry, entry.snapshot()))
        except SkitterError as error:
            problems.append(str(error))
    rows.sort(key=lambda row: (not row[1].nodes, row[0].name))
    return render_template("overview.html", rows=rows, problems=[*problems, catalog.problem])


@pages.get("/job/<id>")
def job(id: str) -> str:
    """Show the progress of a crawl or a task queue."""
    entry = _find(id)
    now = entry.snapshot()
    by_node = [
        msgspec.json.decode(status or "{}").get("hosts", ()) for status in now.nodes.values()
    ]
    busy = [sum(host["busy"] for host in hosts) for hosts in by_node]
    shown = {"entry": entry, "now": now, "nodes": list(zip(now.nodes, busy, strict=True))}
    if (folder := entry.folder) is None:
        return render_template("queue.html", groups=_failure_groups(entry, now), **shown)

    def count_fields(before: Health | None) -> Health:
        with folder.current_run() as store:
            return copy.deepcopy(before or Health()).update(store)

    with folder.current_run() as store:
        assessment = read_assessment(store) if now.state == "finished" else None
    if assessment:
        health = assessment.health
    else:
        health, _ = _in_background("health", entry, now, count_fields)
    shown |= {"hosts": _sum_by_host(by_node), "changes": _changes(entry, folder, now)}
    return render_template("crawl.html", health=health, assessment=assessment, **shown)


def _sum_by_host(by_node: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """Add up what the nodes' heartbeats say about each host."""
    totals: dict[str, dict[str, Any]] = {}
    for host in itertools.chain(*by_node):
        total = totals.setdefault(host["name"], host | {"rate": 0.0, "busy": 0})
        total["rate"] += host["rate"]
        total["busy"] += host["busy"]
    return list(totals.values())


@pages.get("/job/<id>/failures")
def failures(id: str) -> str:
    """Show what failed or was skipped, grouped by reason."""
    entry, _ = _find_crawl(id)
    now = entry.snapshot()
    groups = _failure_groups(entry, now)
    return render_template("failures.html", entry=entry, now=now, groups=groups)


def _failure_groups(entry: Entry, now: Snapshot) -> Any:
    def compute(before: object) -> list[tuple[int, list[Failure]]]:
        with entry.open() as store:
            if entry.folder:
                return group_by_reason(read_failures(store), EXAMPLES)
            dead = (DeadTask.of(failure) for failure in store.failures())
            calls = (
                Failure(f"({d.arguments})", "failed", d.reason, "", d.traceback, True) for d in dead
            )
            return group_by_reason(calls, EXAMPLES)

    return _in_background("failures", entry, now, compute)[0]


@pages.get("/job/<id>/changes")
def changes(id: str) -> str:
    """Show the items that changed since the last good run."""
    entry, folder = _find_crawl(id)
    now = entry.snapshot()
    found = _changes(entry, folder, now)
    return render_template("changes.html", entry=entry, now=now, changes=found)


def _changes(entry: Entry, folder: CrawlFolder, now: Snapshot) -> Any:
    def compute(before: object) -> tuple[Counter[str], list[Change]]:
        totals: Counter[str] = Counter()
        firsts = []
        for change in changes_of(folder):
            totals[change.kind] += 1
            if change.kind != "unknown" and totals[change.kind] <= CHANGES_SHOWN:
                firsts.append(change)
        return totals, firsts

    can_compare = now.state == "finished" and now.history.compared_with
    return _in_background("changes", entry, now, compute)[0] if can_compare else None


@pages.get("/job/<id>/items")
def items(id: str) -> str:
    """Search a crawl's items, a page at a time."""
    entry, folder = _find_crawl(id)
    now = entry.snapshot()
    path = folder.search_index(now.history.current)

    def update(before: object) -> None:
        with folder.current_run() as store, contextlib.closing(SearchIndex(path)) as index:
            index.update(store)

    _, is_indexed = _in_background("index", entry, now, update)
    query, sort = request.args.get("q", ""), request.args.get("sort", "")
    page = min(max(request.args.get("page", 1, type=int), 1), 10**9)
    results = None
    problem = ""
    with contextlib.closing(SearchIndex(path)) as index:
        indexed = index.state.items
        try:
            results = index.search(query, sort, (page - 1) * PER_PAGE, PER_PAGE + 1)
        except UsageError as error:
            problem = str(error)
    return render_template(
        "items.html",
        entry=entry,
        now=now,
        query=query,
        sort=sort,
        page=page,
        results=results,
        problem=problem,
        is_indexed=is_indexed,
        indexed=indexed,
    )


@pages.get("/job/<id>/items.<any(csv, jsonl):kind>")
def download(id: str, kind: str) -> Response:
    """Stream every item that matches the search, as a file."""
    _, folder = _find_crawl(id)
    query, sort = request.args.get("q", ""), request.args.get("sort", "")

    def lines() -> Iterator[bytes]:
        path = folder.search_index(folder.history().current)
        with contextlib.closing(SearchIndex(path)) as index:
            with folder.current_run() as store:
                index.update(store)  # so that the download has every item
            index.search(query, sort, limit=0)
            yield codecs.BOM_UTF8 if kind == "csv" else b""
            with index.frozen():
                if kind == "jsonl":
                    yield from map(json_line, index.every_match(query, sort))
                    return
                for row in csv_rows(lambda: index.every_match(query, sort)):
                    csv.writer(text := io.StringIO()).writerow(row)
                    yield text.getvalue().encode()

    body = lines()
    first = next(body)  # a malformed query must fail before the response begins
    chunks = iter(lambda: b"".join(itertools.islice(body, 500)), b"")
    mimetype = "text/csv" if kind == "csv" else "application/jsonl"
    headers = {"Content-Disposition": f"attachment; filename=items.{kind}"}
    return Response(itertools.chain([first], chunks), headers=headers, mimetype=mimetype)


@pages.post("/job/<id>/<any(pause, resume, retry):action>")
def act(id: str, action: str) -> Response:
    """Pause, resume or retry, and return to the progress page."""
    entry = _find(id)
    with entry.open() as store:
        if action != "retry":
            store.set_metadata("paused", "yes" if action == "pause" else "")
            return redirect(url_for("pages.job", id=id), 303)
        count = revive(entry.folder) if entry.folder else store.requeue_failed()
    return redirect(url_for("pages.job", id=id, queued=count), 303)
