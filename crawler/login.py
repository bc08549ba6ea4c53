"""Runs a site's login before the rest, on a queue in memory, so that no password is stored."""

import contextlib
from dataclasses import replace

from crawler.crawler import Crawler
from engine.simple import SimpleEngine
from model.errors import SkitterError
from model.job import Job, Outcome
from model.request import Request
from model.visit import decode_visit
from persist.items import read_items
from scheduler.frontier import Frontier
from scheduler.lane import Rules
from scheduler.sqlite_store import SqliteStore

NOTE = "logged in"
MAX_STEPS = 20


def log_in(crawler: Crawler, request: Request, rules: Rules) -> None:
    """The cookies are stored with the run, so a resume finds itself logged in."""
    if crawler.store.note(NOTE):
        return
    first = crawler.links.describe(request, request.url)
    first.kind = "login"
    later: list[Job] = []  # ordinary links that the login's parsers returned
    steps = 0

    def screen(jobs: list[Job]) -> list[Outcome]:
        nonlocal steps
        if (steps := steps + len(jobs)) > MAX_STEPS + rules.retries:
            raise SkitterError(f"the login did not end within {MAX_STEPS} requests")
        return crawler.screen(jobs)

    class Queue(SqliteStore):
        def settle(self, outcomes, notes):  # type: ignore[no-untyped-def]
            for outcome in outcomes:
                later.extend(job for job in outcome.jobs if not _is_login(job))
                outcome.jobs = [replace(job, key="") for job in outcome.jobs if _is_login(job)]
                if outcome.record:
                    outcome.record.key = ""  # a login may show one page twice
            return super().settle(outcomes, notes)

    with contextlib.closing(Queue(None, shared=False)) as queue:
        queue.add(crawler.links.admit([first], "", 0))
        SimpleEngine(Frontier(queue, replace(rules, max_pages=None), screen), crawler).run()
        for setback in queue.setbacks():
            url = decode_visit(setback.payload).url.partition("?")[0]
            raise SkitterError(f"the login failed at {url}: {setback.reason}")
        if any(read_items(queue)):
            raise SkitterError(
                "a login's parsers cannot give items: request the page again after it"
            )
        crawler.store.add(later)
        crawler.store.settle([], queue.notes()[1] | {NOTE: "yes"})


def _is_login(job: Job) -> bool:
    return decode_visit(job.payload).kind == "login"
