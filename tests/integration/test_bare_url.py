"""What a bare URL's items hold: text, Markdown, fields, JSON records and PDFs."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import skitter
from crawler.plan import Plan
from model.errors import UsageError
from page.generic import parse_page, read_options
from page.records import next_link, records_in
from skitter import Page, Site
from tests.helpers import cli, need_module, parse, read_jsonl, reasons, write_site
from tests.web import Answer, html

ARTICLE = """<title>T</title><nav><a href=/>Home</a></nav>
<main><h1>Head</h1><p>One <a href=/>link</a>.<p>Two.</main>"""


def items(url, **settings):
    return list(skitter.crawl(url, rate=0, **settings).items())


def test_text_is_the_main_content_unless_all_is_asked_for(web):
    web["/"] = ARTICLE
    text = "Head\n\nOne link.\n\nTwo."
    assert items(web.url) == [{"url": web.url, "status": 200, "title": "T", "text": text}]
    [item] = items(web.url, markdown=True)
    assert item["markdown"].strip() == f"# Head\n\nOne [link]({web.url}).\n\nTwo."
    cli(web.url, "--full-text", "--markdown", "-o", "out.jsonl")
    [item] = read_jsonl()
    assert (item["text"], "[Home]" in item["markdown"]) == (f"Home\n{text}", True)


@pytest.mark.parametrize("option", ["--markdown", "--full-text", "--pdf"])
def test_a_site_refuses_the_options_of_a_bare_url(web, option):
    assert f"{option} is for a bare URL" in cli(write_site(web.url), option, status=2).text
    with pytest.raises(UsageError, match="is for a bare URL"):
        skitter.crawl(Site(web.url, parse), **{option[2:].replace("-", "_"): True})


def test_a_plain_url_keeps_its_job_and_each_choice_of_content_has_its_own():
    def job(**settings):
        return Plan(Site("http://site.test/", parse_page), settings).folder.path.name

    assert job() == job(markdown=False) == "site.test-f0d7d168"
    assert job(markdown=True) == job(output="a.md") == job(output="a/", markdown=True) != job()


def field(body, css):
    page = Page("http://site.test/a/", body, {"Content-Type": "text/html"})
    found = parse_page(page, **read_options((f"all[]={css}", "root=html::attr(lang)"), ())).items
    return found[0]["all"] if found else []


@pytest.mark.parametrize(
    ("body", "css", "values"),
    [
        ("<table><tr><td>a</table>", "tbody td", ["a"]),
        ("<ul><li><div>a</li><li>b</ul>", "ul > li", ["a", "b"]),
        ("<a href=x><table><tr><td>a</table></a>", "a td", ["a"]),
        ("<p>a<span hidden>b</span><br>c\n d", "p", ["a c d"]),
        ("<p class=k>a<p>b<p class=k>c", "p:nth-child(2 of .k), i", ["c"]),
        ("<p>a<template><p>b</template>", "p", ["a"]),
        ("<script type=x>{ 1 }</script>", "script", ["{ 1 }"]),
        ("<b>1</b><i title=2></i><b>3</b>", "i::attr(title), b::text", ["1", "2", "3"]),
        ("<base href=/b/><a href='x#y'></a>", "a::attr(HREF)", ["http://site.test/b/x#y"]),
        ("<a href=mailto:a@b.test></a><a href=''>", "a::attr(href)", ["mailto:a@b.test"]),
        ("<img srcset='/1,2 1x, /3 2x'>", "::attr(srcset)", ["http://site.test/1,2", "http://site.test/3"]),
        # These match nothing in a browser, but do in the markup as it was written.
        ("<table><tr><td>a<td>b</table>", "table > tr", ["a b"]),
        ("<table><tr><td>a</table><h1>b</h1>", "h1, table > tr > td::text", ["b", "a"]),
        ("<p><noscript><img src=x></noscript>", "img::attr(src)", ["http://site.test/a/x"]),
        ("<template><p>b</p></template>", "template p", ["b"]),
        ("<table><tr><th>A<td>1<tr><th>B<td>2</table>", "tbody th:contains(B) + td", ["2"]),
    ],
)  # fmt: skip
def test_a_field_sees_a_browsers_tree(body, css, values):
    assert field(body, css) == values


@pytest.mark.parametrize("css", ["p >", "p::before", "//p[", "p::text b", "p:nope", ","])
def test_a_selector_that_cannot_work_is_refused(css):
    with pytest.raises(UsageError, match="is not a CSS selector"):
        read_options((f"a={css}",), ())


def test_a_namespace_is_refused_before_the_crawl():
    with pytest.raises(UsageError, match="namespace"):
        read_options(("a=svg|a",), ())


@pytest.mark.parametrize("seed", range(10))
def test_text_and_attributes_are_parsels_where_the_trees_agree(seed):
    dice = random.Random(seed)

    def markup(depth):
        tag = dice.choice(["div", "span", "section"])
        inside = [markup(depth - 1) for _ in range(dice.randrange(4) if depth else 0)]
        words = [f"w{dice.randrange(999)}{each}" for each in [*inside, "<!---->", ""]]
        return f"<{tag} title=t{dice.randrange(999)}>{''.join(words)}</{tag}>"

    page = Page("http://site.test/", f"<html><body>{markup(4)}</body></html>")
    for start in ("div", "div ", "div *", "div > ", "div > *", "span + div", "", "*", "[title]"):
        for end in ("::text", "::attr(title)", "::text, section::text"):
            found = page.fields(all=[start + end])
            assert found["all"] == page.css(start + end).getall(), start + end


def test_follow_sees_a_browsers_tree_and_the_markup():
    body = "<table><tr><td><a href=/1></a></table><img srcset='/2 1x, /3 2x'><a href=/4></a>"

    def followed(css):
        requests = parse_page(Page("http://site.test/", body), follow=css).requests
        return [request.url[-1] for request in requests]

    assert followed("tbody a") == followed("table > tr a") == ["1"]
    assert followed("img::attr(srcset), a:nth-child(1 of b), body > a") == ["2", "3", "4"]


A, B = {"id": 1}, {"id": 2}


@pytest.mark.parametrize(
    ("value", "records"),
    [
        ([A, B], [A, B]),
        ([1, None], [{"value": 1}, {"value": None}]),
        ({"count": 2, "users": [A, B], "errors": [], "tags": ["x"]}, [A, B]),
        ({"data": [A], "included": [B]}, [A]),
        ({"hits": {"total": 1, "hits": [A]}}, [A]),
        ({"count": 0, "users": []}, []),
        ({"cats": [A], "dogs": [B]}, None),
        ({"id": 7, "items": [A]}, None),
        ({"name": "chair", "reviews": [A]}, None),
        ({"data": {"a": 1}}, None),
    ],
)
def test_the_records_of_json(value, records):
    assert records_in(json.dumps(value, indent=1)) == ([value] if records is None else records)


def test_json_lines_and_broken_json():
    assert records_in('{"a": "\u2028"}\r\n\n{"id": 1}\n') == [{"a": "\u2028"}, A]
    with pytest.raises(ValueError, match="line 2 is not valid JSON"):
        records_in("{}\n{")
    with pytest.raises(ValueError, match="not valid JSON"):
        records_in("<html>")


def test_the_next_link():
    header = '<a>; title="x, <b>; rel=next"; rel=prev, </c?d=1,2>; REL="last Next"'
    assert (next_link(header), next_link("<a>; rel=nextdoor")) == ("/c?d=1,2", None)


def test_a_json_url_gives_its_records_page_after_page(web):
    def answer(records, following):
        link = f"<{following}>; rel=next"
        headers = {"Content-Type": "application/vnd.api+json", "Link": link}
        return Answer(json.dumps(records), headers=headers)

    # Records may look like pages, and be alike, and the next page may lie anywhere on the host.
    records = [{"id": n, "url": "http://site.test/", "text": "same"} for n in range(40)]
    paths = ["/api/items/", *(f"/other/items?cursor={n}" for n in range(1, 40)), "/api/items/"]
    for n, record in enumerate(records):
        web[paths[n]] = answer({"data": [record]}, paths[n + 1])
    assert items(f"{web.origin}/api/items/") == records


def test_json_that_a_page_links_to_is_skipped(web):
    web["/"] = html("/data")
    web["/data"] = Answer("[{}]", headers={"Content-Type": "application/json"})
    web["/a.jsonl"] = Answer('{"id": 1}\n{"id": 2}', headers={"Content-Type": "text/plain"})
    report = skitter.crawl(web.url, rate=0)
    assert (len(list(report.items())), list(reasons(report))) == (1, ["/data"])
    assert items(f"{web.origin}/a.jsonl") == [A, B]


def pdf(*texts, trailer=""):
    """A PDF with one page for each text."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(texts)))
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(texts)}>>"]
    objects.append("<</Title(A  report)>>")
    for n, text in enumerate(texts):
        stream = f"BT /F 12 Tf 20 100 Td ({text}) Tj ET"
        page = f"/Parent 2 0 R/MediaBox[0 0 500 200]/Contents {5 + 2 * n} 0 R/Resources{font}"
        objects.append(f"<</Type/Page{page}>>")
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R/Info 3 0 R{trailer}>>\n%%EOF".encode()


def test_linked_pdfs_become_text_on_request(web):
    need_module("pypdfium2", "pdf")
    lock = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'00' * 32}>/U<{'00' * 32}>>>"
    files = {"/a": pdf("One <b>", "# Two"), "/scan": pdf(""), "/cut": pdf("x")[:60]}
    files["/locked"] = pdf("x", trailer=lock)
    for path, body in files.items():
        web[path] = Answer(body, headers={"Content-Type": "application/pdf"})
    web["/b.pdf"] = Answer(pdf("Three"), headers={"Content-Type": "application/octet-stream"})
    web["/"] = html(*files, "/b.pdf")
    assert len(items(web.url)) == 1
    report = skitter.crawl(web.url, rate=0, pdf=True, markdown=True)
    _, first, second = sorted(report.items(), key=lambda item: item["url"])
    assert (first["title"], first["text"]) == ("A report", "One <b>\n\n# Two")
    assert (first["markdown"], second["text"]) == ("One \\<b>\n\n\\# Two", "Three")
    assert reasons(report) == {
        "/scan": "the PDF has no text, so it may be scanned",
        "/cut": "the PDF is damaged",
        "/locked": "the PDF is encrypted",
    }


def test_many_threads_may_read_pdfs():
    need_module("pypdfium2", "pdf")
    from page.pdf import read_pdf

    with ThreadPoolExecutor(8) as threads:
        texts = threads.map(lambda n: read_pdf(pdf(n, n))[1], range(200))
    assert list(texts) == [f"{n}\n\n{n}" for n in range(200)]


def listing(*names, head=""):
    return head + "".join(f"<li id={name[0]}><a href=#{name}>Buy</a></li>" for name in names)


def test_each_stores_every_record_of_a_page_and_none_of_its_duplicate(web):
    web["/"] = html("a-copy", "a", "b?utm_source=x", "c", "d")
    web["/a"] = web["/a-copy"] = listing("one", "two", "two")
    web["/b"] = web["/b?utm_source=x"] = listing("one", "six")
    web["/c"] = listing("one", "four", head="<link rel=canonical href=/a>")
    web["/d"] = listing("one", "two", "two", head="<link rel=canonical href=/a>")
    text = cli(web.url, "--each", "//li", "--field", "id=@id", "-o", "out.jsonl").text
    found = sorted((item["url"].removeprefix(web.url), item["id"]) for item in read_jsonl())
    assert ["".join(pair) for pair in found] == ["ao", "at", "at", "bo", "bs", "cf", "co"]
    assert "2 skipped" in text


def test_a_field_named_url_is_kept_and_tells_pages_apart(web):
    web["/"] = html("a", "b")
    web["/a"] = Answer("", 302, {"Location": "/c?utm_source=x"})
    web["/b"], web["/c?utm_source=x"] = listing("one"), listing("other")
    cli(web.url, "--each", "li", "--field", "url=a::attr(href)", "-o", "out.jsonl")
    assert sorted(item["url"].partition("#")[2] for item in read_jsonl()) == ["one", "other"]


def test_a_duplicates_records_are_not_stored_twice_if_only_some_have_the_key(web):
    web["/"] = html("a", "b")
    web["/a"] = web["/b"] = "<li id=1>one<li>two"
    fields = "--field", "id=@id", "--field", "name=."
    text = cli(web.url, "--each", "li", *fields, "--key", "id", "-o", "out.jsonl").text
    assert [item["name"] for item in read_jsonl()] == ["one", "two"]
    assert "2 items dropped" in text


def test_each_is_refused_where_it_cannot_work(web):
    assert "needs a --field" in cli(web.url, "--each", "li", status=2).text
    each = web.url, "--each", "li", "--field"
    assert "searches the whole page" in cli(*each, "a=//a", status=2).text
    assert "give it whole" in cli(*each, "a=a", "-o", "out.md", status=2).text


def test_follow_takes_xpath():
    page = Page("http://site.test/", "<a href=/1>Next</a><a href=/2>Last</a><img src=/3>")
    requests = parse_page(page, follow="//a[contains(., 'Next')], //img/@src").requests
    assert [request.url[-1] for request in requests] == ["1", "3"]
