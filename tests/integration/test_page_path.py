"""A page's way through the code stays as short as docs/tour.md says. These tests trace a crawl."""

import ast
import re
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from skitter import ParseResult
from tests.helpers import ROOT, crawl
from tests.web import html

PAGES = 100
TYPES = ("Job", "StoredRequest", "HttpRequest", "HttpResponse", "Page", "ParseResult", "Outcome")
OWN_METHODS = {"model/http.py", "model/stored_request.py", "page/page.py"}  # of those types


def parse_list(page):
    return ParseResult(page.follow("a", parse_item))


def parse_item(page):
    return ParseResult(items=[{"title": page.css("title::text").get()}])


def traced_crawl(url):
    """Return how often each of our functions was called, and how often an error came out of it."""
    calls, errors = Counter(), Counter()

    def trace(frame, event, argument):
        code = frame.f_code
        if not code.co_filename.startswith(str(ROOT)) or "site-packages" in code.co_filename:
            return None
        if threading.current_thread().name == "skitter-watchdog":
            return None  # it looks at the running jobs by the clock, and not once for each
        if "tests" in Path(code.co_filename).relative_to(ROOT).parts:
            return None
        frame.f_trace_lines = False
        if event == "call":
            calls[code] += 1
        elif event == "exception" and argument[0].__name__ not in ("Empty", "GeneratorExit"):
            errors[code] += 1
        return trace

    before = sys.gettrace()
    threading.settrace(trace)
    sys.settrace(trace)
    try:
        crawl(url, parse_list)
    finally:
        sys.settrace(before)
        threading.settrace(None)
    return calls, errors


def handles_a_page(code):
    """Say whether the function's signature names one of the types. CrawlJob is a Job."""
    for node in ast.walk(ast.parse(Path(code.co_filename).read_bytes())):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            signature = ast.unparse(node.args) + " " + ast.unparse(node.returns)
            if re.search(rf"\b(Crawl)?({'|'.join(TYPES)})\b", signature):
                return True
    return False


def files_in_the_tour():
    text = (ROOT / "docs/tour.md").read_text(encoding="utf-8")
    table = text.partition("## A page's path")[2].partition("\n## ")[0]
    return set(re.findall(r"^\| `([\w/]+\.py)` \|", table, re.M))


def test_a_page_is_handed_only_through_the_files_that_the_tour_lists(web):
    web["/"], web.otherwise = html(*range(PAGES)), html()
    calls, _ = traced_crawl(web.url)
    for_each_page = [code for code, count in calls.items() if count >= PAGES]
    files = {
        Path(code.co_filename).relative_to(ROOT).as_posix()
        for code in for_each_page
        if handles_a_page(code)
    }
    # The engine's own loop runs once for a batch of pages.
    assert files - OWN_METHODS | {"engine/concurrent.py"} == files_in_the_tour()
    assert len(files_in_the_tour()) <= 15


def test_a_dead_link_raises_no_exception(web):
    web["/"] = html(*range(PAGES))
    _, errors = traced_crawl(web.url)
    assert len(web.paths) == PAGES + 1
    assert [code.co_qualname for code, count in errors.items() if count >= PAGES] == []


@pytest.mark.parametrize("name", sorted(files_in_the_tour()))
def test_the_path_has_no_any_and_no_attribute_that_is_assigned_from_outside(name):
    nodes = list(ast.walk(ast.parse((ROOT / name).read_bytes())))
    assert [node.lineno for node in nodes if isinstance(node, ast.Name) and node.id == "Any"] == []
    assigned = [n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)]
    assert [ast.unparse(each) for each in assigned if ast.unparse(each.value) != "self"] == []
