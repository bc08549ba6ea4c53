"""Pages in a crawl: a JSON API, and pages that pass a limit or break a library."""

import json

from skitter import Page, ParseResult, Request
from tests.helpers import crawl, parse, reasons
from tests.web import Answer


def parse_api(page):
    answer = page.json()
    more = [Request(page.url, parse_api, json={"after": answer["next"]})] if answer["next"] else []
    return ParseResult(more, answer["rows"])


def test_a_json_api_with_cursor_paging(web, transport):
    def api(hit):
        after = json.loads(hit.body)["after"]
        body = {"rows": [{"n": after}, {"n": after + 1}], "next": after + 2 if after < 8 else None}
        return Answer(json.dumps(body), headers={"Content-Type": "application/json"})

    web["/api"] = api
    report = crawl(Request(f"{web.origin}/api", parse_api, json={"after": 0}), **transport)
    assert [item["n"] for item in report.items()] == list(range(10))


def test_a_page_with_too_many_links_is_refused(web):
    web["/"] = "".join(f"<a href={n}>" for n in range(250_001))
    assert "more than 250,000 links" in reasons(crawl(web.url, parse))["/"]


def by_tree(page):
    return ParseResult(items=[{"links": page.css("a::attr(href)").getall()}])


def test_a_tree_that_was_cut_short_is_reported(web):
    web["/"] = "<a href=/early></a>" + "<div>" * 3000 + "<a href=/late>"
    report = crawl(web.url, by_tree)
    assert list(report.items()) == [{"links": ["/early"]}]
    assert (report.status, "nests more than 2,048" in report.failures[0].reason) == (3, True)


def test_a_page_that_a_library_chokes_on_costs_only_itself(web, transport, monkeypatch):
    class Panic(BaseException):
        """As a library written in Rust raises."""

    def choke(page):
        if page.url.endswith("/p/1"):
            raise Panic

    monkeypatch.setattr(Page, "refresh_url", choke)
    url = web.tree(4)
    web["/p/2"] = "<meta"
    report = crawl(url, **transport)
    assert {"/p/0", "/p/2", "/p/3"} == {item["path"] for item in report.items()}
    assert (report.status, report.failures[0].state) == (3, "failed")
