"""Reading a page: fields, rows, tables, structured data, scripts, prices and dates."""

# ruff: noqa: E501  (a table of cases reads best with one case to a line)

import json
import random
from datetime import date, datetime
from decimal import Decimal

import pytest

from page.selecting import is_xpath
from skitter import Page, parse_date, parse_price

URL = "http://site.test/a/"
CARDS = """<h1>Shop</h1>
<a class=card href=1 id=x><h2>The <b>Lamp</b></h2><i>new</i><i>red</i></a>
<a class=card href=2><h2 id=y>Desk</h2></a>"""


def page(body, kind="text/html"):
    return Page(URL, body, {"Content-Type": kind})


@pytest.mark.parametrize(
    ("selector", "value"),
    [
        ("h2", "The Lamp"),
        ("//h2", "The Lamp"),
        ("(//h2)[2]", "Desk"),
        ("//a/@href", f"{URL}1"),
        (["//h2/text()"], ["The", "Desk"]),
        (["//i", "h1"], ["Shop", "new", "red"]),
        ("count(//a)", "2"),
        ("concat(substring(string(//h1), 1, 2), ',', 'x')", "Sh,x"),
        ("number(//h1)", None),
        ("//h2[contains(., 'Desk')]/@id", "y"),
        (".none", None),
        (["//none"], []),
    ],
)
def test_a_field_is_css_or_xpath(selector, value):
    assert page(CARDS).fields(value=selector) == {"value": value}


def test_xpath_is_told_from_css():
    css = ["a", ".a", "a[href^='/x']", r".w-1\/2", ":not(a)", "a::attr(b)", "a[b='[1]']", "*"]
    xpath = [".", "..", "@a", "a/b", "td[2]", "a[@b]", "text()", "following-sibling::p", "./a"]
    assert [each for each in css + xpath if is_xpath(each)] == xpath


def test_each_reads_inside_each_element_and_the_element_itself():
    rows = page(CARDS).each(
        "a.card", css="h2", self=["i"], url="a::attr(href)", id="@id", all=":scope", h="/html//h1"
    )
    assert [list(row.values()) for row in rows] == [
        ["The Lamp", ["new", "red"], f"{URL}1", "x", "The Lamp newred", "Shop"],
        ["Desk", [], f"{URL}2", None, "Desk", "Shop"],
    ]
    assert page(CARDS).each("//a", url="::attr(href)") == [{"url": f"{URL}{n}"} for n in (1, 2)]
    rows = page("<div><p><div>a</div></div>").each("body > div", x="div:first-child")
    assert rows == [{"x": None}]


@pytest.mark.parametrize("rows", ["table > tr", "tbody > tr", "//table/tr", "//tbody/tr"])
def test_rows_are_found_with_or_without_a_tbody(rows):
    found = page("<table><tr><td>a<td><a href=b></a></table>").each(rows, a="td[1]", b=".//@href")
    assert found == [{"a": "a", "b": f"{URL}b"}]


def test_a_template_gives_no_value():
    empty = page("<template><p class=a>{{ name }}</p></template>")
    assert empty.fields(a=".a", b="//p", c="p::text") == dict.fromkeys("abc")
    assert empty.each("p", a=":scope") == []


def test_a_feed_is_read_as_xml():
    item = "<item><title><![CDATA[a <b>]]></title><link>x&y</link><pubDate>1</pubDate></item>"
    feed = page(f"<?xml version='1.0'?><rss xmlns='urn:x'>{item}</rss>", "application/rss+xml")
    assert feed.each("item", a="title", b="link", c="./pubDate", d="pubDate", e="none") == [
        {"a": "a <b>", "b": "x&y", "c": "1", "d": "1", "e": None}
    ]
    for broken in ("", "words", "<a:b c:d='1'><e>", "<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>"):
        assert page(broken, "text/xml").fields(a="none") == {"a": None}


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda p: p.fields(), "at least one field"),
        (lambda p: p.fields(a=None), "the field a needs a selector"),
        (lambda p: p.fields(a=[]), "the field a needs a selector"),
        (lambda p: p.fields(a=""), "not a CSS selector"),
        (lambda p: p.each(".none", a="p >"), "not a CSS selector"),
        (lambda p: p.each(".none", a="//h2"), "searches the whole page"),
        (lambda p: p.each("a::attr(href)", a="b"), "must select elements"),
        (lambda p: p.each("//a/@href", a="b"), "must select elements"),
        (lambda p: p.table(["table"]), "must be a string"),
        (lambda p: p.table(header_rows=-1), "number of rows"),
        (lambda p: p.structured(["Product"]), "a name such as"),
        (lambda p: p.script_data("var product"), "only the name"),
        (lambda p: parse_price(p.css("h1")), r"Call \.get"),
        (lambda p: parse_price("1", decimal=";"), "decimal must be"),
        (lambda p: parse_date(["1"]), "not a list"),
        (lambda p: parse_date("1", order="dmy"), "order must be"),
    ],
)
def test_bad_use_is_explained(use, message):
    with pytest.raises((TypeError, ValueError), match=message):
        use(page(CARDS))


@pytest.mark.parametrize(
    ("markup", "rows"),
    [
        ("<tr><th>A<th>B<tr><td>1<td>", [{"A": "1", "B": None}]),
        ("<tr><td>1<td>2<tr><td>3", [{"column 1": "1", "column 2": "2"}, {"column 1": "3", "column 2": None}]),
        ("<tr><th>A<th>A<th>A 2<tr><td>1<td>2<td>3<td>4", [{"A": "1", "A 3": "2", "A 2": "3", "column 4": "4"}]),
        ("<tr><td><th>B<tr><th>a<td>1", [{"column 1": "a", "B": "1"}]),
        ("<tr><th>a<td><tr><th>b<td>1", [{"column 1": "a", "column 2": None}, {"column 1": "b", "column 2": "1"}]),
        ("<tr><th rowspan=2>A<th colspan=2>B<tr><th>x<th>y<tr><td>1<td colspan=2>2", [{"A": "1", "B / x": "2", "B / y": "2"}]),
        ("<tr><th>A<th>B<tr><td rowspan=0>1<td>2<tr><td>3", [{"A": "1", "B": "2"}, {"A": "1", "B": "3"}]),
        ("<thead><tr><td rowspan=9>A<tfoot><tr><td>2<tbody><tr><td>1", [{"A": "1"}, {"A": "2"}]),
        ("<tr><th>A<tr><td colspan=99999999999 rowspan=x>1<tr><th>A", [{"A": "1"}]),
        ("<tr><th>A<th>B<tr><th colspan=2>Part", [{"A": "Part", "B": "Part"}]),
        ("<tr><th>A<tr><td><table><tr><td>1<td>2</table>", [{"A": "1 2"}]),
        ("<tr><th>A<br>a<tr><td><span style=display:none>007</span>7", [{"A a": "7"}]),
        ("", []),
    ],
)  # fmt: skip
def test_a_table_gives_its_rows_under_their_headers(markup, rows):
    assert page(f"<table>{markup}</table>").table() == rows


def test_a_table_is_found_by_what_is_around_it_or_by_its_body():
    found = page("<div><table><tr><td>A<tr><td>1</table></div>")
    for selector in ("div", "//table", "table > tbody"):
        assert found.table(selector, header_rows=1) == [{"A": "1"}]
    assert found.table("#none") == []


@pytest.mark.parametrize("first", ["<td colspan=1000 rowspan=0>" * 9, "<td>" * 1000])
def test_a_table_cannot_grow_far_beyond_its_page(first):
    with pytest.raises(ValueError, match="slots for each"):
        page(f"<table><tr>{first}{'<tr><td>' * 1000}").table()


@pytest.mark.parametrize("seed", range(20))
def test_spans_are_filled_as_turbohtml_fills_them(seed):
    dice = random.Random(seed)
    rows = [f"<tr>{'<th>h' * 20}"]
    for row in range(5):
        spans = [dice.randint(1, min(3, 5 - row)) for _ in range(3)]
        rows.append("<tr>" + "".join(f"<td rowspan={n}>{dice.random()}" for n in spans))
    found = page(f"<table>{''.join(rows)}")
    expected = found.document.select_one("table").rows()[1:]
    assert [[value or "" for value in row.values()] for row in found.table()] == expected


def json_ld(*blocks):
    return page("".join(f"<script type='application/ld+json'>{b}</script>" for b in blocks))


def test_json_ld_is_read_through_graphs_lists_and_types():
    offer = {"@type": "Offer", "price": 5}
    lamp = {"@type": ["Thing", "https://schema.org/Product"], "offers": [offer]}
    site = {"@type": "WebSite", "about": {"@type": "Product"}}
    found = json_ld(json.dumps({"@context": "x", "@graph": [site, [lamp, 7]]}), "null")
    assert found.structured() == [site, lamp]
    assert found.structured("product") == found.structured(type="schema:Product") == [lamp]
    assert (found.structured("Offer"), found.structured("Event")) == ([offer], [])


@pytest.mark.parametrize(
    ("block", "things"),
    [
        ('{"a": "b\nc",}', [{"a": "b\nc"}]),
        ('//<![CDATA[\n{"a": 1}\n//]]>', [{"a": 1}]),
        ('<!-- {"a": 1};{"a": NaN} -->', [{"a": 1}, {"a": None}]),
        ('{"a": "a 5" nail", "b": "6" long"}', []),
        ('{"a": 1', []),
        pytest.param("[" * 100_000, [], id="deep"),
    ],
)
def test_broken_json_ld_is_mended_or_costs_only_itself(block, things):
    assert json_ld(block, '{"z": 1}').structured() == [*things, {"z": 1}]


def test_microdata_and_open_graph_look_like_json_ld():
    found = page("""<meta property=og:image content=i><meta property=og:image content=i>
        <meta property=article:tag content=a><meta property=article:tag content=b>
        <div itemscope itemtype=https://schema.org/Product><b itemprop=name> The\nLamp</b>
        <p itemprop=offers itemscope><a itemprop=url href=b></a></div>""")
    assert found.structured() == [
        {"@type": "Product", "name": "The Lamp", "offers": {"url": f"{URL}b"}},
        {"@type": "OpenGraph", "image": f"{URL}i", "article:tag": ["a", "b"]},
    ]


@pytest.mark.parametrize(
    ("script", "value"),
    [
        (r"var p = {a: 'it\'s \x3C\ud83d\ude00', 2: [1, .5, -1e3, 0x10,], /* } */ c: !0,};", {"a": "it's <😀", "2": [1, 0.5, -1000, 16], "c": True}),
        ("p = {a: undefined, b: f(1, 2), c: 1 + 2, d: 'a' + b, e: `${a}`, f: /[},']/g, g: 1}", dict.fromkeys("abcdef") | {"g": 1}),
        ("p = {a() { return {b: 1} }, ...c, d, [e]: 1, f: (g) => { h, i }, j: [1].map(k), l: 1}", {"f": None, "j": None, "l": 1}),
        ("p = {a: // one\n 1, b: /* two */ 2, c: {} / 2}", {"a": 1, "b": 2, "c": None}),
        ("// p = [1]\n s = 'p = [2]'; shop = [3]; a.p = [4]; x = /'/; window.p = [5]", [5]),
        ("f({p: [1]}); var p = {}; p = [2]", [2]),
        ('f({"p": [1]})', [1]),
        ("window['p'] = JSON.parse('{\\\"a\\\": 1}')", {"a": 1}),
        ("p = []", []),
        ("p = {a: 1", None),
        ("p = f()", None),
        pytest.param("p = " + "[" * 100_000, None, id="deep"),
    ],
)  # fmt: skip
def test_a_script_gives_its_literals_and_none_for_its_code(script, value):
    assert page(f"<script>{script}</script>").script_data("p") == value


def test_a_script_is_found_by_its_id_or_by_a_call():
    found = page("<script id=N type=application/json> [1]</script><script>a.push({b: 2})</script>")
    assert (found.script_data("N"), found.script_data("a.push")) == ([1], {"b": 2})


@pytest.mark.parametrize("seed", range(20))
def test_any_json_is_read_the_same_as_javascript(seed):
    dice = random.Random(seed)

    def value(depth):
        text = "".join(dice.choices("a\"'\\/*,:{}[]\n😀é ", k=dice.randrange(6)))
        if depth and dice.random() < 0.7:
            return dice.choice([list, lambda v: {text: v}])([value(depth - 1) for _ in range(3)])
        return dice.choice([text, None, True, dice.randint(-9, 9), dice.random() * 1e-7])

    data = value(4)
    assert page(f"<script>p = {{a: {json.dumps(data)}}}</script>").script_data("p") == {"a": data}


PRICES = {
    "1299.00": ["1.299,00 €", "$1,299.00", "1\xa0299,00 zł", "CHF 1'299.00", "1299€00", "1299.00"],
    "1299": ["$1,299", "1.299 €", "€1,299", "1.299,- €", "Rs. 1,299", "１，２９９円", 1299],
    "5": ["From $5", "$5 (20% off)", "Lamp - $5", "Price: 5", "5 USD", "$5/month", "5 kr.", "$5 $5"],
    "-5": ["-$5", "$-5", "−5 €"],
    "0": ["Free", "FREE!", "$0"],
    "0.125": ["$0.125", "0,125 €", "$.125"],
    "129999": ["₹1,29,999"],
    "1.299": ["KWD 1.299"],
    "19.99": [19.99, "19,99 € inkl. 19% MwSt."],
    None: [
        *(None, "", "Call us", "Free shipping", "2 for $5", "$10-20", "10 to 20 €", "$9 $7", "50%"),
        *("$1.2M", "$5k", "1,2 Mio. €", "99¢", "99p", "3 reviews", "$3.499", "1,799 €", "1.2.3"),
        *("$12 99", "$12⁹⁹", "$1,23,4", "Only 3 left", float("nan"), "9" * 1000),
    ],
}  # fmt: skip


@pytest.mark.parametrize(("amount", "texts"), PRICES.items())
def test_a_price_is_right_or_none(amount, texts):
    assert {text: parse_price(text) for text in texts} == dict.fromkeys(
        texts, amount and Decimal(amount)
    )


def test_the_decimal_mark_settles_a_price():
    assert [parse_price("$3.499", decimal=mark) for mark in ".,"] == [Decimal("3.499"), 3499]
    assert parse_price("1.299,00 €", decimal=".") is None


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-05", "2024-03-05T23:30:00-08:00", "2024/3/5", "2024年3月5日", "05.03.2024"),
        *("March 5th, 2024", "Tue, 05 Mar 2024 10:00:00 GMT", "Tue Mar 5 10:00:00 UTC 2024"),
        *("Posted on 5 March 2024 by May", "last edited on 5 March 2024, at 10:30.", "05-MAR-2024"),
        *("5. März 2024", "5 de marzo de 2024", "5 марта 2024 г.", "10:30 - 5 March 2024"),
        datetime(2024, 3, 5, 1),
    ],
)
def test_a_date_is_found_as_it_is_written(text):
    assert parse_date(text) == date(2024, 3, 5)


@pytest.mark.parametrize(
    "text",
    [
        *(None, "", "soon", "03/04/2024", "1/2/24", "March 2024", "5 March", "2024", "10:30"),
        *("3 days ago", "31 February 2024", "5-7 March 2024", "March 5 - April 7, 2024", "1.2.3"),
        *("March 5-7, 2024", "2024-03-05 to 2024-03-07", "Top 10, 2024", "5 days 2024"),
        *("1 May 2023, updated 2 May 2024", "10.1.2024.5"),
    ],
)
def test_a_text_without_one_sure_date_gives_none(text):
    assert parse_date(text) is None


def test_the_caller_settles_what_a_date_leaves_open():
    assert parse_date("03/04/2024", order="DMY") == date(2024, 4, 3)
    assert parse_date("3/4/24", order="MDY") == date(2024, 3, 4)
    assert parse_date("13/04/2024") == parse_date("04/13/2024") == date(2024, 4, 13)
    assert parse_date("13/04/2024", order="MDY") is None
    assert parse_date("3 days ago", today=date(2024, 3, 5)) == date(2024, 3, 2)
    assert parse_date("gestern", today=date(2024, 3, 5)) == date(2024, 3, 4)
    assert parse_date("5 listopada 2024", languages=["hr"]) == date(2024, 10, 5)
