"""Which requests and items are repeats of each other. Whatever is dropped must be counted."""

import random
from collections import Counter
from pathlib import Path

import pytest

from skitter import ParseResult, Request
from tests.helpers import (
    cli,
    crawl,
    exported,
    need_module,
    parse,
    paths,
    reasons,
    tree_paths,
    wait_until,
    write,
    write_site,
)
from tests.web import Answer, html, in_turn, redirect

WAYS = [{}, {"engine": "simple"}, {"engine": "asyncio"}, {"processes": 2}, {"rate": 200}]


def blog(web, posts=30, authors=3):
    web["/"] = html(*(f"/post/{n}" for n in range(posts)))
    for n in range(posts):
        web[f"/post/{n}"] = html(f"/author/{n % authors}", title=n)
    for n in range(authors):
        web[f"/author/{n}"] = html(title=f"author {n}")
    return [(str(n), f"author {n % authors}") for n in range(posts)]


def title(page):
    return page.css("title::text").get()


def posts(page):
    return ParseResult(page.follow("a", post))


def post(page):
    return ParseResult(page.follow("a", author, post={"title": title(page)}))


def author(page, post):
    return ParseResult(items=[{"post": post["title"], "author": title(page)}])


def pairs(report):
    return sorted((item["post"], item["author"]) for item in report.items())


def downloads(web):
    return sum(path.startswith("/author") for path in web.paths)


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_a_page_is_parsed_for_each_record_and_downloaded_once(web, queue, way):
    if way.get("engine") == "asyncio":
        need_module("aiohttp", "asyncio")
    expected = blog(web)
    for runs in (1, 2):
        report = crawl(web.url, posts, queue=queue, **way)
        assert (pairs(report), downloads(web)) == (sorted(expected), 3 * runs)
        assert (report.status, report.counts.merged) == (0, 0)


@pytest.mark.parametrize("settings", [{"queue": "memory"}, {"cache_size": 0}, {"cache_size": 1}])
def test_a_join_is_whole_whatever_room_the_cache_has(web, settings):
    expected = blog(web)
    assert pairs(crawl(web.url, posts, **settings)) == sorted(expected)


def authors_first(page):
    return ParseResult([Request("/author/0", parse, priority=1), *page.follow("a", post)])


def test_a_join_reaches_pages_that_were_seen_moved_or_gone(web):
    blog(web, 12, 4)
    web["/author/1"], web["/author/3"] = redirect("/author/2"), Answer(status=404)
    report = crawl(web.url, authors_first)
    joined = Counter(item["author"] for item in report.items() if "author" in item)
    assert (joined, report.counts.failed) == ({"author 0": 3, "author 2": 6}, 3)
    assert [len(web.hits(f"/author/{n}")) for n in (0, 1)] == [1, 1]


def test_a_join_survives_kills(web, start):
    expected = blog(web, 150, 7)
    source = f"from {__name__} import *\nsite = __import__('skitter').Site({web.url!r}, posts)"
    command = (write("blog.py", source), "--rate", 300, "-o", "out.jsonl")
    with web.holding("/post/149"):
        for goal in (40, 100):
            process = start(*command)
            wait_until(lambda: len(web.log) > goal)  # noqa: B023
            process.kill()
            process.wait()
    cli(*command)
    assert Path("out.jsonl").read_text().count("\n") == len(expected)


def test_joined_rows_are_neither_merged_nor_doubled_in_postgres(web, postgres):
    for size in (30, 30, 27):
        expected = blog(web, size)
        assert crawl(web.url, posts, output=postgres.url).status == 0
        assert sorted(postgres.query("SELECT post, author FROM items")) == sorted(expected)


def test_a_join_keeps_the_rows_of_records_that_a_run_did_not_see(web, postgres):
    blog(web, 60)
    for batch in (range(30), range(30, 60)):
        seeds = write("seeds.txt", "".join(f"{web.origin}/post/{n}\n" for n in batch))
        assert crawl([], post, seeds=seeds, output=postgres.url).status == 0
    assert crawl([], post, seeds=seeds, output=postgres.url, max_pages=40).status == 0
    assert postgres.query("SELECT count(*), count(DISTINCT post) FROM items") == [(60, 60)]


def test_a_record_that_is_lost_on_its_way_to_a_join_is_an_alarm(web):
    blog(web)
    crawl(web.url, posts)
    web["/post/7"] = Answer(status=500)
    assert crawl(web.url, posts, retries=0).alarms[0].startswith("1 of the last good run's items")


def test_one_private_page_with_many_records_is_no_block(web):
    blog(web, 60, 2)
    web["/author/1"] = Answer(status=403)
    report = crawl(web.url, posts, outage_timeout=3600)
    assert (report.status, report.counts.failed, len(web.hits("/author/1"))) == (0, 30, 1)


def disguised(page):
    headers = {"User-Agent": f"Agent {random.random()}"}
    links = [Request(url, disguised, headers=headers) for url in page.links()]
    return ParseResult(links, parse(page).items)


def test_a_user_agent_that_rotates_repeats_no_page(web):
    report = crawl(web.tree(30), disguised)
    assert (paths(report), report.counts.merged > 0) == (tree_paths(30), True)


def test_the_sitemap_of_a_site_in_a_folder(web):
    web["/v2/"], web["/v2/a"], web["/v2/sitemap.xml"] = html("a"), html(), f"{web.origin}/v2/a"
    assert "2 items" in cli(f"{web.origin}/v2/", "--sitemap", "--depth", 0, "--rate", 0).stdout


def trail(page, state=None):
    state = {"steps": [*(state or {}).get("steps", []), page.url]}
    return ParseResult(page.follow("a", trail, state=state), parse(page).items)


def ping(page, state=None):
    return ParseResult(page.follow("a", pong, state={"n": (state or {"n": 0})["n"] + 1}))


def pong(page, state):
    return ParseResult(page.follow("a", ping, state={"n": state["n"] + 1}), parse(page).items)


def again(page):
    return ParseResult(
        [Request(url, again, repeat=True) for url in page.links()], parse(page).items
    )


@pytest.mark.parametrize("parser", [trail, ping, again])
@pytest.mark.parametrize("seed", range(3))
def test_no_cycle_is_endless(web, parser, seed):
    dice = random.Random(seed)
    for n in range(12):
        web[f"/{n}"] = html(f"/{(n + 1) % 12}", f"/{(n + 2) % 12}", f"/{dice.randrange(12)}")
    report = crawl(f"{web.origin}/0", parser)
    assert (len(set(paths(report))), report.counts.done < 60) == (12, True)


def tagged(page, tag=None):
    links = (
        [Request("/x", tagged, {"tag": n}, repeat=REPEAT[page.url[-1]]) for n in (1, 2, 3)]
        if not tag
        else []
    )
    return ParseResult(links, [{"tag": tag}] if tag else [])


REPEAT = {"n": None, "t": True, "f": False}


@pytest.mark.parametrize(
    ("mode", "tags", "merged"), [("n", [1], 2), ("t", [1, 2, 3], 0), ("f", [1], 2)]
)
def test_other_arguments_are_merged_and_counted_unless_told_to_repeat(
    web, queue, mode, tags, merged
):
    web.otherwise = html()
    report = crawl(f"{web.origin}/{mode}", tagged, queue=queue)
    assert (sorted(item["tag"] for item in report.items()), len(web.hits("/x"))) == (tags, 1)
    assert (report.merged.count, report.skips, report.failures) == (merged, [], [])
    assert report.merged.example == (f"{web.origin}/x for tagged" if merged else "")


def echo(page):
    return ParseResult(items=[{"text": page.text}])


def variants(page):
    requests = [Request("/x", echo, headers={"Range": f"bytes={n}-"}) for n in (0, 5, 5)]
    requests += [Request("/x", echo, headers={"Referer": f"{page.url}{n}"}) for n in (1, 2)]
    requests += [Request("/x", parse), Request("/x", post, repeat=False)]
    return ParseResult(requests)


def test_another_parser_or_other_headers_make_another_request(web, queue):
    web["/"], web["/x"] = html(), lambda hit: hit.headers["Range"] or "whole"
    report = crawl(web.url, variants, queue=queue)
    texts = sorted(item.get("text") or item["path"] for item in report.items())
    assert (texts, report.counts.done) == (["/x", "bytes=0-", "bytes=5-", "whole"], 5)


def test_a_replay_tells_those_requests_apart(web):
    need_module("warcio", "warc")
    web["/"], web["/x"] = html(), lambda hit: hit.headers["Range"] or "whole"
    live, replay = (crawl(web.url, variants, **{mode: True}) for mode in ("record", "replay"))
    assert sorted(map(str, replay.items())) == sorted(map(str, live.items()))


KINDS = """
from skitter import ParseResult, Request, Site

def first(page):
    order = [users, products, offers][:: int(page.text)]
    return ParseResult([Request(f"/{{f.__name__}}", f) for f in order])

def users(page):
    return ParseResult(items=[{{"id": n, "name": "Ann", "email": "a"}} for n in range(5)])

def products(page):
    return ParseResult(items=[{{"id": n, "name": "Lamp", "price": 1}} for n in range(3, 9)])

def offers(page):
    return ParseResult(items=[{{"id": 3, "name": "Lamp", "price": 1}}])

site = Site({url!r}, first, key="id", rate=0, workers=1)
"""


def test_each_kind_of_dict_has_its_own_keys_and_drops_are_counted(web, queue, postgres):
    write("kinds.py", KINDS.format(url=web.url))
    for order in ("1", "-1"):
        web.otherwise = order
        output = cli("kinds.py", "--queue", queue, "-o", postgres.url, "--accept").stdout
        assert "11 items" in output
        assert "1 item dropped, as an earlier item had the same key\n      [3] on http" in output
        assert postgres.query("SELECT count(email), count(price) FROM items") == [(5, 6)]


def test_a_url_that_was_too_deep_comes_back_with_the_sitemap(web, queue):
    web["/"] = html("/a", "/b", "/unlisted")
    web["/a"] = web["/b"] = html("/", "/b")
    web["/sitemap.xml"] = in_turn(Answer(status=500), f"{web.origin}/a\n{web.origin}/b")
    report = crawl(web.url, start=web.url, sitemap=True, depth=0, queue=queue)
    assert (paths(report), list(reasons(report))) == (["/", "/a", "/b"], ["/unlisted"])
    assert (report.counts.skipped, report.counts.waiting) == (1, 0)


def test_a_url_that_was_too_deep_comes_back_by_a_shorter_path(web, queue):
    web["/"], web["/long"], web["/way"] = html("/short", "/long"), html("/way"), html("/goal")
    web["/short"], web["/goal"] = in_turn(Answer(status=500), html("/goal")), html()
    write_site(web.url)
    cli("shop.py", "--depth", 2, "--retries", 0, "--queue", queue, "-o", "out.jsonl", status=3)
    assert "5 items, 5 pages done, 0 failed, 0 skipped" in cli("retry").stdout


def pause(web, start, *options):
    with web.holding("/p/1"):
        process = start("shop.py", "--workers", 1, *options)
        wait_until(lambda: web.hits("/p/1"))
        process.terminate()
        process.wait()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((), ("--exclude", "/p/[345]$"), 13),
        ((), ("--depth", 0), 1),
        (("--exclude", "/p/[345]$"), (), 31),
        (("--depth", 1, "--include", "/p/[123]$"), ("--depth", 2), 31),
    ],
    ids=str,
)
def test_a_resume_applies_its_own_filters(web, start, queue, first, second, expected):
    write_site(web.tree(31))
    pause(web, start, "--queue", queue, *first)
    output = cli("shop.py", "--queue", queue, "-o", "out.jsonl", *second).text
    assert (len(exported()), "Resuming" in output) == (expected, True)
    assert (exported() == tree_paths(31)) == ("0 skipped" in output)


def test_keyed_rows_that_shared_one_kind_are_not_doubled(web, postgres):
    source = KINDS.format(url=web.url).replace("range(3, 9)", "range(10, 16)")
    source = source.replace('"id": 3', '"id": 10')
    web.otherwise = "1"
    one_kind = source.replace('"email": "a"', '"price": 0')
    renamed = source.replace("users", "people").replace("email", "mail")
    for text in (one_kind, source, renamed):
        cli(write("kinds.py", text), "-o", postgres.url, "--accept")
        assert postgres.query("SELECT count(*) FROM items") == [(11,)]


ODD = """
from skitter import ParseResult, Site

def parse(page):
    value = [b"raw", float("nan")]
    for _ in range(900 if page.url.endswith("/1") else 150):
        value = [value]
    return ParseResult(page.follow("a", parse), [{{"deep": value}}])

site = Site({url!r}, parse, rate=0)
"""


def test_values_that_json_cannot_hold_are_counted_or_fail_their_page_only(web):
    write("odd.py", ODD.format(url=web.tree(3)))
    output = cli("odd.py", "-o", "out.jsonl", "-o", "out.csv", "-o", "out.db", status=3).stdout
    assert "the item's 'deep' nests more than 200 deep" in output
    assert "2 items with bytes, stored as base64\n      such as 'deep' on http" in output
    assert "2 items with NaN or infinity, stored as null" in output
    assert Path("out.jsonl").read_text().count("\n") == 2
