"""`pipeline`, `before_request`, `after_response`, and Retry, Skip, Blocked and Stop."""

import asyncio
import base64
import itertools
from pathlib import Path

import pytest

from fetcher.policy import addresses
from skitter import Blocked, ParseResult, Request, Retry, Skip, Stop
from tests.helpers import (
    cli,
    crawl,
    exported,
    need_module,
    parse,
    paths,
    read_jsonl,
    reasons,
    tree_paths,
    wait_until,
    write,
)
from tests.proxies import Proxy
from tests.web import Answer, Web, html, in_turn, redirect

WAYS = {
    "threads": [],
    "simple engine": ["--engine", "simple"],
    "simple scheduler": ["--scheduler", "simple"],
    "asyncio": ["--engine", "asyncio"],
    "gevent": ["--engine", "gevent"],
    "processes": ["--processes", 2],
    "memory": ["--queue", "memory"],
    "redis": ["--queue"],
    "redis and processes": ["--processes", 2, "--queue"],
}


@pytest.fixture(params=WAYS)
def options(request):
    """The options for each engine and back end."""
    words = WAYS[request.param]
    for extra, module in (("asyncio", "aiohttp"), ("gevent", "gevent")):
        if extra in words:
            need_module(module, extra)
    is_redis = "redis" in request.param
    return ["-o", "out.jsonl", *words, *([request.getfixturevalue("redis")] if is_redis else [])]


def hooked_site(url, hooks="", before="", settings=""):
    return write(
        "shop.py",
        f"""
        from skitter import Blocked, ParseResult, Retry, Site, Skip, Stop
        {hooks}
        def parse(page):
            {before}
            item = {{"path": "/" + page.url.split("/", 3)[3], **page.extract(title="title::text")}}
            return ParseResult(page.follow("a", parse), [item])

        site = Site({url!r}, parse, rate=0, {settings})
        """,
    )


EVERY_HOOK = """
        def sign(request):
            request.url += "?token=hunter2"
            request.headers["x-signed"] = request.method

        def check(page):
            if "try later" in page.text:
                raise Retry("the page is incomplete")
            if page.status == 410:
                raise Skip("withdrawn")
            if "slow down" in page.text:
                raise Blocked("a soft block")

        def drop_drafts(item):
            return None if item["title"] == "draft" else item

        def shout(item):
            return item | {"title": item["title"].upper()}
"""


def test_every_hook_on_every_engine_and_back_end(web, options):
    web["/"] = html("/flaky", "/withdrawn", "/blocked", "/draft", "/sold", "/old", title="home")
    web["/flaky"] = in_turn("try later", html(title="flaky"))
    web["/blocked"] = in_turn("slow down", html(title="blocked"))
    web["/withdrawn"], web["/old"] = Answer(status=410), redirect("/new")
    web["/draft"], web["/sold"], web["/new"] = (html(title=t) for t in ("draft", "sold", "new"))
    settings = "before_request=sign, after_response=check, pipeline=[drop_drafts, shout]"
    skips = 'if "<title>sold" in page.text: raise Skip("sold out")'
    done = cli(hooked_site(web.url, EVERY_HOOK, skips, settings), *options)

    found = {item["path"]: item["title"] for item in read_jsonl()}
    assert found == {"/": "HOME", "/flaky": "FLAKY", "/blocked": "BLOCKED", "/new": "NEW"}
    assert {(hit.path.partition("?")[2], hit.headers["X-Signed"]) for hit in web.log} == {
        ("token=hunter2", "GET")
    }
    assert "/robots.txt?token=hunter2" in web.paths
    for line in ("1 skipped: withdrawn", "1 skipped: sold out", "1 item dropped by the pipeline"):
        assert line in done.text
    assert f"Pausing {web.host}: a soft block" in done.text
    assert not any(b"hunter2" in f.read_bytes() for f in Path().glob("crawls/**/*") if f.is_file())


def test_stop_ends_the_crawl_and_writes_its_outputs(web, options):
    endless = itertools.count(1)
    web.otherwise = lambda hit: html(f"/{next(endless)}", f"/{next(endless)}")
    web["/"] = html("/later", "/0")
    web["/later"] = Answer(status=500)  # its retry is waiting when the crawl stops
    stops = 'if page.url.endswith("/20"): raise Stop("old enough")'
    done = cli(hooked_site(web.url, before=stops, settings="retries=50"), *options)
    assert "skipped: the crawl was stopped: old enough" in done.stdout
    assert {"/", "/0"} <= set(exported())
    assert "/20" not in exported()
    assert len(exported()) == len(set(exported())) > 3


def test_a_stop_survives_a_kill(web, start):
    web["/"], web["/last"] = html("/hangs", "/last", "/never"), html()
    stops = 'if page.url.endswith("/last"): raise Stop("enough")'
    command = hooked_site(web.url, before=stops, settings="per_host=2"), "-o", "out.jsonl"
    with web.holding("/hangs"):
        process = start(*command)
        wait_until(lambda: (web.hits("/last") and "2 skipped" in cli("status").stdout) or None)
        process.kill()
        process.wait()
    before = len(web.log)
    cli(*command)
    assert (exported(), len(web.log)) == (["/"], before)


def test_the_run_after_a_stop_is_whole_again_and_a_stop_deletes_no_rows(web, postgres):
    url = web.tree(30)
    for before in ("", 'if page.url.endswith("/3"): raise Stop("enough")', ""):
        cli(hooked_site(url, before=before, settings="workers=1"), "-o", postgres.url)
        assert postgres.query("SELECT count(*), count(DISTINCT path) FROM items") == [(30, 30)]
    assert len(web.hits("/p/29")) == 2


def many_items(page):
    return ParseResult([Request("/next", many_items)], [{"path": n} for n in range(5)])


@pytest.mark.parametrize(("control", "kept"), [(Skip, [0, 1, 3, 4]), (Stop, [0, 1])])
def test_in_a_pipeline_skip_drops_one_item_and_stop_keeps_the_earlier_ones(web, control, kept):
    def step(item):
        if item["path"] == 2:
            raise control("why")
        return item

    web["/"] = html()
    report = crawl(web.url, many_items, pipeline=step)
    assert (paths(report), report.filtered.count, report.status) == (kept, 5 - len(kept), 0)
    assert web.paths == (["/", "/next"] if control is Skip else ["/"])


def test_the_key_is_taken_from_the_item_that_the_pipeline_returns(web):
    report = crawl(
        web.tree(9), key="kind", pipeline=[lambda item: {"kind": int(item["title"]) % 2}]
    )
    assert (sorted(i["kind"] for i in report.items()), report.dropped.count) == ([0, 1], 7)


def always(control):
    def hook(page):
        if page.url.endswith("/2"):
            raise control

    return hook


def test_a_page_whose_retries_run_out_fails_with_the_reason(web):
    report = crawl(web.tree(4), retries=1, after_response=always(Retry("empty\x1b[2J\nagain")))
    assert (reasons(report), report.status) == ({"/p/2": "empty\\x1b[2J again"}, 3)
    assert len(web.hits("/p/2")) == 2


def test_a_control_needs_no_reason(web):
    report = crawl(web.tree(4), after_response=always(Skip))
    assert (reasons(report), report.status) == ({"/p/2": "the site's code raised Skip"}, 0)


@pytest.mark.parametrize("first_page", [0, 3])
def test_a_block_that_lasts_leaves_the_run_to_be_resumed(web, first_page):
    def parse_until_blocked(page):
        if is_blocked and int(page.url.rpartition("/")[2]) >= first_page:
            raise Blocked("a soft block")

    url, is_blocked = web.tree(30), True
    settings = {"after_response": parse_until_blocked, "outage_timeout": 1, "per_host": 1}
    report = crawl(url, **settings)
    assert (report.status, report.blocked) == (3, {web.host: "a soft block"})
    assert report.counts.failed == 0
    assert len(web.paths) < 10
    is_blocked = False
    assert paths(crawl(url, **settings)) == tree_paths(30)


def author(page, post):
    if "try later" in page.text:
        raise Retry("incomplete")
    return ParseResult(items=[{"path": post["n"]}])


def posts(page):
    return ParseResult([Request("/author", author, {"post": {"n": n}}) for n in range(6)])


def test_a_retry_never_gets_the_rejected_page_from_the_cache(web):
    web["/"], web["/author"] = html(), in_turn("try later", html())
    report = crawl(web.url, posts, retries=1)
    assert (paths(report), report.status) == (list(range(6)), 0)


def test_after_response_sees_every_status_and_a_304_as_its_page(web):
    seen = []
    tagged = Answer(html("/dead", "/old", title="é"), headers={"ETag": '"1"'})
    web["/"] = lambda hit: Answer(status=304) if hit.headers["If-None-Match"] else tagged
    web["/old"], web["/new"] = redirect("/new"), html()
    for _ in range(2):
        crawl(web.url, after_response=lambda page: seen.append((page.status, "é" in page.text)))
    assert sorted(seen) == sorted([(200, True), (404, False), (302, False), (200, False)] * 2)
    assert web.hits("/")[1].headers["If-None-Match"] == '"1"'


def test_before_request_runs_for_each_try_and_may_remove_a_header(web):
    def number(request):
        request.headers["X-Try"] = next(tries)
        del request.headers["x-old"]

    tries = itertools.count()
    web["/"] = in_turn(Answer(status=500), html())
    crawl(web.url, before_request=number, ignore_robots=True, headers={"X-Old": "1"})
    assert [(hit.headers["X-Try"], hit.headers["X-Old"]) for hit in web.log] == [
        ("0", None),
        ("1", None),
    ]


def test_before_request_chooses_the_proxy_for_robots_txt_too(web, transport):
    def through_proxy(request):
        request.proxy = proxy.address

    with Proxy() as proxy:
        assert paths(crawl(web.tree(3), before_request=through_proxy, **transport)) == tree_paths(3)
        assert len(proxy.log) >= 1
        assert len(web.log) == 4
    web.log.clear()
    report = crawl(web.url, before_request=through_proxy, retries=0, **transport)
    assert (report.status, web.log) == (1, [])  # the proxy is gone, and nothing goes round it


def test_a_request_that_is_sent_to_another_host_leaves_its_credentials_behind(web, other):
    def through_gateway(request):
        request.url = f"{other.origin}/?{base64.urlsafe_b64encode(request.url.encode()).decode()}"
        request.headers["X-Gateway"] = "key"

    other["/"] = html("/a")
    report = crawl(web.url, before_request=through_gateway, bearer="secret", cookie="a=b")
    assert (paths(report), web.log) == (["/", "/a"], [])
    sent = {
        tuple(map(hit.headers.get, ("Authorization", "Cookie", "X-Gateway"))) for hit in other.log
    }
    assert sent == {(None, None, "key")}


def test_the_address_rule_holds_for_a_changed_url(other, monkeypatch):
    def inward(request):
        if request.url.endswith("/a"):
            request.url = other.url

    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.2")
    with Web("127.0.0.2") as public:
        public["/"] = html("/a")
        report = crawl(public.url, before_request=inward)
    assert "private address" in reasons(report)["/a"]
    assert other.log == []


def test_skip_in_before_request_spares_the_page_but_not_robots_txt(web):
    def only_even(request):
        if request.url[-1] not in "024":
            raise Skip("odd")

    report = crawl(web.tree(5), before_request=only_even)
    assert sorted(hit.path for hit in web.log) == ["/p/0", "/p/2", "/p/4", "/robots.txt"]
    assert reasons(report) == {"/p/1": "odd", "/p/3": "odd"}


def test_a_recording_keeps_no_signature_and_replays(web):
    def sign(request):
        request.url += f"?token=hunter2-{next(nonces)}"

    need_module("warcio", "warc")
    nonces = itertools.count()
    web["/"], web["/a"] = html("/a"), html()
    crawl(web.url, before_request=sign, record=True)
    assert paths(crawl(web.url, before_request=sign, replay=True)) == ["/", "/a"]
    assert len(web.log) == 3


def test_before_request_sees_what_a_rendered_page_loads(web, chromium):
    def sign(request):
        if "tracker" in request.url:
            raise Skip("a tracker")
        request.headers["X-Signed"] = "yes"

    script = "fetch('/tracker'); fetch('/data').then(r => r.text()).then(t => document.title = t)"
    web["/"] = html(body=f"<script>{script}</script>")
    web["/data"] = lambda hit: hit.headers["X-Signed"] or "no"
    report = crawl(web.url, before_request=sign, render=True)
    assert ([item["title"] for item in report.items()], web.hits("/tracker")) == (["yes"], [])


@pytest.mark.parametrize("engine", ["threads", "simple", "asyncio"])
def test_hooks_may_be_async(web, engine):
    async def sign(request):
        request.headers["X-Signed"] = await asyncio.sleep(0, "yes")

    async def check(page):
        always(Skip("no"))(await asyncio.sleep(0, page))

    async def rename(item):
        return await asyncio.sleep(0, {"path": item["title"]})

    need_module("aiohttp", "asyncio")
    hooks = {"before_request": sign, "after_response": check, "pipeline": [rename]}
    assert paths(crawl(web.tree(4), engine=engine, **hooks)) == ["0", "1", "3"]
    assert {hit.headers["X-Signed"] for hit in web.log} == {"yes"}


def change(name, value):
    def hook(request):
        if request.url.endswith("/2"):
            setattr(request, name, value)

    return {"before_request": hook}


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        (change("url", "ftp://x/"), "must be an http or https URL"),
        (change("url", None), "bad result from before_request"),
        (change("headers", {"A": "b\r\nC: d"}), "line break"),
        (change("method", "DELETE"), "only url, headers and proxy"),
        (change("proxy", "nonsense://"), "expected a proxy"),
        (change("header", {}), "AttributeError"),
        ({"before_request": lambda r: "x" if r.url.endswith("/2") else r}, "not return another"),
        ({"after_response": always(KeyError("price"))}, "KeyError: 'price'"),
        ({"pipeline": [lambda item: item | {"n": 1 / (int(item["title"]) - 2)}]}, "ZeroDivision"),
        ({"pipeline": [lambda item: "text" if item["title"] == "2" else item]}, "the pipeline"),
    ],
)
def test_a_hook_that_goes_wrong_costs_one_page_and_is_pointed_at(web, hooks, message):
    report = crawl(web.tree(4), parse, **hooks)
    assert (paths(report), report.status) == (["/p/0", "/p/1", "/p/3"], 3)
    assert message in reasons(report)["/p/2"]
    assert "test_hooks.py:" in reasons(report)["/p/2"]


def test_try_applies_the_hooks(web):
    web["/"], web["/sold"] = html(title="home"), Answer(status=410)
    settings = "before_request=sign, after_response=check, pipeline=[shout]"
    site = hooked_site(web.url, EVERY_HOOK, settings=settings)
    assert '"title": "HOME"' in cli("try", site).stdout
    assert "withdrawn" in cli("try", site, f"{web.origin}/sold", status=1).stderr
    assert {hit.headers["X-Signed"] for hit in web.log} == {"GET"}
