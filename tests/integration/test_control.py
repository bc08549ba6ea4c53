"""What a parser controls: yielding, statuses, on_error, and a request's own proxy and timeout."""

import asyncio
import threading
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

import skitter
from skitter import ParseResult, Render, Request, Retry, Site, Skip, Stop
from tests.helpers import cli, crawl, need_module, read_jsonl, reasons, wait_until, write
from tests.web import Answer, Raw, free_port, html, in_turn, redirect

ENGINES = ["threads", "simple", "asyncio"]


def items(report):
    return sorted(report.items(), key=str)


# Parsers that yield.


def yield_links(page):
    yield {"path": page.url.rpartition("/")[2]}
    yield from page.follow("a", yield_links)
    yield None


async def yield_links_async(page):
    await asyncio.sleep(0)
    yield page.follow("a", yield_links_async)
    yield {"path": page.url.rpartition("/")[2]}


def return_a_generator(page):
    values = [*page.follow("a", return_a_generator), {"path": page.url.rpartition("/")[2]}]
    return (value for value in values)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("parser", [yield_links, yield_links_async, return_a_generator])
def test_a_parser_may_yield_requests_and_items(web, parser, engine):
    report = crawl(web.tree(30), parser, engine=engine)
    assert sorted(int(item["path"]) for item in report.items()) == list(range(30))
    assert report.status == 0


@dataclass
class Shirt:
    sizes: list


def yield_one_thing_again(page):
    item, shirt = {"sizes": []}, Shirt([])
    for size in "SM":
        item["sizes"].append(size)
        shirt.sizes.append(size.lower())
        yield item
        yield shirt
        yield Request("/next", echo_record, {"record": item})
    return {"sizes": "returned"}


def echo_record(page, record):
    yield {"sizes": len(record["sizes"])}


def test_a_value_is_kept_as_it_was_when_it_was_yielded(web):
    web.otherwise = html()
    found = [item["sizes"] for item in crawl(web.url, yield_one_thing_again).items()]
    assert found[:5] == [["S"], ["s"], ["S", "M"], ["s", "m"], "returned"]
    assert sorted(found[5:]) == [1, 2]


def change_one_request(page):
    body, headers, row = {"query": {}}, {}, defaultdict(list)
    request = Request("/", note_status)
    for n in "12":
        body["query"]["page"] = headers["X-Page"] = n
        row["pages"].append(n)
        request.url = f"/url{n}"
        yield request
        yield Request("/json", note_status, json=body)
        yield [Request("/data", note_status, data=body["query"])]
        yield ParseResult([Request("/header", note_status, headers=headers)], [row])


def test_a_request_is_kept_as_it_was_when_it_was_yielded(web):
    web.otherwise = html()
    found = list(crawl(web.url, change_one_request).items())
    assert found[:2] == [{"pages": ["1"]}, {"pages": ["1", "2"]}]
    assert sorted(web.paths[1:]) == sorted(["/url1", "/url2", *["/json", "/data", "/header"] * 2])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("yield '/a'", "(shop.py:5): it yielded a str. For a link, yield Request"),
        ("yield [{'a': 1}]", "(shop.py:5): it yielded a list. To yield each of its members"),
        ("yield helper()", "(shop.py:5): it yielded a generator."),
        ("yield from helper()", "(shop.py:5): it yielded a int, which is neither"),
        ("yield {'a': object()}", "(shop.py:5): an item holds a object"),
        ("yield {'a': page.css('*')}", "(shop.py:5): an item holds a Selector"),
        ("a = {}; a['a'] = a; yield a", "(shop.py:5): it yielded a value that nests too deeply"),
        ("yield next(iter([]))", "StopIteration (shop.py:5 in parse)"),
        ("yield Request('/', parse, {'a': 1})", "(shop.py:5): the request's args do not fit parse"),
        ("yield Request('/', parse, {'proxy': 'u:secret@p'})", "Request(url, parser, proxy=...)"),
        ("yield Request(None, parse)", "(shop.py:5): a Request's URL must be a string"),
        ("yield 1 / 0", "ZeroDivisionError: division by zero (shop.py:5 in parse)"),
        ("yield Request('/', parse, statuses='404')", "(shop.py:5): statuses must be numbers"),
        ("yield Request('/', parse, timeout=0)", "(shop.py:5): a Request's timeout must be"),
        ("yield Request('/', parse, proxy='ftp://u:secret@p')", "a Request's proxy: expected"),
        ("yield Request('/', parse, on_error=helper)", "on_error must take the failure"),
        ("yield Request('/', parse, on_error=lambda f: 1)", "cannot be stored by name"),
    ],
)
def test_bad_use_fails_the_page_and_points_at_the_line(web, line, message):
    web["/"] = html()
    source = f"""
        from skitter import Request, Site
        def parse(page):
            yield {{"lost": "with its page"}}
            {line}
        def helper():
            yield 5
        site = Site({web.url!r}, parse)
        """
    text = cli(write("shop.py", source), status=3).text
    assert message in text
    assert "0 items" in text
    assert "secret" not in text


def yield_for_ever(page):
    while True:
        yield None


def test_a_parser_that_yields_for_ever_fails_only_its_page(web, monkeypatch):
    monkeypatch.setattr("crawler.parsing.yielding.MAX_YIELDS", 100)
    web["/"] = html()
    assert "more than 100 values" in reasons(crawl(web.url, yield_for_ever))["/"]


def yield_and_stop(page):
    yield {"n": 1}
    yield Request("/a", yield_and_stop)
    raise Stop("enough")


def test_what_was_yielded_before_a_stop_is_kept(web):
    web.otherwise = html()
    report = crawl(web.url, yield_and_stop)
    assert (items(report), web.paths, report.status) == ([{"n": 1}], ["/"], 0)


# Statuses.


def ask_for_statuses(page):
    for url in page.links():
        yield Request(url, note_status, statuses=[302, 403, 404, 503])


def note_status(page):
    yield {"status": page.status, "text": page.text, "to": page.headers.get("location")}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_parser_gets_the_statuses_that_it_asks_for(web, queue, engine):
    web["/"], web["/302"] = html(200, 302, 403, 404, 410, 503), redirect("/never")
    web.otherwise = lambda hit: Answer("why", int(hit.path[1:4]) if hit.path[1].isdigit() else 404)
    report = crawl(web.url, ask_for_statuses, queue=queue, engine=engine)
    assert items(report) == [
        {
            "status": status,
            "text": "why" * (status != 302),
            "to": "/never" * (status == 302) or None,
        }
        for status in (200, 302, 403, 404, 503)
    ]
    assert reasons(report) == {"/410": "HTTP 410"}
    assert len(web.paths) == 7
    assert report.status == 0


def list_and_note(page):
    yield from page.follow("a", list_and_note)
    yield {"url": page.url, "text": "gone" if page.status == 404 else page.text}


def test_a_page_that_turns_into_a_wanted_404_raises_no_alarm_and_is_never_cached(web):
    gone = Answer("no", 404, {"ETag": '"1"'})
    web["/"], web["/a"] = html("/a"), in_turn(html(body="long " * 500), gone, gone)
    for _ in range(3):
        report = crawl(web.url, list_and_note, statuses=404)
        assert (report.status, report.counts.items) == (0, 2)
    assert "If-None-Match" not in web.hits("/a")[-1].headers


def download_all(page):
    yield from page.download("a")


def test_a_sites_statuses_hide_neither_a_missing_file_nor_a_refused_login(web):
    web["/"], web["/login"] = html("/missing.bin"), Answer("", 401)
    report = crawl(web.url, download_all, statuses=[401, 404])
    assert (items(report), reasons(report)) == ([], {"/missing.bin": "HTTP 404"})
    login = Request(f"{web.url}login", note_status, data={"password": "wrong"})
    with pytest.raises(skitter.SkitterError, match="the login failed"):
        crawl(web.url, download_all, statuses=[401, 404], login=login)


def ask_twice(page):
    yield Request("/a", note_status)
    yield Request("/a", note_status, statuses=[404])
    yield Request("/a", note_status, on_error=handle_quietly)
    for _ in range(2):
        yield Request("/b", note_status, statuses=[404])


def test_statuses_or_an_on_error_that_a_merge_loses_are_counted(web, queue):
    web["/"] = html()
    assert crawl(web.url, ask_twice, queue=queue).merged.count == 2


# on_error.

calls = []


def ask_with_on_error(page):
    for url in page.links():
        yield Request(url, parse_named, {"name": url.rpartition("/")[2]}, on_error=note_failure)


def parse_named(page, name):
    yield {"name": name, "share": 1 / len(page.text)}


def note_failure(failure, name):
    calls.append(name)
    assert failure.args == {"name": name}
    yield {"name": name, "status": failure.status, "reason": failure.reason[:8]}
    if failure.status == 404 and name == "dead":
        yield Request("/mirror", parse_named, {"name": "mirror"})


@pytest.mark.parametrize("engine", ENGINES)
def test_on_error_gets_each_final_failure_once(web, queue, engine):
    calls.clear()
    web["/"], web["/mirror"] = html("dead", "broken", "flaky", "empty", "cut", "private"), "1"
    web["/broken"], web["/flaky"] = Answer("", 500), in_turn(Answer("", 500), "1")
    web["/empty"], web["/cut"], web["/private"] = "", Raw([b""]), Answer("", 403)
    report = crawl(web.url, ask_with_on_error, queue=queue, engine=engine, retries=1)
    found = {item["name"]: item.get("status", "parsed") for item in report.items()}
    failed = {"dead": 404, "broken": 500, "empty": None, "cut": None, "private": 403}
    assert found == failed | {"flaky": "parsed", "mirror": "parsed"}
    assert sorted(calls) == sorted(failed)
    assert (report.counts.failed, report.counts.done, report.counts.items) == (5, 3, 7)
    assert report.status == 3


def test_on_error_is_not_called_for_an_outage_that_ends(web):
    calls.clear()
    answers = iter(range(12))
    web["/"] = html(*range(10))
    web.otherwise = lambda hit: "1" if next(answers, None) is None else Answer("", 502)
    web["/robots.txt"] = ""
    report = crawl(web.url, ask_with_on_error, retries=3)
    assert (calls, report.counts.items) == ([], 10)


async def handle_async(failure):
    await asyncio.sleep(0)
    return ParseResult(items=[{"url": failure.url}])


def handle_quietly(failure):
    pass


def handle_badly(failure):
    yield {"lost": 1}
    raise KeyError("oops")


def handle_by_skipping(failure):
    raise Skip("not wanted")


def handle_by_retrying(failure):
    raise Retry("once more")


def ask_for_the_dead(page, handler):
    yield {"start": 1}
    yield Request("/dead", note_status, on_error=globals()[handler])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("handler", "count", "reason", "status"),
    [
        ("handle_async", 2, "HTTP 404", 0),
        ("handle_quietly", 1, "HTTP 404", 0),
        ("handle_badly", 1, "HTTP 404, and then on_error failed with KeyError: 'oops' (test_", 3),
        ("handle_by_skipping", 1, "not wanted", 0),
        ("handle_by_retrying", 1, "HTTP 404, and then on_error failed with once more", 3),
    ],
)
def test_on_error_may_return_raise_or_be_async(web, engine, handler, count, reason, status):
    web["/"] = html()
    report = crawl(web.url, ask_for_the_dead, args={"handler": handler}, engine=engine, retries=1)
    assert reasons(report)["/dead"].startswith(reason)
    assert (report.counts.items, report.status) == (count, status)


def write_join(web, before=""):
    source = f"""
        import os
        from skitter import Request, Site
        def parse(page):
            for url in page.links():
                yield Request(url, detail, {{"id": url.rpartition("/")[2]}}, on_error=failed)
        def detail(page, id):
            yield {{"id": id, "text": page.text}}
        def failed(failure, id):
            {before}
            yield {{"id": id, "text": None}}
        site = Site({web.url!r}, parse, key="id", rate=0, retries=0, output="out.jsonl")
        """
    return write("shop.py", source)


def texts():
    return sorted((item["id"], item["text"]) for item in read_jsonl())


def test_retry_puts_the_page_in_the_place_of_what_on_error_gave(web, queue):
    web["/"], web["/a"] = html("a", "b", "c"), "A"
    web["/b"] = web["/c"] = Answer("", 500)
    cli(write_join(web), "--queue", queue, "--job", "shop", status=3)
    assert texts() == [("a", "A"), ("b", None), ("c", None)]
    assert "1 item found" in cli("search", "shop", "b").text
    web["/b"] = "B"
    assert "3 items" in cli("retry", "shop", status=3).text
    assert "1 item found" in cli("search", "shop", "b").text
    assert texts() == [("a", "A"), ("b", "B"), ("c", None)]


def test_on_error_neither_hides_a_lost_page_nor_is_missed_when_nothing_fails(web):
    web["/"], web.otherwise = html(*range(8)), Answer("", 404)
    web["/0"] = "zero"
    cli(write_join(web))
    web.otherwise = lambda hit: hit.path
    cli("shop.py")
    good = texts()
    web["/3"] = Answer("", 500)
    assert "of the last good run's items are missing" in cli("shop.py", status=3).text
    assert texts() == good


@pytest.mark.parametrize("options", [[], ["--processes", "2"], ["--engine", "gevent"]])
def test_a_kill_inside_on_error_loses_and_repeats_nothing(web, start, options):
    if "gevent" in options:
        need_module("gevent", "gevent")
    web["/"], web["/a"] = html("a", "b"), "A"
    hang = "os.path.exists('hung') or (open('hung', 'w').close(), __import__('time').sleep(60))"
    process = start(write_join(web, hang), *options)
    wait_until(lambda: Path("hung").exists())
    process.kill()
    process.wait()
    cli("shop.py", *options)
    assert texts() == [("a", "A"), ("b", None)]


# A request's own proxy and timeout.


def ask_with_timeouts(page):
    yield Request("/slow?short", note_status, timeout=0.1)
    yield Request("/slow?long", note_status, timeout=60)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("usual", [0.5, 60])
def test_a_requests_timeout_takes_the_place_of_the_crawls(web, engine, usual):
    over = threading.Event()
    web["/"], web["/slow?long"] = html(), lambda hit: over.wait(0.8) or "late"
    web["/slow?short"] = lambda hit: over.wait() and "never"
    site = Site(Request(web.url, ask_with_timeouts, timeout=60), ask_with_timeouts)
    settings = {"retries": 0, "outage_timeout": 0, "ignore_robots": True}
    report = skitter.crawl(site, engine=engine, timeout=usual, rate=0, **settings)
    over.set()
    assert [item["text"] for item in report.items()] == ["late"]
    assert list(reasons(report)) == ["/slow?short"]


def ask_through(page, url, proxies):
    for proxy in proxies:
        yield Request(url, note_status, proxy=proxy, repeat=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_request_and_its_robots_and_redirects_go_through_its_own_proxy(web, other, engine):
    def proxy(hit):
        if hit.path.endswith("/moved"):
            return redirect("/page")
        return hit.headers.get("Proxy-Authorization", "")

    web["/"], other.otherwise = html(), proxy
    proxies = [f"{name}:pw@{other.host}" for name in ("de", "fr")]
    args = {"url": "http://shop.invalid/moved", "proxies": proxies}
    report = crawl(web.url, ask_through, args=args, allow_host="shop.invalid", engine=engine)
    assert [item["text"] for item in items(report)] == ["Basic ZGU6cHc=", "Basic ZnI6cHc="]
    assert other.paths[0] == "http://shop.invalid/robots.txt"
    assert web.paths == ["/"]


def test_try_goes_through_the_proxy_of_the_sites_start(other):
    other.otherwise = html(title="By proxy")
    source = f"""
        from skitter import Request, Site
        def parse(page):
            yield page.fields(title="title")
        site = Site(Request("http://shop.invalid/", parse, proxy={other.host!r}), parse)
        """
    assert "By proxy" in cli("try", write("shop.py", source), "http://shop.invalid/a").text


def test_an_empty_proxy_is_a_direct_connection(web, other):
    other.otherwise, web["/direct"] = html(), "direct"
    args = {"url": f"{web.url}direct", "proxies": [""]}
    report = crawl(web.url, ask_through, args=args, proxy=other.host)
    assert [item["text"] for item in report.items()] == ["direct"]


def test_a_rendered_page_loads_its_scripts_through_its_proxy(other, chromium):
    other["http://shop.invalid/"] = '<body><script src="/a.js"></script>'
    script = "document.body.append('by' + 'proxy')"
    other["http://shop.invalid/a.js"] = Answer(script, headers={"Content-Type": "text/javascript"})
    start = Request("http://shop.invalid/", note_status, proxy=other.host, render=True, timeout=120)
    [item] = skitter.crawl(Site(start, note_status), rate=0).items()
    assert "byproxy" in item["text"]


def test_a_hook_that_changes_the_host_keeps_the_requests_proxy(other):
    def move(request):
        request.url = request.url.replace("shop.invalid", "mirror.invalid")

    other.otherwise = "by proxy"
    start = Request("http://shop.invalid/a", note_status, proxy=other.host)
    [item] = skitter.crawl(Site(start, note_status, before_request=move), rate=0).items()
    assert (item["text"], other.paths[-1]) == ("by proxy", "http://mirror.invalid/a")


@pytest.mark.parametrize("sitemap", [True, "http://shop.invalid/sitemap.xml"])
def test_a_start_requests_sitemap_goes_through_its_proxy(other, sitemap):
    listed = "<urlset><url><loc>http://shop.invalid/a</loc></url></urlset>"
    other["http://shop.invalid/sitemap.xml"], other["http://shop.invalid/a"] = listed, "by proxy"
    start = Request("http://shop.invalid/", note_status, proxy=other.host)
    [item] = skitter.crawl(Site(start, note_status), sitemap=sitemap, rate=0).items()
    assert item["text"] == "by proxy"


def ask_through_good_and_dead(page, url, good, dead):
    for n in range(8):
        yield Request(
            f"{url}{n}", note_status, proxy=dead if n < 4 else good, on_error=handle_async
        )


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("is_new_host", [False, True])
def test_a_dead_proxy_fails_only_the_requests_that_name_it(web, other, engine, is_new_host):
    web.otherwise, other.otherwise = html(), "by proxy"
    url = "http://shop.invalid/" if is_new_host else web.url
    args = {"url": url, "good": other.host, "dead": f"127.0.0.1:{free_port()}"}
    settings = {"allow_host": "shop.invalid", "engine": engine, "retries": 1}
    report = crawl(web.url, ask_through_good_and_dead, args=args, **settings)
    assert sorted(reasons(report)) == ["/0", "/1", "/2", "/3"]
    assert (report.counts.items, report.counts.waiting, report.status) == (8, 0, 3)
    assert set(web.paths) == {"/"}


def test_a_rendered_page_is_parsed_once_what_it_waits_for_is_there(web, chromium):
    add = "document.body.append(document.createElement('hr'))"
    web["/"] = f"<body><script>setTimeout(() => {add}, 1500)</script>"
    start = Request(web.url, note_status, render=Render(wait_for="hr"), timeout=120)
    [item] = skitter.crawl(Site(start, note_status), rate=0).items()
    assert "<hr>" in item["text"]
