"""Hosts that go down, refuse the crawl, show a challenge or end its session, on real sockets."""

import time
from pathlib import Path

import pytest

from crawler.request import challenges
from skitter import Page, ParseResult, Request
from tests.helpers import (
    cli,
    crawl,
    exported,
    parse,
    paths,
    reasons,
    tree_paths,
    wait_until,
    write_site,
)
from tests.web import Answer, Raw, free_port, html, redirect

CAPTCHA = (
    "<title>One more step</title><p>Please verify that you are a human.<div class=g-recaptcha>"
)
LOGIN = "<title>Log in</title><form method=post><input name=user><input type=password></form>"
CLOSED = f"http://127.0.0.1:{free_port()}"
TROUBLES = {
    "dropped": Raw([]),
    "503": Answer(status=503),
    "500": Answer(status=500),
    "403": Answer(status=403),
    "429": Answer(status=429),
    "captcha": CAPTCHA,
    "header": Answer(html(), 403, {"cf-mitigated": "challenge"}),
    "redirect": redirect(f"{CLOSED}/captcha?back=1"),
}


class Spell:
    """After some pages the server gives one answer to everything, until it is ended."""

    def __init__(self, web, answer, after, requests=10**9):
        self.left, self.refused, page = requests, 0, web.otherwise

        def serve(hit):
            with web.lock:
                if len(web.hits()) <= after or self.left <= 0:
                    return page
                self.left, self.refused = self.left - 1, self.refused + 1
            return answer

        web.otherwise = serve

    def end(self):
        self.left = 0


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("width", [1, 30], ids=["a paged list", "many pages"])
def test_a_spell_of_trouble_loses_nothing(web, trouble, width):
    url = web.tree(30, width)
    Spell(web, TROUBLES[trouble], after=8, requests=7 if width > 1 else 4)
    report = crawl(url, retries=1, per_host=1)
    assert (report.status, paths(report)) == (0, tree_paths(30))


def test_a_spell_loses_nothing_although_each_page_is_retried_at_once(web, monkeypatch):
    monkeypatch.setattr("scheduler.retry.backoff", lambda attempts: 0.0)
    url = web.tree(8, 30)
    Spell(web, TROUBLES["503"], after=2, requests=7)
    report = crawl(url, retries=1, engine="simple", rate=4)
    assert (report.status, paths(report)) == (0, tree_paths(8))


@pytest.mark.parametrize(
    "options", [(), ("--engine", "asyncio"), ("--engine", "simple"), ("--processes", 2)], ids=str
)
def test_a_block_that_lasts_leaves_the_run_to_be_resumed(web, queue, options):
    write_site(web.tree(100, 100))
    command = ("shop.py", "-o", "out.jsonl", "--queue", queue, "--outage-timeout", 1, *options)
    cli(*command)
    spell = Spell(web, Answer(status=403), after=120)
    output = cli(*command, status=3).text
    assert f"{web.host} is down or blocks the crawl: HTTP 403" in output
    assert "The same command resumes it." in output
    assert (spell.refused < 50, exported()) == (True, tree_paths(100))
    assert "is unfinished" in cli("status").stdout
    assert "Stopped" in cli(*command, status=3).text  # a resume waits too, and fails no page
    spell.end()
    assert "100 items, 100 pages done, 0 failed" in cli(*command).text
    assert len(web.hits("/p/0")) < 4


def test_a_run_that_is_resumed_during_an_outage_waits_for_it(web, start):
    write_site(web.tree(40, 1))
    with web.holding("/p/20"):
        process = start("shop.py")
        wait_until(lambda: web.hits("/p/20"))
        process.kill()
    spell = Spell(web, Raw([]), after=0)
    assert "20 pages done, 0 failed" in cli("shop.py", "--outage-timeout", 1, status=3).text
    spell.end()
    assert "40 items, 40 pages done, 0 failed" in cli("retry").text


@pytest.mark.parametrize("limit", [{}, {"depth": 9}], ids=str)
def test_other_hosts_go_on_and_accept_finishes_without_the_blocked_one(web, other, queue, limit):
    starts = [web.tree(30, 30), other.tree(30, 2, delay=0.01)]
    Spell(web, Answer(status=503), after=5)
    settings = {"outage_timeout": 1, "retries": 1, "queue": queue, **limit}
    report = crawl(starts, **settings)
    assert (report.status, report.blocked) == (3, {web.host: "HTTP 503"})
    assert sorted(other.paths) == tree_paths(30)
    report = crawl(starts, accept=True, **settings | {"retries": 0})
    assert (report.blocked, report.counts.failed, report.counts.items) == ({}, 25, 35)


def test_a_first_run_that_is_refused_all_but_a_few_pages_does_not_ask_for_them_all(web):
    url = web.tree(100, 100)
    for n in range(3, 100):
        web[f"/p/{n}"] = Answer(status=403)
    report = crawl(url, outage_timeout=1)
    assert (report.status, report.counts.failed, len(web.paths) < 50) == (3, 0, True)
    web.pages.clear()
    assert paths(crawl(url)) == tree_paths(100)


def catalogue(page):
    return ParseResult(
        page.follow("a", catalogue), [] if "/list/" in page.url else parse(page).items
    )


@pytest.mark.parametrize(
    ("status", "served"), [(403, 0), (403, 12), (429, 0), (429, 12), (502, 0), (503, 12)]
)
def test_lists_that_still_work_do_not_hide_a_block_on_the_products(web, status, served):
    for n in range(10):
        web[f"/list/{n}"] = html(*(f"/p/{n}{k}" for k in range(10)), f"/list/{min(n + 1, 9)}")
    web.otherwise = lambda hit: (
        html() if sum("/p/" in path for path in web.paths) <= served else Answer(status=status)
    )
    settings = {"ignore_robots": True, "outage_timeout": 1, "per_host": 16}
    report = crawl(f"{web.origin}/list/0", catalogue, **settings)
    assert (report.status, report.counts.failed, list(report.blocked)) == (3, 0, [web.host])
    web.otherwise = html()
    assert len(paths(crawl(f"{web.origin}/list/0", catalogue, **settings))) == 100


def test_a_host_that_never_answered_is_not_waited_for(web):
    dead = f"http://127.0.0.1:{free_port()}"
    for settings in ({}, {"ignore_robots": True}):
        starts = [web.tree(3), *(f"{dead}/{n}" for n in range(30))]
        report = crawl(starts, retries=0, outage_timeout=3600, **settings)
        assert (report.status, report.counts.failed, report.blocked) == (3, 30, {})
    assert crawl(f"{web.origin}/mistyped", outage_timeout=3600).status == 1


def test_private_links_are_no_block_and_are_known_the_next_time(web):
    url = web.tree(60, 60)
    for n in (7, *range(30, 38), 59):
        web[f"/p/{n}"] = Answer(status=403)
    assert [crawl(url, outage_timeout=3600).status for _ in range(2)] == [0, 0]
    before = len(web.paths)
    crawl(url)
    assert sorted(web.paths[before:]) == tree_paths(60)


def cursor(page):
    after = page.json()["after"]
    more = [Request("/api", cursor, json={"after": after + 1})] if after < 9 else []
    return ParseResult(more, [{"n": after}])


def test_a_challenge_can_be_kept(web):
    web["/"] = CAPTCHA
    assert [crawl(web.url, keep_challenges=keep).status for keep in (False, True)] == [1, 0]


@pytest.mark.parametrize("status", [502, 403])
def test_an_outage_of_an_api_is_waited_out_and_no_post_is_a_probe(web, status):
    web.otherwise = lambda hit: hit.body or Answer(status=404)
    Spell(web, Answer(status=status), after=4, requests=3)
    report = crawl(Request(f"{web.origin}/api", cursor, json={"after": 0}), retries=1)
    assert (report.status, report.counts.items) == (0, 10)
    assert len(web.hits("/api")) <= 13


CREDENTIALS = [
    {"cookie": "sid=1"},
    {"cookie_file": "cookies.txt"},
    {"headers": {"Cookie": "sid=1"}},
    {"headers": {"X-Api-Key": "1"}},
    {"bearer": "1"},
    {"auth": "ann:1"},
]
ENDINGS = {
    "redirect": redirect("/login?next=1"),
    "elsewhere": redirect(f"{CLOSED}/authorize?client=1"),
    "forbidden": redirect("/private/signin"),
    "in place": LOGIN,
    "401": Answer(status=401),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("credentials", CREDENTIALS, ids=str)
def test_an_ended_session_is_noticed_however_it_was_given(web, credentials, ending):
    Path("cookies.txt").write_text("127.0.0.1\tFALSE\t/\tFALSE\t0\tsid\t1\n")
    url = web.tree(12, 12)
    web["/login"], web["/robots.txt"] = LOGIN, "User-agent: *\nDisallow: /private"
    spell = Spell(web, ENDINGS[ending], after=4)
    report = crawl(url, outage_timeout=3600, **credentials)
    assert (report.status, report.counts.items, list(report.blocked)) == (3, 4, [web.host])
    spell.end()
    assert paths(crawl(url, **credentials)) == tree_paths(12)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_session_that_was_stale_from_the_start_is_no_success(web, ending):
    web["/"], web["/login"] = html("/a", "/b", "/login"), LOGIN
    web["/robots.txt"] = "User-agent: *\nDisallow: /private"
    web["/a"] = web["/b"] = ENDINGS[ending]
    report = crawl(web.url, cookie="sid=stale")
    assert (report.status, paths(report)) == (3, ["/", "/login"])
    assert set(reasons(report)) == {"/a", "/b"}
    assert crawl(f"{web.origin}/a", cookie="sid=stale").status == 1


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (CAPTCHA, True),
        ("<title>Just a moment...</title><noscript>Enable JavaScript</noscript>", True),
        (
            "<title>shop.test</title><script src='https://ct.captcha-delivery.com/c.js'></script>",
            True,
        ),
        ("<h1>Are you a robot?</h1>", True),
        ("<iframe src='/_Incapsula_Resource?id=1'></iframe>", True),
        ("<div id=app></div><script src='/_Incapsula_Resource?id=1'></script>", False),
        ("<form><div class=h-captcha></div><input type=submit></form>", True),
        ("<h1>Write to us</h1><form><textarea></textarea><div class=g-recaptcha></div>", False),
        ("<title>How a CAPTCHA works</title><p>A robot cannot read it.", False),
        (
            f"<title>CAPTCHA</title><p>It asks you to prove you are human. {'More text. ' * 99}",
            False,
        ),
        (html(*"abcdef", title="Just a moment", body="A novel."), False),
    ],
)
def test_what_is_a_challenge(body, expected):
    assert challenges.is_challenge("http://shop.test/", {}, body.encode()) is expected


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("/orders", LOGIN, True),
        ("/orders", "<form><input name=user><input type=PASSWORD></form>", True),
        ("/login", LOGIN, False),
        ("/orders", "<form><input name=u><input type=password></form><h1>Blue lamp</h1>", False),
        ("/orders", "<h1>Log in again</h1><form><input type=password><input type=password>", False),
    ],
)
def test_what_is_a_login_form(path, body, expected):
    url = f"http://shop.test{path}"
    assert challenges.is_login_form(url, Page(url, body)) is expected


def test_a_start_url_that_is_sent_to_a_sign_in_service_is_no_item(web, other):
    web["/"], other["/sso"] = redirect(f"{other.origin}/sso"), "<form><input name=email></form>"
    assert "the session has ended" in reasons(crawl(web.url, cookie="sid=stale"))["/"]


def test_a_paused_host_is_named_while_it_is_waited_for(web, start):
    write_site(web.tree(30, 30))
    spell = Spell(web, Answer(status=503), after=5)
    process = start("shop.py")
    wait_until(lambda: f"Pausing {web.host}: HTTP 503." in process.stdout.readline())
    time.sleep(0.1)
    spell.end()
    assert "is serving pages again" in process.communicate()[0]
    assert process.returncode == 0
