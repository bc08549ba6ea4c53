"""`pipeline`, `before_request`, `after_response`, and Retry, Skip, Blocked and Stop."""

import asyncio
import base64
import itertools
import threading
import time
from pathlib import Path

import pytest

from fetcher.policy import addresses
from skitter import Blocked, ParseResult, Request, Retry, Skip, SkitterError, Stop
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
    for line in (
        "1 skipped: withdrawn (HTTP 410)",
        "1 skipped: sold out",
        "1 item dropped by the pipeline",
    ):
        assert line in done.text
    assert f"Pausing {web.host}: a soft block" in done.text
    assert not any(b"hunter2" in f.read_bytes() for f in Path().glob("crawls/**/*") if f.is_file())


def test_stop_ends_the_crawl_and_writes_its_outputs(web, options):
    endless = itertools.count(1)
    web.otherwise = lambda hit: html(f"/{next(endless)}", f"/{next(endless)}")
    web["/"] = html("/later", "/0")
    web["/later"] = in_turn(Answer(status=500), Answer(status=503), html())
    stops = 'if page.url.endswith("/20"): raise Stop("old enough")'
    done = cli(hooked_site(web.url, before=stops), *options)
    assert "skipped: the crawl was stopped: old enough" in done.stdout
    assert {"/", "/0", "/later"} <= set(exported())
    assert "/20" not in exported()
    assert len(exported()) == len(set(exported())) > 3


def test_a_stop_survives_a_kill_and_so_does_a_page_that_was_in_flight(web, start, queue):
    web["/"], web["/last"], web["/hangs"] = html("/hangs", "/last", "/never"), html(), html("/new")
    stops = 'if page.url.endswith("/last"): raise Stop("enough")'
    command = (
        hooked_site(web.url, before=stops, settings=f"per_host=2, queue={queue!r}"),
        "-o",
        "out.jsonl",
    )
    with web.holding("/hangs"):
        process = start(*command)
        wait_until(lambda: (web.hits("/last") and "2 skipped" in cli("status").stdout) or None)
        process.kill()
        process.wait()
    cli(*command)
    assert exported() == ["/", "/hangs"]
    assert sorted(web.paths) == ["/", "/hangs", "/hangs", "/last"]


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
        (
            {"after_response": lambda p: Retry() if p.url.endswith("/2") else p},
            "must return nothing",
        ),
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


def listing(page):
    return ParseResult(items=[{"path": n} for n in page.css("a::attr(href)").getall()])


def stop_at(value):
    def step(item):
        if item["path"] == value:
            raise Stop("seen before")
        return item

    return step


def test_a_stop_in_the_pipeline_is_reported_and_loses_none_of_the_pages_rows(web, postgres):
    web["/"] = html(*range(100))
    crawl(web.url, listing, output=postgres.url)
    report = crawl(web.url, listing, output=postgres.url, pipeline=stop_at("3"))
    assert (report.status, report.alarms, paths(report)) == (0, [], ["0", "1", "2"])
    assert reasons(report) == {"/": "the crawl was stopped: seen before"}
    assert postgres.query("SELECT count(*) FROM items") == [(100,)]
    assert "0 removed" in cli("diff").stdout


@pytest.mark.parametrize(("status", "rows"), [(404, 5), (200, 6)])
def test_a_skipped_page_keeps_its_row_unless_it_has_gone(web, postgres, status, rows):
    crawl(url := web.tree(6), output=postgres.url)
    web["/p/2"] = Answer(html(), status)
    assert crawl(url, output=postgres.url, after_response=always(Skip("no"))).status == 0
    assert postgres.query("SELECT count(*) FROM items") == [(rows,)]


@pytest.mark.parametrize("control", [Retry, Blocked, Skip, KeyError])
def test_retry_after_holds_whatever_the_hook_raises(web, control):
    def check(page):
        if page.status == 429:
            raise control("slow down")

    web["/"], web["/b"] = html("/a", "/b"), html()
    web["/a"] = in_turn(Answer(status=429, headers={"Retry-After": 2}), html())
    crawl(web.url, after_response=check, per_host=1)
    refused, following = web.hits()[1:3]
    assert following.time - refused.time >= 1.95


def test_a_redirect_does_not_bring_a_hooks_secret_into_the_store(web):
    def sign(request):
        request.url += ("&" if "?" in request.url else "?") + "token=hunter2"

    web["/dir"], web["/dir/"] = lambda hit: redirect(hit.path.replace("/dir", "/dir/")), html()
    report = crawl(f"{web.origin}/dir?a=1", before_request=sign, ignore_robots=True)
    assert paths(report) == ["/dir/?a=1"]
    assert web.paths == ["/dir?a=1&token=hunter2", "/dir/?a=1&token=hunter2"]


def test_a_slow_before_request_causes_no_burst_and_uses_none_of_the_timeout(web):
    def renew_token(request):
        with lock:
            if request.url.endswith("/p/1") and not renewed:
                time.sleep(5)
                renewed.append(time.monotonic())

    lock, renewed = threading.Lock(), []
    report = crawl(web.tree(6), before_request=renew_token, rate=5, timeout=4.5, retries=0)
    assert paths(report) == tree_paths(6)
    later = [hit.time - renewed[0] for hit in web.log if hit.time > renewed[0]]
    assert len(later) > 1
    assert all(seconds >= 0.18 * number for number, seconds in enumerate(sorted(later)))


def test_an_async_hook_does_not_limit_the_requests_in_flight(web):
    async def sign(request):
        await asyncio.to_thread(list)

    url, page = web.tree(41, width=40), web.otherwise
    for n in range(1, 41):
        web[f"/p/{n}"] = lambda hit: wait_until(lambda: len(web.paths) > 40) and page
    report = crawl(url, before_request=sign, engine="asyncio", workers=40, per_host=40)
    assert paths(report) == tree_paths(41)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_plain_hook_that_returns_a_coroutine_on_the_loop_is_told_so(web):
    need_module("aiohttp", "asyncio")
    report = crawl(web.tree(1), pipeline=lambda item: asyncio.sleep(0, item), engine="asyncio")
    assert "make it `async def`" in reasons(report)["/p/0"]


def down_after_its_first_page(web):
    web["/robots.txt"] = ""
    web["/"], web.otherwise = in_turn(html(*range(9)), Answer(status=503)), Answer(status=503)


@pytest.mark.parametrize("error", [KeyError, Skip])
def test_what_a_hook_raises_for_a_probe_does_not_hide_an_outage(web, error):
    def check(page):
        if page.status == 503 and page.url == web.url:
            raise error("no JSON")

    down_after_its_first_page(web)
    report = crawl(web.url, after_response=check, outage_timeout=1, per_host=1)
    assert (list(report.blocked), report.counts.failed) == ([web.host], 0)


def test_a_hook_that_hangs_on_a_probe_does_not_hang_the_crawl(web):
    def check(page):
        while page.status == 503 and page.url == web.url:
            time.sleep(0.01)

    down_after_its_first_page(web)
    report = crawl(web.url, after_response=check, outage_timeout=0.001, timeout=2, per_host=1)
    assert report.blocked == {web.host: "a hook hung for 9 s"}


@pytest.mark.parametrize("engine", ["threads", "simple"])
def test_a_stop_does_not_hide_a_page_that_had_failed(web, engine):
    web["/"], web["/a/broken"] = html("/a/broken", "/b/2", "/b/3"), Answer(status=500)
    web["/b/2"] = web["/b/3"] = html()
    settings = {"retries": 0, "per_host": 1, "engine": engine}
    report = crawl(web.url, after_response=always(Stop("enough")), **settings)
    assert (reasons(report)["/a/broken"], report.status) == ("HTTP 500", 3)


def test_skipped_pages_count_towards_the_page_limit_and_are_no_error(web):
    def only_lists(page):
        if page.url != url:
            raise Skip("not a list")

    url = web.tree(50, width=50)
    assert crawl(url, after_response=only_lists, max_pages=5).status == 0
    assert len(web.paths) == 5
    assert crawl(f"{web.origin}/p/1", after_response=only_lists).status == 0


def test_stop_holds_for_what_a_rendered_page_loads(web, chromium):
    def check(request):
        if request.url.endswith("/data"):
            raise Stop("no more")

    web["/"] = html(body="<script>fetch('/data')</script>")
    report = crawl(web.url, before_request=check, render=True)
    assert reasons(report) == {"/": "the crawl was stopped: no more"}


def test_try_shows_a_control_in_one_line(web):
    web["/"] = html()
    said = cli("try", hooked_site(web.url, before='raise Skip("sold out")'), status=1).stderr
    assert said.startswith("Error: Skip: sold out (shop.py:")
    assert said.count("\n") == 1


def test_a_nightly_crawl_may_stop_at_the_first_old_item(web):
    web["/"], web["/older"] = html(*range(20, 10, -1), "/older"), html(*range(10))

    def night(newest_seen, *new):
        web["/"] = html(*new, *range(20, 10, -1), "/older")
        pipeline = [stop_at(str(newest_seen))]
        report = crawl(web.url, posts_and_pager, output="out.jsonl", key="path", pipeline=pipeline)
        assert (report.status, report.alarms) == (0, [])
        return exported()

    assert len(night(None)) == 20
    assert night(20, 22, 21) == ["21", "22"]
    assert night(22, 22, 21) == ["21", "22"]  # nothing is new, so the file is left alone
    assert night(22, 23, 22, 21) == ["23"]
    assert cli("export", "--last-good").stdout.count("\n") == 20
    assert len(night(None, 23, 22, 21)) == 23
    assert cli("export", "--last-good").stdout.count("\n") == 23


def posts_and_pager(page):
    items = [item for item in listing(page).items if item["path"].isdigit()]
    return ParseResult(page.follow("a[href='/older']", posts_and_pager), items)


def test_a_pipeline_that_forgets_to_return_is_pointed_out(web):
    site = hooked_site(web.tree(3), settings="pipeline=[lambda item: item.update(a=1)]")
    assert "Does each of its functions return the item?" in cli(site).stdout
    assert "The pipeline dropped 1 of the parser's 1 items." in cli("try", site).stderr


@pytest.mark.parametrize("name", ["pipeline", "before_request", "after_response"])
@pytest.mark.parametrize("hook", [lambda item, spider: item, lambda: None, Retry])
def test_a_hook_that_cannot_be_called_as_one_is_refused_at_once(web, name, hook):
    with pytest.raises(SkitterError, match=f"{name} .* one argument"):
        crawl(web.url, **{name: hook})
    assert web.log == []
