"""--cookie-file: the formats that browsers export, and cookies that have expired."""

import json
from pathlib import Path

import pytest

from fetcher.fetcher import Fetcher
from fetcher.policy.credentials import Credentials
from model.settings import Settings
from skitter import SkitterError
from tests.helpers import cli, crawl, write, write_site
from tests.web import html

LATER, EARLIER = 9_999_999_999, 1_600_000_000


def cookie(name, **fields):
    return {"name": name, "value": "é", "domain": "127.0.0.1", "path": "/", **fields}


EXPORTS = {
    "Cookie-Editor": [
        cookie("a", hostOnly=True, session=True, sameSite=None, storeId=None),
        cookie("b", hostOnly=True, expirationDate=LATER + 0.5),
        cookie("old", hostOnly=True, expirationDate=EARLIER),
        cookie("secure", hostOnly=True, secure=True),
    ],
    "Playwright": {
        "cookies": [cookie("a", expires=-1), cookie("b", expires=LATER), cookie("old", expires=1)],
        "origins": [],
    },
    "Puppeteer": [cookie("a", expires=-1, session=True, size=3), cookie("b", expires=LATER)],
    "Selenium": [cookie("a"), cookie("b", expiry=LATER), cookie("old", expiry=EARLIER)],
    "other dates": [
        cookie("a", expires="2200-01-01T00:00:00Z"),
        cookie("b", expires=str(LATER)),
        cookie("old", expires=EARLIER * 1000),
    ],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("tool", EXPORTS)
def test_a_json_export(web, tool, encoding):
    web["/"] = html()
    Path("export").write_text(json.dumps(EXPORTS[tool], ensure_ascii=False), encoding=encoding)
    crawl(web.url, cookie_file="export")
    assert web.log[-1].headers["Cookie"] == "a=\xc3\xa9; b=\xc3\xa9"


def test_which_cookies_go_to_subdomains():
    export = [
        cookie("dot", domain=".shop.test"),
        cookie("wide", domain="shop.test", hostOnly=False),
        cookie("own", domain="shop.test"),
    ]
    settings = Settings(cookie_file=write("export.json", json.dumps(export)))
    fetcher = Fetcher(settings, Credentials.of(settings, bool, {}), bool)
    assert [each.name for each in fetcher.cookies.of_host("http://a.shop.test/")] == ["dot", "wide"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "holds no cookies"),
        ('{"cookies": [], "origins": []}', "holds no cookies"),
        ('[{"name": "sid", "value": "hunter2"}]', "cookie 1: .* `domain`"),
        ('[\n{"name": "sid", "value": "hunter2"', "line 2: this is not valid JSON"),
        (json.dumps([cookie("a"), cookie("b", value="hunter2\r\nX: 1")]), "cookie 2: .*line break"),
        ("sid\thunter2\t127.0.0.1\t/\t0\t10", "line 1: expected the seven"),
        (json.dumps([cookie("a", expiry=EARLIER)]), "all the cookies in export have expired"),
        (f"127.0.0.1\tFALSE\t/\tFALSE\t{EARLIER}\tsid\thunter2", "all the cookies .* expired"),
    ],
)
def test_a_file_that_cannot_log_in_is_refused_before_the_crawl(web, text, message):
    with pytest.raises(SkitterError, match=message) as caught:
        crawl(web.url, cookie_file=write("export", text))
    assert (web.log, "hunter2" in str(caught.value)) == ([], False)


def test_a_partly_expired_file_draws_one_warning(web):
    write("export.json", json.dumps(EXPORTS["Selenium"]))
    output = cli(write_site(web.tree(3)), "--cookie-file", "export.json", "--processes", 2).text
    assert output.count("1 of the 3 cookies in export.json expired and will not be sent (old)") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_browsers_cookies_txt(web, encoding):
    lines = [
        "# Netscape HTTP Cookie File",
        "",
        "#HttpOnly_127.0.0.1\tFALSE\t/\tFALSE\t0\tsid\tabc",
        "127.0.0.1 FALSE / FALSE 9999999999.5 spaces Ж",
        "127.0.0.1\tFALSE\t/\tFALSE\t1\texpired\t1",
        "127.0.0.1\tFALSE\t/\tTRUE\t0\tsecure\t1",
        "127.0.0.1\tFALSE\t/\tFALSE\t0\tempty\t",
        ".other.test\tTRUE\t/\tFALSE\t0\tother\t1",
    ]
    Path("cookies.txt").write_bytes("\r\n".join(lines).encode(encoding))
    web["/"] = html()
    crawl(web.url, cookie_file="cookies.txt")
    assert sorted(web.log[-1].headers["Cookie"].split("; ")) == [
        "empty=",
        "sid=abc",
        "spaces=\xd0\x96",
    ]
    with pytest.raises(SkitterError, match=r"bad\.txt, line 2"):
        crawl(web.url, cookie_file=write("bad.txt", "\nsid=abc"))
