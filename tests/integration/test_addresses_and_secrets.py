"""Where a crawl may connect, and who gets to see its secrets."""

import gzip
import resource
import socket
import stat
import sys
from pathlib import Path

import pytest

from fetcher.policy import addresses
from skitter import ParseResult, Request
from tests.contract.test_transports import with_an_adapter
from tests.helpers import cli, crawl, need_module, parse, paths, reasons, write
from tests.web import Answer, Web, html, redirect


@pytest.fixture
def public(monkeypatch):
    """A server on the one loopback address that the address rule is told to treat as public."""
    try:
        server = Web("127.0.0.2")
    except OSError:
        pytest.skip("needs the loopback address 127.0.0.2: ifconfig lo0 alias 127.0.0.2")
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.2")
    with server:
        yield server


def with_files(page):
    return ParseResult(page.follow("a", parse) + page.download("img"), parse(page).items)


def test_a_public_crawl_is_never_led_to_a_private_address(public, web, transport):
    port = web.server_port
    inside = [f"{web.origin}/1", f"http://localhost:{port}/2", f"http://2130706433:{port}/3"]
    public["/"] = html(*inside, "/hop", body=f"<img src={web.origin}/4>")
    public["/hop"], public["/moved"] = redirect(f"{web.origin}/5"), redirect(f"{web.origin}/6")
    public["/robots.txt"] = f"Sitemap: {web.origin}/7"
    report = crawl(
        public.url,
        with_files,
        start=[public.url, f"{public.origin}/moved"],
        allow_host="*",
        sitemap=True,
        **transport,
    )
    assert web.log == []
    assert sorted(reasons(report)) == ["/1", "/2", "/3", "/4", "/7", "/hop", "/moved"]
    assert all("private address" in reason for reason in reasons(report).values())


@with_an_adapter
def test_the_address_connected_to_is_checked_not_the_name(public, web, transport, monkeypatch):
    monkeypatch.setattr(addresses, "check_name", lambda host: None)  # as if DNS had led there
    public["/"] = html(f"http://localhost:{web.server_port}/1", f"{web.origin}/2")
    report = crawl(public.url, allow_host="*", **transport)
    assert web.log == []
    assert ["private address" in reason for reason in reasons(report).values()] == [True, True]


def test_robots_txt_cannot_lead_there_either(public, web, transport):
    public["/robots.txt"] = redirect(f"{web.origin}/robots.txt")
    assert (crawl(public.url, **transport).status, web.log) == (1, [])


def test_a_host_that_the_user_names_may_be_private(public, web, transport):
    public["/"], web["/1"] = html(f"{web.origin}/1"), html()
    assert paths(crawl(public.url, allow_host=web.host, **transport)) == ["/", "/1"]
    assert paths(
        crawl(
            public.url, start=public.url, seeds=write("seeds.txt", f"{web.origin}/1"), **transport
        )
    ) == ["/", "/1"]


def test_the_browser_is_held_to_the_same_rule(chromium, public, web):
    public["/"] = f"""Text<iframe src="{web.origin}/1"></iframe><img src="{web.origin}/6">
        <link rel=prefetch href="{web.origin}/7"><video src="{web.origin}/8"></video><script>
        navigator.sendBeacon("{web.origin}/9"); open("{web.origin}/10");
        new EventSource("{web.origin}/11");
        fetch("{web.origin}/2"); fetch("/hop"); new WebSocket("ws://{web.host}/3");
        new Worker(URL.createObjectURL(new Blob(['fetch("{web.origin}/5")'])))</script>"""
    public["/hop"] = redirect(f"{web.origin}/4")
    assert paths(crawl(public.url, render=True)) == ["/"]
    assert (web.log, len(public.hits("/hop"))) == ([], 1)


def test_the_address_rule(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", None)  # this test makes no look-up
    private = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1"
    private += " ::1 :: fe80::1 fc00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    assert [address for address in private.split() if addresses.is_public(address)] == []
    assert all(
        map(addresses.is_public, ["11.0.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"])
    )


SECRETS = {"cookie": "sid=c00kie", "headers": {"X-Api-Key": "k3y"}, "bearer": "t0ken"}


def own_header(page):
    return ParseResult([Request(url, parse, headers={"X-Own": "1"}) for url in page.links()])


def test_credentials_stay_on_their_host(web, other, transport):
    web["/"], web["/stay"], web["/leave"] = (
        html("/stay", "/leave"),
        redirect("/here"),
        redirect(other.url),
    )
    web["/here"] = other["/"] = html()
    crawl(web.url, own_header, allow_host=other.host, **SECRETS, **transport)
    names = ("Cookie", "X-Api-Key", "Authorization", "X-Own")
    assert [web.hits("/here")[0].headers[name] for name in names] == [
        "sid=c00kie",
        "k3y",
        "Bearer t0ken",
        "1",
    ]
    assert [hit.headers[name] for hit in other.log for name in names] == [None] * 8


def test_credentials_given_for_https_are_not_sent_in_the_clear():
    from crawler.scope.scope import Scope
    from model.settings import Settings

    scope = Scope(Settings(), ["https://shop.test/"], None)
    allowed = ["https://shop.test/", "https://www.shop.test/"]
    others = ["http://shop.test/", "https://shop.test:8443/", "https://cdn.shop.test/"]
    assert list(filter(scope.may_see_credentials, allowed + others)) == allowed


def test_basic_auth_as_a_setting_or_in_the_url(web, transport):
    web["/"] = html()
    crawl(web.url, auth=("ann", "p@ss"), **transport)
    crawl(f"http://ann:p%40ss@{web.host}/", **transport)
    assert [hit.headers["Authorization"] for hit in web.hits()] == ["Basic YW5uOnBAc3M="] * 2


def test_secrets_reach_no_log_report_export_or_recording(web):
    need_module("warcio", "warc")
    web["/"] = Answer(
        html("/gone", f"http://eve:linked@{web.host}/2"), headers={"Set-Cookie": "s=s3ssion"}
    )
    secrets = ["--cookie", "sid=c00kie", "-H", "X-Api-Key: k3y-x", "--record", "--rate", 0]
    shown = (
        cli(f"http://ann:hunter2@{web.host}/", *secrets).text
        + cli("failures").text
        + cli("status").text
    )
    for file in (path for path in Path("crawls").rglob("*") if path.is_file()):
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        if b"s3ssion" in content:
            assert stat.S_IMODE(file.stat().st_mode) == 0o600
            content = content.replace(b"s3ssion", b"")
        shown += content.decode("latin-1")
    assert [word for word in ("hunter2", "c00kie", "k3y-x", "s3ssion") if word in shown] == []
    assert "eve:" not in cli("failures").text


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on address space")
def test_the_default_limits_hold_under_a_memory_cap(web, monkeypatch):
    bomb = gzip.compress(b" " * 50_000_000) * 60  # 3 GB
    web["/"], web["/page"] = (
        html("/page", "/links"),
        Answer(bomb, headers={"Content-Encoding": "gzip"}),
    )
    web["/sitemap.xml"] = gzip.compress(b"<urlset>") + bomb
    web["/links"] = "".join(f"<a href={n:x}>" for n in range(2_000_000))
    monkeypatch.setenv("MALLOC_ARENA_MAX", "2")  # each arena reserves 64 MB that it does not use

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1_200_000_000,) * 2)

    cli(web.url, "--sitemap", "--rate", 0, "--per-host", 1, status=3, preexec_fn=cap)
    listed = cli("failures").stdout
    assert all(text in listed for text in ("the size limit", "more than 250,000 links", "sitemap"))
    assert "MemoryError" not in listed
