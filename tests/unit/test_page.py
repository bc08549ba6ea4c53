"""Page: text, links, selectors and forms, as a browser has them."""

import random
from urllib.parse import parse_qsl, unquote_to_bytes, urljoin

import pytest

from crawler.request.sitemap_file import read_sitemap
from page import generic
from skitter import Page, SkitterError
from support.urls import dedupe_key, resolve, resolve_many, typed_url
from tests.helpers import parse

HOST = "http://site.test"


def page(body, content_type="text/html"):
    return Page(f"{HOST}/a/b.html", body, {"Content-Type": content_type})


def links(body, *css, **options):
    return [url.removeprefix(HOST) for url in page(body, **options).links(*css)]


def test_the_base_is_the_first_real_one():
    assert links(
        '<!-- <base href="/no/"> -->' + " " * 5000 + '<base href="/shop/"><a href=p1>'
    ) == ["/shop/p1"]


def test_bad_links_are_passed_over():
    hrefs = [
        "/one",
        "http://[your-server/x",
        "mailto:a@b.test",
        "javascript:void(0)",
        " /two\n",
        "/one#again",
    ]
    assert links("".join(f'<a href="{href}">' for href in hrefs)) == ["/one", "/two"]


def test_paths_are_utf8_and_queries_are_in_the_pages_encoding():
    body = b'<a href="/caf\xe9?q=\xe9"><a href="/x?q=&#9829;">'
    found = links(body, content_type="text/html; charset=windows-1252")
    assert found == ["/caf%C3%A9?q=%E9", "/x?q=%26%239829%3B"]


def test_links_takes_elements_lists_and_attributes():
    body = '<a class=x title="a,b" href=1></a><img src=2><p data-to=3></p><a href=4>'
    assert links(body, 'a[title="a,b"], img') == ["/a/1", "/a/2"]
    assert links(body, "p::attr(data-to)") == ["/a/3"]
    assert links(body, "a:not(.x)") == ["/a/4"]


@pytest.mark.parametrize(
    ("content_type", "body", "text"),
    [
        ("text/html", b'<meta charset="utf-8"><p>\xc3\xa9', "é"),
        ("text/html; charset=windows-1251", b"\xef\xbb\xbf<p>\xc3\xa9", "é"),
        ("text/html; charset=gb2312", b"<p>\xe9\x46", "镕"),
        (
            "text/html",
            "<p>这是一个没有标明编码的中文网页，内容应当可以阅读。".encode("gbk"),
            "这是一个没有标明编码的中文网页，内容应当可以阅读。",
        ),
        ("text/html; charset=nonsense", "<p>é".encode("utf-16"), "é"),
        (
            "text/html",
            b'<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml"><p>x</p></html>',
            "x",
        ),
        ("application/atom+xml", b'<feed xmlns="urn:atom"><p><![CDATA[x]]></p></feed>', "x"),
    ],
)
def test_text(content_type, body, text):
    found = page(body, content_type)
    assert found.css("p::text").get() == found.extract(p="p::text")["p"] == text
    assert "\ufeff" not in found.text


@pytest.mark.parametrize(
    "before", ["<div>" * 3000, f"<script>{'x' * 12_000_000}</script>", "\0"], ids=len
)
def test_a_link_is_found_after_anything(before):
    assert links(f"<body>{before}<a href=/found>".encode()) == ["/found"]


def test_a_page_needs_no_server():
    found = Page("http://site.test/", '{"a": "é"}', headers={"ETag": "1"})
    assert (found.json(), found.status, found.headers["etag"]) == ({"a": "é"}, 200, "1")
    assert Page("http://site.test/", b"").extract(a="p::text", b=["p"]) == {"a": None, "b": []}


SELECTORS = [
    "p::text",
    "div ::text",
    ".k::text",
    "a::attr(href)",
    "li:last-child::text",
    "div > b",
    "b, p::text",
    "td::text",
]


@pytest.mark.parametrize("seed", range(30))
def test_extract_gives_what_css_gives(seed):
    dice = random.Random(seed)

    def markup(depth):
        tag = dice.choice(["div", "p", "b", "ul", "li", "a", "span", "table", "td"])
        attributes = dice.choice(["", " class=k", " href='x?a=1&amp;b=2'", ' CLASS="j k"'])
        inside = [markup(depth - 1) if depth else "" for _ in range(dice.randrange(4))]
        text = dice.choice(["word", " é &lt; ", "a&nbsp;b", "<br>", "<!-- c -->", "", "\r\n"])
        return f"<{tag}{attributes}>{text.join(inside)}{text}{f'</{tag}>' * (dice.random() < 0.9)}"

    found = page(f"<html><body>{markup(4)}</body></html>".encode())
    for css in SELECTORS:
        assert found.extract(one=css, all=[css]) == {
            "one": found.css(css).get(),
            "all": found.css(css).getall(),
        }


@pytest.mark.parametrize("seed", range(10))
def test_extract_gives_what_css_gives_on_tag_soup(seed):
    dice = random.Random(seed)
    tags = ["div", "p", "b", "a", "table", "tr", "td", "form", "select", "head", "body", "html"]
    pieces = [f"<{start}{tag}>" for tag in tags for start in ("", "/")] + ["<a href=/x>", "w"] * 6
    for _ in range(50):
        found = page("<html><body>" + "".join(dice.choices(pieces, k=15)))
        for css in ("body ::text", "body a::attr(href)", "p::text", "td a::attr(href)"):
            assert found.extract(all=[css])["all"] == found.css(css).getall(), found.text


@pytest.mark.parametrize("seed", range(5))
def test_plain_links_resolve_as_the_standard_library_says(seed):
    dice = random.Random(seed)
    for _ in range(300):
        base = HOST + "/" + "/".join(dice.choices(["a", "b.html", "c1"], k=dice.randrange(4)))
        href = dice.choice(["", "/", "//other.test/"]) + "/".join(
            dice.choices(["x", "y.png", "Z"], k=dice.randrange(1, 4))
        )
        href = (
            ("../" * dice.randrange(4) if href[0] != "/" else "")
            + href
            + dice.choice(["", "/", "?q=1"])
        )
        url = resolve(base, href + dice.choice(["", "#part"]))
        assert url == urljoin(base, href)
        assert resolve("https://elsewhere.test/x", url) == url


@pytest.mark.parametrize("seed", range(5))
def test_keys_are_equal_only_for_urls_that_mean_the_same(seed):
    dice, meanings = random.Random(seed), {}
    pieces = ["a", "A", "%61", "%41", "/", "%2F", "%2f", "%25", "%", "4", "1", "%34", "~", "%7e"]
    for _ in range(3000):
        path = "".join(dice.choices(pieces, k=dice.randrange(5)))
        meaning = [unquote_to_bytes(segment) for segment in path.split("/")]
        key = dedupe_key(f"{HOST}/{path}")
        assert meanings.setdefault(key, meaning) == meaning
        assert dedupe_key(key) == key
    assert len(meanings) == len({tuple(meaning) for meaning in meanings.values()})
    assert dedupe_key(f"{HOST}/?a=1&a=2") != dedupe_key(f"{HOST}/?a=2&a=1")


def test_typed_urls():
    assert typed_url(" Example.com/x ") == "https://example.com/x"
    assert typed_url("localhost:8000") == "http://localhost:8000/"
    for wrong in (
        "ftp://example.com",
        "http://",
        "words",
        "http://exa mple.com",
        "mailto:a@b.test",
    ):
        with pytest.raises(SkitterError):
            typed_url(wrong)


def test_the_text_of_a_page_is_what_a_reader_sees():
    body = "<title> A\n title </title><style>p{}</style>"
    body += "<p>one</p><p><b>t</b>wo<script>x()</script><li>three"
    [item] = generic.parse_page(page(body)).items
    assert (item["title"], item["text"]) == ("A title", "one\n\ntwo\n\nthree")


FORM = """<base href="/app/"><form id=f action="go?old=1" method=POST>
<input type=hidden name=token value="a b&amp;c"><input name=user value=nobody>
<input type=checkbox name=keep checked><input type=checkbox name=news value=yes>
<input type=radio name=plan value=a><input type=radio name=plan value=b checked>
<select name=size><option disabled>pick<option> Small  one<option value=l>Large</select>
<select name=tags multiple><option selected>x<option>y<option selected>z</select>
<textarea name=note>
two
lines</textarea><input name=off disabled><fieldset disabled><input name=also-off></fieldset>
<input type=reset name=reset><button name=do value=save>Save</button>
<button name=do value=find formmethod=get formaction=/find id=find>Find</button>
</form><input form=f name=outside value=é>"""


def test_a_form_sends_what_a_browser_sends():
    request = page(FORM).form("#f", parse, user="ann", news=True, keep=None, extra=1)
    assert (request.method, request.url) == ("POST", f"{HOST}/app/go?old=1")
    assert parse_qsl(request.data.decode()) == [
        *[
            ("token", "a b&c"),
            ("user", "ann"),
            ("news", "yes"),
            ("plan", "b"),
            ("size", "Small one"),
        ],
        *[("tags", "x"), ("tags", "z"), ("note", "two\r\nlines"), ("do", "save"), ("outside", "é")],
        ("extra", "1"),
    ]


def test_a_button_can_change_the_method_and_the_action():
    for request in (page(FORM).form("#find", parse), page(FORM).form("form", parse, do="find")):
        assert request.url.startswith(f"{HOST}/find?token=a+b%26c&")
        assert ("&do=find&" in request.url, request.data) == (True, None)


def test_form_encodings():
    legacy = page(b"<form><input name=q>", "text/html; charset=windows-1252")
    assert legacy.form("form", parse, q="é♥").url == f"{HOST}/a/b.html?q=%E9%26%239829%3B"
    request = page("<form method=post enctype=multipart/form-data><input name=q>").form(
        "form", parse, q="é"
    )
    assert 'name="q"\r\n\r\né\r\n'.encode() in request.data
    with pytest.raises(ValueError, match="no form matches '#nope'"):
        legacy.form("#nope", parse)


@pytest.mark.parametrize(
    "start",
    ["<html><body><p>a</p></body></html>", "<html><head></head></html><html><body><p>a</p>"],
)
def test_what_follows_the_end_of_the_page_is_part_of_it(start):
    assert page(f"{start}<p>b</p>").css("body > p::text").getall() == ["a", "b"]


@pytest.mark.parametrize("end", ["<meta", "<META", "<meta<meta"])
def test_a_body_may_end_in_the_middle_of_a_meta_tag(end):
    text = f"<p>é</p><a href=/x></a>{end}"
    found = page(text.encode())
    assert (found.text, found.encoding, found.refresh_url()) == (text, "utf-8", None)
    assert (found.extract(p="p::text"), found.links()) == ({"p": "é"}, [f"{HOST}/x"])


@pytest.mark.parametrize("seed", range(5))
def test_extract_gives_what_css_gives_after_a_stray_end_of_html(seed):
    dice = random.Random(seed)
    pieces = ["<p>", "</p>", "<div>", "</div>", "<a href=/x>", "</a>", "w", " ", "<!-- c -->"]
    pieces += ["</body>", "</html>", "</HTML >", "</html x>", "<body class=k>", "<html class=k>"]
    selectors = ["p:last-child::text", "a:first-child::attr(href)", "p + p::text", "::text"]
    selectors += [".k::text", ".k a::attr(href)", "html::attr(class)", "a::attr(href)"]
    for _ in range(200):
        found = page("<html><body>" + "".join(dice.choices(pieces, k=8)))
        for css in selectors:
            assert found.extract(all=[css])["all"] == found.css(css).getall(), found.text


def test_ordinary_pages_and_plain_links_need_no_tree(monkeypatch):
    monkeypatch.delattr("page.selecting.build_tree")
    ordinary = page("<html><body><p>a</p></body></html>\n<!-- cached -->\n<!-- in 3 ms -->")
    assert ordinary.extract(p="body p:last-child::text") == {"p": "a"}
    assert links("<html><body></body></html><a class=next href=/x>", "a.next") == ["/x"]


def test_stray_ampersands_in_xml_and_markup_in_json():
    feed = page("<r><a>?x=1&y=2&amp;z</a><a><![CDATA[&]]></a></r>", "text/xml")
    assert feed.css("a::text").getall() == ["?x=1&y=2&z", "&"]
    assert page('["<meta charset=koi8-r>é"]'.encode(), "application/json").json()[0][-1] == "é"


def test_forms_as_frameworks_and_careless_hands_write_them():
    body = """<div><form><input type=hidden name=r value=0>
        <input type=checkbox name=r value=1></div>
        <input name=late value=x></form><input name=outside>"""
    sent = [page(body).form("form", parse, r=tick).url.partition("?")[2] for tick in (True, False)]
    assert sent == ["r=0&r=1&late=x", "r=0&late=x"]


def test_a_field_is_the_text_that_a_reader_sees():
    body = "<title>T</title><div>a<script>var x</script><br>b</div>"
    [item] = generic.parse_page(page(body), {"div": "div", "title": "title"}).items
    assert (item["div"], item["title"]) == ("a b", "T")


@pytest.mark.parametrize("encode", [str, lambda text: text.encode("latin-1")])
def test_a_released_page_reads_as_before(encode):
    page = Page("http://shop.test/", encode("<meta charset=latin-1><h1>Café</h1>"))
    tree = page.selector
    page.release()
    assert page.selector is not tree
    assert page.css("h1::text").get() == "Café"


FAULTS = ["&nbsp;", "\x01", "&#1;", "&#xD800;", "&unknown;", "\ufffe", "& ", "<br>", "a < b"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_xml_costs_no_later_entity(fault):
    body = f'<r><t>{fault}</t><a b="?a=2&amp;b=&quot;">&lt;i&gt; &amp;amp; &eacute;&#233;</a></r>'
    feed = page(body, "application/rss+xml")
    assert feed.css("a::text").get() == "<i> &amp; éé"
    assert feed.css("a::attr(b)").get() == '?a=2&b="'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("fault", FAULTS[:-2])
def test_a_fault_in_a_sitemap_costs_no_later_entity(fault, encoding):
    urls = [f"{HOST}/?a={n}&b=é" for n in range(1500)]
    entries = "".join(f"<url><loc>{url.replace('&', '&amp;')}</loc></url>" for url in urls)
    body = f'<?xml version="1.0" encoding="{encoding}"?><urlset><x>{fault}</x>{entries}</urlset>'
    assert [url for url, _ in read_sitemap(body.encode(encoding), 10**7)] == urls


@pytest.mark.parametrize(
    ("srcset", "urls"),
    [
        ("a 1x, b 2x", ["a", "b"]),
        ("a 1x,b 2x,", ["a", "b"]),
        (" ,, a,, b", ["a", "b"]),
        ("w_1,h_2/a 100w,\n\tw_3,h_4/a 200w", ["w_1,h_2/a", "w_3,h_4/a"]),
        ("a,b", ["a,b"]),
        ("a future(1, 2) 1x, b (never, closed", ["a", "b"]),
        ("data:image/gif;base64,AAAA 1x, b 2x", ["b"]),
        ("", []),
    ],
)
def test_a_srcset_is_split_into_its_urls(srcset, urls):
    body = f'<img src=s srcset="{srcset}" data-srcset="{srcset}">'
    expected = [f"/a/{url}" for url in urls]
    assert links(body, "img::attr(srcset)") == links(body, "::attr(data-srcset)") == expected
    assert links(body, "img::attr(srcset), img") == ["/a/s", *expected]
    assert len(page(body).download("img::attr(srcset)")) == len(urls)


def test_a_secure_pages_form_does_not_tell_a_plain_host_where_it_was():
    body = "<form method=post action=http://other.test/>"
    headers = Page("https://site.test/private", body).form("form", parse).headers
    assert ("Referer" in headers, headers["Origin"]) == (False, "null")


def test_a_form_for_clients_without_scripts_is_found():
    found = page("<noscript><form><input name=a value=1></form></noscript><input name=b>")
    assert found.form("form", parse).url.endswith("?a=1")


@pytest.mark.parametrize("seed", range(5))
def test_remembered_links_resolve_as_single_ones_do(seed):
    dice = random.Random(seed)
    pieces = ["/", "/", "a", "é", ".", "..", "?", "#", " ", "\\", "http:", "http://", "//b", "%2e"]
    starts = [HOST, f"{HOST}/", "https://u:p@other.test/", "ftp://site.test/", "mailto:"]
    for _ in range(300):
        base = dice.choice(starts) + "".join(dice.choices(pieces, k=dice.randrange(5)))
        hrefs = ["".join(dice.choices(pieces, k=dice.randrange(4))) for _ in range(20)]
        encoding = dice.choice(["utf-8", "cp1252"])
        assert resolve_many(base, hrefs, encoding) == [resolve(base, h, encoding) for h in hrefs]
