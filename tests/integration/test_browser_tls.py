"""--transport browser-tls, against a server that refuses any handshake but a browser's."""

import importlib.util
import socket
import threading

import pytest

from fetcher.policy import addresses
from skitter import SkitterError
from tests.contract.test_transports import authority, titles, tls_for  # noqa: F401
from tests.helpers import cli, crawl, exported, need_module, paths, reasons, tree_paths, write_site
from tests.integration.test_addresses_and_secrets import public  # noqa: F401
from tests.servers import Nginx
from tests.web import Web, html

BROWSER = {"transport": "browser-tls"}


@pytest.fixture(autouse=True)
def extra():
    need_module("curl_cffi", "browser-tls")


def offers_grease(hello):
    """Chrome's list of ciphers begins with a made-up one, such as 0x3A3A (RFC 8701)."""
    session_id = 43  # after the record's header, the message's, the version and the random bytes
    first = session_id + 1 + hello[session_id] + 2
    return hello[first] == hello[first + 1] and hello[first] & 0x0F == 0x0A


class BrowsersOnly(Web):
    def __init__(self, tls):
        super().__init__()
        self.tls, self.refused = tls, 0
        self.origin = f"https://{self.host}"
        self.url = f"{self.origin}/"

    def finish_request(self, connection, address):
        if not offers_grease(connection.recv(100, socket.MSG_PEEK | socket.MSG_WAITALL)):
            self.refused += 1
            return
        with self.tls.wrap_socket(connection, server_side=True) as secure:
            super().finish_request(secure, address)


@pytest.fixture
def strict(authority):  # noqa: F811
    with BrowsersOnly(tls_for(authority, "127.0.0.1")) as server:
        yield server


def test_only_the_browsers_handshake_gets_in(strict):
    url = strict.tree(5)
    assert crawl(url, ca_file="ca.pem", retries=0).status == 1
    assert strict.refused and not strict.log
    assert paths(crawl(url, ca_file="ca.pem", **BROWSER)) == tree_paths(5)


@pytest.mark.parametrize(
    "options", ["--engine simple", "--engine asyncio", "--engine gevent", "--processes 2"]
)
def test_every_engine_uses_it(strict, options):
    need_module("aiohttp", "asyncio")
    need_module("gevent", "gevent")
    command = f"--transport browser-tls --ca-file ca.pem -o out.jsonl {options}"
    cli(write_site(strict.tree(10)), *command.split())
    assert (exported(), strict.refused) == (tree_paths(10), 0)


def test_it_does_not_block_other_greenlets(web):
    need_module("gevent", "gevent")
    together = threading.Barrier(14)  # more than the threads that gevent has by default
    web["/"] = html(*range(14))
    for n in range(14):
        web[f"/{n}"] = lambda hit: html(title=together.wait(30))
    command = "--transport browser-tls --engine gevent --per-host 14 --retries 0 -o out.jsonl"
    cli(write_site(web.url), *command.split())
    assert len(exported()) == 15


def test_a_recording_replays(strict):
    need_module("warcio", "warc")
    url = strict.tree(3)
    crawl(url, ca_file="ca.pem", record=True, **BROWSER)
    strict.log.clear()
    assert (paths(crawl(url, replay=True, **BROWSER)), strict.log) == (tree_paths(3), [])


def test_a_rendered_pages_requests_use_it(chromium, strict):
    strict["/"] = "<script>fetch('/t').then(r => r.text()).then(t => document.title = t)</script>"
    strict["/t"] = "loaded"
    assert titles(crawl(strict.url, ca_file="ca.pem", render=True, **BROWSER)) == {"/": "loaded"}
    for name in ("User-Agent", "sec-ch-ua"):
        assert len({hit.headers[name] for hit in strict.log}) == 1


def test_it_speaks_http2(authority, tmp_path):  # noqa: F811
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    block = f"""listen 127.0.0.1:PORT ssl http2; default_type text/html;
        ssl_certificate {tmp_path}/server.pem; ssl_certificate_key {tmp_path}/server.pem;
        return 200 "<title>$server_protocol</title>";"""
    with Nginx(tmp_path, block) as nginx:
        report = crawl(f"https://127.0.0.1:{nginx.port}/", ca_file="ca.pem", **BROWSER)
    assert titles(report) == {"/": "HTTP/2.0"}


def test_the_headers_are_chromes_unless_the_user_sets_them(web):
    web["/"] = html()
    crawl(web.url, **BROWSER)
    crawl(web.url, user_agent="Mine/1", headers={"Accept-Language": "de"}, **BROWSER)
    chromes, mine = (hit.headers for hit in web.hits())
    assert "Chrome/" in chromes["User-Agent"] and "image/webp" in chromes["Accept"]
    assert chromes["Accept-Encoding"] == "gzip, deflate, br, zstd"
    assert "Upgrade" not in chromes
    assert (mine["User-Agent"], mine["Accept-Language"]) == ("Mine/1", "de")
    assert mine.keys() == chromes.keys()
    order = [name for name in chromes if name.startswith(("sec-ch-ua-m", "User", "Accept"))]
    assert order == [
        "sec-ch-ua-mobile",
        "User-Agent",
        "Accept",
        "Accept-Encoding",
        "Accept-Language",
    ]


def test_robots_txt_is_read_for_the_crawlers_name_not_the_browsers(web):
    web["/robots.txt"] = "User-agent: Skitter\nDisallow: /a\n\nUser-agent: Mine\nDisallow: /b"
    web["/"], web["/a"], web["/b"] = html("/a", "/b"), html(), html()
    assert list(reasons(crawl(web.url, **BROWSER))) == ["/a"]
    assert list(reasons(crawl(web.url, user_agent="Mine/1", **BROWSER))) == ["/b"]


@pytest.mark.parametrize("name", ["shop.localhost", "shop.localhost."])
def test_it_connects_to_the_address_that_was_checked(public, monkeypatch, name):  # noqa: F811
    """Left to itself, libcurl would take this name for 127.0.0.1, as if DNS had changed."""
    look_up = socket.getaddrinfo
    monkeypatch.setattr(addresses, "check_name", lambda host: None)
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: look_up("127.0.0.2", *a, **k))
    public["/"], public["/2"] = html(f"http://{name}:{public.server_port}/2"), html()
    assert paths(crawl(public.url, allow_host="*", retries=0, **BROWSER)) == ["/", "/2"]


def test_a_missing_extra_is_named_before_the_crawl(web, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name == "curl_cffi" else find(name)
    )
    with pytest.raises(SkitterError, match='needs the "browser-tls" extra'):
        crawl(web.url, **BROWSER)
    assert web.log == []
