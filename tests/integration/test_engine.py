"""What every engine promises: each page once, in order, within limits, and then an end."""

import asyncio
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest

import skitter
from engine.worker import worker_loop
from skitter import ParseResult, Request, Site, SkitterError
from tests.helpers import crawl, need_module, parse, paths, reasons, tree_paths, wait_until
from tests.web import Answer, html, in_turn

WAYS = [
    {},
    {"engine": "simple"},
    {"scheduler": "simple"},
    {"queue": "memory"},
    {"engine": "asyncio"},
]


@pytest.fixture(params=WAYS, ids=str)
def way(request):
    if request.param.get("engine") == "asyncio":
        need_module("aiohttp", "asyncio")
    return request.param


def test_each_page_is_fetched_once_and_no_thread_is_left(web, way):
    before = set(threading.enumerate())  # an earlier test's may still be ending
    report = crawl(web.tree(150), **way)
    assert paths(report) == sorted(web.paths) == tree_paths(150)
    assert (report.status, report.counts.items, report.counts.waiting) == (0, 150, 0)
    assert [
        t.name for t in set(threading.enumerate()) - before if t.name.startswith("skitter")
    ] == []


@pytest.mark.parametrize("seed", range(4))
def test_a_random_site_gives_the_pages_that_a_plain_search_finds(web, way, seed):
    dice, depth = random.Random(seed), 2 + seed % 2
    links = {n: dice.sample(range(70), 3) for n in range(60)}  # 60 and up are dead links
    for n, targets in links.items():
        page, pause = (
            html(*(f"/{k}" for k in targets), "http://elsewhere.invalid/"),
            dice.random() / 50,
        )
        web[f"/{n}"] = lambda hit, page=page, pause=pause: time.sleep(pause) or page
    levels = [{0}]
    for _ in range(depth + 1):
        levels.append({k for n in levels[-1] for k in links.get(n, ())} - set().union(*levels))
    reached = set().union(*levels[:-1])

    report = crawl(f"{web.origin}/0", depth=depth, **way)

    assert paths(report) == sorted(f"/{n}" for n in reached if n < 60)
    assert sorted(web.paths) == sorted(f"/{n}" for n in reached)
    counts = report.counts
    assert (counts.failed, counts.skipped) == (len(reached - set(links)), len(levels[-1]) + 1)
    assert counts.discovered == counts.done + counts.failed + counts.skipped


def test_depth_is_that_of_the_shortest_way_even_if_that_way_is_slow(web):
    web["/"] = html("/slow", "/a")
    web["/slow"] = in_turn(Answer(status=500), html("/target"))
    web["/a"], web["/b"], web["/target"], web["/last"] = (
        html("/b"),
        html("/target"),
        html("/last"),
        html(),
    )
    assert "/last" in paths(crawl(web.url, depth=3))


def test_one_worker_goes_breadth_first(web, way):
    crawl(web.tree(40, width=3), workers=1, **way)
    assert web.paths == [f"/p/{n}" for n in range(40)]


def by_priority(page):
    return ParseResult([Request(f"/{n}", parse, priority=n) for n in (0, 7, -3, 2)])


def test_higher_priorities_go_first(web, way):
    web.otherwise = html()
    crawl(web.url, by_priority, workers=1, ignore_robots=True, **way)
    assert web.paths == ["/", "/7", "/2", "/0", "/-3"]


def test_the_page_limit_is_exact_and_the_rest_are_skipped(web, way):
    report = crawl(web.tree(200), max_pages=17, per_host=16, **way)
    assert len(web.paths) == len(paths(report)) == 17
    assert set(reasons(report).values()) == {"beyond --max-pages"}
    assert (report.status, report.counts.waiting) == (0, 0)


def test_scope(web, other):
    web["/"] = html("/keep/1", "/keep/not-this", "/else", f"{other.origin}/keep/2")
    web["/keep/1"] = other["/keep/2"] = html()
    report = crawl(web.url, include="/keep/", exclude="not-")
    assert paths(report) == ["/", "/keep/1"]
    assert reasons(report)["/keep/2"] == "out of scope"
    assert other.log == []
    assert "/keep/2" in paths(crawl(web.url, allow_host=other.host))


def helper_that_raises():
    return {}["price"]


def fragile(page):
    if page.url.endswith("/3"):
        helper_that_raises()
    if page.url.endswith("/4"):
        raise SystemExit(1)
    return ParseResult(page.follow("a", fragile), parse(page).items)


def test_a_parser_that_raises_costs_its_own_page_only(web, way):
    report = crawl(web.tree(6), fragile, **way)
    assert paths(report) == ["/p/0", "/p/1", "/p/2", "/p/5"]
    failure = min(report.failures, key=lambda each: each.url)
    line = helper_that_raises.__code__.co_firstlineno + 1
    assert failure.reason == f"KeyError: 'price' (test_engine.py:{line} in helper_that_raises)"
    assert (failure.url, failure.parent) == (f"{web.origin}/p/3", f"{web.origin}/p/0")
    assert report.status == 3


BAD_RESULTS = {
    "must return a ParseResult": lambda page: None,
    "but gave a list": lambda page: [{"a": 1}],
    "must be a dict, a dataclass": lambda page: ParseResult(items=["text"]),
    "must be lists": lambda page: ParseResult(items={"a": 1}),
    "Call .get()": lambda page: ParseResult(items=[{"title": page.css("title")}]),
    "Use page.follow": lambda page: ParseResult(["/x"]),
    "Items go in": lambda page: ParseResult([{"a": 1}]),
    "cannot be stored by name": lambda page: ParseResult([Request("/x", lambda page: None)]),
    "['a'] is a set": lambda page: ParseResult([Request("/x", badly, {"a": {1}})]),
    "keys must be strings": lambda page: ParseResult([Request("/x", parse, {"a": {1: 2}})]),
    "must be a string": lambda page: ParseResult([Request(None, parse)]),
    "line break": lambda page: ParseResult([Request("/x", parse, headers={"A": "b\r\nC: d"})]),
    "priority must be": lambda page: ParseResult([Request("/x", parse, priority=0.5)]),
}


def badly(page, which):
    return BAD_RESULTS[which](page)


@pytest.mark.parametrize("backend", ["sqlite", "memory"])
def test_what_cannot_be_stored_is_refused_with_its_cause(web, backend):
    web.otherwise = html()
    start = [
        Request(f"{web.origin}/{n}", badly, {"which": name}) for n, name in enumerate(BAD_RESULTS)
    ]
    found = reasons(crawl(start, queue=backend))
    for n, name in enumerate(BAD_RESULTS):
        assert name in found[f"/{n}"]
        assert "test_engine.py" in found[f"/{n}"]


@dataclass
class Book:
    title: str
    price: Decimal
    printed: date
    _shelf: str


def parse_shelf(page):
    return ParseResult(page.follow("a", parse_book, shelf="new"))


def parse_book(page, shelf):
    return ParseResult(items=[Book("é\ud83d", Decimal("9.90"), date(2020, 1, 2), shelf)])


def test_arguments_reach_the_parser_and_items_keep_their_types(web):
    web["/"], web["/book"] = html("/book"), html()
    heard = []
    report = skitter.crawl(Site(web.url, parse_shelf, rate=0), on_item=heard.append)
    book = {
        "title": "é\ufffd",
        "price": Decimal("9.90"),
        "printed": date(2020, 1, 2),
        "_shelf": "new",
    }
    assert heard == list(report.items()) == [book]


meeting = threading.Barrier(4)


def blocks(page):
    if not page.url.endswith("/0"):
        meeting.wait(30)  # passes only if four parsers are inside at once
    return ParseResult(page.follow("a", blocks), [{"path": page.url}])


def test_a_parser_that_blocks_does_not_stall_the_others(web):
    assert crawl(web.tree(5), blocks).counts.items == 5


inside, most_inside = [], []


def computes(page):
    inside.append(page.url)
    time.sleep(0.002)  # it lets go of the GIL, as lxml does
    most_inside.append(len(inside))
    inside.remove(page.url)
    return ParseResult(page.follow("a", computes))


def test_parsers_run_one_at_a_time(web, monkeypatch):
    # With these, no parser loses the lock however slow it is, or is seen to wait.
    monkeypatch.setattr("crawler.parsing.parser_lock.PATIENCE", 3600)
    monkeypatch.setattr("crawler.parsing.parser_lock.EXEMPTION", 0)
    most_inside.clear()
    crawl(web.tree(100, width=100), computes, per_host=16)
    assert most_inside == [1] * 100


@pytest.mark.parametrize(("scheduler", "count"), [("simple", 1), ("queued", 4)])
def test_workers_share_one_channel_or_each_has_its_own(web, monkeypatch, scheduler, count):
    channels = []
    monkeypatch.setattr(
        "engine.pools.threads.worker_loop",
        lambda channel, *args: channels.append(channel) or worker_loop(channel, *args),
    )
    crawl(web.tree(5), blocks, scheduler=scheduler)
    assert (len(channels), len(set(channels))) == (4, count)


def test_a_slow_callback_slows_the_crawl_and_fills_no_queue(web):
    def on_item(item):
        if item["path"] != "/p/0" and not fetched_meanwhile:
            wait_until(is_quiet)
            fetched_meanwhile.append(len(web.paths))

    def is_quiet():
        before = len(web.log)
        time.sleep(0.5)
        return len(web.log) == before

    fetched_meanwhile = []
    site = Site(web.tree(400, width=400, delay=0.005), parse, rate=0)
    assert skitter.crawl(site, on_item).counts.items == 400
    assert fetched_meanwhile[0] < 300


def spins(page):
    while page.url.endswith("/2"):
        pass
    return ParseResult(page.follow("a", spins), parse(page).items)


def test_a_parser_that_never_returns_fails_its_page(web):
    report = crawl(web.tree(4), spins, timeout=3, retries=0)
    assert paths(report) == ["/p/0", "/p/1", "/p/3"]
    assert "hung" in reasons(report)["/p/2"]


async def parse_later(page):
    await asyncio.sleep(0)
    return ParseResult(page.follow("a", parse_later), parse(page).items)


def test_an_async_parser_works_on_every_engine(web, way):
    assert paths(crawl(web.tree(20), parse_later, **way)) == tree_paths(20)


def test_crawl_works_many_times_and_from_any_thread(web):
    url = web.tree(20)
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda n: crawl(url, job=f"job-{n}"), range(3)))
    assert [paths(report) for report in [*reports, crawl(url), crawl(url)]] == [tree_paths(20)] * 5


def test_a_callback_that_raises_stops_the_crawl_and_hears_the_rest_next_time(web):
    site, heard = Site(web.tree(60), parse, rate=0), []

    def on_item(item):
        if len(heard) == 10:
            raise RuntimeError("the database is away")
        heard.append(item["path"])

    with pytest.raises(RuntimeError):
        skitter.crawl(site, on_item)
    skitter.crawl(site, lambda item: heard.append(item["path"]))
    assert sorted(heard) == tree_paths(60)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"worker": 3}, "Did you mean 'workers'"),
        ({"workers": 0}, "workers must be a whole number, 1 or more"),
        ({"rate": float("nan")}, "rate must be a number"),
        ({"engine": "steam"}, "engine must be one of"),
        ({"include": "*.pdf"}, "not a regular expression"),
        ({"max_size": "big"}, "must be a size"),
        ({"queue": "mysql://u:hunter2@h"}, r"mysql://\*\*\*@h"),
        ({"queue": "memory", "processes": 2}, "cannot share"),
    ],
)
def test_a_wrong_setting_is_named(web, settings, message):
    with pytest.raises(SkitterError, match=message):
        crawl(web.url, **settings)
    assert web.log == []
