"""`learn`: selectors from example values, and the site's file that it writes."""

from pathlib import Path

import pytest

from bench.designs import FIELDS, PRODUCTS, Design, product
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
