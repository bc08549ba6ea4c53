"""A crawl's items: the table with its search, the downloads, and a page for each item."""

import codecs
import csv
import io
import itertools
from collections.abc import Iterator
from typing import Any

from flask import Blueprint, abort, make_response, render_template, request
from werkzeug import Response

from dashboard.jobs import PER_PAGE, find_crawl, keep_working, page_number
from dashboard.snapshot import Snapshot
from model.errors import UsageError
from persist.folder import CrawlFolder
from persist.outputs.csv_file import csv_rows
from persist.outputs.json_lines_file import json_line
from persist.search.index import update_index
from persist.search.search import Results, Search
from persist.search.snippets import pattern_for, snippet_of
from support.identity import digest

pages = Blueprint("items", __name__)


def _update(folder: CrawlFolder, now: Snapshot) -> None:
    with folder.opened(now.history.current) as store:
        update_index(folder.search_index(now.history.current), store)


def _search(folder: CrawlFolder, now: Snapshot) -> Search:
    return Search(folder.search_index(now.history.current), now.run)


def _run_mark(now: Snapshot) -> str:
    """An item's number means something only in one run, so its address names that too."""
    return digest(now.run.encode())[:8]


@pages.get("/job/<id>/items")
def items(id: str) -> Response:
    """Search a crawl's items, a page at a time."""
    entry, now, folder = find_crawl(id)
    search = _search(folder, now)
    if search.state.items != now.counts.items:
        keep_working("index", entry, now, lambda: _update(folder, now))
        search = _search(folder, now)
    version = digest(repr((now.state, now.counts, now.run, search.state)).encode())
    if request.headers.get("Skitter-Version") == version:  # the page's refresh needs no search
        return Response(status=204)
    query, sort, page = request.args.get("q", ""), request.args.get("sort", ""), page_number()
    results, notes, problem = Results(), [], ""
    try:
        search.sort_field(sort)
    except UsageError as error:
        sort, notes = "", [f"The items are not sorted. {error}"]
    try:
        results = search.find(query, sort, (page - 1) * PER_PAGE, PER_PAGE)
    except UsageError as error:
        problem = str(error)
    pattern = pattern_for(results.query.terms())
    rows = [(row, row.fields) for row in results.rows]
    shown = render_template(
        "items.html",
        entry=entry,
        now=now,
        query=query,
        sort=sort,
        page=page,
        index=search.state,
        mark=_run_mark(now),
        count=results.count,
        rows=[(row, fields, pattern and snippet_of(fields, pattern)) for row, fields in rows],
        pattern=pattern,
        notes=notes + results.notes,
        problem=problem,
    )
    return make_response(shown, {"Skitter-Version": version})


@pages.get("/job/<id>/item/<mark>/<int:number>")
def item(id: str, mark: str, number: int) -> str:
    """Show all of one item."""
    entry, now, folder = find_crawl(id)
    row = _search(folder, now).row(number) if mark == _run_mark(now) else None
    if row is None:
        abort(404, "This item is not in the job's latest run. Look for it under Items.")
    return render_template("item.html", entry=entry, now=now, row=row, fields=row.fields)


@pages.get("/job/<id>/items.<any(csv, jsonl):kind>")
def download(id: str, kind: str) -> Response:
    """Stream every item that matches the search, as a file."""
    _, now, folder = find_crawl(id)
    query, sort = request.args.get("q", ""), request.args.get("sort", "")
    _update(folder, now)  # so that the download has every item
    search = _search(folder, now)
    if search.state.items < now.counts.items:
        abort(409, "The run has changed just now. Ask for the download again.")
    search.find(query, sort, limit=0)  # a malformed query must fail before the response begins
    if kind == "csv":
        rows = csv_rows(lambda: search.every_match(query, sort))
        lines = itertools.chain([codecs.BOM_UTF8], _csv_lines(rows))
    else:
        lines = itertools.chain(map(json_line, search.every_match(query, sort)))
    chunks = iter(lambda: b"".join(itertools.islice(lines, 500)), b"")
    mimetype = "text/csv" if kind == "csv" else "application/jsonl"
    headers = {"Content-Disposition": f"attachment; filename=items.{kind}"}
    return Response(chunks, headers=headers, mimetype=mimetype)


def _csv_lines(rows: Iterator[list[Any]]) -> Iterator[bytes]:
    for row in rows:
        csv.writer(text := io.StringIO()).writerow(row)
        yield text.getvalue().encode()
