"""`learn`: selectors from example values, and the site's file that it writes."""

from pathlib import Path

import pytest

from bench.designs import FIELDS, PRODUCTS, Design, product
from crawler.learning.examples import read_examples
from crawler.learning.learn import learn
from crawler.learning.module_text import module_text
from page.learning.fields import learn_field
from page.learning.places import View
from page.learning.values import Example
from skitter import Page
from tests.helpers import cli, read_jsonl, write
from tests.web import Answer


def learnt(name, *examples, further=()):
    """Each example is a page's markup and its value."""
    given = [Example(View(Page("http://a.test/p/1", html)), (value,)) for html, value in examples]
    more = [View(Page("http://a.test/p/2", html)) for html in further]
    return learn_field(name, given, more, is_list=False)


def value_on(html, field):
    selector = [field.step.text] if field.is_list else field.step.text
    return Page("http://a.test/p/3", html).fields(value=selector)["value"]


@pytest.mark.parametrize(
    ("name", "template", "selector"),
    [
        ("name", "<title>{0} - Shop</title><nav><b>{0}</b></nav><h1>{0}</h1>", "h1"),
        ("sku", '<p class="css-1x7z9k sku mt-2">{0}</p><p>x</p>', ".sku"),
        ("sku", '<p class="css-1x7z9k" itemprop="mpn">{0}</p>', "[itemprop=mpn]"),
        ("sku", '<p class="Item_sku__x9QzT">{0}</p>', '[class*="Item_sku"]'),
        ("sku", '<p id="ctl00_main_lblCode">{0}</p>', '[id*="_lblCode"]'),
        ("sku", "<table><tr><th>Size<td>S<tr><th>Code<td>{0}</table>", 'th:contains("Code") + td'),
        ("sku", "<dl><dt>Size<dd>S<dt>Code<dd>{0}</dl>", 'dt:contains("Code") + dd'),
        ("sku", '<p class="meta">Item no.: {0}</p>', None),
        ("sku", "<p>Size: S<br>Code: {0}<br>Made in Oslo</p>", None),
        ("sku", "<p><b>Size:</b> S<br><b>Code:</b>\n {0} </p>", None),
        ("sku", "<p>By Ann | {0} | 3 min</p>", None),
        ("sku", '<p class="meta">Code&nbsp;number:&nbsp;<i>{0}</i></p>', None),
        ("sku", '<button class="buy" data-sku="{0}">Buy</button>', ".buy::attr(data-sku)"),
        ("sku", '<meta property="sku" content="{0}">', "[property=sku]::attr(content)"),
        ("sku", '<script>var item = {{ids: {{sku: "{0}"}}}}</script>', "::script(item.ids.sku)"),
        (
            "sku",
            '<script type="application/ld+json">{{"@type": "Book", "isbn": "{0}"}}</script>',
            "::structured(Book.isbn)",
        ),
    ],
)
def test_a_value_is_found_again_on_another_page(name, template, selector):
    field = learnt(name, *((template.format(value), value) for value in ("AB-17", "Q-204")))
    assert value_on(template.format("Z-9"), field) == "Z-9"
    assert selector in (None, field.step.text)


def test_a_value_may_span_tags_and_be_copied_with_other_spaces_quotes_and_case():
    html = '<p class="a">x</p><h2>Ann’s <b>Blue</b>\n\xa0Lamp</h2><p class="cost">$<i>19</i>.99</p>'
    assert value_on(html, learnt("name", (html, "ANN'S  BLUE LAMP"))) == "Ann’s Blue Lamp"
    assert learnt("price", (html, "$ 19.99")).step.text == ".cost"


def test_a_number_is_not_found_inside_a_longer_one():
    assert View(Page("http://a.test/", "<p>$119.99<p>19.995<p>1,19.99")).places("19.99") == []


def test_a_link_may_be_given_as_a_path():
    html = '<img src="/logo.png"><div class="photo"><img src="../i/{}.png"></div>'
    field = learnt("image", (html.format(1), "/i/1.png"))
    assert value_on(html.format(2), field) == "http://a.test/i/2.png"


def test_one_member_gives_the_whole_list_if_the_name_is_a_plural_or_no_position_fits():
    def tagged(*tags):
        return (
            f"<nav><a>home</a></nav><p class=tags>{''.join(f'<a>{tag}</a> ' for tag in tags)}</p>"
        )

    first = (tagged("oak", "red"), "oak")
    assert value_on(tagged("a", "b"), learnt("tags", first)) == ["a", "b"]
    assert value_on(tagged("a", "b"), learnt("tag", first)) == "a"
    assert learnt("tag", first, (tagged("x", "big", "y"), "big")).is_list
    assert not learnt("pages", ("<p class=pages><b>96</b> <b>12</b></p>", "96")).is_list


def test_further_pages_show_that_a_position_shifts_or_that_a_price_is_the_former_one():
    plain, on_sale = (
        "<p class=offer><b>{}</b></p>",
        "<p class=offer><b class=old>$9</b><b>{}</b></p>",
    )
    field = learnt("price", (plain.format("$5"), "$5"), further=[on_sale.format("$7")])
    assert [value_on(each.format("$3"), field) for each in (plain, on_sale)] == ["$3", "$3"]


def test_two_layouts_get_a_selector_each():
    one, other = "<p class=cost>{}</p><i>x</i>", "<i>y</i><div><b id=deal>{}</b></div>"
    field = learnt("price", (one.format("$5"), "$5"), (other.format("$7"), "$7"))
    assert [value_on(each.format("$3"), field) for each in (one, other)] == ["$3", "$3"]


def test_marks_that_set_the_direction_of_text_need_not_be_copied():
    html = "<p class=cost>السعر: \u2067{} ر.س\u2069</p>"
    field = learnt("price", (html.format("٢٠"), "٢٠ ر.س"))
    assert value_on(html.format("٣٨"), field) == "\u2067٣٨ ر.س\u2069"


def fetcher(pages):
    return lambda urls: {url: Page(url, pages(url.removeprefix("http://a.test"))) for url in urls}


def crawled(pages, *words, start=None):
    """Learn from pages that are given by their paths, and return the written file's items."""
    fetch = fetcher(pages)
    given, lists = read_examples([f"http://a.test{w}" if w[0] == "/" else w for w in words])
    found = learn(given, lists, start and f"http://a.test{start}", fetch, is_single=False)
    module = {}
    exec(module_text(found, {}), module)
    queue, items = [(found.start[0], module.get("parse_list", module["parse_item"]))], []
    for url, parser in queue:
        result = parser(fetch([url])[url])
        items += result.items
        queue += {(each.url, each.parser) for each in result.requests} - set(queue)
    return items


def paged_shop(path_of, pager, card="<h3><a href=/p/{0}>Lamp</a></h3>"):
    """Return a shop of nine lamps, three to a page. A pager is made from its page's number."""

    def pages(path):
        if path.startswith("/p/"):
            return f"<h1>Lamp {path[3]}x</h1>"
        number = next((n for n in (1, 2, 3) if path == path_of.format(n)), 0)
        cards = [card.format(n) if isinstance(card, str) else card(n) for n in range(9)]
        return f"<main>{''.join(cards[3 * number - 3 : 3 * number])}</main><p>{pager(number)}</p>"

    return pages


def numbers(path_of, current):
    return lambda at: "".join(
        current if n == at and current else f"<a href={path_of.format(n)}>{n}</a>"
        for n in (1, 2, 3)
    )


def onward(markup):
    return lambda at: "<a href=/post>Next day delivery</a>" + markup.format(at + 1) * (at < 3)


@pytest.mark.parametrize(
    ("path_of", "pager"),
    [
        ("/all/{}", numbers("/all/{}", "<b>here</b>")),
        ("/all?seite={}", numbers("/all?seite={}", "<b>here</b>")),
        ("/all?page={}", numbers("/all?page={}", "")),
        ("/all?page={}", onward("<a href=?page={}><svg></svg></a>")),
        ("/all?at=c{}", onward("<link rel=next href=?at=c{}>")),
        ("/all?at=c{}", onward("<a href=?at=c{}>Load more</a>")),
        ("/all?at=c{}", onward("<a href=?at=c{}><img alt=Next></a>")),
        ("/all?at=c{}", onward("<a href=?at=c{}>التالي</a>")),
    ],
)
def test_pagers_of_many_styles_are_followed(path_of, pager):
    items = crawled(paged_shop(path_of, pager), "/p/1", "name=Lamp 1x", start=path_of.format(1))
    assert sorted(item["name"] for item in items) == [f"Lamp {n}x" for n in range(9)]


@pytest.mark.parametrize(
    "card",
    [
        "<h3><a href=/p/{0}?ref=list>Lamp</a></h3>",
        lambda n: f"<ul id=part-{'abc'[n % 3]}><li><a href=/p/{n}>Lamp</a></ul>",
        lambda n: f"<h3 class='{'sale ' * (n % 3 == 0)}title'><a href=/p/{n}>Lamp</a></h3>",
        lambda n: f"<h{2 + (n % 3 > 0)}><a href=/p/{n}>Lamp</a></h{2 + (n % 3 > 0)}>",
    ],
)
def test_all_of_a_lists_entries_are_followed_although_they_differ(card):
    pages = paged_shop("/all/{}", onward("<a href=/all/{}>Next</a>"), card)
    assert len(crawled(pages, "/p/1", "name=Lamp 1x", start="/all/1")) == 9


@pytest.mark.parametrize(
    ("around", "entry"),
    [
        ("<dl>{}</dl>", "<dt>{}<dd>{}"),
        ("<main>{}</main>", "<h3>{}</h3><p>Price: {}</p>"),
        ("<table>{}</table>", "<tr class=top><td>{}<tr><td><b>{}</b>"),
        ("<ul>{}</ul>", "<li><o:p>{}</o:p><o:p>{}</o:p>"),
    ],
)
def test_a_record_may_lie_in_two_elements_or_have_odd_tags(around, entry):
    expected = [{"nº": f"Lamp {n}x", "price": f"${n}.50"} for n in range(5)]
    html = around.format("".join(entry.format(*each.values()) for each in expected))
    assert crawled(lambda path: html, "/", "nº=Lamp 1x", "price=$1.50") == expected


def test_a_tables_headings_and_gaps_are_no_records():
    rows = "".join(f"<tr><td><td><tr><td><b>Lamp {n}x</b><td><i>${n}</i>" for n in range(12))
    items = crawled(lambda path: f"<table>{rows}</table>", "/", "name=Lamp 1x", "price=$1")
    assert items == [{"name": f"Lamp {n}x", "price": f"${n}"} for n in range(12)]


def test_another_fields_value_is_no_label_and_a_headings_pilcrow_is_cut_off():
    def pages(path):
        if path == "/all":
            return "".join(f"<h3><a href=/p/{n}>Lamp</a></h3>" for n in range(2))
        name = "Blue Lamp" if path == "/p/1" else "<b>Red</b> Desk"
        return f"<h1>{name}<a>¶</a></h1><p>{name} — made in {path[3]} days</p>"

    items = crawled(pages, "/p/1", "name=Blue Lamp", "about=made in 1 days", start="/all")
    assert {"url": "http://a.test/p/0", "name": "Red Desk", "about": "made in 0 days"} in items


def test_the_first_chapter_is_not_taken_for_the_next_page_of_the_contents():
    def pages(path):
        links = "".join(f"<li><a href=/p/{n}>Chapter</a>" for n in range(3))
        following = 0 if path == "/all" else int(path[3]) + 1
        return f"<link rel=next href=/p/{following % 3}><ul>{links}</ul><h1>Title {path}</h1>"

    given, lists = read_examples(["http://a.test/p/1", "name=Title /p/1"])
    found = learn(given, lists, "http://a.test/all", fetcher(pages), is_single=False)
    assert found.next_link == ""


def test_a_page_with_related_things_that_look_like_its_own_is_no_list():
    def pages(path):
        if path == "/all":
            return "".join(f"<h3><a href=/p/{n}>Lamp</a></h3>" for n in range(5))
        own = int(path[3])
        return "".join(f"<p class=item><u>Lamp {n}x</u><b>${n}</b>" for n in range(own, own + 4))

    items = crawled(pages, "/p/1", "name=Lamp 1x", "price=$1", start="/all")
    assert sorted(item["price"] for item in items) == [f"${n}" for n in range(5)]


def serve(web, design):
    web.otherwise = lambda hit: design.page(hit.path) or Answer("", 404)


def example(web, n, names=FIELDS):
    values = product(n) | {"tags": product(n)["tags"][1]}
    return [f"{web.url}item/{n}", *(f"{name}={values[name]}" for name in names)]


@pytest.mark.parametrize("seed", range(6))
def test_a_whole_shop_is_learnt_from_two_examples_and_its_list(web, seed):
    serve(web, Design(seed))
    text = cli(
        "learn", "shop", *example(web, 2), *example(web, 7), "--from", web.url, "--rate", 0
    ).text
    assert len(web.paths) == 2 + 2 + 5
    assert product(7)["price"] in text
    assert "3 samples: 0 changed" in cli("check", "shop.py").text
    cli("shop.py", "-o", "out.jsonl")
    found = {item.pop("url"): item for item in read_jsonl()}
    assert found == {
        f"{web.url}item/{n}": {name: product(n)[name] for name in FIELDS} for n in range(PRODUCTS)
    }


@pytest.mark.parametrize("seed", range(6))
def test_values_on_a_list_page_give_its_records(web, seed):
    serve(web, Design(seed))
    values = product(4)
    cli("learn", "shop", web.url, f"name={values['name']}", f"price={values['price']}", "--rate", 0)
    cli("shop.py", "-o", "out.jsonl")
    expected = [{name: product(n)[name] for name in ("name", "price")} for n in range(PRODUCTS)]
    assert read_jsonl() == expected


def test_the_lines_of_a_table_of_facts_are_no_records(web):
    rows = [("Height", "5 cm"), ("Width", "7 cm"), ("Depth", "9 cm")]
    web["/"] = f"<table>{''.join(f'<tr><th>{a}<td>{b}' for a, b in rows)}</table>"
    cli("learn", "shop", web.url, "width=7 cm")
    assert """page.fields(width='th:contains("Width") + td')""" in Path("shop.py").read_text()


def test_a_pager_with_only_numbers_is_followed_forwards(web):
    def page(hit):
        number = int(hit.path.partition("=")[2] or 1)
        rows = "".join(
            f"<li><h3><a href=/x>Lamp {number}{c}</a></h3><b>${n}</b>" for n, c in enumerate("abc")
        )
        pager = [
            f'<a href="?page={n}">{n}</a>' if n != number else f"<i class=current>{n}</i>"
            for n in range(1, 5)
        ]
        return f"<ul>{rows}</ul><p>{' '.join(pager)}</p>"

    web["/"] = page
    cli("learn", "shop", web.url, "name=Lamp 1b", "price=$1", "--rate", 0)
    assert "12 items, 4 pages done" in cli("shop.py").text


def test_a_choice_that_the_examples_leave_open_names_a_page_that_settles_it(web):
    page = '<h1>Lamp</h1><p class="ours">{}</p><p class="theirs">{}</p>'
    web["/p/1"], web["/p/2"] = page.format("$5", "$5"), page.format("$6", "$8")
    text = cli("learn", "a", f"{web.url}p/1", "price=$5", f"{web.url}p/2").text
    assert "The examples leave price open: .ours or .theirs." in text
    assert f"learn again and add: {web.url}p/2 price=VALUE" in text
    assert "add a page on which they differ" in cli("learn", "b", f"{web.url}p/1", "price=$5").text
    text = cli("learn", "c", f"{web.url}p/1", "price=$5", f"{web.url}p/2", "price=$8").text
    assert "open" not in text
    assert 'price=".theirs"' in Path("c.py").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["{}", "name=Blue Lump"], "The nearest text is 'Blue Lamp'."),
        (["{}", "price=9.99"], "only a part of a word, a number or a long text, as in '$19.99'"),
        (["{}", "stock=In stock"], "If a script adds it, add --render."),
        (["{}", "name=Blue", "Lamp"], "Put a value that has spaces in quotes."),
        (["{}", "price="], "put it in single quotes"),
        (["name=Blue Lamp", "{}"], "comes before any URL"),
        (["{}"], "give a URL and values"),
        (["{}gone", "name=x"], "gone: HTTP 404"),
        (["{}", "name=Blue Lamp", "--from", "{}list"], "has no list of links to pages like the"),
    ],
)
def test_bad_examples_get_a_message_that_says_what_to_do_and_no_file(web, words, message):
    web["/"], web["/list"] = "<h1>Blue Lamp</h1><b>$19.99</b><script></script>", "<p>Empty"
    assert message in cli("learn", "shop", *(w.format(web.url) for w in words), status=2).text
    assert list(Path().glob("*.py")) == []


def test_nothing_is_overwritten_and_no_secret_is_written(web):
    web["/"] = "<h1>Lamp</h1><p class='a\"b' id=x>it's \"5\" \\ wide</p>"
    write("shop.py", "mine")
    assert "exists" in cli("learn", "shop", web.url, "name=Lamp", status=2).text
    assert (Path("shop.py").read_text(), web.log) == ("mine", [])
    words = web.url, "class=Lamp", 'full size=it\'s "5" \\ wide', "--cookie", "s=secret"
    cli("learn", "other", *words)
    assert [file for file in Path().rglob("*.*") if b"secret" in file.read_bytes()] == []
    cli("other.py", "-o", "out.jsonl")
    assert read_jsonl() == [{"url": web.url, "class": "Lamp", "full size": 'it\'s "5" \\ wide'}]


def test_further_pages_obey_robots_txt_and_stay_on_the_host(web, other):
    web["/robots.txt"] = "User-agent: *\nDisallow: /p/3"
    links = "".join(f'<a href="{url}">x</a>' for url in ("/p/2", "/p/3", f"{other.url}p/4"))
    web.otherwise = lambda hit: f"<h1>Lamp {hit.path[-1]}</h1>{links}"
    assert "Lamp 2" in cli("learn", "shop", f"{web.url}p/1", "name=Lamp 1").text
    assert (web.paths, other.log) == (["/p/1", "/p/2"], [])
