"""One parser runs at a time, and one that waits does not hold up the others."""

import contextlib
import threading
import time
from types import SimpleNamespace

import pytest

from crawler.parsing.parser_lock import ParserLock
from tests.helpers import wait_until


@contextlib.contextmanager
def waiting_parser(lock, name):
    inside, over = threading.Event(), threading.Event()
    thread = threading.Thread(target=lock.call, args=[name, lambda: inside.set() or over.wait()])
    thread.start()
    inside.wait()
    try:
        yield
    finally:
        over.set()
        thread.join()


@pytest.mark.parametrize("waiter", ["the same parser", "another parser"])
def test_a_parser_that_waits_holds_up_only_the_first_page_after_it(waiter, monkeypatch):
    lock = ParserLock()

    def parse_pages(count):
        for _ in range(count):
            lock.call("the same parser", list)

    with waiting_parser(lock, waiter):
        parse_pages(1)
        # A page that waited now would hang.
        monkeypatch.setattr("crawler.parsing.parser_lock.PATIENCE", 3600)
        (thread := threading.Thread(target=parse_pages, args=[600], daemon=True)).start()
        wait_until(lambda: not thread.is_alive())


def test_parsers_still_run_one_at_a_time_beside_one_that_waits(monkeypatch):
    lock, order = ParserLock(), []
    second = threading.Thread(
        target=lock.call, args=["second", lambda: order.append("second")], daemon=True
    )

    def first():
        monkeypatch.setattr("crawler.parsing.parser_lock.PATIENCE", 3600)
        second.start()
        time.sleep(0.1)
        order.append("first")

    with waiting_parser(lock, "waiter"):
        lock.call("first", first)
    wait_until(lambda: not second.is_alive())
    assert order == ["first", "second"]


@pytest.mark.parametrize("is_waiting", [True, False])
def test_only_a_parser_that_always_waits_briefly_runs_without_the_lock(monkeypatch, is_waiting):
    clock = SimpleNamespace(wall=1.0, cpu=0.0)
    fake = SimpleNamespace(monotonic=lambda: clock.wall, thread_time=lambda: clock.cpu)
    monkeypatch.setattr("crawler.parsing.parser_lock.time", fake)
    lock = ParserLock()

    def parse():
        clock.wall += 0.001
        clock.cpu += 0.0001 if is_waiting else 0.001
        return lock._lock.locked()

    locked = sum(lock.call("parser", parse) for _ in range(200))
    assert locked < 50 if is_waiting else locked == 200
