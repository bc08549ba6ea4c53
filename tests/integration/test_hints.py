"""`try` and the summary say why a selector found nothing, and keep quiet about optional ones."""

from pathlib import Path

import pytest

import skitter
from crawler.parsing.hints import EXAMPLES, Hints
from skitter import Page, ParseResult, Site
from tests.helpers import cli, need_module
from tests.web import Answer, html

TABLE = "<table><tr><td><a href=/b>1</a></table>"
JSON_LD = '<script type=application/ld+json>{"@type": "Product", "offers": {"price": 5}}</script>'
SCRIPT = "<h1>Lamp</h1><script>var other = {a: 1}; var product = {salePrice: 5}</script>"
SHELL = "<div id=root></div><script src=app.js></script>"


def hints(body, use):
    """Return the hints for a parser that calls `use` and gives nothing."""
    page = Page("http://site.test/", body)
    page.watch()
    use(page)
    found = Hints(is_bare_url=False)
    found.add("parse", page, ParseResult())
    return "\n".join(found.remarks({}))


@pytest.mark.parametrize(
    ("body", "use", "reason"),
    [
        (TABLE, lambda p: p.css("tbody td::text"), "Only a browser adds that <tbody>"),
        (TABLE, lambda p: p.xpath("//tbody/tr"), "<tbody>"),
        (TABLE, lambda p: p.extract(a="tbody a::text"), "<tbody>"),
        (TABLE, lambda p: p.follow("tbody a", print), "<tbody>"),
        (TABLE, lambda p: p.css("td::text"), "in an inner element"),
        ("<b>1<p>2</b>3", lambda p: p.css("p > b"), "only in the tree that a browser builds"),
        (JSON_LD, lambda p: p.fields(price="b"), 'has "price", which page.structured("Product")'),
        (JSON_LD, lambda p: p.css("p .product-price::text"), "structured data"),
        (JSON_LD, lambda p: p.xpath("//b[@class='price']/text()"), "structured data"),
        (SCRIPT, lambda p: p.css(".sale-price"), 'page.script_data("product")'),
        (SCRIPT, lambda p: p.each(".row", sale_price="b"), 'page.script_data("product")'),
        (SHELL, lambda p: p.each("li", name="b"), "nearly empty until its scripts have run"),
        (SHELL, lambda p: p.follow("a", print), "--render"),
        (SHELL, lambda p: p.table(), "--render"),
        (SCRIPT + "<b id=stock> </b>", lambda p: p.fields(left="#stock"), "is there but is empty"),
        (SCRIPT + "<p>a", lambda p: p.each("p", a="h1"), "not inside the rows"),
        ('{"a": 1}', lambda p: p.css("h1"), "page.json()"),
    ],
)
def test_a_hint_gives_the_reason(body, use, reason):
    assert reason in hints(body, use)


def test_no_reason_is_made_up():
    found = hints(SCRIPT + JSON_LD, lambda p: p.fields(a="h1", b=".old-price", c=".price i"))
    assert found == "Hint: in parse, '.old-price', '.price i' found nothing on http://site.test/"


def test_only_a_few_pages_are_watched_and_kept():
    found = Hints(is_bare_url=False)
    assert sum(found.is_due("parse") for _ in range(10_000)) < 30
    for _ in range(30):
        page = Page("http://site.test/", "")
        page.watch()
        page.css("h1")
        found.add("parse", page, None)
    assert len(found._examples["parse"]) == EXAMPLES


def parse_list(page):
    return ParseResult(page.follow("a.next", parse_list) + page.follow("a", parse_product))


def parse_product(page):
    return ParseResult(items=[page.fields(name="h1", sale_price=".sale", badge=".badge")])


def remarks(web, **settings):
    return "\n".join(skitter.crawl(Site(web.url, parse_list), rate=0, **settings).remarks)


@pytest.mark.parametrize("engine", ["simple", "threads", "asyncio"])
def test_the_summary_explains_a_field_that_is_always_empty(web, engine):
    if engine == "asyncio":
        need_module("aiohttp", "asyncio")
    web["/"], web.otherwise = html(1, 2), SCRIPT
    text = remarks(web, engine=engine)
    assert "in parse_product, '.sale' found nothing" in text and "script_data" in text
    assert "badge" not in text and "a.next" not in text
    assert sorted(web.paths) == ["/", "/1", "/2"]


def test_a_field_that_is_sometimes_filled_gets_no_hint(web):
    web["/"], web.otherwise = html(*range(30)), SCRIPT
    web["/29"] = SCRIPT + "<p class=sale>5"
    assert "Hint" not in remarks(web)


def test_a_bare_url_gets_hints_from_its_other_processes_too(web):
    web["/"] = Answer("<p>Lamp</p><h1></h1><script src=app.js></script>")
    for more in ((), ("--processes", "2", "--fresh")):
        text = cli(web.url, "--field", "name=h1", *more, status=0).text
        assert text.count("'h1' found nothing") == 1 and "Try --render" in text


def test_a_parser_that_raises_gets_a_hint_that_points_at_its_selector(web):
    web["/"] = TABLE
    Path("shop.py").write_text(
        "from skitter import Site\n"
        "def parse(page):\n"
        "    page.css('tbody a::text').get().strip()\n"
        f"site = Site({web.url!r}, parse)\n"
    )
    for command, status in (("try", 1), ("crawl", 3)):
        text = cli(command, "shop.py", status=status).text
        assert "shop.py:3" in text and "Only a browser adds that <tbody>" in text


def test_try_explains_an_empty_field_and_shows_where_a_bad_selector_is(web):
    web["/"] = JSON_LD
    source = (
        "from skitter import ParseResult, Site\n"
        "def parse(page):\n"
        "    return ParseResult(page.follow('a.next', parse), [page.fields(price='b')])\n"
        f"site = Site({web.url!r}, parse)\n"
    )
    Path("shop.py").write_text(source)
    text = cli("try", "shop.py").text
    assert "page.structured" in text and "a.next" not in text
    Path("bad.py").write_text(source.replace("'b'", "'b >'"))
    text = cli("try", "bad.py", status=1).text
    assert "(bad.py:3 in parse)" in text and "Hint" not in text
