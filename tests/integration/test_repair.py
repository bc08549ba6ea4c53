"""`repair`: new selectors from the last good run's values, and none that is in doubt."""

import ast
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
    web["/"] = "".join(card.format(n=n) for n in range(1, 9))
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
    shop(web, "<a href=/{n}>x</a>", "<h1>Lamp {n}x</h1>" + before)
    cli(write("shop.py", source))
    page = after if callable(after) else lambda n: after.format(n=n, m=n * 7)
    shop(web, "<a href=/{n}>x</a>", lambda n: f"<h1>Lamp {n}x</h1>{page(n)}")
    text = cli("repair", "shop.py", "--write", status=status).text
    return text, Path("shop.py").read_text().partition("value=")[2].partition(")\n")[0]


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        ("<b class=v>${m}.00</b>", "<b class=rating>{n}</b>", "too few of its old values"),
        # Every price has changed, and the old one is shown as the former price.
        ("<b class=v>${m}.00</b>", "<del>${m}.00</del><b class=p>${n}.00</b>", "too few"),
        ("<b class=v>${m}.00</b>", "<i>Was</i> <i class=w>${m}.00</i><b>${n}.00</b>", "too few"),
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
