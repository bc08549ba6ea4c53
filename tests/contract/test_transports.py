"""The wire, on every transport: URLs, redirects, cookies, encodings, limits and TLS."""

import contextlib
import gzip
import io
import itertools
import ssl
import tracemalloc
import zlib
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import brotli
import pytest
import requests
import trustme
import urllib3
import zstandard

from fetcher.policy.cookies import Cookies
from model.http import Headers, HttpResponse
from skitter import ParseResult, Request, SkitterError
from tests.conftest import TRANSPORTS
from tests.helpers import crawl, need_module, parse, paths, reasons
from tests.servers import Nginx
from tests.web import Answer, Raw, Web, free_port, html, in_turn, redirect

PAGE = html(title="whole", body="filler " * 2000).encode()
OK = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"


# A user's plain adapter keeps the ways of `requests` with URLs, deadlines, odd headers and hooks,
# so the tests of those leave it out.
with_an_adapter = pytest.mark.parametrize("transport", [*TRANSPORTS, "adapter"], indirect=True)


def titles(report):
    return {item["path"]: item["title"] for item in report.items()}


@with_an_adapter
def test_connections_are_kept_alive_and_the_agent_is_named(web, transport):
    crawl(web.tree(30), per_host=1, **transport)
    assert len({hit.port for hit in web.log}) == 1
    agent = "Mozilla/" if transport == {"transport": "browser-tls"} else "Skitter/"
    assert web.log[-1].headers["User-Agent"].startswith(agent)


def test_urls_go_on_the_wire_unchanged(web, transport):
    links = ["/dl?p=%7Eu&sig=1", "/band/A%252FB", "/sale/50%off", "/a%2fb?x=[1]|%c3%a9", "//double"]
    web.otherwise, web["/"] = html(), html(*(web.origin + link for link in links))
    crawl(web.url, ignore_robots=True, **transport)
    assert sorted(web.paths) == sorted(["/", *links])


def test_only_true_repeats_are_dropped(web, transport):
    links = [
        "/v/aB3",
        "/v/Ab3",
        f"HTTP://{web.host}/v/aB3#top",
        "/v/%61B3",
        "/q?a=1&b=2",
        "/q?b=2&a=1",
    ]
    web.otherwise, web["/"] = html(), html(*links)
    crawl(web.url, ignore_robots=True, **transport)
    assert sorted(web.paths) == ["/", "/q?a=1&b=2", "/v/Ab3", "/v/aB3"]


@with_an_adapter
def test_a_location_keeps_its_bytes(web, transport):
    web.otherwise, web["/"] = html(), html("/1", "/2", "/3")
    web["/1"], web["/2"], web["/3"] = map(redirect, ["/caf\xe9", "/caf\xc3\xa9", "/voil\xc3\xa0"])
    assert paths(crawl(web.url, ignore_robots=True, **transport)) == [
        "/",
        "/caf%C3%A9",
        "/caf%E9",
        "/voil%C3%A0",
    ]


@with_an_adapter
def test_a_redirect_to_itself_may_set_a_cookie_but_a_loop_fails(web, transport):
    web["/"], web["/a"], web["/b"] = html("/item", "/a"), redirect("/b"), redirect("/a")
    gate = redirect("/item", **{"Set-Cookie": "seen=1"})
    web["/item"] = lambda hit: html() if hit.headers["Cookie"] == "seen=1" else gate
    report = crawl(web.url, **transport)
    assert paths(report) == ["/", "/item"]
    assert reasons(report) == {"/a": "a redirect loop: more than 20 hops"}


def test_many_ways_to_one_page_give_one_item(web, transport):
    web["/"], web["/z"] = html("/x", "/y", "/z"), html()
    web["/x"] = web["/y"] = redirect("/z", 301)
    assert paths(crawl(web.url, **transport)) == ["/", "/z"]


@with_an_adapter
def test_a_start_url_may_move_to_another_host_but_a_link_may_not(web, other, transport):
    with Web() as third:
        web["/"] = redirect(f"{other.origin}/home")
        other["/home"], other["/next"] = html("/next", "/out", "/mail"), html()
        other["/out"], other["/mail"] = redirect(third.url), redirect("file:///etc/passwd")
        report = crawl(web.url, **transport)
        assert third.log == []
    assert paths(report) == ["/home", "/next"]
    assert reasons(report)["/out"].startswith("out of scope")
    assert reasons(report)["/mail"].startswith("not an http or https URL")


def test_meta_refresh(web, transport):
    web["/"], web["/new/home"] = html("/a/b.html", "/stay", "/later", "/self"), html()
    web["/a/b.html"] = '<base href="/new/"><meta http-equiv="refresh" content="0; url=home">'
    web["/stay"] = '<noscript><meta http-equiv="refresh" content="0; url=/no-js"></noscript>'
    web["/later"] = '<meta http-equiv="refresh" content="900; url=/logout">'
    web["/self"] = '<meta http-equiv="refresh" content="1">'
    assert paths(crawl(web.url, **transport)) == ["/", "/later", "/new/home", "/self", "/stay"]


def posts(page):
    return ParseResult(
        [
            Request(f"/{status}", parse, data={"q": "é"}, headers={"X-Own": "1"})
            for status in (302, 303, 307)
        ]
        + [
            Request("/put", parse, method="put", json={"a": [1]}),
            Request("/empty", parse, method="POST"),
        ]
    )


@with_an_adapter
def test_methods_and_bodies_across_redirects(web, transport):
    web.otherwise = html()
    for status in (302, 303, 307):
        web[f"/{status}"] = redirect(f"/after/{status}", status)
    crawl(web.url, posts, ignore_robots=True, per_host=1, **transport)
    sent = {hit.path: (hit.method, hit.body, hit.headers["Content-Type"]) for hit in web.log}
    assert (
        sent["/307"]
        == sent["/after/307"]
        == ("POST", b"q=%C3%A9", "application/x-www-form-urlencoded")
    )
    assert sent["/after/302"] == sent["/after/303"] == ("GET", b"", None)
    assert sent["/put"] == ("PUT", b'{"a": [1]}', "application/json")
    assert sent["/empty"] == ("POST", b"", None)


@with_an_adapter
def test_cookies_follow_a_browsers_rules(web, transport):
    cookies = ["a=1; Expires=Wed, 01 Jan 2200 00:00:00 GMT", "b=2; Path=/in", "c=3; Secure", "d=4"]
    web["/"] = Answer(html("/in/1"), headers={"Set-Cookie": [*cookies, "e=5; Domain=other.test"]})
    web["/in/1"], web["/out"] = (
        Answer(html("/out"), headers={"Set-Cookie": "d=; Max-Age=0; Path=/"}),
        html(),
    )
    crawl(web.url, **transport)
    assert sorted(web.hits("/in/1")[0].headers["Cookie"].split("; ")) == ["a=1", "b=2", "d=4"]
    assert web.hits("/out")[0].headers["Cookie"] == "a=1"


def deflate(data):
    return zlib.compress(data, wbits=-15)


@with_an_adapter
def test_every_encoding_that_a_browser_reads(web, transport):
    bodies = [
        ("gzip", gzip.compress(PAGE)),
        ("GZIP, identity", gzip.compress(PAGE)),
        ("x-gzip", gzip.compress(PAGE) + b"\n<!-- served in 3 ms -->"),
        ("gzip", gzip.compress(PAGE[:20]) + gzip.compress(PAGE[20:])),
        ("deflate", zlib.compress(PAGE)),
        ("deflate", deflate(PAGE)),
        ("br", brotli.compress(PAGE)),
        ("gzip, br", brotli.compress(gzip.compress(PAGE))),
        ("zstd", zstandard.compress(PAGE)),
        ("zstd", zstandard.compress(PAGE[:20]) + zstandard.compress(PAGE[20:])),
        ("utf-8", PAGE),
    ]
    for n, (coding, body) in enumerate(bodies):
        web[f"/{n}"] = Answer(body, headers={"Content-Encoding": coding})
    web["/chunked"] = Raw(
        [
            OK
            + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\nA: b\r\n\r\n" % (len(PAGE), PAGE)
        ]
    )
    web["/hinted"] = Raw(
        [b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b"Connection: close\r\n\r\n" + PAGE]
    )
    report = crawl([web.origin + path for path in web.pages], measure, **transport)
    assert {item["size"] for item in report.items()} == {len(PAGE)}
    assert report.counts.items == len(web.pages)


def measure(page):
    return ParseResult(items=[{"size": len(page.body)}])


@with_an_adapter
def test_a_body_that_was_cut_off_is_retried_and_never_parsed(web, transport):
    short = Raw([OK + b"Content-Length: 1000\r\n\r\n" + PAGE[:400]])
    web["/short"], web["/once"] = short, in_turn(short, PAGE)
    web["/gzip"] = Answer(gzip.compress(PAGE)[:60], headers={"Content-Encoding": "gzip"})
    web["/br"] = Answer(brotli.compress(PAGE)[:40], headers={"Content-Encoding": "br"})
    web["/zstd"] = Answer(zstandard.compress(PAGE)[:-3], headers={"Content-Encoding": "zstd"})
    web["/chunk"] = Raw([OK + b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n"])
    web["/garbage"] = Raw([b"\x00\x01 this is not HTTP\r\n\r\n"])
    # Five failures in a row would look like a short outage, and earn the pages another round.
    starts = [web.origin + path for path in web.pages]
    report = crawl(starts, retries=1, outage_timeout=0, **transport)
    assert titles(report) == {"/once": "whole"}
    assert sorted(reasons(report)) == ["/br", "/chunk", "/garbage", "/gzip", "/short", "/zstd"]
    assert len(web.hits("/short")) == len(web.hits("/gzip")) == 2


def test_a_page_that_drips_meets_the_deadline(web, transport):
    web["/head"] = lambda hit: Raw(itertools.chain([OK + b"X: "], [b"x"] * 600), 0.05)
    web["/body"] = lambda hit: Raw(itertools.chain([OK + b"\r\n"], [b"x"] * 600), 0.05)
    for n in range(9):  # each hop is quick enough, but not all of them
        web[f"/hop/{n}"] = Raw(
            [
                b"",
                b"HTTP/1.1 302 F\r\nConnection: close\r\nContent-Length: 0\r\nLocation: %d\r\n\r\n"
                % (n + 1),
            ],
            0.3,
        )
    report = crawl(
        [f"{web.origin}/{path}" for path in ("head", "body", "hop/0")],
        timeout=1,
        retries=0,
        ignore_robots=True,  # or robots.txt would have to beat the same deadline
        **transport,
    )
    assert reasons(report) == dict.fromkeys(["/head", "/body", "/hop/0"], "timed out after 1 s")


@with_an_adapter
def test_a_page_past_the_size_limit_is_refused_in_bounded_memory(web, transport):
    bomb = gzip.compress(bytes(100_000_000))
    web["/bomb"] = Answer(bomb, headers={"Content-Encoding": "gzip"})
    web["/302"] = Answer(bomb, 302, {"Content-Encoding": "gzip", "Location": "/"})
    web["/br"] = Answer(
        brotli.compress(bytes(100_000_000), quality=1), headers={"Content-Encoding": "br"}
    )
    web["/zstd"] = Answer(
        zstandard.compress(bytes(100_000_000)), headers={"Content-Encoding": "zstd"}
    )
    web["/said"] = Raw([OK + b"Content-Length: 99999999999\r\n\r\nx"], 0.3)
    web["/unsaid"] = Raw([OK + b"\r\n"] + [bytes(100_000)] * 1000)
    tracemalloc.start()
    report = crawl([web.origin + path for path in web.pages], max_size="1MB", **transport)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reasons(report) == dict.fromkeys(
        web.pages, "larger than the size limit of 1,048,576 bytes"
    )
    assert peak < 50_000_000


def test_traps(web, transport):
    web.otherwise = lambda hit: html("a/")
    web["/"] = html("a/", "/calendar?month=1", "/" + "x" * 20_000, "/list/0/0/0/0/0/0/0/1")
    web["/list/0/0/0/0/0/0/0/1"] = html()
    web["/calendar"] = lambda hit: html(f"?month={int(hit.path.partition('=')[2]) + 1}")
    report = crawl(web.url, depth=12, ignore_robots=True, **transport)
    found = reasons(report)
    assert found.pop("/a/a/a/a/a/a/") == "the path repeats itself, as in a crawler trap"
    assert found.pop("/calendar?month=13") == "deeper than --depth"
    assert list(found.values()) == ["the URL is longer than 16,384 characters"]


@with_an_adapter
def test_a_dead_link_is_no_error_but_a_dead_start_is(web, transport):
    web["/"] = html("/gone")
    report = crawl(web.url, **transport)
    assert (report.status, reasons(report), len(web.hits("/gone"))) == (0, {"/gone": "HTTP 404"}, 1)
    assert crawl(f"{web.origin}/gone", **transport).status == 1
    assert crawl(f"http://127.0.0.1:{free_port()}/", retries=0, **transport).status == 1


@pytest.fixture
def authority():
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    return authority


def tls_for(authority, name):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    return context


@with_an_adapter
def test_certificates_are_verified(authority, transport):
    with (
        Web(tls=tls_for(authority, "127.0.0.1")) as right,
        Web(tls=tls_for(authority, "x.test")) as wrong,
    ):
        right["/"] = wrong["/"] = html()
        for url, settings in ((right.url, {}), (wrong.url, {"ca_file": "ca.pem"})):
            assert "certificate" in reasons(crawl(url, **settings, **transport))["/"].lower()
        assert right.log == wrong.log == []
        assert paths(crawl(right.url, ca_file="ca.pem", **transport)) == ["/"]


@with_an_adapter
def test_the_path_of_the_ca_bundle_need_not_be_ascii(authority, transport, monkeypatch):
    Path("José").mkdir()
    authority.cert_pem.write_to_path("José/ca.pem")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with Web(tls=tls_for(authority, "127.0.0.1")) as web:
        web["/"] = html()
        assert paths(crawl(web.url, ca_file="José/ca.pem", **transport)) == ["/"]
        monkeypatch.setattr("certifi.where", lambda: "José/ca.pem")
        assert paths(crawl(web.url, **transport)) == ["/"]


def test_libcurl_speaks_http2(authority, tmp_path):
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    block = f"""listen 127.0.0.1:PORT ssl http2; default_type text/html;
        ssl_certificate {tmp_path}/server.pem; ssl_certificate_key {tmp_path}/server.pem;
        return 200 "<title>$server_protocol</title>";"""
    with Nginx(tmp_path, block) as nginx:
        assert titles(crawl(f"https://127.0.0.1:{nginx.port}/", ca_file="ca.pem")) == {
            "/": "HTTP/2.0"
        }


class Stamping(requests.adapters.HTTPAdapter):
    def send(self, request, **options):
        request.headers["x-stamp"] = "mine"
        return super().send(request, **options)


class Canned(requests.adapters.BaseAdapter):
    def send(self, request, **options):
        response = requests.Response()
        response.status_code, response._content = 200, html(title="canned").encode()
        return response


@pytest.mark.parametrize("transport", ["curl", "urllib3", "aiohttp"], indirect=True)
def test_a_users_own_adapter(web, transport):
    web["/"] = Answer(gzip.compress(PAGE), headers={"Content-Encoding": "gzip"})
    assert titles(crawl(web.url, adapter=Stamping(), **transport)) == {"/": "whole"}
    assert web.log[-1].headers["X-Stamp"] == "mine"
    assert titles(crawl(web.url, adapter=Canned(), **transport)) == {"/": "canned"}


@with_an_adapter
def test_a_users_own_auth_object_may_answer_a_challenge(web, transport):
    challenge = Answer(status=401, headers={"WWW-Authenticate": 'Digest realm="r", nonce="n"'})
    web["/"] = lambda hit: (
        html() if 'username="ann"' in hit.headers.get("Authorization", "") else challenge
    )
    assert paths(crawl(web.url, auth=requests.auth.HTTPDigestAuth("ann", "pw"), **transport)) == [
        "/"
    ]


@with_an_adapter
def test_an_auth_object_may_change_the_url_and_the_body(web, transport):
    def sign(request):
        request.url += "?signed"
        request.body = request.body.decode() + "&sig=1"
        request.headers["x-sig"] = b"1"
        return request

    web["/"] = html()
    crawl(Request(web.url, parse, data={"a": "1"}), auth=sign, ignore_robots=True, **transport)
    [hit] = web.log
    assert (hit.path, hit.body, hit.headers["X-Sig"]) == ("/?signed", b"a=1&sig=1", "1")


@with_an_adapter
def test_a_binary_body_is_sent_whole_and_only_once(web, transport):
    web["/"], web["/next"] = html("/next"), html()
    start = Request(web.url, parse, method="POST", data=b"a\0b\xff")
    crawl(start, ignore_robots=True, per_host=1, **transport)
    assert [(hit.method, hit.body) for hit in web.log] == [("POST", b"a\0b\xff"), ("GET", b"")]


class OnHttpClient:
    """A user's own transport."""

    is_closed = False

    def send(self, request):
        url = urlsplit(request.url)
        connection = HTTPConnection(url.netloc, timeout=request.time_left())
        with contextlib.closing(connection):
            target = request.url.partition(url.netloc)[2]
            connection.request(request.method, target, request.body or None, request.headers)
            answer = connection.getresponse()
            headers = Headers.of(answer.getheaders())
            return HttpResponse(request.url, answer.status, headers, answer.read())

    def close(self):
        self.is_closed = True


@pytest.mark.parametrize("engine", ["threads", "asyncio"])
def test_a_users_own_transport_gets_cookies_decoding_and_limits(web, engine):
    need_module("aiohttp", "asyncio")
    web["/"] = redirect("/2", **{"Set-Cookie": ["a=1", "b=2"]})
    web["/2"] = Answer(gzip.compress(html("/big").encode()), headers={"Content-Encoding": "gzip"})
    web["/big"] = Raw([OK + b"\r\n" + PAGE])
    own, dead = OnHttpClient(), f"http://127.0.0.1:{free_port()}/dead"
    settings = {"max_size": 1000, "retries": 0, "outage_timeout": 0, "ignore_robots": True}
    report = crawl([web.url, dead], transport=own, engine=engine, **settings)
    assert (paths(report), web.hits("/2")[0].headers["Cookie"]) == (["/2"], "a=1; b=2")
    assert reasons(report)["/big"] == "larger than the size limit of 1,000 bytes"
    assert "refused" in reasons(report)["/dead"]
    assert own.is_closed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"transport": object()}, "an object with send"),
        ({"transport": OnHttpClient}, "an object with send"),
        ({"transport": Stamping()}, "as adapter="),
        ({"transport": "browser-tls", "adapter": Stamping()}, "only one of them"),
    ],
)
def test_a_transport_that_cannot_be_used_is_named_at_once(web, settings, message):
    with pytest.raises(SkitterError, match=message):
        crawl(web.url, **settings)
    assert web.log == []


def with_hook(hook):
    def auth(request):
        request.register_hook("response", lambda response, **options: hook(response))
        return request

    return auth


def test_a_response_hook_sees_a_whole_response_and_leaves_the_page_intact(web, transport):
    headers = {"Content-Encoding": "gzip", "Set-Cookie": ["a=1", "b=2; Path=/"]}
    headers["Content-Type"] = "text/html; charset=koi8-r"
    web["/"] = Answer(gzip.compress(html(title="да").encode("koi8-r")), headers=headers)
    seen = []

    def look(response):
        seen.append((next(response.iter_content(6)), response.text, response.cookies.get_dict()))
        assert response.ok and response.next is None and response.elapsed.days == 0
        response.raw.release_conn()

    report = crawl(web.url, auth=with_hook(look), ignore_robots=True, **transport)
    assert titles(report) == {"/": "да"}
    assert seen == [(b"<html>", html(title="да"), {"a": "1", "b": "2"})]


def test_a_hook_that_reads_the_body_lifts_no_check(web, transport):
    web["/cut"] = Answer(gzip.compress(PAGE)[:60], headers={"Content-Encoding": "gzip"})
    web["/bomb"] = Answer(gzip.compress(bytes(5_000_000)), headers={"Content-Encoding": "gzip"})

    def look(response):
        with contextlib.suppress(Exception):
            response.json()

    starts = [web.origin + path for path in web.pages]
    report = crawl(starts, auth=with_hook(look), max_size="1MB", retries=0, **transport)
    assert reasons(report) == {
        "/cut": "the compressed body was cut off",
        "/bomb": "larger than the size limit of 1,048,576 bytes",
    }


class OnlyRead:
    def __init__(self, data):
        self.read = io.BytesIO(data).read
        self.closed = False

    def close(self):
        self.closed = True

    def flush(self):
        pass


class OwnStream(requests.adapters.HTTPAdapter):
    """Like the curl-adapter package, it builds urllib3's response on a stream with no `read1`."""

    def send(self, request, **options):
        stream, headers = OnlyRead(gzip.compress(PAGE)), {"Content-Encoding": "gzip"}
        raw = urllib3.HTTPResponse(stream, headers, 200, preload_content=False)
        del raw._has_decoded_content
        return self.build_response(request, raw)


def test_an_adapter_with_a_stream_of_its_own(web):
    assert titles(crawl(web.url, adapter=OwnStream())) == {"/": "whole"}


def test_heads_that_a_browser_reads(web, transport):
    packed = gzip.compress(PAGE)
    rest = b"Connection: close\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(
        packed
    )
    heads = [
        b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n" + OK,
        OK + b"Bad Name: x\r\n",
        OK + b"X-\xe9: \xff\r\n",
        OK + b"".join(b"X-%d: 1\r\n" % n for n in range(150)),
        OK + b"Content-Length: %d\r\n" % len(packed),
        b"HTTP/1.1 200OK\r\n",
    ]
    for n, head in enumerate(heads):
        web[f"/{n}"] = Raw([head + rest + packed])
    web["/cut"], web["/iis"] = Raw([OK + b"X-Half: ye"]), Raw([b"HTTP/1.1 403.14 No\r\n\r\n"])
    report = crawl([web.origin + path for path in web.pages], retries=0, **transport)
    assert titles(report) == {f"/{n}": "whole" for n in range(len(heads))}
    assert (sorted(reasons(report)), reasons(report)["/iis"]) == (["/cut", "/iis"], "HTTP 403")


@with_an_adapter
def test_a_cookie_goes_back_byte_for_byte(web, transport):
    web["/"], web["/2"] = (
        Answer(html("/2"), headers={"Set-Cookie": ["a=\xc3\xa9\xff", "b=\x01"]}),
        html(),
    )
    crawl(web.url, **transport)
    assert web.hits("/2")[0].headers["Cookie"] == "a=\xc3\xa9\xff"


@pytest.mark.parametrize(
    ("attributes", "sent_to"),
    [
        ("", ["a.shop.co.uk/in/x"]),
        ('Max-Age=; Domain=; path; Path="/"; Version=2; Expires=1 Foo 2200', ["a.shop.co.uk/in/x"]),
        ("Domain=.Shop.co.uk; Path=/", ["a.shop.co.uk/in/x", "a.shop.co.uk/inn", "b.shop.co.uk/"]),
        ("Domain=co.uk; Path=/", []),
        ("Domain=else.co.uk; Path=/", []),
        ("Expires=Thu, 01-Jan-1970 00:00:00 GMT", []),
        ("Max-Age=60; Expires=Mon, 01 Jan 1900 00:00:00 GMT", ["a.shop.co.uk/in/x"]),
    ],
)
def test_where_a_cookie_goes(attributes, sent_to):
    cookies = Cookies()
    cookies.receive("https://a.shop.co.uk/in/page", [f"k=v; {attributes}"])
    places = ["a.shop.co.uk/in/x", "a.shop.co.uk/inn", "b.shop.co.uk/", "else.co.uk/"]
    assert [place for place in places if cookies.header(f"https://{place}") == "k=v"] == sent_to


def test_a_cookie_for_each_page_does_not_push_out_the_session():
    cookies = Cookies()
    cookies.receive("http://localhost/login", ["sid=1; Domain=localhost"])
    for n in range(1000):
        cookies.receive(f"http://localhost/p/{n}/x", ["seen=1"])
    assert (cookies.header("http://localhost/"), len(cookies.of_host("http://localhost/"))) == (
        "sid=1",
        200,
    )
