"""Logging in before a crawl, and sessions that end during one."""

from pathlib import Path
from urllib.parse import parse_qs

import pytest

from tests.helpers import cli, crawl, exported, tree_paths, wait_until, write
from tests.web import Answer, html, in_turn, redirect

LOGIN_SITE = """
from skitter import ParseResult, Request, Site
from tests.helpers import parse

def fill_in(page):
    return ParseResult([page.form("form", check, user="ann", password={password!r})])

def check(page):
    assert "Welcome" in page.text, "wrong password"
    return ParseResult()

site = Site({url!r}, parse, rate=0, login=Request({login!r}, fill_in))
"""


def behind_a_login(web, size, password="hunter2"):
    url, page, sessions = web.tree(size), web.otherwise, []

    def log_in(hit):
        if hit.method == "GET":
            return "<form method=post><input type=hidden name=csrf value=x1><input name=user>"
        if parse_qs(hit.body.decode()) != {
            "csrf": ["x1"],
            "user": ["ann"],
            "password": ["hunter2"],
        }:
            return "Try again"
        sessions.append(f"sid={len(web.log)}")
        return redirect("/home", 303, **{"Set-Cookie": sessions[-1]})

    web["/login"], web["/home"], web["/robots.txt"] = log_in, "Welcome", ""
    web.otherwise = lambda hit: (
        page if hit.headers["Cookie"] in sessions else redirect("/login?next=1")
    )
    write("shop.py", LOGIN_SITE.format(url=url, login=f"{web.origin}/login", password=password))
    return sessions


def test_a_login_runs_first_and_survives_a_kill(web, start, queue):
    sessions = behind_a_login(web, 80)
    command = ("shop.py", "-o", "out.jsonl", "--queue", queue)
    with web.holding("/p/79"):
        process = start(*command, "--rate", 30)
        wait_until(lambda: len(web.log) > 20)
        process.kill() if queue == "sqlite" else process.terminate()
        process.wait()
    stored = b"".join(path.read_bytes() for path in Path("crawls").rglob("*") if path.is_file())
    cli(*command, "--processes", 2)
    assert web.paths[:4] == ["/login", "/login", "/home", "/p/0"]
    assert (exported(), len(sessions), b"hunter2" in stored) == (tree_paths(80), 1, False)


def test_a_login_that_fails_stops_the_crawl(web):
    behind_a_login(web, 5, password="guess")
    assert "the login failed" in (output := cli("shop.py", status=1).text)
    assert ("wrong password" in output, web.paths) == (True, ["/login", "/login"])


def test_a_session_that_ends_is_reported_and_retry_logs_in_again(web):
    sessions = behind_a_login(web, 12)
    web["/p/1"] = lambda hit: sessions.clear() or (web.pages.pop("/p/1") and web.otherwise)
    assert "the session has ended" in cli("shop.py", "-o", "out.jsonl", status=3).stdout
    cli("retry")
    assert exported() == tree_paths(12)


@pytest.mark.parametrize(
    ("target", "boxes", "status"),
    [
        ("/users/sign_in", 1, 3),
        ("/door?to=%2Fp%2F1", 1, 3),
        ("/login/change", 3, 0),
        ("/design-in-use", 1, 0),
    ],
)
def test_the_login_form_at_another_address_is_not_an_item(web, target, boxes, status):
    behind_a_login(web, 2)
    web["/p/1"], web[target] = redirect(target), html(body="<input type=Password>" * boxes)
    output = cli("shop.py", "-o", "out.jsonl", status=status).stdout
    assert ("the session has ended" in output, target in exported()) == (status == 3, status == 0)


@pytest.mark.parametrize(("given", "sent"), [("sid=old", "sid=renewed"), ("sid=new", "sid=new")])
def test_a_resume_sends_a_new_cookie_or_else_the_servers(web, given, sent):
    web["/"] = Answer(html("/a"), headers={"Set-Cookie": "sid=renewed"})
    web["/a"] = in_turn(Answer(status=500), html())
    crawl(web.url, cookie="sid=old", retries=0)
    cli("retry")
    crawl(web.url, cookie=given)
    assert [hit.headers["Cookie"] for hit in web.hits()[2:]] == [sent]


def test_a_login_may_lead_to_a_page_that_robots_txt_forbids(web):
    behind_a_login(web, 3)
    web["/robots.txt"] = "User-agent: *\nDisallow: /home"
    output = cli("shop.py", "-o", "out.jsonl").text
    assert f"robots.txt forbids {web.origin}/home" in output
    assert (exported(), web.hits("/home")) == (tree_paths(3), [])


@pytest.mark.parametrize(
    ("target", "cookie"),
    [("/home", None), ("/home?error=1", "flash=1"), ("/home/sign-in", "flash=1")],
)
def test_a_refused_password_fails_though_robots_txt_forbids_the_answer(web, target, cookie):
    behind_a_login(web, 3, password="guess")
    form, refusal = web.pages["/login"], redirect(target, **{"Set-Cookie": cookie})
    web["/login"] = lambda hit: form if hit.method == "GET" else refusal
    web["/robots.txt"] = "User-agent: *\nDisallow: /home"
    place = f"{web.origin}{target.partition('?')[0]}, where {web.origin}/login redirects"
    assert f"the login failed at {place}: " in cli("shop.py", status=1).text
    assert web.paths == ["/login", "/login"]
