"""A crawl with credentials follows no link that would log it out or change the site."""

import pytest

from crawler.scope.unsafe_links import reason_in_url
from model.reasons import DELETES, HAS_NONCE, LOGS_OUT
from skitter import ParseResult, Request
from tests.helpers import cli, crawl, reasons
from tests.sites import real
from tests.web import Answer

UNSAFE = {
    "/logout": LOGS_OUT,
    "/users/sign_out": LOGS_OUT,
    "/Account/LogOff": LOGS_OUT,
    "/logout.html": LOGS_OUT,
    "/wp-login.php?action=logout&_wpnonce=1a": LOGS_OUT,
    "/index.php?title=Special:UserLogout&returnto=A": LOGS_OUT,
    "/wiki/Special:UserLogout": LOGS_OUT,
    "/index.php?route=account/logout": LOGS_OUT,
    "/?logout": LOGS_OUT,
    "/posts/5/delete/": DELETES,
    "/post.php?post=5&action=trash": DELETES,
    "/deleteUser.do?id=5": DELETES,
    "/cart?remove_item=5": DELETES,
    "/delete.html?id=5": DELETES,
    "/plugins.php?action=activate&_wpnonce=1a": HAS_NONCE,
    "/course/view.php?hide=3&sesskey=1a": HAS_NONCE,
    "/vote?id=3&csrf_token=1a": HAS_NONCE,
    "/index.php?title=A&action=rollback&token=1a": HAS_NONCE,
}
SAFE = [
    "/manual/sql-delete.html",
    "/blog/how-to-delete-a-branch",
    "/blog/how-to-log-out-of-gmail",
    "/search?q=delete",
    "/login?next=/logout",
    "/models/deleted",
    "/catalog-outdoor",
    "/del-mar/hotels",
    "/files/a.zip?token=1a",
    "/edit.php?post_status=trash",
    "/blogout",
]
LABELLED = {
    '<a href="/x/1">Sign out</a>': LOGS_OUT,
    '<a href="/x/2" title="Delete"><img></a>': DELETES,
    '<a href="/x/3" onclick="return confirm(1)">Reset</a>': DELETES,
}


@pytest.mark.parametrize("path", [*UNSAFE, *SAFE])
def test_a_url_is_judged_by_what_it_would_do(path):
    assert reason_in_url(f"http://logout.test{path}") == UNSAFE.get(path, "")


@pytest.fixture
def admin(web):
    web["/"] = real("home", "/a", "/b", *UNSAFE, ("/words/delete-it-all", "Delete")) + "".join(
        LABELLED
    )
    web.otherwise = lambda hit: real(hit.path)
    return web


def parse_in_a_loop(page):
    return ParseResult([Request(url, parse_in_a_loop) for url in page.links()], [{"n": 1}])


def parse_and_download(page):
    return ParseResult(page.download("a"), [{"n": 1}])


@pytest.mark.parametrize("parser", [[], [parse_in_a_loop], [parse_and_download]])
def test_a_site_module_with_credentials_skips_them_with_their_reasons(admin, parser):
    report = crawl(admin.url, *parser, cookie="s=1")
    assert sorted(admin.paths) == ["/", "/a", "/b", "/words/delete-it-all"]
    assert reasons(report) == UNSAFE | {
        f"/x/{n + 1}": why for n, why in enumerate(LABELLED.values())
    }


@pytest.mark.parametrize("option", [["--all-urls"], ["--follow", "a"], ["--whole-site"]])
def test_no_option_of_a_bare_url_lets_them_in(admin, option):
    cli(admin.url, "--bearer", "t", "--rate", "0", *option)
    assert sorted(admin.paths) == ["/", "/a", "/b", "/words/delete-it-all"]


def test_without_credentials_they_are_ordinary_links(admin):
    crawl(admin.url)
    assert set(UNSAFE) <= set(admin.paths)


def parse_and_ask(page):
    asked = [Request("/logout", parse_and_ask), Request("/x/2", parse_and_ask, method="GET")]
    return ParseResult(page.follow("a", parse_and_ask) + asked, [{"n": 1}])


def test_a_request_that_the_user_has_written_is_made(admin):
    report = crawl([admin.url, f"{admin.url}posts/5/delete/"], parse_and_ask, cookie="s=1")
    made = {"/logout", "/x/2", "/posts/5/delete/"}
    assert set(admin.paths) - {"/", "/a", "/b", "/words/delete-it-all"} == made
    assert not made & set(reasons(report))


def test_neither_a_redirect_a_sitemap_nor_a_canonical_link_leads_to_one(web):
    web["/"] = real("home", "/bye", "/a")
    web["/bye"] = Answer("", 302, {"Location": "/logout"})
    web["/a"] = real("a", head='<link rel="canonical" href="/a/delete">')
    entries = f"<urlset><url><loc>{web.url}signout</loc></url></urlset>"
    web["/sitemap.xml"] = Answer(entries, headers={"Content-Type": "text/xml"})
    cli(web.url, "--sitemap", f"{web.url}sitemap.xml", "--cookie", "s=1", "--rate", "0")
    assert sorted(web.paths) == ["/", "/a", "/bye", "/sitemap.xml"]
