"""A system clock that is set back must not hold up retries, rates or leases."""

import contextlib
import time
from pathlib import Path

import pytest

from model.job import Job
from persist.stores.registry import driver_for
from scheduler.ticker import Ticker
from tests.helpers import crawl, paths, tree_paths, wait_until
from tests.web import Answer, in_turn

STEP = 3600


@pytest.fixture
def set_back(monkeypatch):
    real = time.time
    return lambda: monkeypatch.setattr(time, "time", lambda: real() - STEP)


def connect(queue, shared=True):
    return contextlib.closing(
        driver_for(queue).open_crawl("test", 1, Path("test.sqlite"), shared=shared)
    )


def test_a_ticker_goes_on_at_its_own_pace():
    ticker = Ticker()
    assert [ticker.tick(now, 1)[0] for now in (5000, 10, 10.5, 11)] == [True, False, False, True]


def test_a_crawl_with_a_rate_and_a_retry_goes_on(web, set_back):
    url, page = web.tree(12), web.otherwise
    web["/p/1"] = in_turn(Answer(status=503, headers={"Retry-After": 1}), page)
    web["/p/3"] = lambda hit: set_back() or page
    assert paths(crawl(url, rate=50)) == tree_paths(12)


@pytest.mark.parametrize("is_reopened", [False, True])
def test_delays_keep_their_length(set_back, is_reopened):
    with connect("sqlite") as store:
        store.add([Job("soon", "1", delay=0.2), Job("late", "2", delay=600)])
        store.tick("soon", 0.2)
        set_back()
        with connect("sqlite") if is_reopened else contextlib.nullcontext(store) as reader:
            wait_until(lambda: reader.tick("soon", 0.2)[0])
            assert wait_until(reader.due_hosts) == ["soon"]


def test_on_redis_too(redis_server, redis):
    """The server's clock cannot be set from here, so the store's times are moved on instead."""
    client, prefix = redis_server.client(), "skitter:{crawl:test:1}:"
    with connect(redis) as store:
        store.add([Job("soon", "1", delay=2), Job("late", "2", delay=600)])
        client.hincrbyfloat(f"{prefix}counts", "clock", STEP)
        for ticket in client.zrange(f"{prefix}delayed", 0, -1):
            client.zincrby(f"{prefix}delayed", STEP, ticket)
        assert wait_until(lambda: store.heartbeat("") or store.due_hosts()) == ["soon"]
