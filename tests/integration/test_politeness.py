"""Rate, in-flight limit, robots.txt and backing off, as the server's own log shows them.

Only lower bounds on time are asserted. What must happen during a pause has four seconds to do so.
"""

import contextlib
import itertools
import random
import time
from email.utils import formatdate

import pytest

from crawler.lifecycle.retrying import revive
from persist.folder import CrawlFolder
from scheduler.host_queue import HostLimits, HostQueue
from scheduler.ticker import Ticker
from tests.helpers import crawl, paths, reasons, tree_paths, wait_until
from tests.web import Answer, html, in_turn, redirect


def assert_no_faster_than(hits, rate, since):
    """Request n cannot have been sent before tick n, however late the server noted the others."""
    for number, hit in enumerate(hits):
        assert hit.time - since >= number / rate - 0.005


@pytest.mark.parametrize("engine", ["threads", "simple"])
def test_the_rate_holds_for_pages_redirects_and_robots_txt(web, engine):
    url = web.tree(15)
    web["/go"] = redirect(url)
    started = time.monotonic()
    crawl(f"{web.origin}/go", rate=25, engine=engine)
    assert len(web.log) >= 17
    assert_no_faster_than(web.log, 25, started)


def test_the_default_is_five_a_second(web, monkeypatch):
    """The log shows that it is no faster, and what the ticker is asked that it is no slower."""
    import skitter

    spacings, tick = set(), Ticker.tick
    monkeypatch.setattr(
        Ticker, "tick", lambda self, *args: spacings.add(args[1]) or tick(self, *args)
    )
    started = time.monotonic()
    skitter.crawl(web.tree(4))
    assert len(web.log) == 5
    assert_no_faster_than(web.log, 5, started)
    assert spacings == {0.2}


@pytest.mark.parametrize("seed", range(5))
def test_a_ticker_never_bursts_and_does_not_drift(seed):
    dice, ticker, now, ticks = random.Random(seed), Ticker(), 100.0, []
    for _ in range(2000):
        granted, wait = ticker.tick(now, 0.1)
        ticks += [now] * granted
        now += wait + dice.uniform(0, 0.001)  # waking a little late
    assert min(b - a for a, b in itertools.pairwise(ticks)) >= 0.098
    assert ticks[-1] - ticks[0] == pytest.approx(0.1 * (len(ticks) - 1), abs=0.01)
    assert [ticker.tick(now + 60, 0.1)[0] for _ in range(3)] == [True, False, False]


def test_the_in_flight_limit_is_reached_and_never_passed(web, transport):
    url, page = web.tree(40, width=40, delay=0.05), web.otherwise

    def once_it_is_reached(hit):
        return wait_until(lambda: any(each.in_flight >= 3 for each in web.log)) and page

    web["/p/1"] = web["/p/2"] = once_it_is_reached
    crawl(url, per_host=3, **transport)
    assert max(hit.in_flight for hit in web.log) == 3


def test_a_stalled_host_holds_no_worker(web, other):
    other["/robots.txt"] = Answer("User-agent: *\nCrawl-delay: 4")
    other["/"] = html()
    crawl([other.url, web.tree(20)], workers=1)
    assert web.log[3].time < other.hits("/")[0].time
    assert other.hits("/")[0].time - other.log[0].time >= 3.95


def test_robots_rules_with_a_bom_a_blank_line_and_wildcards(web, transport):
    rules = "\ufeffUser-agent: skitter\n\nDisallow: /*.pdf$\nDisallow: /no\n\n"
    rules += "User-agent: *\nDisallow: /"
    web["/robots.txt"] = Answer(rules)
    web["/"], web["/a.pdf"] = html("/x/a.pdf", "/a.pdf?v=1", "/hop"), html()
    web["/hop"] = redirect("/no/entry")
    report = crawl(web.url, **transport)
    assert sorted(web.paths) == ["/", "/a.pdf?v=1", "/hop"]
    assert reasons(report) == dict.fromkeys(["/x/a.pdf", "/hop"], "forbidden by robots.txt")
    assert len(web.hits("/robots.txt")) == 1


def test_nothing_is_fetched_until_robots_txt_answers(web, transport):
    web["/robots.txt"] = in_turn(
        Answer(status=503), Answer(status=503), "User-agent: *\nDisallow: /2"
    )
    web["/1"] = web["/2"] = web["/3"] = html()
    report = crawl([f"{web.origin}/{n}" for n in (1, 2, 3)], **transport)
    assert [hit.path for hit in web.log[:3]] == ["/robots.txt"] * 3
    assert paths(report) == sorted(web.paths) == ["/1", "/3"]


def test_a_robots_txt_that_stays_down_forbids_everything(web):
    web["/robots.txt"], web["/"] = Answer(status=500), html()
    report = crawl(web.url, retries=0)
    assert (report.status, web.paths) == (1, [])
    assert reasons(report) == {"/": "cannot read robots.txt: HTTP 500"}
    assert paths(crawl(web.url, ignore_robots=True)) == ["/"]


def test_robots_txt_may_redirect(web, other):
    web["/robots.txt"], other["/rules"] = (
        redirect(f"{other.origin}/rules"),
        "User-agent: *\nDisallow: /x",
    )
    web["/"] = html("/x")
    assert reasons(crawl(web.url)) == {"/x": "forbidden by robots.txt"}


def test_crawl_delay_wins_over_a_faster_rate(web):
    url = web.tree(5)
    web["/robots.txt"] = "User-agent: *\nCrawl-delay: 0.15"
    crawl(url, rate=1000)
    assert len(web.log) == 6
    assert_no_faster_than(web.log, 1 / 0.15, web.log[0].time)


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
def test_retry_after_holds_the_whole_host_and_no_other(web, other, status, as_date):
    now = time.time() - 5000  # the server's clock is wrong
    wait = {"Retry-After": formatdate(now + 4, usegmt=True), "Date": formatdate(now, usegmt=True)}
    web["/"], web["/b"] = html("/a", "/b"), html()
    web["/a"] = in_turn(
        Answer(status=status, headers=wait if as_date else {"Retry-After": 4}), html()
    )
    other["/p/0"] = lambda hit: wait_until(lambda: web.hits("/a")) and other.otherwise
    report = crawl([web.url, other.tree(30, delay=0.02)], per_host=1)
    refused, *later = web.hits()[1:]
    assert min(hit.time for hit in later) - refused.time >= 3.95
    assert any(refused.time < hit.time < later[0].time for hit in other.log)
    assert report.counts.items == 33


def test_a_host_that_answers_429_is_given_more_room(web):
    url, page, last = web.tree(30, width=30), web.otherwise, [0.0]

    def limited(hit):
        with web.lock:
            if hit.time - last[0] < 0.03:
                return Answer(status=429)
            last[0] = hit.time
        return page

    web.otherwise = limited
    assert paths(crawl(url, ignore_robots=True)) == tree_paths(30)
    assert len(web.log) < 60


def test_the_extra_room_is_given_back():
    host = HostQueue("host", HostLimits(rate=10))
    host.adjust_pace(None, slow_to=10, now=100)
    host.adjust_pace(None, slow_to=10, now=100.01)  # the same burst
    assert host.interval() == 0.2
    for _ in range(10):
        host.adjust_pace(None, slow_to=0, now=101)
    assert host.interval() == 0.1


def test_a_retry_holds_no_worker(web, monkeypatch):
    monkeypatch.setattr("scheduler.retry.backoff", lambda attempts: 3600)
    web["/"], web["/flaky"], web["/fine"] = html("/flaky", "/fine"), Answer(status=500), html()
    crawl(web.url, workers=1, max_pages=2)
    assert web.paths == ["/", "/flaky", "/fine"]


def test_retries_back_off(web):
    web["/"] = html("/flaky", "/broken")
    web["/flaky"], web["/broken"] = in_turn(Answer(status=500), html()), Answer(status=502)
    report = crawl(web.url, workers=1, retries=2)
    first, second, third = (hit.time for hit in web.hits("/broken"))
    assert second - first >= 0.49
    assert third - second >= 0.99
    assert (reasons(report), report.status) == ({"/broken": "HTTP 502"}, 3)


def test_a_page_that_failed_on_another_host_is_retried_under_its_own_host(web, other):
    web["/"], web["/out"] = html("/out"), redirect(other.url)
    crawl(web.url, allow_host=other.host, job="job")
    revive(folder := CrawlFolder("job"))
    with contextlib.closing(folder.open(1)) as store:
        assert store.due_hosts() == [web.host]
