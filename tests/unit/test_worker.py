"""The worker's loop, and its three steps with a page."""

from queue import Queue
from types import SimpleNamespace

import pytest

from engine.protocols import Handler, WorkerContext
from engine.worker import fetch_and_parse, worker_loop
from model.job import Job, Outcome, State
from skitter import Page, ParseResult

JOB = Job("host", "page")
PAGE, RESULT = Page("http://host/", ""), ParseResult()
DEAD, RAISED, DONE = (Outcome(JOB, State.FAILED, why) for why in ("HTTP 404", "KeyError", "done"))


@pytest.mark.parametrize(
    ("fetched", "parsed", "expected", "steps"),
    [(PAGE, RESULT, DONE, 3), (PAGE, RAISED, RAISED, 2), (DEAD, None, DEAD, 1)],
)
def test_a_step_that_gives_an_outcome_is_the_last(fetched, parsed, expected, steps):
    calls = []
    crawler = SimpleNamespace(
        fetch=lambda *args: calls.append(args) or fetched,
        parse=lambda *args: calls.append(args) or parsed,
        to_outcome=lambda *args: calls.append(args) or DONE,
    )
    assert fetch_and_parse(crawler, JOB) is expected
    assert calls == [(JOB,), (JOB, PAGE), (JOB, PAGE, RESULT)][:steps]


def work(run, *messages):
    events, channel = [], Queue()
    for message in messages:
        channel.put(message)
    scheduler = SimpleNamespace(worker_ready=lambda own: events.append(own is channel and "ready"))
    handler = Handler(lambda job: run(job, context), None, None)
    context = WorkerContext(scheduler, handler, events.append, None)
    worker_loop(channel, context, "interrupt")
    assert context.running == {}
    return events


def test_a_worker_says_it_is_ready_before_each_job_and_sends_each_outcome():
    def run(job, context):
        [running] = context.running.values()
        assert (running.job, running.interrupt) == (job, "interrupt")
        return job.payload

    events = work(run, Job("", "a"), Job("", "b"), None, Job("", "too late"))
    assert events == ["ready", "a", "ready", "b", "ready"]


def test_a_worker_that_the_watchdog_has_given_up_on_sends_nothing_and_leaves():
    assert work(lambda job, context: context.running.clear(), JOB, JOB, None) == ["ready"]
