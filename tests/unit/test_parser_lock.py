"""Parsers take turns, and one that waits does not hold up the others."""

import contextlib
import threading
import time
from types import SimpleNamespace

import pytest

from crawler.parsing.parser_lock import Turn, Turns
from tests.helpers import wait_until


@contextlib.contextmanager
def waiting_parser(turns, name):
    inside, over = threading.Event(), threading.Event()

    def parse():
        with Turn(turns, name):
            inside.set()
            over.wait()

    (thread := threading.Thread(target=parse)).start()
    inside.wait()
    try:
        yield
    finally:
        over.set()
        thread.join()


@pytest.mark.parametrize("waiter", ["the same parser", "another parser"])
def test_a_parser_that_waits_holds_up_only_the_first_page_after_it(waiter, monkeypatch):
    turns = Turns()

    def parse_pages(count):
        for _ in range(count):
            with Turn(turns, "the same parser"):
                pass

    with waiting_parser(turns, waiter):
        parse_pages(1)
        monkeypatch.setattr(
            "crawler.parsing.parser_lock.PATIENCE", 3600
        )  # a page that waited now would hang
        (thread := threading.Thread(target=parse_pages, args=[600], daemon=True)).start()
        wait_until(lambda: not thread.is_alive())


def test_parsers_still_take_turns_beside_one_that_waits(monkeypatch):
    turns, order = Turns(), []

    def second():
        with Turn(turns, "second"):
            order.append("second")

    with waiting_parser(turns, "waiter"), Turn(turns, "first"):
        monkeypatch.setattr("crawler.parsing.parser_lock.PATIENCE", 3600)
        (thread := threading.Thread(target=second, daemon=True)).start()
        time.sleep(0.1)
        order.append("first")
    wait_until(lambda: not thread.is_alive())
    assert order == ["first", "second"]


@pytest.mark.parametrize("is_waiting", [True, False])
def test_only_a_parser_that_always_waits_briefly_runs_without_the_lock(monkeypatch, is_waiting):
    clock = SimpleNamespace(wall=1.0, cpu=0.0)
    fake = SimpleNamespace(monotonic=lambda: clock.wall, thread_time=lambda: clock.cpu)
    monkeypatch.setattr("crawler.parsing.parser_lock.time", fake)
    turns, locked = Turns(), 0
    for _ in range(200):
        with Turn(turns, "parser"):
            clock.wall += 0.001
            clock.cpu += 0.0001 if is_waiting else 0.001
            locked += turns.lock.locked()
    assert locked < 50 if is_waiting else locked == 200
