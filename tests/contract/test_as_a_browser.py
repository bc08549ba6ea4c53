"""What a browser makes of a response, and sends with a request, on every transport."""

import gzip
import random
import re
from pathlib import Path

import pytest
import zstandard

import skitter
from fetcher.files import file_name
from fetcher.policy.cookies import Cookies
from fetcher.policy.referrer import referrer_for
from fetcher.policy.robots import Robots
from model.http import declared_type, is_accepted
from skitter import ParseResult, Request
from tests.conftest import TRANSPORTS
from tests.helpers import crawl, need_module, parse, reasons
from tests.web import Answer, Raw, html, redirect

with_an_adapter = pytest.mark.parametrize("transport", [*TRANSPORTS, "adapter"], indirect=True)
PDF = b"%PDF-1.7\n" + random.Random(0).randbytes(300_000)


def typed(body, kind, **headers):
    return Answer(body, headers={"Content-Type": kind, "ETag": '"1"', **headers})


def bare(url, **settings):
    return skitter.crawl(url, **{"rate": 0, **settings})


@pytest.mark.parametrize(
    ("header", "counts"),
    [
        ("Text/HTML; charset=UTF-8", "Text/HTML; charset=UTF-8"),
        ("text/plain;charset=gbk, text/html", "text/html"),
        ("text/html;charset=gbk;a=b, text/html;x=y", "text/html;x=y;charset=gbk"),
        ("text/html;charset=gbk, x/x, text/html;x=y", "text/html;x=y"),
        ("text/html;charset=gbk, text/html;charset=koi8-r", "text/html;charset=koi8-r"),
        ("text/html, cannot-parse, */*, ", "text/html"),
        ('text/html;x=", text/plain"', 'text/html;x=", text/plain"'),
        ("text/html ; charset=gbk", "text/html; charset=gbk"),
        ("*/*", ""),
        ("html", ""),
        ("application/unknown", ""),
    ],
)
def test_the_content_type_that_counts(header, counts):
    assert declared_type(header) == counts


def test_a_settled_content_type_stays_as_it_is():
    pieces = ["text/html", "a/b", "*/*", ",", ";", " ", "charset=gbk", "x=1", "/"]
    chance = random.Random(1)
    for _ in range(3000):
        settled = declared_type("".join(chance.choices(pieces, k=8)))
        assert declared_type(settled) == settled


def test_json_takes_in_the_types_that_are_built_on_it():
    assert is_accepted({"content-type": "application/ld+json"}, ("application/json",))
    assert not is_accepted({"content-type": "application/ld+json"}, ("text/html",))


def serve_odd_types(web):
    """Return the titles of the pages, and why each of the others is skipped."""
    page = html(title="да").encode()
    pages = {
        "/any": typed(page, "*/*"),
        "/none": typed(gzip.compress(page), None, **{"Content-Encoding": "gzip"}),
        "/two": typed(page, ["text/plain", "text/html"]),
        "/koi": typed(
            page.decode().encode("koi8-r"), ["a/b; charset=gbk", "text/html;charset=koi8-r"]
        ),
        "/bom": typed(b"\xef\xbb\xbf\n<meta charset=utf-8>" + page, "unknown/unknown"),
        "/xhtml": typed(
            b'<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml">' + page, ""
        ),
        "/long": typed(page + b" " * 400_000, None),
    }
    others = {
        "/pdf": (typed(PDF, None), "application/pdf"),
        "/zstd": (
            typed(zstandard.compress(PDF), None, **{"Content-Encoding": "zstd"}),
            "application/pdf",
        ),
        "/png": (typed(b"\x89PNG\r\n\x1a\n<html>", "*/*"), "image/png"),
        "/last": (typed(page, ["text/html", "text/plain"]), "text/plain"),
        "/nosniff": (typed(page, None, **{"X-Content-Type-Options": "nosniff"}), "text/plain"),
    }
    answers = pages | {path: answer for path, (answer, _) in others.items()}
    web["/"] = html(*answers, title="да")
    for path, answer in answers.items():
        answer.body += path.encode() if "Content-Encoding" not in answer.headers else b""
        web[path] = lambda hit, answer=answer: (
            Answer(status=304) if hit.headers["If-None-Match"] else answer
        )
    skipped = {path: f"not a page ({kind})" for path, (_, kind) in others.items()}
    return {web.origin + path: "да" for path in ["/", *pages]}, skipped


def found_by(report):
    return {item["url"]: item["title"] for item in report.items()}, reasons(report)


@with_an_adapter
def test_a_type_is_found_as_a_browser_finds_it(web, transport):
    expected = serve_odd_types(web)
    assert found_by(bare(web.url, **transport)) == expected
    assert found_by(bare(web.url, **transport)) == expected
    assert web.hits("/any")[1].headers["If-None-Match"]


def test_a_replay_finds_the_same_types(web):
    need_module("warcio", "warc")
    pages, _ = serve_odd_types(web)
    bare(web.url, record=True)
    assert found_by(bare(web.url, replay=True))[0] == pages


def test_a_parser_sees_the_type_that_was_found(web, transport):
    web["/"] = typed(PDF, None)
    report = crawl(web.url, content_type, **transport)
    assert list(report.items()) == [{"type": "application/pdf", "size": len(PDF)}]


def content_type(page):
    return ParseResult(items=[{"type": page.headers["Content-Type"], "size": len(page.body)}])


@with_an_adapter
@pytest.mark.parametrize("length", [b"", b"Content-Length: 900000000\r\n"])
def test_a_large_file_with_no_type_is_not_downloaded_whole(web, transport, length):
    chunks = iter([b"HTTP/1.1 200 OK\r\n%s\r\n" % length] + [PDF] * 3000)
    web["/"], web["/file"] = html("/file"), Raw(chunks)
    settings = {"max_size": "500MB", **transport}
    assert reasons(bare(web.url, **settings)) == {"/file": "not a page (application/pdf)"}
    assert len(list(chunks)) > 2700


def referrers(*servers):
    return {hit.path: hit.headers["Referer"] for server in servers for hit in server.log}


def with_files(page):
    own = [Request("/own", parse, headers={"referer": "http://own.test/"})]
    return ParseResult(page.follow("a", parse) + page.download("img") + own)


@with_an_adapter
def test_the_referer_follows_the_default_policy(web, other, transport):
    web.otherwise = other.otherwise = html()
    links = ["/same", f"{other.origin}/cross", "/out", "/refresh"]
    web["/list"] = html(*links, body=f"<img src=/a.png><img src={other.origin}/b.png>")
    web["/out"], other["/hop"] = redirect(f"{other.origin}/hop"), redirect(f"{web.origin}/back")
    web["/refresh"] = Answer(headers={"Refresh": "0; url=/fresh"})
    web["/start"] = redirect("/list?q=1")
    start = f"http://ann:secret@{web.host}/start#part"
    crawl(start, with_files, allow_host=other.host, **transport)
    assert referrers(web, other) == {
        **dict.fromkeys(["/robots.txt", "/start", "/list?q=1"]),
        **dict.fromkeys(["/same", "/a.png", "/out", "/refresh"], f"{web.origin}/list?q=1"),
        **dict.fromkeys(["/cross", "/b.png", "/hop", "/back"], web.url),
        "/fresh": f"{web.origin}/refresh",
        "/own": "http://own.test/",
    }


def test_a_sitemap_is_no_referrer_and_the_users_referer_wins(web):
    web.otherwise, web["/robots.txt"], web["/listed"] = html(), "", html("/linked")
    web["/sitemap.xml"] = f"<urlset><url><loc>{web.origin}/listed</loc></url></urlset>"
    crawl(web.url, sitemap=True)
    sent = {path: referrer for path, referrer in referrers(web).items() if referrer}
    assert sent == {"/linked": f"{web.origin}/listed"}
    crawl(f"{web.origin}/listed", headers={"referer": "http://mine.test/"})
    assert referrers(web)["/linked"] == "http://mine.test/"


def test_a_hook_that_moves_a_request_to_another_origin_cuts_the_referer_down(web, other):
    def move(request):
        request.url = request.url.replace(f"{web.origin}/far", f"{other.origin}/far")

    web["/private"], other["/far"] = html("/far"), html()
    crawl(f"{web.origin}/private", before_request=move)
    assert referrers(other) == {"/far": web.url}


@pytest.mark.parametrize(
    ("source", "url", "sent"),
    [
        ("https://a.test/p?q", "http://a.test/", ""),
        ("http://a.test/p?q", "https://a.test/", "http://a.test/"),
        ("https://u:p@a.test/p#/route", "https://a.test/x", "https://a.test/p"),
        ("https://a.test/p", "https://a.test.evil.test/", "https://a.test/"),
        ("https://a.test/" + "p" * 5000, "https://a.test/x", "https://a.test/"),
    ],
    ids=range(5),
)
def test_what_a_referer_tells(source, url, sent):
    assert referrer_for(source, url) == sent


def serve_refreshes(web):
    """Return the paths that a crawl ends at."""
    meta = '<meta http-equiv="refresh" content="{}; url=/by-meta-{}">'
    refreshes = {
        "/d/base": ("<base href=/else/>", "0; url=near"),
        "/quoted": ("", "1;URL='/q?a=1&copy=2'"),
        "/utf8": ("", "0; url=/caf\xc3\xa9"),
        "/tie": (meta.format(0, 0), "0; url=/never"),
        "/sooner": (meta.format(1, 1), "0; url=/by-header"),
        "/later": (html(title="later"), "900; url=/never"),
        "/self": (html(title="self"), "1"),
    }
    web.otherwise = lambda hit: html(title=hit.path)
    for path, (body, header) in refreshes.items():
        web[path] = typed(body, "text/html", Refresh=header)
    web["/text"] = typed("One moment", None, Refresh="0; url=/after-text")
    web["/log"] = typed("A log", "text/plain", Refresh="1")
    web["/"] = html(*web.pages)
    ends = "/ /d/near /q?a=1&copy=2 /caf%C3%A9 /by-meta-0 /by-header /later /self /after-text"
    return {web.origin + path for path in ends.split()}


@with_an_adapter
def test_the_refresh_header_is_followed_like_the_tag(web, transport):
    ends = serve_refreshes(web)
    found, skipped = found_by(bare(web.url, **transport))
    assert (set(found), skipped) == (ends, {"/log": "not a page (text/plain)"})


def test_a_replay_follows_the_same_refreshes(web):
    need_module("warcio", "warc")
    ends = serve_refreshes(web)
    bare(web.url, record=True)
    assert set(found_by(bare(web.url, replay=True))[0]) == ends


@with_an_adapter
def test_an_old_style_date_deletes_a_cookie(web, transport):
    web["/"] = redirect("/2", **{"Set-Cookie": ["a=1", "b=2"]})
    web["/2"] = redirect("/3", **{"Set-Cookie": "a=; expires=Thu, 01-Jan-70 00:00:01 GMT"})
    crawl(web.url, **transport)
    assert web.hits("/3")[0].headers["Cookie"] == "b=2"


@pytest.mark.parametrize(
    ("date", "expires"),
    [
        ("Thursday, 01-Jan-70 00:00:01 GMT", "deleted"),
        ("Mon, 01 Jan 0001 00:00:00 GMT", "deleted"),
        ("Wed Dec 31 23:59:59 1969", "deleted"),
        ("Tue, 01-Jan-69 00:00:00 GMT", 3124224000),
        ('"2069 january 1st 0:0:0 +0900"', 3124224000),
        ("1 Jan 2069", None),
        ("31 Feb 1970 00:00:00", None),
        ("1 Jan 1970 24:00:00", None),
        ("1 Jan 1600 00:00:00", None),
        ("1970-01-01 00:00:00", None),
    ],
)
def test_cookie_dates(date, expires):
    cookies = Cookies()
    cookies.receive("http://a.test/", [f"k=v; Expires={date}"])
    found = cookies.of_host("http://a.test/")
    assert (found[0].expires if found else "deleted") == expires


NAMES = {
    'filename="r\xc3\xa9sum\xc3\xa9.pdf"': "résumé.pdf",
    'filename="caf\xe9 noir.pdf"': "café_noir.pdf",
    "filename=a.pdf; filename*=UTF-8''%E6%8A%A5.pdf": "报.pdf",
    "FILENAME*=iso-8859-1'en'%E9.pdf; filename=a.pdf": "é.pdf",
    "filename*=UTF-8''%FF.pdf; filename=b.pdf": "b.pdf",
    "filename*=nope''x.pdf; filename=c.pdf": "c.pdf",
    'filename="%E5%91%8A.pdf"': "告.pdf",
    'filename="=?UTF-8?B?5oqlLnR4dA==?="': "报.txt",
    "filename=" + "हिन्दी.pdf".encode().decode("latin-1"): "हिन्दी.pdf",
    "filename*=UTF-8''e%CC%81%E2%80%AE%1B.doc": "é_.doc",
}


def downloads(page):
    return ParseResult(page.download("a"))


def serve_names(web):
    for n, sent in enumerate(NAMES):
        web[f"/{n}"] = typed("x", "a/b", **{"Content-Disposition": f"attachment; {sent}"})
    web["/"] = html(*web.pages)


def names_in(report):
    items = sorted(report.items(), key=lambda item: item["url"])
    return [re.sub("-[0-9a-f]{16}", "", Path(item["path"]).name) for item in items]


@with_an_adapter
def test_download_names_in_any_script(web, transport):
    serve_names(web)
    assert names_in(crawl(web.url, downloads, **transport)) == list(NAMES.values())


def test_a_replay_gives_the_same_names(web):
    need_module("warcio", "warc")
    serve_names(web)
    crawl(web.url, downloads, record=True)
    assert names_in(crawl(web.url, downloads, replay=True)) == list(NAMES.values())


def test_a_file_that_an_earlier_run_named_otherwise_is_not_doubled(web, monkeypatch):
    serve_names(web)
    with monkeypatch.context() as patch:
        patch.setattr("fetcher.files._name_in", lambda disposition: "mangled")
        crawl(web.url, downloads, job="job")
    saved = {Path(item["path"]) for item in crawl(web.url, downloads, job="job").items()}
    assert set(Path("job/files").iterdir()) == saved


@pytest.mark.parametrize(
    ("agent", "group", "is_ours"),
    [
        ("Skitter/0.1.0", "Skitter/0.1.0", True),
        ("Skitter/0.2.0", "SKITTER/0.1 # a comment", True),
        ("Skitter/0.1.0", "skit", False),
        ("Skitter/0.1.0", "Skitter-News", False),
        ("Skitter/0.1.0", "us", False),
        ("Mozilla/5.0 (X11; Linux) AppleWebKit/537.36 Chrome/140 MyBot/1.0", "MyBot", True),
        ("Mozilla/5.0 (X11; Linux) Safari/537.36 MyBot", "mybot", True),
        ("Mozilla/5.0 (X11; Linux) Chrome/140 MyBot/1.0", "Chrome", False),
        ("Mozilla/5.0 (KHTML, like Gecko; compatible; MyBot/1.0) Chrome/140", "MyBot", True),
        ("Mozilla/5.0 (KHTML, like Gecko; MyBot/1.0; +http://a.test/b/)", "MyBot", True),
        ("Mozilla/5.0 (compatible; MyBot; +http://a.test/bot/)", "bot", False),
        ("Mozilla/5.0 (X11) Firefox/140", "Mozilla/4.0 (compatible; BadBot)", False),
        ("MyBot/1.0 (like Googlebot)", "Googlebot", False),
        ("MJ12bot/1.4", "MJ13bot", False),
        ("archive.org_bot", "archive.org_bot", True),
    ],
)
def test_robots_txt_is_read_for_the_product_token(agent, group, is_ours):
    text = f"User-agent: *\rDisallow: /all\r\rUser-agent: {group}\rDisallow: /own\rCrawl-delay: 2"
    rules = Robots(agent).learn("http://a.test", text.encode())
    assert rules.allows("http://a.test/all") == is_ours
    assert rules.allows("http://a.test/own") != is_ours
    assert rules.delay == (2 if is_ours else 0)


def test_the_groups_for_one_product_token_are_merged():
    text = b"User-agent: Skitter/1\nDisallow: /a\nUser-agent: x\nUser-agent: skitter\nDisallow: /b"
    rules = Robots("Skitter/2").learn("http://a.test", text)
    assert [rules.allows(f"http://a.test/{path}") for path in "abc"] == [False, False, True]


def test_any_content_disposition_gives_a_safe_name():
    pieces = [
        "filename",
        "*",
        "*0",
        "=",
        '"',
        ";",
        "'",
        "utf-8",
        "utf-7",
        "unicode_escape",
        "%",
        "%00",
        "\\ud800",
        "../",
        "=?",
        "?B?",
        "?Q?",
        "?=",
        "\xe9",
        "a.pdf",
        "; filename*=",
        "''",
    ]
    chance = random.Random(2)
    for _ in range(3000):
        sent = "attachment; filename" + "".join(chance.choices(pieces, k=9))
        name = file_name("http://a.test/", {"content-disposition": sent})
        assert re.fullmatch(r"[^\W_][^\s/\\:\x00]*", name) and len(name.encode()) < 150, sent


def test_a_probe_sends_the_referer_that_its_page_was_served_with(web):
    private = [f"/p/private-{n}" for n in range(12)]
    web["/"], web["/p/open"] = html("/p/open"), html(*private)
    served, web.otherwise = web.pages["/p/open"], Answer(status=403)
    web["/p/open"] = lambda hit: served if hit.headers["Referer"] else Answer(status=403)
    crawl(web.url, ignore_robots=True, per_host=1)
    assert {hit.headers["Referer"] for hit in web.hits("/p/open")} == {web.url}
    assert len(web.hits("/p/open")) > 1
