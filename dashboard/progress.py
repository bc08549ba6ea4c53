"""The overview, a job's progress and failures, and the buttons that act on it."""

import copy
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from flask import Blueprint, current_app, redirect, render_template, url_for
from werkzeug import Response

from crawler.lifecycle.retrying import revive
from crawler.report import Failure, group_by_reason, kind_of, read_failures
from dashboard.catalog import Catalog, Entry
from dashboard.changes import changes_of_run
from dashboard.jobs import find_crawl, find_job, in_background
from dashboard.snapshot import Snapshot
from model.reasons import NOTHING_NEW
from persist.analysis.health import Health, Tally
from tasks.queue import DeadTask

EXAMPLES = 20
FAMILIES_SHOWN = 10
pages = Blueprint("progress", __name__)


@dataclass
class FailureGroup:
    """The failures of one kind. Its heading says only what holds for them all."""

    count: int
    heading: str
    examples: list[Failure]


@pages.get("/")
def overview() -> str:
    """List the crawls and task queues, with the running ones first."""
    catalog: Catalog = current_app.config["CATALOG"]
    listing = catalog.listing()
    rows = sorted(listing.rows, key=lambda row: (not row[1].nodes, row[0].name))
    return render_template("overview.html", rows=rows, problems=dict.fromkeys(listing.problems))


@pages.get("/job/<id>")
def job(id: str) -> str:
    """Show the progress of a crawl or a task queue."""
    entry, now = find_job(id)
    by_node = [msgspec.json.decode(each or "{}").get("hosts", ()) for each in now.nodes.values()]
    busy = [sum(host["busy"] for host in hosts) for hosts in by_node]
    shown = {"entry": entry, "now": now, "nodes": list(zip(now.nodes, busy, strict=True))}
    if (folder := entry.folder) is None:
        return render_template("queue.html", groups=_failure_groups(entry, now), **shown)

    def count_fields(before: Health | None) -> Health:
        with folder.opened(now.history.current) as store:
            return copy.deepcopy(before or Health()).update(store)

    health: Health | None
    if now.assessment:
        health = now.assessment.health
    else:
        health = in_background("health", entry, now, count_fields)
    groups = (_failure_groups(entry, now) if now.counts.skipped else None) or []
    return render_template(
        "crawl.html",
        health=health,
        drops=_drops(health, now) if health else [],
        families=[each for each in groups if each.heading.startswith(NOTHING_NEW)][:FAMILIES_SHOWN],
        hosts=_sum_by_host(by_node),
        changes=changes_of_run(entry, now, folder),
        **shown,
    )


def _drops(health: Health, now: Snapshot) -> list[tuple[Tally, str]]:
    tallies = [
        (health.dropped, "Items whose key an earlier item had"),
        (health.filtered, "Items that the pipeline dropped"),
        (Tally(now.counts.merged), "Requests merged with one that had other args or options"),
        *((tally, f"Items with {change}") for change, tally in health.changed.items()),
    ]
    return [(tally, what) for tally, what in tallies if tally.count]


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
    entry, now, _ = find_crawl(id)
    return render_template(
        "failures.html", entry=entry, now=now, groups=_failure_groups(entry, now)
    )


def _failure_groups(entry: Entry, now: Snapshot) -> list[FailureGroup] | None:
    def compute(before: object) -> list[FailureGroup]:
        if entry.folder:
            with entry.folder.opened(now.history.current) as store:
                return _grouped(read_failures(store))
        with entry.open_queue() as queue:
            dead = map(DeadTask.of, queue.failures())
            return _grouped(
                Failure(f"({d.arguments})", "failed", d.reason, "", d.traceback, True) for d in dead
            )

    return in_background("failures", entry, now, compute, since=now.retried)


def _grouped(failures: Iterable[Failure]) -> list[FailureGroup]:
    headings: dict[tuple[str, str], str] = {}

    def noting_headings() -> Iterator[Failure]:
        for each in failures:
            kind = kind_of(each)
            if len(headings) < 1000 or kind in headings:
                is_alike = headings.setdefault(kind, each.reason) == each.reason
                headings[kind] = each.reason if is_alike else kind[1]
            yield each

    return [
        FailureGroup(count, headings.get(kind_of(examples[0]), "Other reasons"), examples)
        for count, examples in group_by_reason(noting_headings(), EXAMPLES)
    ]


@pages.post("/job/<id>/<any(pause, resume, retry):action>")
def act(id: str, action: str) -> Response:
    """Pause, resume or retry, and return to the progress page."""
    entry, now = find_job(id)
    folder, queued = entry.folder, None
    with folder.opened(now.history.current) if folder else entry.open_queue() as store:
        if action == "retry":
            queued = revive(folder) if folder else store.requeue_failed()
        else:
            store.set_metadata("paused", "yes" if action == "pause" else "")
    return redirect(url_for("progress.job", id=id, queued=queued), 303)
