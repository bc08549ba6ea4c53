"""new, try, shell, check, and recording and replay."""

from pathlib import Path

import pytest

from parser import books
from skitter import Page, ParseResult, Request
from tests.helpers import (
    ROOT,
    cli,
    crawl,
    exported,
    need_module,
    parse,
    paths,
    read_jsonl,
    reasons,
    tree_paths,
    write,
    write_site,
)
from tests.integration.test_logins import behind_a_login
from tests.web import Answer, html, in_turn, redirect


def test_from_a_url_to_a_tested_site(web):
    web["/"], web["/1"] = html("/1"), html(title="Chair")
    cli("new", "shop", web.url)
    assert "File exists" in cli("new", "shop", web.url, status=1).text
    assert f"{web.origin}/1 -> parse_item" in cli("try", "shop.py", "--save").stdout
    assert (
        '"title": "Chair"'
        in cli("try", "shop", f"{web.origin}/1", "--parser", "parse_item", "--save").stdout
    )
    cli("shop.py", "-o", "out.jsonl")
    assert [item["title"] for item in read_jsonl()] == ["Chair"]

    asked = len(web.log)
    assert "2 samples: 0 changed" in cli("check", "shop.py").stdout
    write("shop.py", Path("shop.py").read_text().replace('title="title"', 'title="h1"'))
    changes = [
        " ".join(line.split()) for line in cli("check", "shop.py", status=3).stdout.splitlines()
    ]
    assert {'- "title": "Chair",', '+ "title": null,'} <= set(changes)
    cli("check", "shop.py", "--update")
    cli("check", "shop.py")
    write("shop.py", Path("shop.py").read_text().replace("**page.", "**oops."))
    assert "NameError" in cli("check", "shop.py", "--update", status=3).stdout
    assert len(web.log) == asked


def test_try_takes_a_saved_file_and_arguments():
    write(
        "person.html", "<article data-id=1><h1>Bo</h1><i class=age>9</i><time datetime=2020-01-02>"
    )
    command = ("try", "demo", "person.html", "--parser")
    assert '"city": "Oslo"' in cli(*command, "parse_profile", "--arg", "city=Oslo").stdout
    assert "--arg name=value" in cli(*command, "parse_profile", status=2).text
    assert (
        "It has: parse_cities, parse_city, parse_profile" in cli(*command, "parse", status=2).text
    )


def test_try_logs_in_and_reports_a_page_that_it_cannot_get(web):
    behind_a_login(web, 3)
    assert '"path": "/p/1"' in cli("try", "shop.py", f"{web.origin}/p/1").stdout
    assert "HTTP 404" in cli("try", "shop.py", f"{web.origin}/nothing", status=1).text


def test_shell(web):
    web["/"] = html(title="Hello")
    assert (
        "'HELLO'" in cli("shell", web.url, input="page.css('title::text').get().upper()\n").stdout
    )


def test_the_demos_parsers_against_their_samples():
    assert "3 samples: 0 changed, 0 with errors" in cli("check", "demo", cwd=ROOT).stdout


def test_the_books_parsers_on_pages_in_that_sites_layout():
    listing = '<article class=product_pod><h3><a href="a_1/index.html"></a></h3></article>'
    listing += "<li class=next><a href=page-2.html>"
    requests = books.parse_list(Page("https://books.test/catalogue/page-1.html", listing)).requests
    assert [(r.url.rpartition("catalogue")[2], r.parser) for r in requests] == [
        ("/a_1/index.html", books.parse_book),
        ("/page-2.html", books.parse_list),
    ]
    page = """<ul class=breadcrumb><li><a>Home</a><li><a>Books</a><li><a>Poetry</a></ul>
        <div class=product_main><h1>Odes</h1><p class=price_color>£51.70</p>
        <p class="star-rating Three"></p></div><div id=product_description></div><p>Verse.</p>
        <table><tr><th>UPC</th><td>a1</td></tr></table>"""
    [book] = books.parse_book(Page("https://books.test/", page)).items
    assert [
        str(book[name]) for name in ("upc", "title", "category", "price", "stars", "description")
    ] == ["a1", "Odes", "Poetry", "51.70", "3", "Verse."]


@pytest.fixture
def warc():
    need_module("warcio", "warc")


def test_replay_runs_an_edited_parser_with_no_network(web, warc):
    from warcio.archiveiterator import ArchiveIterator

    write_site(web.tree(20))
    cli("shop.py", "--record", "-o", "live.jsonl")
    [recording] = Path("crawls").glob("*/warc/*.warc.gz")
    with recording.open("rb") as file:
        assert sum(r.http_headers.get_statuscode() == "200" for r in ArchiveIterator(file)) == 20
    asked = len(web.log)
    write_site(
        f"{web.origin}/p/0", before='page = Page(page.url + "x", page.text + "<a href=/new>")'
    )
    output = cli("shop.py", "--replay", "--rate", 0.01, "-o", "out.jsonl", status=3).stdout
    assert exported() == sorted(f"{path}x" for path in tree_paths(20))
    assert (exported("live.jsonl"), len(web.log)) == (tree_paths(20), asked)
    assert "1 failed: not in the recording" in output


def varied(page):
    posts = [Request("/api", parse, data={"n": n}) for n in (1, 2)]
    return ParseResult(posts + page.follow("a", parse) + page.download("img"))


def test_a_replay_gives_what_the_crawl_gave(web, warc, transport):
    web["/"], web["/api"] = (
        html("/hop", "/gone", body="<img src=/a.png>"),
        lambda hit: html(title=hit.body.decode()),
    )
    web["/hop"], web["/a.png"] = redirect("/caf\xe9"), bytes(range(256))
    web["/caf%E9"] = Answer(
        b"<title>\xe9</title>", headers={"Content-Type": "text/html; charset=latin1"}
    )
    live, replay = (
        crawl(web.url, varied, **{mode: True}, **transport) for mode in ("record", "replay")
    )
    assert sorted(str(item.get("title", item.get("size"))) for item in replay.items()) == [
        "256",
        "n=1",
        "n=2",
        "é",
    ]
    assert reasons(replay) == reasons(live) == {"/gone": "HTTP 404"}


@pytest.mark.parametrize("cut", [1, 30, 150, 300])
def test_a_recording_that_a_kill_cut_short_still_replays(web, warc, cut):
    url = web.tree(4)
    crawl(url, record=True, job="job", workers=1)
    [recording] = Path("job/warc").iterdir()
    recording.write_bytes(recording.read_bytes()[:-cut])
    report = crawl(url, replay=True, job="job")
    assert sorted([*paths(report), *reasons(report)]) == tree_paths(4)
    assert {item["title"] for item in report.items()} >= {"0", "1", "2"}
    assert set(reasons(report).values()) <= {"not in the recording"}


def test_a_resume_that_adds_record_says_what_it_misses(web):
    write_site(web.tree(3))
    web["/p/2"] = in_turn(Answer(status=500), html())
    cli("shop.py", "--retries", 0, "--cookie", "a=1", status=3)
    cli("retry")
    assert "Only a part of this run is recorded" in cli("shop.py", "--record").stderr
