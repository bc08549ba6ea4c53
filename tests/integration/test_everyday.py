"""Logins, APIs, sitemaps, seeds and files."""

import gzip
import json
import re
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from crawler.request import sitemap_file
from crawler.seeds.reader import BadLine, read_seeds
from fetcher.files import file_name
from skitter import ParseResult, Request, SkitterError
from tests.helpers import cli, crawl, exported, parse, paths, reasons, tree_paths, wait_until, write
from tests.web import Answer, Raw, html, in_turn, redirect

LOGIN_SITE = """
from skitter import ParseResult, Request, Site
from tests.helpers import parse

def fill_in(page):
    return ParseResult([page.form("form", check, user="ann", password={password!r})])

def check(page):
    assert "Welcome" in page.text, "wrong password"
    return ParseResult()

site = Site({url!r}, parse, rate=0, login=Request({login!r}, fill_in))
"""


def behind_a_login(web, size, password="hunter2"):
    url, page, sessions = web.tree(size), web.otherwise, []

    def log_in(hit):
        if hit.method == "GET":
            return "<form method=post><input type=hidden name=csrf value=x1><input name=user>"
        if parse_qs(hit.body.decode()) != {
            "csrf": ["x1"],
            "user": ["ann"],
            "password": ["hunter2"],
        }:
            return "Try again"
        sessions.append(f"sid={len(web.log)}")
        return redirect("/home", 303, **{"Set-Cookie": sessions[-1]})

    web["/login"], web["/home"], web["/robots.txt"] = log_in, "Welcome", ""
    web.otherwise = lambda hit: (
        page if hit.headers["Cookie"] in sessions else redirect("/login?next=1")
    )
    write("shop.py", LOGIN_SITE.format(url=url, login=f"{web.origin}/login", password=password))
    return sessions


def test_a_login_runs_first_and_survives_a_kill(web, start, queue):
    sessions = behind_a_login(web, 80)
    command = ("shop.py", "-o", "out.jsonl", "--queue", queue)
    with web.holding("/p/79"):
        process = start(*command, "--rate", 30)
        wait_until(lambda: len(web.log) > 20)
        process.kill() if queue == "sqlite" else process.terminate()
        process.wait()
    stored = b"".join(path.read_bytes() for path in Path("crawls").rglob("*") if path.is_file())
    cli(*command, "--processes", 2)
    assert web.paths[:4] == ["/login", "/login", "/home", "/p/0"]
    assert (exported(), len(sessions), b"hunter2" in stored) == (tree_paths(80), 1, False)


def test_a_login_that_fails_stops_the_crawl(web):
    behind_a_login(web, 5, password="guess")
    assert "the login failed" in (output := cli("shop.py", status=1).text)
    assert ("wrong password" in output, web.paths) == (True, ["/login", "/login"])


def test_a_session_that_ends_is_reported_and_retry_logs_in_again(web):
    sessions = behind_a_login(web, 12)
    web["/p/1"] = lambda hit: sessions.clear() or (web.pages.pop("/p/1") and web.otherwise)
    assert "the session has ended" in cli("shop.py", "-o", "out.jsonl", status=3).stdout
    cli("retry")
    assert exported() == tree_paths(12)


@pytest.mark.parametrize(
    ("target", "boxes", "status"),
    [
        ("/users/sign_in", 1, 3),
        ("/door?to=%2Fp%2F1", 1, 3),
        ("/login/change", 3, 0),
        ("/design-in-use", 1, 0),
    ],
)
def test_the_login_form_at_another_address_is_not_an_item(web, target, boxes, status):
    behind_a_login(web, 2)
    web["/p/1"], web[target] = redirect(target), html(body="<input type=Password>" * boxes)
    output = cli("shop.py", "-o", "out.jsonl", status=status).stdout
    assert ("the session has ended" in output, target in exported()) == (status == 3, status == 0)


@pytest.mark.parametrize(("given", "sent"), [("sid=old", "sid=renewed"), ("sid=new", "sid=new")])
def test_a_resume_sends_a_new_cookie_or_else_the_servers(web, given, sent):
    web["/"] = Answer(html("/a"), headers={"Set-Cookie": "sid=renewed"})
    web["/a"] = in_turn(Answer(status=500), html())
    crawl(web.url, cookie="sid=old", retries=0)
    cli("retry")
    crawl(web.url, cookie=given)
    assert [hit.headers["Cookie"] for hit in web.hits()[2:]] == [sent]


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


def parse_api(page):
    answer = page.json()
    more = [Request(page.url, parse_api, json={"after": answer["next"]})] if answer["next"] else []
    return ParseResult(more, answer["rows"])


def test_a_json_api_with_cursor_paging(web, transport):
    def api(hit):
        after = json.loads(hit.body)["after"]
        body = {"rows": [{"n": after}, {"n": after + 1}], "next": after + 2 if after < 8 else None}
        return Answer(json.dumps(body), headers={"Content-Type": "application/json"})

    web["/api"] = api
    report = crawl(Request(f"{web.origin}/api", parse_api, json={"after": 0}), **transport)
    assert [item["n"] for item in report.items()] == list(range(10))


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
    web["/sitemap_file.xml"] = Answer(
        urlset(f"{web.origin}/1"), headers={"Content-Type": "text/xml"}
    )
    web["/1"] = web["/"] = html()
    for args, count in (
        ([web.url, "--sitemap"], 2),
        (["--sitemap", web.url], 2),
        (["--sitemap", f"{web.origin}/sitemap_file.xml"], 1),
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


SEEDS = ["https://a.test/x,y?q=1;2", "https://b.test/", "https://c.test/caf%C3%A9"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "https://a.test/x,y?q=1;2\nb.test\nhttps://c.test/café",
        "My shops\r\n\r\nURL\r\n  https://a.test/x,y?q=1;2 \r\n# old\r\nHTTPS://B.TEST\r\n\r\nc.test/café\r\n",
        'name,url\nA,"https://a.test/x,y?q=1;2"\n,\n"B, Inc.",b.test\nC,https://c.test/café\n',
        'Shops;;\nid;Website;note\n1;"https://a.test/x,y?q=1;2";x\n2;https://b.test;\n3;c.test/café;1,5\n',
        "https://a.test/x,y?q=1;2\t1\rhttps://b.test\t2\rhttps://c.test/café\t3\r",
        'sep=,\nlogo,URL\nhttp://l.test/1,"https://a.test/x,y?q=1;2"\nhttp://l.test/2,b.test\n,c.test/café',
    ],
    ids=["plain", "titled", "csv", "semicolons", "tabs", "two columns"],
)
def test_seeds_as_people_save_them(text, encoding):
    Path("seeds").write_bytes(text.encode(encoding))
    assert list(read_seeds("seeds")) == SEEDS


def test_seeds_that_are_ambiguous_or_bad():
    write("two.csv", "from,to\nhttp://a.test/,http://b.test/\n")
    with pytest.raises(SkitterError, match=r"several columns \(from, to\)"):
        read_seeds("two.csv")
    assert list(read_seeds("two.csv#To")) == ["http://b.test/"]
    entries = list(read_seeds(write("bad.txt", "a.test\n\nnot a url\nftp://b.test/\nhttp://[x")))
    assert [entry.number for entry in entries if isinstance(entry, BadLine)] == [3, 4, 5]
    with pytest.raises(SkitterError, match="has no URL"):
        read_seeds(write("none.txt", "just words"))


def test_the_hosts_of_seeds_join_the_scope(web, other, queue):
    web["/1"], other["/2"], other["/3"] = (
        html(f"{other.origin}/3", "http://else.invalid/"),
        html(),
        html(),
    )
    write("seeds.txt", f"{web.host}/1\nnonsense here\n{other.origin}/2\n")
    output = cli("--seeds", "seeds.txt", "--rate", 0, "--queue", queue).text
    assert "seeds.txt, line 2: 'nonsense here' is not a URL" in output
    assert "3 items, 3 pages done, 0 failed, 2 skipped" in output


def gallery(page):
    return ParseResult(page.download("a", album="mine"))


def test_files_get_safe_names_inside_the_job_folder(web, other, transport):
    names = [
        '"../../evil.sh"',
        '"C:\\\\x\\\\con.txt"',
        '".."',
        f'"{"é" * 300}.pdf"',
        "a; filename*=UTF-8''%2e%2e%2f%00x",
    ]
    for n, name in enumerate(names):
        web[f"/{n}"] = Answer(
            f"file {n}", headers={"Content-Disposition": f"attachment; filename={name}"}
        )
    other["/a/logo.png"], other["/b/logo.png"] = "one", bytes(3_000_000)
    web["/..%2F..%2Fup"] = Answer("up", headers={"Content-Type": "image/png"})
    web["/"] = html(*web.pages, *(other.origin + path for path in other.pages))
    report = crawl(web.url, gallery, max_size="1MB", job="job", **transport)
    items = {item["url"]: item for item in report.items()}
    files = [
        path
        for path in Path().rglob("*")
        if path.is_file() and path.parent.name not in ("job", "state")
    ]
    assert sorted(map(str, files)) == sorted(item["path"] for item in items.values())
    assert ({file.parent for file in files}, len(files)) == ({Path("job/files")}, 8)
    big = items[f"{other.origin}/b/logo.png"]
    assert (Path(big["path"]).read_bytes(), big["size"], big["album"]) == (
        bytes(3_000_000),
        3_000_000,
        "mine",
    )
    assert items[f"{web.origin}/..%2F..%2Fup"]["path"].endswith(".png")


def test_a_file_is_never_left_half_written(web, transport):
    web["/"], web["/big"] = (
        html("/big", "/cut"),
        Raw([b"HTTP/1.1 200 OK\r\n\r\n"] + [bytes(100_000)] * 30),
    )
    web["/cut"] = Raw([b"HTTP/1.1 200 OK\r\nContent-Length: 1500000\r\n\r\n", bytes(1_400_000)])
    report = crawl(web.url, gallery, max_file_size="2MB", retries=0, job="job", **transport)
    assert sorted(reasons(report)) == ["/big", "/cut"]
    assert [path for path in Path("job/files").rglob("*") if path.is_file()] == []


def test_a_page_with_too_many_links_is_refused(web):
    web["/"] = "".join(f"<a href={n}>" for n in range(250_001))
    assert "more than 250,000 links" in reasons(crawl(web.url, parse))["/"]


def test_a_sitemap_with_the_usual_blemishes_is_read_whole():
    urls = [f"http://a.test/{n}?x=1&y={'z' * 99}" for n in range(2000)]
    entries = "".join(f"<url><loc>{url}</loc><image:loc>no</image:loc></url>" for url in urls)
    body = f"<urlset>{entries}</urlset><script>cached()</script>".encode()
    assert [url for url, _ in sitemap_file.read_sitemap(body, 10**7)] == urls


@pytest.mark.parametrize(
    "sent", ["filename*=undefined''x", "filename*=a; filename*0=b", "filename*=idna''%ff"]
)
def test_a_malformed_file_name_still_gives_a_safe_one(sent):
    name = file_name("http://a.test/real.pdf", {"content-disposition": f"attachment; {sent}"})
    assert re.fullmatch(r"\w+-[0-9a-f]{16}(\.pdf)?", name)
