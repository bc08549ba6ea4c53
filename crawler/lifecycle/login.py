"""Runs a site's login before the rest, on a queue in memory, so that no password is stored."""

from msgspec.structs import replace

from crawler.crawler import Crawler
from crawler.lifecycle.in_memory import run_errand
from model.errors import SkitterError
from model.job import Job, Outcome, State
from model.request import Request
from model.stored_request import decode_request
from persist.items import read_items

NOTE = "logged in"
MAX_STEPS = 20


def log_in(crawler: Crawler, request: Request) -> None:
    """The cookies are stored with the run, so a resume finds itself logged in."""
    if crawler.store.get_metadata(NOTE):
        return
    first = crawler.links.describe(request, request.url)
    first.kind = "login"
    later: list[Job] = []  # ordinary links that the login's parsers returned
    steps = 0

    def run(job: Job) -> Outcome:
        nonlocal steps
        outcome = crawler.run(job)
        if (steps := steps + (outcome.state is State.DONE)) > MAX_STEPS:
            raise SkitterError(f"the login did not end within {MAX_STEPS} requests")
        later.extend(job for job in outcome.jobs if not _is_login(job))
        # Without keys, as a login may ask for one page twice.
        outcome.jobs = [replace(job, key="", variant="") for job in outcome.jobs if _is_login(job)]
        if outcome.record:
            outcome.record.key = ""
        return outcome

    with run_errand(crawler, crawler.links.admit([first], "", 0), run) as queue:
        for setback in queue.failures():
            url = decode_request(setback.payload).url.partition("?")[0]
            raise SkitterError(f"the login failed at {url}: {setback.reason}")
        if any(read_items(queue)):
            raise SkitterError(
                "a login's parsers cannot give items: request the page again after it"
            )
        crawler.store.add(later)
        crawler.store.commit([], queue.metadata_since()[1] | {NOTE: "yes"})


def _is_login(job: Job) -> bool:
    return decode_request(job.payload).kind == "login"
