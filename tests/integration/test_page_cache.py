"""Re-crawls take an unchanged page from the cache, and run the current parser on it."""

import random
import stat
import zlib
from pathlib import Path

import pytest

from skitter import ParseResult
from tests.helpers import crawl, paths, tree_paths
from tests.web import Answer, html

CACHE = Path("job/state/pages.sqlite")


class Validating:
    """Gives every page of a server an ETag, and counts the 304s."""

    def __init__(self, web, padding=0, **headers):
        self.unchanged, page = [], web.otherwise

        def answer(hit):
            if not isinstance(body := page(hit), str):
                return body
            body += f"<!--{random.Random(hit.path).randbytes(padding).hex()}-->"
            etag = f'"{zlib.crc32(body.encode())}"'
            if hit.headers["If-None-Match"] != etag:
                return Answer(body, headers={"ETag": etag, **headers})
            self.unchanged.append(hit.path)
            return Answer(status=304, headers={"Content-Type": "text/plain", "X-Fresh": "yes"})

        web.otherwise = answer


def with_a_file(page):
    item = {"rate": Path("rate.txt").read_text(), "title": page.css("title::text").get()}
    seen = {name: page.headers.get(name) for name in ("content-type", "x-fresh", "x-old")}
    return ParseResult(items=[item | seen | {"status": page.status}])


def test_a_parser_that_reads_a_file_sees_the_whole_page_and_the_new_file(web, transport):
    url, server = web.tree(1), Validating(web, **{"X-Old": "kept"})
    for rate in "12":
        Path("rate.txt").write_text(rate)
        [item] = crawl(url, with_a_file, **transport).items()
    assert list(item.values()) == ["2", "0", "text/html", "yes", "kept", 200]
    assert server.unchanged == ["/p/0"]


@pytest.mark.parametrize(("size", "least", "most"), [("1GB", 60, 60), ("300kB", 10, 30), (0, 0, 0)])
def test_past_its_limit_pages_are_downloaded_again(web, size, least, most):
    url, server = web.tree(60), Validating(web, padding=10_000)
    for _ in range(2):
        assert paths(crawl(url, job="job", cache_size=size)) == tree_paths(60)
    assert least <= len(server.unchanged) <= most
    stored = sum(file.stat().st_size for file in CACHE.parent.glob("pages.*"))
    assert stored <= {"1GB": 1_100_000, "300kB": 300 * 1024, 0: 0}[size]


def test_it_is_private_and_keeps_no_cookie(web):
    url = web.tree(3)
    Validating(web, **{"Set-Cookie": "sid=s3ssion"})
    crawl(url, job="job")
    assert (stat.S_IMODE(CACHE.stat().st_mode), b"s3ssion" in CACHE.read_bytes()) == (0o600, False)


def test_pages_without_validators_are_not_kept_after_the_run(web):
    web["/"] = html(body=random.Random(0).randbytes(200_000).hex())
    crawl(web.url, job="job")
    assert CACHE.stat().st_size <= 3 * 16_384


@pytest.mark.parametrize("damage", ["deleted", "garbage", "a flipped byte"])
def test_a_damaged_cache_costs_only_downloads(web, damage):
    url, server = web.tree(10), Validating(web, padding=10_000)
    crawl(url, job="job")
    content = bytearray(CACHE.read_bytes())
    content[len(content) // 2 + 100] ^= 255
    CACHE.write_bytes(b"garbage" * 999 if damage == "garbage" else content)
    if damage == "deleted":
        CACHE.unlink()
    for _ in range(3):
        before, report = len(server.unchanged), crawl(url, job="job")
        assert (report.status, paths(report)) == (0, tree_paths(10))
    assert len(server.unchanged) - before == 10


@pytest.mark.parametrize("change", [{"headers": {"Accept-Language": "fr"}}, {"bearer": "bob"}])
def test_another_visitor_is_not_given_the_cached_page(web, change):
    url, server = web.tree(2), Validating(web)
    crawl(url)
    crawl(url, **change)
    assert server.unchanged == []


def test_an_error_page_with_a_recent_date_does_not_pass_for_the_page(web):
    def dated(body, year):
        modified = f"Mon, 01 Jan {year} 00:00:00 GMT"
        return lambda hit: (
            Answer(status=304)
            if (hit.headers["If-Modified-Since"] or "")[12:16] >= str(year)
            else Answer(body, headers={"Last-Modified": modified})
        )

    statuses = []
    for body, year in ((html(), 2020), ("Back soon", 2024), (html(), 2020)):
        web["/"] = dated(body, year)
        statuses.append(crawl(web.url).status)
    assert statuses == [0, 3, 0]


def files(page):
    return ParseResult(page.download("a"))


def test_a_download_is_made_again_only_if_its_file_is_gone(web):
    web["/"], web.otherwise = html("/a.txt"), lambda hit: "content"
    server = Validating(web)
    for _ in range(2):
        [item] = crawl(web.url, files).items()
    Path(item["path"]).unlink()
    assert list(crawl(web.url, files).items()) == [item]
    assert server.unchanged == ["/a.txt"]
