"""JavaScript pages, in a real Chromium."""

import os
import signal
import subprocess
import time

import pytest

from skitter import ParseResult, Request
from tests.helpers import crawl, parse, paths, reasons
from tests.integration.test_politeness import assert_no_faster_than
from tests.web import Answer, html, in_turn

pytestmark = pytest.mark.usefixtures("chromium")

APP = """<meta charset=utf-8><title>loading</title><img src=/photo.png><script>
document.cookie = "script=1";
fetch("/private").catch(() => fetch("/data")).then(r => r.text()).then(text => {
  document.title = text + " " + document.cookie.split("; ").sort().join();
  document.body.innerHTML = '<a href="/next">next</a>' })
</script>"""


def only_the_app(page):
    return ParseResult([Request("/app", parse, render=True)])


def test_the_parser_gets_the_rendered_page_under_the_crawls_rules(web):
    web["/robots.txt"] = "User-agent: *\nDisallow: /private"
    web["/"], web["/app"], web["/next"] = Answer("", headers={"Set-Cookie": "first=1"}), APP, html()
    web["/data"] = Answer("é", headers={"Set-Cookie": "data=1"})
    started = time.monotonic()
    report = crawl(web.url, only_the_app, rate=4, cookie="given=1")
    assert next(report.items()) == {"path": "/app", "title": "é data=1,first=1,given=1,script=1"}
    assert web.paths == ["/", "/app", "/data", "/next"]
    assert sorted(web.hits("/next")[0].headers["Cookie"].split("; ")) == [
        "data=1",
        "first=1",
        "given=1",
        "script=1",
    ]
    assert web.log[-1].time - web.hits("/data")[0].time > 0.2
    assert_no_faster_than(web.log, 4, started)


def test_a_script_that_leaves_the_page_is_a_redirect(web, other):
    web["/"], web["/there"] = html("/go", "/out"), html()
    web["/go"], web["/out"] = (
        "<script>location = '/there'</script>",
        f"<script>location = '{other.url}'</script>",
    )
    report = crawl(web.url, render=True)
    assert (paths(report), other.log) == (["/", "/there"], [])
    assert reasons(report)["/out"].startswith("out of scope")


def test_a_page_whose_data_fails_is_retried_not_parsed_half_empty(web):
    web["/robots.txt"] = "User-agent: *\nDisallow: /private"
    web["/"], web["/data"], web["/next"] = APP, in_turn(Answer(status=500), "fine"), html()
    assert next(crawl(web.url, render=True).items())["title"].startswith("fine")


def test_a_page_that_is_busy_is_not_taken_for_quiet(web):
    web["/data"] = "fine"
    web["/"] = """<title>loading</title><script>
        setTimeout(() => { for (const end = Date.now() + 1500; Date.now() < end; );
          setTimeout(async () => { document.title = await (await fetch("/data")).text() }, 50)
        }, 200)</script>"""
    assert next(crawl(web.url, render=True).items())["title"] == "fine"


def test_a_script_that_never_ends_meets_the_deadline(web):
    web["/"] = "<script>while (true) {}</script>"
    assert "timed out" in reasons(crawl(web.url, render=True, timeout=3, retries=0))["/"]


def our_processes(word):
    """The descendants of this process whose command has the word, less wrapper scripts."""
    listed = subprocess.run(["ps", "-Awwo", "pid=,ppid=,args="], capture_output=True, text=True)
    rows = [row.split(None, 2) for row in listed.stdout.splitlines()]
    ours = {str(os.getpid())}
    for _ in range(8):
        ours |= {pid for pid, parent, _ in rows if parent in ours}
    found = [(pid, command) for pid, _, command in rows if pid in ours and word in command]
    return [int(pid) for pid, command in found if not command.startswith("/bin/sh")]


def our_browsers():
    return sorted(set(our_processes("--remote-debugging-pipe")) - set(our_processes("--type=")))


def test_a_crashed_browser_costs_one_retry(web):
    def crash(hit):
        [browser] = our_browsers()
        os.kill(browser, signal.SIGKILL)
        return ""

    web["/"], web["/data"] = "<script>fetch('/data')</script>", in_turn(crash, "")
    assert paths(crawl(web.url, render=True, retries=1)) == ["/"]
    assert (len(web.hits("/")), our_browsers()) == (2, [])
