"""Sitemaps in every form, good and bad."""

import gzip

import pytest

from crawler.request import sitemap_file
from tests.helpers import cli, crawl, paths, reasons, write
from tests.web import Answer, html


def urlset(*urls, kind="url"):
    entries = "".join(
        f"<{kind}><loc>\n {url} </loc><image><loc>/no.png</loc></image></{kind}>" for url in urls
    )
    root = "urlset" if kind == "url" else "sitemapindex"
    return f'\n<?xml version="1.0"?><{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{root}>'.encode()


@pytest.mark.parametrize("form", ["gzip", "encoded", "twice", "html", "text", "index"])
def test_one_sitemap_in_every_form(web, transport, form):
    urls = [f"{web.origin}/1", f"{web.origin}/2?a=1&amp;b=2"]
    packed, encoded = gzip.compress(urlset(*urls)), {"Content-Encoding": "gzip"}
    web["/1"], web["/2"], web["/part"] = html(), html(), urlset(*urls)
    web["/map"] = {
        "gzip": Answer(packed, headers={"Content-Type": "application/gzip"}),
        "encoded": Answer(packed, headers=encoded),
        "twice": Answer(gzip.compress(packed), headers=encoded),
        "html": urlset(*urls),
        "text": "\ufeff" + "\r\n\r\n".join(urls).replace("&amp;", "&"),
        "index": urlset(f"{web.origin}/map", f"{web.origin}/part", kind="sitemap"),
    }[form]
    web["/robots.txt"] = f"Sitemap: {web.origin}/map"
    for where in (True, f"{web.origin}/map"):
        report = crawl(web.url, sitemap=where, depth=0, **transport)
        assert (paths(report), report.status) == (["/1", "/2?a=1&b=2"], 0)


def test_sitemaps_on_the_command_line(web):
    web["/sitemap.xml"] = Answer(urlset(f"{web.origin}/1"), headers={"Content-Type": "text/xml"})
    web["/1"], web["/"] = html(title="one"), html()
    for args, count in (
        ([web.url, "--sitemap"], 2),
        (["--sitemap", web.url], 2),
        (["--sitemap", f"{web.origin}/sitemap.xml"], 1),
    ):
        assert len(cli(*args, "--rate", 0, "-o", "-").stdout.splitlines()) == count


def test_a_bad_sitemap_is_refused_with_its_reason(web, tmp_path, monkeypatch):
    monkeypatch.setattr("crawler.request.sitemaps.SITEMAP_SIZE", 1_000_000)
    write("secret", f"{web.origin}/leak")
    entity = f'<!DOCTYPE urlset [<!ENTITY x SYSTEM "file://{tmp_path}/secret">]>'
    web["/bomb"] = gzip.compress(b"<urlset>" + b"<url/>" * 1_000_000)
    web["/entity"] = f"{entity}<urlset><url><loc>&x;</loc></url></urlset>"
    web["/page"], web["/cut"], web["/1"] = html(), urlset(f"{web.origin}/1")[:-5], html()
    web["/deep"] = lambda hit: urlset(f"{web.origin}{hit.path}?x", kind="sitemap")
    web["/robots.txt"] = "".join(
        f"Sitemap: /{name}\n" for name in ("bomb", "entity", "page", "cut", "deep")
    )
    report = crawl(web.url, sitemap=True)
    found = " ".join(reasons(report).values())
    assert all(
        part in found
        for part in ("unpacks to more", "opens with <html>", "not well-formed", "nest deeper")
    )
    assert (paths(report), report.status, web.hits("/leak")) == (["/1"], 3, [])


def test_a_sitemap_with_the_usual_blemishes_is_read_whole():
    urls = [f"http://a.test/{n}?x=1&y={'z' * 99}" for n in range(2000)]
    entries = "".join(f"<url><loc>{url}</loc><image:loc>no</image:loc></url>" for url in urls)
    body = f"<urlset>{entries}</urlset><script>cached()</script>".encode()
    assert [url for url, _ in sitemap_file.read_sitemap(body, 10**7)] == urls
