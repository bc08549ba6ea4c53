"""The command line, as a user meets it."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import MAIN, cli, exported, read_jsonl, tree_paths, wait_until, write, write_site
from tests.web import Answer, html, in_turn


def test_bare_help_opens_with_examples_and_loads_no_library():
    assert cli().stdout.startswith("Examples:")
    loaded = subprocess.run(
        [sys.executable, "-X", "importtime", MAIN[1]], capture_output=True, text=True
    ).stderr
    assert "click" in loaded
    assert not {"requests", "lxml", "sqlite3"} & set(loaded.split())


def test_the_demo():
    output = cli("demo", "--people", 205, "-o", "out.jsonl").stdout
    people = read_jsonl()
    assert sorted(person["id"] for person in people) == list(range(205))
    assert {
        "id": 4,
        "name": "Emil Pebblewick",
        "city": "北京",
        "age": 46,
        "occupation": "cartographer",
        "joined": "2020-05-28",
        "hobbies": ["书法", "chess"],
    } in people
    assert "205 items" in output
    assert "Output: out.jsonl" in output


def test_a_bare_url_gives_pages_and_downloads_no_files(web):
    web["/"] = html("/a.zip", "/stream", "/File:Cat.jpg", title="Home", body="<p>Hello</p>")
    web["/a.zip"] = web["/stream"] = Answer(
        bytes(1000), headers={"Content-Type": "application/zip"}
    )
    web["/File:Cat.jpg"] = html(title="Cat")
    cli(web.url, "--rate", 0)
    [output] = Path("crawls").glob("127.0.0.1-*/items.jsonl")
    home, cat = read_jsonl(output)
    assert home == {"url": web.url, "status": 200, "title": "Home", "text": "linklinklink\n\nHello"}
    assert (cat["title"], [hit.method for hit in web.hits("/a.zip")]) == ("Cat", ["HEAD"])
    assert cli("failures").stdout.count("not a page (application/zip)") == 2


def test_fields_and_follow_need_no_code(web):
    web["/"] = '<a class=item href="/1">one</a><a href="/about">about</a>'
    web["/1"] = "<h1> Oak <b>chair</b></h1><li>a<li>b<img src=x.png>"
    fields = ["--field", "name=h1", "--field", "tags[]=li", "--field", "photo=img::attr(src)"]
    cli(web.url, *fields, "--follow", "a.item", "--rate", 0, "-o", "out.jsonl")
    photo = f"{web.origin}/x.png"
    assert read_jsonl() == [
        {"url": f"{web.origin}/1", "name": "Oak chair", "tags": ["a", "b"], "photo": photo}
    ]
    assert web.paths == ["/", "/1"]


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["shopp"], 2, "unknown site 'shopp'. Give a URL, a .py file, or one of: books, demo"),
        (["missing.py"], 2, "there is no file missing.py"),
        (["http://exa mple.test"], 2, "not a valid URL"),
        (["ftp://files.test/"], 2, "not an http or https URL"),
        (["syntax.py"], 2, "syntax.py, line 2"),
        (["raises.py"], 2, "NameError: name 'oops' is not defined (raises.py:1"),
        (["setting.py"], 2, "not '5' (setting.py:2 in <module>)"),
        (["empty.py"], 2, "has no site"),
        (["shop.py", "-o", "shop.py/out.csv"], 1, "cannot write shop.py/out.csv"),
        (["shop.py", "-o", "out.docx"], 2, "cannot tell the format"),
        (["shop.py", "--job", "shop.py/job"], 1, "cannot make the job folder"),
        (["shop.py", "--rate", "-1"], 2, "rate must be"),
        (["shop.py", "-H", "no colon"], 2, 'a header must look like "Name: value"'),
        (["shop.py", "--seeds", "nowhere.txt"], 2, "cannot read nowhere.txt"),
        (["shop.py", "--seeds", "-"], 2, "- is a pipe"),
        (["shop.py", "--seeds", "pipe"], 2, "pipe is a pipe"),
        (["shop.py", "--cookie-file", "pipe"], 2, "pipe is a pipe"),
        (["shop.py", "--proxy", "pipe"], 2, "pipe is a pipe"),
        (["site.test", "--field", "a=h1:text"], 2, 'as in "h1::text"'),
        (["shop.py", "--ca-file", "shop.py"], 2, "no PEM certificate"),
        (["shop.py", "--replay"], 2, "there is no recording"),
        (["site.test", "--field", "a=p["], 2, "not a CSS selector"),
        (["stauts"], 2, "Did you mean status?"),
        (["crawl"], 2, "What should be crawled?"),
        (["status", "nothing"], 2, "there is no job at nothing"),
    ],
    ids=str,
)
def test_a_mistake_is_named_before_any_crawling(web, args, status, message):
    write_site(web.url)
    write("syntax.py", "x = 1\ndef broken(:\n")
    write("raises.py", "oops")
    write("setting.py", "from skitter import Site\nsite = Site('site.test', print, rate='5')")
    write("empty.py", "")
    os.mkfifo("pipe")
    output = cli(*args, status=status).text
    assert message in output
    assert ("Traceback" in output, web.log) == (False, [])


@pytest.mark.parametrize("name", ["site", "json", "my-shop"])
def test_a_site_file_imports_its_neighbours_whatever_they_are_called(web, name):
    web["/"], web["/1"] = html("/1"), html()
    write(
        "work/model.py",
        "from dataclasses import make_dataclass\nBook = make_dataclass('Book', ['path'])",
    )
    write("work/page.py", "SLASH = '/'")
    write("work/support.py", "from page import SLASH\ndef path(name): return SLASH + name")
    write("work/later.py", "NAME = 'late'")
    write(
        "work/parser.py",
        """
        import support
        from model import Book
        from skitter import ParseResult
        def parse_book(page):
            import later
            return ParseResult(items=[Book(support.path(later.NAME))])
        """,
    )
    write(
        f"work/{name}.py",
        f"""
        from parser import parse_book
        from skitter import ParseResult, Site
        def parse(page):
            return ParseResult(page.follow("a", parse_book))
        site = Site({web.url!r}, parse, rate=0)
        """,
    )
    cli(f"work/{name}.py", "-o", "out.jsonl")
    assert exported() == ["/late"]


def test_two_targets_get_two_jobs(web):
    for name in ("a/shop.py", "b/shop.py"):
        cli(write_site(web.tree(2), name))
    assert len(list(Path("crawls").iterdir())) == 2


def test_status_failures_retry_and_export(web, queue):
    write_site(web.tree(8))
    web["/p/3"], web["/p/4"] = (
        in_turn(Answer(status=500), html()),
        html("http://elsewhere.invalid/"),
    )
    summary = cli("shop.py", "--retries", 0, "-o", "out.jsonl", "--queue", queue, status=3).stdout
    assert "1 failed: HTTP 500" in summary
    assert (
        "7 items, 7 pages done, 1 failed, 1 skipped; 9 discovered" in cli("status", "shop").stdout
    )
    assert sorted(cli("failures").stdout.splitlines()) == [
        f"failed\t{web.origin}/p/3\tHTTP 500\tlinked from {web.origin}/p/0",
        f"skipped\thttp://elsewhere.invalid/\tout of scope\tlinked from {web.origin}/p/4",
    ]
    cli("retry")
    assert sorted(web.paths) == sorted([*tree_paths(8), "/p/3"])
    cli("export", "-o", "again.jsonl")
    assert exported() == exported("again.jsonl") == tree_paths(8)
    assert [
        json.loads(line)["state"] for line in cli("failures", "--json").stdout.splitlines()
    ] == ["skipped"]


def test_a_stream_holds_only_items_and_ends_quietly_when_its_pipe_closes(web, start):
    write_site(web.tree(3000))
    process = start("shop.py", "-o", "-", stderr=subprocess.PIPE)
    assert json.loads(process.stdout.readline())["path"] == "/p/0"
    process.stdout.close()
    assert process.wait() == 0
    assert "rror" not in process.stderr.read()
    lines = cli("shop.py", "-o", "-").stdout.splitlines()
    assert sorted(json.loads(line)["path"] for line in lines) == tree_paths(3000)


def test_a_terminal_gets_live_progress_and_no_control_codes_from_a_page(web):
    write_site(web.tree(8), before='assert not page.url.endswith("7"), page.text')
    web["/p/7"] = "\x1b]0;owned\x07\x9b31m"
    ours, theirs = pty.openpty()
    shown = b""
    web["/p/6"] = lambda hit: wait_until(lambda: b"queued |" in shown) and html()
    with subprocess.Popen([*MAIN, "shop.py", "--rate", "10"], stdout=theirs, stderr=theirs):
        os.close(theirs)
        while True:
            try:
                shown += os.read(ours, 4096)
            except OSError:
                break
    os.close(ours)
    text = shown.decode()
    assert "queued |" in text
    assert "owned" in text
    assert not set("\x1b\x07\x9b") & set(text.replace("\r\x1b[K", ""))


def test_trace_shows_each_hand_over_in_order(web):
    write_site(web.tree(1))
    lines = cli("shop.py", "--trace", "--ignore-robots").stderr.splitlines()[1:]
    events = [line[20:32].strip() for line in lines]
    assert events[:5] == ["submitted", "worker ready", "received", "fetched", "parsed"]
    assert sorted(events[5:]) == ["committed", "worker ready"]  # these are on two threads


def test_each_dataclass_is_judged_on_its_own_fields(web):
    source = f"""
        from dataclasses import make_dataclass
        from skitter import ParseResult, Site
        Book, Author = make_dataclass("Book", ["title"]), make_dataclass("Author", ["name"])
        def parse(page):
            return ParseResult(items=[Book("a"), Author("b"), Author("")])
        site = Site({web.tree(1)!r}, parse)"""
    assert "title 100%, name 50%" in cli(write("two.py", source)).stdout
