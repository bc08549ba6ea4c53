"""A job run again: conditional requests, alarms and diffs."""

import json
import zlib
from pathlib import Path

import pytest

from persist.analysis.health import is_filled
from skitter import ParseResult
from tests.helpers import cli, crawl, read_jsonl, write
from tests.web import Answer, html

SHOP = """
from skitter import ParseResult, Site

def parse_list(page):
    return ParseResult(page.follow("a.next", parse_list) + page.follow("a.item", parse_item))

def parse_item(page):
    import helper
    return ParseResult(items=[page.extract(sku="h1::text", price=helper.PRICE)])

site = Site({url!r}, parse_list, rate=0, retries=0, output="out.jsonl", {more})
"""


class Shop:
    """Two lists of ten products each. Every page has an ETag."""

    def __init__(self, web, more=""):
        self.web, self.prices, self.broken, self.tag = web, {n: str(n) for n in range(20)}, {}, "b"
        self.unchanged = 0
        web.otherwise = self.answer
        write("shop.py", SHOP.format(url=web.url, more=more))
        write("helper.py", "PRICE = 'b::text'")

    def answer(self, hit):
        if hit.path in self.broken or hit.path == "/robots.txt":
            return Answer(status=self.broken.get(hit.path, 404))
        if hit.path in ("/", "/more"):
            shown = [n for n in self.prices if (n < 10) == (hit.path == "/")]
            body = "<a class=next href=/more></a>" + "".join(
                f"<a class=item href=/{n}></a>" for n in shown
            )
        else:
            body = (
                f"<h1>s{hit.path[1:]}</h1><{self.tag}>{self.prices[int(hit.path[1:])]}</{self.tag}>"
            )
        etag = f'"{zlib.crc32(body.encode())}"'
        if hit.headers["If-None-Match"] != etag:
            return Answer(body, headers={"ETag": etag})
        with self.web.lock:
            self.unchanged += 1
        return Answer(status=304)


def prices(path="out.jsonl"):
    return {int(item["sku"][1:]): item["price"] for item in read_jsonl(path)}


def changes(*args):
    lines = map(json.loads, cli("diff", "--json", *args).stdout.splitlines())
    return sorted((line["kind"], (line["new"] or line["old"])["sku"]) for line in lines)


def test_unchanged_pages_carry_over_run_after_run(web, queue):
    shop = Shop(web, f"queue={queue!r}")
    cli("shop.py")
    shop.prices[15] = "new"
    cli("shop.py")
    assert (prices(), shop.unchanged) == (shop.prices, 21)
    assert changes() == [("changed", "s15")]
    assert 'price: "15" -> "new"' in cli("diff").stdout
    cli("shop.py", "--processes", 2)
    assert (prices(), shop.unchanged, changes()) == (shop.prices, 43, [])
    cli("shop.py", "--fresh")
    assert shop.unchanged == 43
    assert len(list(Path("crawls").glob("*/state/run-*.sqlite"))) <= 2


def test_an_edit_even_to_a_helper_yields_no_stale_item(web):
    Shop(web)
    cli("shop.py")
    write("helper.py", "PRICE = 'h1::text'")
    cli("shop.py")
    assert prices()[3] == "s3"


SELECTOR = {"css": "b::text"}


def configured(page):
    return ParseResult(items=[page.extract(value=SELECTOR["css"])])


def test_nor_does_a_change_made_in_memory(web, monkeypatch):
    shop = Shop(web)
    values = [next(crawl(f"{web.origin}/3", configured).items())["value"] for _ in range(2)]
    monkeypatch.setitem(SELECTOR, "css", "h1::text")
    values.append(next(crawl(f"{web.origin}/3", configured).items())["value"])
    assert (values, shop.unchanged) == (["3", "3", "s3"], 2)


def test_last_modified_is_used_unless_it_is_the_present_second(web):
    then, now = "Mon, 01 Jan 2024 00:00:00 GMT", "Tue, 02 Jan 2024 00:00:00 GMT"
    web["/old"] = Answer(html(), headers={"Last-Modified": then, "Date": now})
    web["/new"] = Answer(html(), headers={"Last-Modified": now, "Date": now})
    for _ in range(2):
        crawl([f"{web.origin}/old", f"{web.origin}/new"])
    assert [web.hits(path)[1].headers["If-Modified-Since"] for path in ("/old", "/new")] == [
        then,
        None,
    ]


@pytest.mark.parametrize("key", ["", "key='sku'"])
def test_diff_tells_removed_from_not_seen(web, key):
    shop = Shop(web, key)
    cli("shop.py")
    assert "only one run" in cli("diff", status=1).text
    del shop.prices[1]
    shop.prices |= {2: "dear", -1: "new"}
    shop.broken = {"/3": 500, "/4": 404, "/more": 503}
    cli("shop.py", status=3)
    assert changes() == [("added", "s-1"), ("changed", "s2"), ("removed", "s1"), ("removed", "s4")]
    assert "11 not compared" in cli("diff").stdout


def rows(page):
    return ParseResult(
        page.follow("a", rows),
        [{"sku": text or None} for text in page.css("title::text").get().split(",")],
    )


def test_a_key_drops_repeats_across_pages(web, queue):
    web["/"], web["/2"] = html("/2", title="a,b,a,"), html(title="b,c,")
    report = crawl(web.url, rows, key="sku", queue=queue)
    assert [item["sku"] for item in report.items()] == ["a", "b", None, "c", None]
    assert report.counts.items == 5


def test_an_item_that_moves_to_another_page_is_no_change(web):
    web["/"], web["/2"] = html("/2", title="a,b"), html(title="c,c")
    crawl(web.url, rows)
    web["/"], web["/2"] = html("/2", title="c,a"), html(title="b")
    crawl(web.url, rows)
    assert changes() == [("removed", "c")]


def test_a_field_that_goes_empty_raises_an_alarm_until_it_is_accepted(web, queue):
    shop = Shop(web, f"queue={queue!r}")
    assert "sku 100%, price 100%" in cli("shop.py").stdout
    shop.tag = "i"
    for _ in range(2):  # the alarming run does not become the baseline
        output = cli("shop.py", status=3).stdout
        assert "ALARM: parse_item left 'price' empty in all 20 items" in output
        assert f"See {web.origin}/" in output
    cli("export", "--last-good", "-o", "good.jsonl")
    assert prices() == prices("good.jsonl") == shop.prices
    assert set(prices("out.suspect.jsonl").values()) == {None}
    cli("shop.py", "--accept")
    cli("shop.py")
    assert set(prices().values()) == {None}


def test_items_that_collapse_raise_an_alarm(web):
    shop = Shop(web)
    cli("shop.py")
    shop.prices = {0: "0", 1: "1"}
    assert "parse_item gave 2 items, down from 20" in cli("shop.py", status=3).stdout
    assert len(prices()) == 20


@pytest.mark.parametrize("limit", [("--max-pages", 4), ("--depth", 0), ("--exclude", r"/\d\d?$")])
def test_the_users_own_limits_raise_no_alarm_and_set_no_baseline(web, limit):
    shop = Shop(web)
    cli("shop.py")
    cli("shop.py")
    cli("shop.py", *limit)
    assert changes() == []
    shop.prices = {0: "0", 1: "1"}
    assert "down from 20" in cli("shop.py", status=3).stdout


def test_renaming_a_parser_raises_no_alarm(web):
    Shop(web)
    cli("shop.py")
    write("shop.py", Path("shop.py").read_text().replace("parse_item", "parse_product"))
    assert "ALARM" not in cli("shop.py").stdout


def test_an_edit_to_the_parser_of_a_start_request_yields_no_stale_item(web):
    Shop(web)
    for css in ("h1::text", "b::text"):
        source = f"""
            from skitter import ParseResult, Request, Site
            from tests.helpers import parse
            def detail(page):
                return ParseResult(items=[page.extract(x={css!r})])
            site = Site(Request("{web.origin}/3", detail), parse, rate=0, output="out.jsonl")"""
        cli(write("own.py", source))
    assert read_jsonl() == [{"x": "3"}]


def test_pages_behind_a_sitemap_that_failed_are_not_removed(web):
    index = "<sitemapindex><sitemap><loc>{}</loc></sitemap></sitemapindex>"
    web["/sitemap.xml"], web["/middle"] = index.format("/middle"), index.format("/list")
    web["/list"], web["/a"], web["/"] = f"{web.origin}/a", html(title="a"), html()
    cli(web.url, "--sitemap", "--rate", 0)
    web["/middle"] = Answer(status=500)
    cli(web.url, "--sitemap", "--rate", 0, "--retries", 0, status=3)
    assert "0 removed; 1 not compared" in cli("diff").stdout


def test_a_nested_field_with_nothing_in_it_is_empty():
    values = [{"amount": None, "unit": " "}, [None], [[]], {"amount": 0}, False]
    assert list(map(is_filled, values)) == [False, False, False, True, True]


@pytest.mark.parametrize(
    ("setup", "value"),
    [
        ("c = types.SimpleNamespace(x=X, lock=threading.Lock())", "c.x"),
        ("c = argparse.Namespace(x=X)", "c.x"),
        ("c = configparser.ConfigParser({'x': X})", "c['DEFAULT']['x']"),
        ("c = functools.partial(lambda x: x, X)", "c()"),
        ("c = collections.deque([X])", "c[0]"),
        ("c = dataclasses.make_dataclass('C', ['x'], slots=True)(X)", "c.x"),
        ("class C:\n    def __init__(self): self.y = X", "C().y"),
        ("class C:\n    y = property(lambda self: X)", "C().y"),
        ("class B:\n    def get(self): return X\nclass C(B): pass", "C().get()"),
        ("class C:\n    def get(self): return X\nc = C().get", "c()"),
        ("def env(name): return os.getenv(name)", "env('SETTING')"),
        (
            "import requests\nfrom random import uniform\ns = requests.Session()",
            "s and uniform and X",
        ),
    ],
)
def test_whatever_holds_a_setting_its_change_yields_no_stale_item(web, monkeypatch, setup, value):
    shop = Shop(web)
    lines = [
        "import argparse, collections, configparser, dataclasses, functools, os, threading, types",
        "from skitter import ParseResult, Site",
        "X = os.environ['SETTING']",
        setup,
        f"def parse(page): return ParseResult(items=[{{'x': {value}}}])",
        f"site = Site('{web.origin}/3', parse, rate=0, output='out.jsonl')",
    ]
    write("own.py", "\n".join(lines))
    for setting in "aab":
        monkeypatch.setenv("SETTING", setting)
        cli("own.py")
    assert (read_jsonl(), shop.unchanged) == ([{"x": "b"}], 2)


def test_limits_in_a_set_are_the_same_in_every_process(web, monkeypatch):
    Shop(web, "exclude={'aa', 'bb', 'cc', 'dd', 'ee'}")
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        assert "a part of the site" not in cli("shop.py").stdout
