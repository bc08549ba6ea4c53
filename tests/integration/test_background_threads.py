"""The threads that work beside the engine outlive an unexpected error, or else stop the run."""

import itertools
import threading
import time

import pytest

from engine.pools.threads import ThreadPool
from persist.stores.sqlite.store import SqliteStore
from skitter import ParseResult, SkitterError, task
from support.periodic import every
from tasks.runner import TaskRunner
from tests.helpers import crawl, wait_until


def break_method(monkeypatch, owner, name, is_broken):
    """Make the calls whose numbers `is_broken` picks raise a KeyError."""
    real, numbers = getattr(owner, name), itertools.count()

    def method(*args):
        if is_broken(next(numbers)):
            raise KeyError("a bug")
        return real(*args)

    monkeypatch.setattr(owner, name, method)


@pytest.mark.parametrize("error", [KeyError, SystemExit])
def test_an_action_is_repeated_after_an_error_which_is_logged_once(error, caplog):
    calls = []

    def action():
        calls.append(1)
        raise error("a bug")

    with every(0.001, action, "test"):
        wait_until(lambda: len(calls) > 3)
    assert [record.exc_info[0] for record in caplog.records] == [error]


@pytest.mark.parametrize(("owner", "method"), [(TaskRunner, "overdue"), (ThreadPool, "interrupt")])
def test_timeouts_hold_after_an_error_in_the_watchdog(name, monkeypatch, owner, method):
    break_method(monkeypatch, owner, method, lambda number: number == 0)
    over = threading.Event()
    job = task(name, backend="memory", timeout=0.1, retries=0, workers=1)(lambda n: over.wait(30))
    job.pub_list([1, 2])
    threading.Thread(target=job.start, kwargs={"until_empty": True}, daemon=True).start()
    wait_until(lambda: job.counts().failed == 2)
    over.set()


def slow(page):
    time.sleep(0.1)
    return ParseResult(page.follow("a", slow))


@pytest.mark.parametrize("engine", ["simple", "threads"])
def test_a_heartbeat_that_keeps_failing_stops_the_crawl(web, monkeypatch, engine):
    monkeypatch.setattr("support.periodic.MAX_FAILING", 0.0, raising=False)
    break_method(monkeypatch, SqliteStore, "heartbeat", lambda number: number > 0)
    with pytest.raises(SkitterError, match="heartbeat thread keeps failing: KeyError"):
        crawl(web.tree(300), slow, engine=engine, workers=1)


def test_a_watchdog_that_keeps_failing_stops_the_consumer(name, monkeypatch):
    monkeypatch.setattr("support.periodic.MAX_FAILING", 0.0, raising=False)
    break_method(monkeypatch, TaskRunner, "overdue", lambda number: True)
    over = threading.Event()
    job = task(name, backend="memory", timeout=0.1)(lambda: over.wait(30))
    job.pub()
    with pytest.raises(SkitterError, match="watchdog thread keeps failing: KeyError"):
        job.start(until_empty=True)
    over.set()
