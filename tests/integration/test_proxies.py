import asyncio
import contextlib

import pytest

from fetcher.fetcher import Fetcher
from fetcher.policy.credentials import Credentials, basic
from fetcher.policy.proxies import Proxies
from model.http import HttpRequest
from model.settings import Settings
from skitter import SkitterError
from tests.contract.test_transports import authority, tls_for  # noqa: F401
from tests.helpers import crawl, paths, tree_paths, write
from tests.proxies import Proxy
from tests.web import Web, free_port, html


@pytest.fixture
def proxy():
    with Proxy() as server:
        yield server


def test_an_http_proxy_with_a_password(web, proxy, transport):
    web["/"], web["/a%2fb"] = html("/a%2fb"), html()
    assert paths(crawl(web.url, proxy=f"http://ann:p%40ss@{proxy.address}", **transport)) == [
        "/",
        "/a%2fb",
    ]
    assert proxy.log[-1] == (f"{web.origin}/a%2fb", "Basic YW5uOnBAc3M=")
    assert len(proxy.log) == len(web.log)


def test_https_is_tunnelled(authority, proxy, transport):  # noqa: F811
    with Web(tls=tls_for(authority, "127.0.0.1")) as web:
        report = crawl(web.tree(3), proxy=proxy.address, ca_file="ca.pem", **transport)
    assert (paths(report), proxy.log[0][0]) == (tree_paths(3), web.host)


def test_a_socks_proxy_resolves_the_name_itself(web, proxy, transport):
    web["/"], host = html(), f"hidden.invalid:{web.server_port}"
    assert paths(crawl(f"http://{host}/", proxy=f"socks5h://{proxy.address}", **transport)) == ["/"]
    assert proxy.log[0][0] == f"socks {host}"


def test_the_usual_variables(web, proxy, transport, monkeypatch):
    web["/"] = html()
    monkeypatch.setenv("http_proxy", f"http://{proxy.address}")
    crawl(web.url, **transport)
    assert len(proxy.log) == 2
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    crawl(web.url, **transport)
    assert (len(proxy.log), len(web.log)) == (2, 4)


def test_a_requests_own_proxy_is_kept(web, proxy, transport):
    web["/"] = html()
    settings = Settings(proxy=(f"127.0.0.1:{free_port()}",), **transport)
    fetcher = Fetcher(settings, Credentials.of(settings, bool, {}), lambda url: False)

    async def fetch_all():
        for choice in ("", proxy.address, f"socks5h://{proxy.address}"):
            request = fetcher.prepare(HttpRequest(web.url, proxy=choice))
            if settings.engine == "asyncio":
                await fetcher.fetch_async(request)
            else:
                fetcher.fetch(request)
        await fetcher.close_async()

    with contextlib.closing(fetcher):
        asyncio.run(fetch_all())
    assert [entry[0] for entry in proxy.log] == [web.url, f"socks {web.host}"]
    assert len(web.log) == 3


def test_a_list_rotates_and_rests_dead_proxies(web, proxy, transport):
    with Proxy() as second:
        dead = [f"127.0.0.1:{free_port()}" for _ in range(3)]
        write(
            "proxies.txt", "\r\n".join(["\ufeff# mine", *dead, "", proxy.address, second.address])
        )
        assert paths(
            crawl(web.tree(20), proxy="proxies.txt", retries=0, **transport)
        ) == tree_paths(20)
    assert min(len(proxy.log), len(second.log)) >= 5


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_dead_proxy_never_means_a_direct_connection(web, transport, scheme, monkeypatch):
    web["/"] = html()
    monkeypatch.setenv("no_proxy", "*")
    report = crawl(
        web.url, proxy=f"{scheme}://ann:hunter2@127.0.0.1:{free_port()}", retries=0, **transport
    )
    assert (report.status, web.log) == (1, [])
    assert "hunter2" not in repr(report.failures)


@pytest.mark.parametrize(
    "line",
    [
        "h:80:hunter2",
        "h,80,ann,hunter2",
        "h 80 ann hunter2",
        "ann:hunter2",
        "h.test:80@ann:hunter2",
    ],
)
def test_a_bad_line_in_a_list_is_named_but_not_quoted(web, line):
    with pytest.raises(SkitterError, match=r"proxies.txt, line 2: expected a proxy") as caught:
        crawl(web.url, proxy=write("proxies.txt", f"h:80\n{line}"))
    assert "hunter2" not in str(caught.value)


def test_a_list_as_a_provider_gives_it(web, proxy, transport):
    web["/"] = html()
    listed = write("proxies.txt", f"{proxy.address}:ann:p@s:s/%41#\n")
    assert paths(crawl(web.url, proxy=listed, **transport)) == ["/"]
    assert proxy.log[-1][1] == basic(b"ann:p@s:s/%41#")


@pytest.mark.parametrize(
    ("line", "url"),
    [
        ("h:80:ann:pw", "http://ann:pw@h:80"),
        ("socks5://[::1]:80:ann:pw", "socks5://ann:pw@[::1]:80"),
        ("h.test:80:ann@mail.test:1234", "http://ann%40mail.test:1234@h.test:80"),
        ("ann:1234:h.test:80", "http://ann:1234@h.test:80"),
        ("ann:12:34@h.test:80", "http://ann:12:34@h.test:80"),
        ("http://ann:12#é@h.test:80", "http://ann:12%23%C3%A9@h.test:80"),
        ('"h.test:80"  # Paris', "http://h.test:80"),
    ],
)
def test_the_ways_to_write_a_proxy(line, url):
    assert Proxies([write("proxies.txt", line)]).listed == [url]
