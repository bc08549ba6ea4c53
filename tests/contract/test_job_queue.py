"""One contract, for every back end that stores a crawl."""

import contextlib
import itertools
import math
import random
import sqlite3
import time
from pathlib import Path

import pytest

from model.job import Job, Outcome, Record, State
from persist.stores.registry import driver_for
from persist.stores.sqlite import node
from persist.stores.sqlite.store import SqliteStore
from skitter import SkitterError
from tests.helpers import wait_until


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:

        def connect(queue, name="test", dedupe_for=None):
            if dedupe_for is None:
                store = driver_for(queue).open_crawl(name, 1, Path(f"{name}.sqlite"), shared=True)
            else:
                store = driver_for(queue).open_queue(name, dedupe_for)
            return stack.enter_context(contextlib.closing(store))

        yield connect


@pytest.fixture(params=["sqlite", "memory", "redis"])
def backend(request):
    return request.getfixturevalue("redis") if request.param == "redis" else request.param


@pytest.fixture
def store(backend, connect):
    return connect(backend)


def job(key, host="a", **more):
    return Job(host, f'"{key} é"', str(key), **more)


def keys(jobs):
    return [each.key for each in jobs]


def done(job, **more):
    return Outcome(job, State.DONE, is_page=True, **more)


def test_order_is_by_priority_then_arrival_and_repeats_are_dropped(store):
    assert (
        store.add([job(1), job(2, priority=5), job(1), job(3, "ab"), job(4, priority=-1), job(5)])
        == 5
    )
    assert store.add([job(2), job(""), job("")]) == 2
    assert store.due_hosts() == ["a", "ab"]
    assert keys(store.claim("a", 2)) == ["2", "1"]
    rest = store.claim("a", 10)
    assert (keys(rest), rest[0].payload, rest[-1].priority) == (["5", "", "", "4"], '"5 é"', -1)
    assert (store.due_hosts(), store.claim("a", 1), store.counts().running) == (["ab"], [], 6)


def test_items_links_metadata_and_done_are_stored_together_and_once(store):
    store.add([job(1)])
    [first] = store.claim("a", 1)
    links = [job(2), job(1), job(3, skip_reason="out of scope")]
    outcome = done(first, jobs=links, record=Record("page", "body é", ["", ""]))
    assert store.commit([outcome, outcome], {"cookie": "1"}) == [outcome]
    assert store.commit([outcome], {}) == []
    counts = store.counts()
    assert (counts.discovered, counts.done, counts.skipped, counts.waiting, counts.items) == (
        3,
        1,
        1,
        1,
        2,
    )
    assert list(store.records()) == [(1, "body é", [])]
    assert [(s.state, s.reason) for s in store.failures()] == [("skipped", "out of scope")]
    assert store.get_metadata("cookie") == "1"


def test_a_page_or_an_identified_item_is_kept_once(store):
    store.add([job(n) for n in range(3)])
    records = [
        Record("x", "1", ["sku 1", "sku 1"]),
        Record("x", "2", ["sku 2"]),
        Record("y", "3", ["sku 2", "sku 1"]),
    ]
    kept = store.commit(
        [done(j, record=r) for j, r in zip(store.claim("a", 3), records, strict=True)], {}
    )
    assert [outcome.state for outcome in kept] == ["done", "skipped", "done"]
    assert list(store.records()) == [(1, "1", [1]), (2, "3", [1])]
    assert (list(store.records(after=1)), store.counts().items) == ([(2, "3", [1])], 2)


def test_a_retry_waits_and_counts_its_attempt(store):
    store.add([job(1), job(2), job(3, delay=3600)])
    first, second = store.claim("a", 5)
    store.commit(
        [Outcome(first, State.RETRY, "503", delay=0.05), Outcome(second, State.RETURNED)], {}
    )
    back = []
    wait_until(lambda: (store.due_hosts() and back.extend(store.claim("a", 5))) or len(back) == 2)
    assert sorted((each.key, each.attempts) for each in back) == [("1", 1), ("2", 0)]
    store.commit([done(each) for each in back], {})
    assert (store.due_hosts(), store.is_empty(), list(store.failures())) == ([], False, [])


def test_parked_jobs_wait_for_all_the_others(store):
    store.add([job(1), job(2, "b", parked=True)])
    [first] = store.claim("a", 5)
    assert store.due_hosts() == []
    store.commit([done(first)], {})
    assert (store.is_empty(), store.due_hosts()) == (False, ["b"])


def test_the_page_limit_counts_what_is_in_flight(store):
    store.add([job(n) for n in range(9)])
    first, second = store.claim("a", 2, max_pages=3)
    store.commit([done(first), Outcome(second, State.SKIPPED, "not a page")], {})
    assert [len(store.claim("a", 9, max_pages=3)) for _ in range(2)] == [2, 0]


def test_failed_jobs_can_be_revived(store):
    store.add([job(1, priority=3), job(2)])
    first, second = store.claim("a", 2)
    store.commit(
        [
            Outcome(first, State.FAILED, "boom", "trace", True, True),
            Outcome(second, State.SKIPPED, "no"),
        ],
        {},
    )
    assert (store.is_empty(), store.counts().gaps, store.requeue_failed()) == (True, 1, 1)
    counts = store.counts()
    assert (counts.failed, counts.gaps, counts.pages, counts.waiting, counts.discovered) == (
        0,
        0,
        0,
        1,
        2,
    )
    assert (store.due_hosts(), [(j.key, j.priority) for j in store.claim("a", 5)]) == (
        ["a"],
        [("1", 3)],
    )
    assert ([s.state for s in store.failures()], store.add([job(1)])) == (["skipped"], 0)


def test_a_tasks_key_is_freed_by_failure_or_by_expiry(backend, connect):
    for seconds, again in ((math.inf, 0), (0.0, 1)):
        store = connect(backend, f"queue-{again}", dedupe_for=seconds)
        store.add([job("good"), job("bad"), job("running")])
        good, bad, _ = store.claim("a", 3)
        store.commit([done(good), Outcome(bad, State.FAILED, "boom")], {})
        time.sleep(0.01)
        assert store.seen(["good", "bad", "running"]) == (
            {"running"} if again else {"good", "running"}
        )
        assert [store.add([job(key)]) for key in ("good", "bad", "running")] == [again, 1, 0]
        assert (store.requeue_failed(), store.counts().waiting) == (0, 1 + again)


def test_metadata(store):
    assert store.set_metadata("a", "1", only_if="")
    assert not store.set_metadata("a", "2", only_if="")
    version, metadata = store.metadata_since()
    assert store.set_metadata("a", "2", only_if="1")
    assert (metadata, store.metadata_since(version)[1]) == ({"a": "1"}, {"a": "2"})
    store.mark_seen(["x"])
    assert store.seen(["x", "y"]) == {"x"}


def test_a_dead_nodes_jobs_are_taken_over_and_its_late_results_dropped(queue, connect, monkeypatch):
    with monkeypatch.context() as patch:
        for module in (node, pytest.importorskip("persist.stores.redis.store")):
            patch.setattr(module, "LEASE", -1.0)
        late = connect(queue)
        late.add([job(1)])
        [stale] = late.claim("a", 1)
        assert late.take_slots("a", 0, 4) == 4
    live, third = connect(queue), connect(queue)
    live.heartbeat("fine")
    [taken] = live.claim("a", 1)
    third.heartbeat("")
    assert (taken.crashes, third.claim("a", 1), live.take_slots("a", 0, 4)) == (1, [], 4)
    assert late.commit([done(stale, record=Record("x", "late", [""]))], {}) == []
    live.commit([done(taken, record=Record("x", "live", [""]))], {})
    assert (list(late.records()), late.nodes()[live.node]) == ([(1, "live", [])], "fine")


def test_nodes_share_a_ticker_and_a_pause(queue, connect):
    one, two = connect(queue), connect(queue)
    assert [one.tick("a", 60)[0], two.tick("a", 60)[0], two.tick("b", 60)[0]] == [True, False, True]
    one.tick("c", 0, pause=100)
    granted, wait = two.tick("c", 0)
    assert (granted, 50 < wait <= 100) == (False, True)


@pytest.mark.parametrize("seed", range(3))
def test_slots_never_add_up_to_more_than_the_limit_and_even_out(queue, connect, seed):
    dice, nodes, held = random.Random(seed), [connect(queue) for _ in range(3)], [0, 0, 0]
    for _ in range(100):
        n = dice.randrange(3)
        held[n] = (
            nodes[n].take_slots("a", held[n], 6)
            if dice.random() < 0.8
            else nodes[n].take_slots("a", 0, 0)
        )
        assert sum(held) <= 6
    for n in [0, 1, 2] * 4:
        held[n] = nodes[n].take_slots("a", held[n], 6)
    assert held == [2, 2, 2]


def test_stores_never_mix_and_can_be_dropped(queue, connect):
    one, two = connect(queue, "one"), connect(queue, "two")
    assert (one.add([job(1)]), two.add([job(1)])) == (1, 1)
    one.drop()
    assert (one.is_empty(), one.counts().discovered, two.is_empty()) == (True, 0, False)


def test_a_large_batch(store):
    assert store.add([job(n) for n in range(20_000)]) == 20_000
    store.commit([done(each) for each in store.claim("a", 20_000)], {})
    assert (store.is_empty(), store.counts().done) == (True, 20_000)


def test_a_newer_format_is_refused(queue, connect, request):
    connect(queue).add([job(1)])
    if queue == "sqlite":
        with contextlib.closing(sqlite3.connect("test.sqlite")) as db:
            db.execute("PRAGMA user_version = 99")
    else:
        request.getfixturevalue("redis_server").client().hset(
            "skitter:{crawl:test:1}:counts", "format", 99
        )
    with pytest.raises(SkitterError, match="format version 99"):
        connect(queue).counts()


def test_an_outage_costs_no_node_its_jobs(queue, connect, monkeypatch):
    one, two = connect(queue), connect(queue)
    with monkeypatch.context() as patch:  # as if the server had been away for longer than a lease
        for module in (node, pytest.importorskip("persist.stores.redis.store")):
            patch.setattr(module, "LEASE", -1.0)
        one.add([job(1), job(2)])
        held = [one.claim("a", 1), two.claim("a", 1)]
    one.heartbeat("")
    assert (len(two.commit([done(held[1][0])], {})), one.due_hosts()) == (1, [])


def test_delayed_jobs_can_be_hurried(store):
    store.add([job(1, delay=3600)])
    store.end_delays()
    assert keys(store.claim("a", 1)) == ["1"]


def test_a_commit_that_fails_at_any_statement_stores_nothing(monkeypatch):
    """Redis runs a commit as one script, so only SQLite can be stopped half-way."""
    store = SqliteStore(None, shared=False)
    store.add([Job("a", "page", "page")])
    [job] = store.claim("a", 1)
    outcome = Outcome(
        job, State.DONE, jobs=[Job("a", "link", "link")], record=Record("k", "{}", [""])
    )
    run, before = store._db.run, store.counts()
    for allowed in itertools.count():
        left = iter(range(allowed))
        monkeypatch.setattr(store._db, "run", lambda *args: run(*args) + 0 * next(left))  # noqa: B023
        try:
            store.commit([outcome], {"cookie": "1"})
            break
        except (StopIteration, RuntimeError):
            stored = list(store.records()), store.seen(["link", "k"]), store.get_metadata("cookie")
            assert (stored, store.counts()) == (([], set(), None), before)
    assert (allowed > 3, store.counts().items, store.counts().waiting) == (True, 1, 1)
