"""`repair`: new selectors from the last good run's values, and none that is in doubt."""

import ast
import textwrap
from pathlib import Path

import pytest

from bench.designs import FIELDS, PRODUCTS, Design, product
from tests.helpers import cli, read_jsonl, write
from tests.integration.test_learn import example, serve


@pytest.mark.parametrize("seed", range(4))
def test_a_learnt_shop_is_mended_after_a_redesign_in_which_some_values_changed(web, seed):
    serve(web, Design(seed))
    cli("learn", "shop", *example(web, 2), *example(web, 7), "--from", web.url, "--rate", 0)
    cli("shop.py", "-o", "out.jsonl")
    serve(web, Design(seed + 1000, is_later=True))
    source = Path("shop.py").read_text()
    assert "`repair shop.py` finds new selectors" in cli("shop.py", status=3).text
    text = cli("repair", "shop.py").text
    assert "--- shop.py" in text
    assert "It agrees with the last good run on 14 of 14 pages." in text
    assert Path("shop.py").read_text() == source
    cli("repair", "shop.py", "--write")
    cli("shop.py", "-o", "out.jsonl")
    later = [product(n, is_later=True) for n in range(PRODUCTS)]
    assert {item.pop("url"): item for item in read_jsonl()} == {
        f"{web.url}item/{n}": {name: each[name] for name in FIELDS} for n, each in enumerate(later)
    }
    assert "No selector is broken" in cli("repair", "shop.py").text


def without_strings(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = ""
    return ast.dump(tree)


def shop(web, card, page):
    web["/"] = "".join(card(n) if callable(card) else card.format(n=n) for n in range(1, 9))
    for n in range(1, 9):
        web[f"/{n}"] = page(n) if callable(page) else page.format(n=n, m=n * 7)


BY_HAND = """\
# Café prices. This comment, these quotes and these line endings must stay.
from dataclasses import dataclass
from skitter import Request, Site, parse_date, parse_price

TITLE = 'h1.name::text'

@dataclass
class Thing:
    name: str
    cost: object
    day: object
    sku: str
    shelf: str
    tags: list

def sku_of(page):
    return page.xpath("//p[@id='sku']/text()").get().split(": ")[1]

def parse_list(page):
    for row in page.css("div.card"):  # é
        url = row.css("a.more::attr(href)").get()
        yield Request(url, parse_thing, {{"shelf": row.css("i::text").get()}})

def parse_thing(page, shelf):
    price = page.css(".price::text").get()
    found = page.extract(when=".day::text", tags=[".tags a::text"])
    yield Thing(name=page.css(TITLE).get().strip(), cost=parse_price(price),
                day=parse_date(found["when"]), sku=sku_of(page), shelf=shelf, tags=found["tags"])

site = Site({url!r}, parse_list, rate=0, output="out.jsonl")
"""


def test_hand_written_code_that_raises_is_mended_and_only_its_strings_change(web, queue):
    shop(
        web,
        "<div class=card><i>Row {n}{n}</i><a class=more href=/{n}>See</a></div>",
        "<h1 class=name>Lamp {n}x</h1><b class=price>$1,0{n}0.50</b><u class=day>{n} May 2024</u>"
        "<p id=sku>Code: K-{m}</p><p class=tags><a>t{n}</a><a>u{m}</a></p>",
    )
    source = BY_HAND.format(url=web.url).replace("\n", "\r\n").encode()
    Path("shop.py").write_bytes(source)
    cli("shop.py", "--queue", queue)
    good = sorted(read_jsonl(), key=str)
    shop(
        web,
        "<article><h3><a href=/{n}>Lamp</a></h3><span class=where>Row {n}{n}</span></article>",
        "<h1>Shop</h1><h2 id=title>\n Lamp {n}x\n</h2><span class=amount>USD 1,0{n}0.50</span>"
        "<time>May {n}, 2024</time><div class=ref>Item: K-{m}</div>"
        "<ul class=labels><li>t{n}<li>u{m}</ul>",
    )
    cli("repair", "shop.py", "--write")
    mended = Path("shop.py").read_bytes()
    assert without_strings(mended) == without_strings(source)
    assert mended.split(b"\r\n")[:5] == [*source.split(b"\r\n")[:4], b"TITLE = '#title::text'"]
    assert mended.count(b"\r\n") == source.count(b"\r\n")
    cli("shop.py", "--queue", queue)
    assert sorted(read_jsonl(), key=str) == good


def repaired(web, before, after, status):
    """Return what `repair --write` says, and the selector that `value` then has."""
    source = f"""
        from skitter import Site
        def parse_list(page):
            yield from page.follow("a", parse_item)
        def parse_item(page):
            yield page.fields(name="h1", value=".v")
        site = Site({web.url!r}, parse_list, rate=0)
        """

    def show(part):
        page = part if callable(part) else lambda n: part.format(n=n, m=n * 7)
        shop(web, "<a href=/{n}>x</a>", lambda n: f"<h1>Lamp {n}x</h1>{page(n)}")

    show(before)
    cli(write("shop.py", source))
    show(after)
    text = cli("repair", "shop.py", "--write", status=status).text
    return text, Path("shop.py").read_text().partition("value=")[2].partition(")\n")[0]


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        ("<b class=v>${m}.00</b>", "<b class=rating>{n}</b>", "too few of its old values"),
        # Every price has changed, and the old one is shown as the former price.
        ("<b class=v>${m}.00</b>", "<del>${m}.00</del><b class=p>${n}.00</b>", "too few"),
        ("<b class=v>${m}.00</b>", "<i>Was</i> <i class=w>${m}.00</i><b>${n}.00</b>", "too few"),
        ("<b class=v>${m}.00</b>", "<i class=line-through>${m}.00</i><b>${n}.00</b>", "too few"),
        ("<b class=v>${m}.00</b>", "<b>${n}.00</b>Lowest in 30 days: <i>${m}.00</i>", "too few"),
        ("<b class=v>${m}.00</b>", "<b class=v>${n}.00</b><i>${m}.00</i>", "Either may be right"),
        # The field has gone, and something else has many of its values.
        ("<b class=v>Lamp {n}x</b>", "", "the very element that name is read from"),
        ("<b class=v>Oak{n}co</b>", "<p class=text>Oak{n}co {m}</p>", "nothing to mark where"),
        (
            "<b class=v>K-{m}</b>",
            lambda n: f"<div class=related><i>K-{n * 7 + (n == 3)}</i></div>",
            "a box about other things",
        ),
        (lambda n: f"<b class=v>{max(n - 6, 0)}</b>", "<i class=value>0</i>", "may be chance"),
        # The field has gone, and its one value happens to stand elsewhere.
        ("<b class=v>admin</b>", "<aside><b class=c>admin</b></aside>", "may be chance"),
        (
            "<b class=v>${m}.00</b>",
            lambda n: f"<b class=a>${n * 7}.00</b><b class=b>${n * 7 - (n < 3)}.00</b>",
            "both fit most pages, and differ on the others",
        ),
        # Only a position finds it, and that position is another fact's on some pages.
        (
            "<b class=v>K-{m}</b>",
            lambda n: "<p>J-1" * (n in (2, 5, 8)) + f"<p>K-{n * 7}" + "<p>J-2" * (n in (1, 3, 4)),
            "gives other values on pages that still have the old ones",
        ),
    ],
)
def test_what_is_in_doubt_is_left_alone_with_the_reason(web, before, after, why):
    text, selector = repaired(web, before, after, status=3)
    assert selector == '".v"'
    assert "Left alone in parse_item: value, as " in text
    assert why in text


def test_values_that_have_only_changed_need_no_repair(web):
    after = "<b class=v>${n}.50</b><i class=before>${m}.00</i>"
    text, selector = repaired(web, "<b class=v>${m}.00</b>", after, status=0)
    assert ("No selector is broken" in text, selector) == (True, '".v"')


def test_a_selector_that_now_finds_something_else_is_mended(web):
    after = "<b class=v>Free delivery</b><i class=cost>${m}.00</i>"
    assert repaired(web, "<b class=v>${m}.00</b>", after, status=0)[1] == '".cost"'


def test_a_list_pages_rows_and_fields_are_mended_together(web):
    source = f"""
        from skitter import Site
        def parse(page):
            yield from page.each(".row", name=".name", price=".price")
        site = Site({web.url!r}, parse, rate=0, output="out.jsonl")
        """
    shop(web, "<p class=row><b class=name>Lamp {n}x</b><i class=price>${n}.50</i></p>", "")
    cli(write("shop.py", source))
    good = read_jsonl()
    shop(web, "<div class=tile><h3>Lamp {n}x</h3><span>Only <em>${n}.50</em></span></div>", "")
    cli("repair", "shop.py", "--write")
    cli("shop.py")
    assert read_jsonl() == good


def redesigned(web, code, before, after, status=0, settings=""):
    """Crawl, redesign and repair. Each design is a card and a page. Return what `repair` says."""
    site = f"site = Site({web.url!r}, parse, rate=0, output='out.jsonl', {settings})"
    shop(web, *before)
    cli(write("shop.py", f"from skitter import *\n{textwrap.dedent(code)}\n{site}\n"))
    good, source = sorted(read_jsonl(), key=str), Path("shop.py").read_text()
    shop(web, *after)
    text = cli("repair", "shop.py", "--write", status=status).text
    if status:
        assert Path("shop.py").read_text() == source
    else:
        cli("shop.py")
        assert sorted(read_jsonl(), key=str) == good
    return text


def test_selectors_are_found_in_helpers_dicts_guards_and_keywords_and_behind_a_pipeline(web):
    code = """
        CSS = {"cost": ".price::text"}
        seen = set()
        def once(item):
            if item["name"] not in seen:
                seen.add(item["name"])
                return {"price": item.pop("cost"), **item}
        def text(page, css):
            return page.css(css + "::text").get()
        def parse(page):
            for link in page.css("a.go"):
                yield Request(url=link.attrib["href"], parser=parse_item)
        def parse_item(page):
            if page.css(".sku"):
                yield dict(name=text(page, ".name"), cost=page.css(CSS["cost"]).get(),
                           sku=page.css(".sku::text").get(), photo=page.css(".pic").attrib["src"])
        """
    page = "<h1 class={}>Lamp {{n}}x</h1><b class={}>${{m}}.50</b><i class={}>K-{{m}}</i>"
    page += "<img class={} src=/{{n}}.png>"
    before = "<a class=go href=/{n}>x</a>", page.format("name", "price", "sku", "pic")
    after = "<h3><a href=/{n}>x</a></h3>", page.format("top", "amount", "code", "view")
    redesigned(web, code, before, after, settings="pipeline=[once]")


def test_two_figures_whose_classes_were_swapped_are_put_right(web):
    code = """
        def parse(page):
            yield from page.follow("a", parse_item)
        def parse_item(page):
            yield page.fields(price=".a", postage=".b")
        """
    page = "<b class={}>${{m}}.50</b><b class={}>${{n}}.10</b>"
    link = "<a href=/{n}>x</a>"
    redesigned(web, code, (link, page.format("a", "b")), (link, page.format("b", "a")))


def test_a_shared_selector_is_not_changed_for_the_sake_of_one_parser(web):
    code = """
        NAME = ".name"
        def parse(page):
            yield page.fields(heading=NAME)
            yield from page.follow("a", parse_item)
        def parse_item(page):
            yield page.fields(name=NAME)
        """
    link = "<a class=name href=/{n}>Lamps</a>"
    designs = (link, "<b class=name>Lamp {n}x</b>"), (link, "<h1>Lamp {n}x</h1>")
    assert "shares a selector with another" in redesigned(web, code, *designs, status=3)


def test_a_parser_whose_selectors_are_computed_is_reported_if_it_broke(web):
    code = """
        def parse(page):
            yield {"name": page.css("".join([".name", "::text"])).get()}
        """
    designs = ("<b class=name>Lamp {n}x</b>", ""), ("<h1>Lamp {n}x</h1>", "")
    assert "no selector string in this file" in redesigned(web, code, *designs, status=3)


@pytest.mark.parametrize(
    ("card", "why"),
    [
        # The list has moved to another page, and only a teaser is left.
        (lambda n: f"<h3><b>Lamp {n}x</b><u>{n % 4}</u></h3>" * (n < 3), "where there were 8"),
        # The stars have gone, and another figure has the same few values in another order.
        (lambda n: f"<p><b class=n>Lamp {n}x</b><u>{(n + 1) % 4}</u>", "parse: stars, as"),
    ],
)
def test_a_list_is_not_mended_with_a_few_of_its_entries_or_their_neighbours_values(web, card, why):
    code = """
        def parse(page):
            yield from page.each("p", name=".n", stars=".s")
        """
    before = lambda n: f"<p><b class=n>Lamp {n}x</b><i class=s>{n % 4}</i>"  # noqa: E731
    assert why in redesigned(web, code, (before, ""), (card, ""), status=3)


def test_repair_needs_a_good_run_and_pages_that_still_exist(web):
    source = f"""
        from skitter import Site
        def parse(page):
            yield from page.each("p", name="b")
        site = Site({web.url!r}, parse, rate=0)
        """
    assert "there is no job" in cli("repair", write("shop.py", source), status=2).text
    web["/"] = "<i>nothing</i>"
    cli("shop.py")
    assert "has had no good run" in cli("repair", "shop.py", status=1).text
    web["/"] = "<p><b>Lamp</b>"
    cli("shop.py")
    del web.pages["/"]
    assert "could be fetched (HTTP 404)" in cli("repair", "shop.py", status=3).text
