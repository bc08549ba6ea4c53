"""What a browser makes of a response, and sends with a request, on every transport."""

import gzip
import random

import pytest
import zstandard

import skitter
from model.http import declared_type, is_accepted
from skitter import ParseResult
from tests.conftest import TRANSPORTS
from tests.helpers import crawl, need_module, reasons
from tests.web import Answer, Raw, html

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
