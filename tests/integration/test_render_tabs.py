"""What the browser saw, what tabs share between pages, and what they must not."""

import json
import os
import signal
from pathlib import Path

import pytest

from fetcher.browser import chromium as browser
from skitter import Request
from tests.helpers import cli, crawl, need_module, read_jsonl, reasons, write
from tests.integration.test_render import our_processes
from tests.integration.test_render_readiness import LOAD, app, as_json, value_and_links
from tests.web import Answer, html, in_turn, redirect

pytestmark = pytest.mark.usefixtures("chromium")

ROUTER = """<div id=root></div><script>root.innerHTML =
  `<a href="#/a">A</a> <a href="#!b?x=1">B</a> <a href="#/">Home</a> <a href="#top">Top</a>
  <h1>This is route ${location.hash.slice(2)}</h1>`</script>"""


def seen(page):
    yield {"url": page.url, **page.fields(heading="h1")}
    yield from page.follow("a", seen)


def by_url(report, origin, field="heading"):
    return {item["url"].removeprefix(origin): item[field] for item in report.items()}


def test_each_route_is_a_page_also_behind_a_redirect_and_in_seeds(web):
    web["/app/"], web["/app"] = ROUTER, redirect("/app/")
    routes = {f"/app/{r}": f"This is route {r[2:]}".strip() for r in ("", "#/a", "#!b?x=1")}
    assert by_url(crawl(f"{web.url}app/", seen, render=True), web.origin) == routes
    seeds = write("seeds.txt", f"{web.url}app#/c\n{web.url}app/#/d\n")
    report = crawl([], seen, render=True, seeds=seeds, depth=0)
    assert sorted(by_url(report, web.origin)) == ["/app/#/c", "/app/#/d"]


def test_links_resolve_against_the_address_that_a_script_has_set(web):
    web["/old"] = (
        "<script>history.replaceState(0, '', '/shop/new')</script><h1>1</h1><a href=next>x</a>"
    )
    web["/shop/next"], web["/shop/new"] = "<h1>2</h1><a href=new>back</a>", "<h1>1</h1>"
    report = crawl(f"{web.url}old", seen, render=True)
    assert [item["url"] for item in report.items()] == [
        f"{web.url}shop/{p}" for p in ("new", "next")
    ]


def test_pages_that_tidy_their_query_away_stay_apart(web):
    web["/"] = html("/item?id=1", "/item?id=2")
    web["/item"] = lambda hit: (
        f"<h1>{hit.path}</h1><script>history.replaceState(0, '', '/item')</script>"
    )
    assert crawl(web.url, seen, render=True).counts.items == 3


def test_open_shadow_roots_are_read_in_place_with_their_slots(web):
    web["/next"] = html()
    web["/"] = """<h1><my-card><i slot=last>three</i>two<u slot=none>no</u></my-card></h1>
        <script>
        const attach = (host, html) => host.attachShadow({mode: 'open'}).innerHTML = html;
        customElements.define('my-link', class extends HTMLElement {
          connectedCallback() { setTimeout(() => attach(this, '<a href=/next>one</a>'), 300) } });
        attach(document.querySelector('my-card'),
          '<my-link></my-link> <slot></slot> <slot name=last></slot> <slot name=x>four</slot>')
        </script>"""
    found = by_url(crawl(web.url, seen, render=True), web.origin)
    assert found == {"/": "one two three four", "/next": None}


def responses(page, **args):
    yield {"loaded": [[each.url[-4:], each.status, each.json()] for each in page.responses]}


def ask_twice(page):
    for n in (1, 2):
        yield Request("/app", responses, {"record": {"n": n}}, render=True)


def test_page_responses_has_the_json_also_for_a_shared_download(web):
    web["/"], web["/api"], web["/raw"] = html(), as_json({"price": 1}), "[2]"
    web["/app"] = app(f"{LOAD}.then(() => fetch('/raw')).then(() => fetch('/')).then(() => {{}})")
    loaded = [["/api", 200, {"price": 1}], ["/raw", 200, [2]]]
    assert list(crawl(web.url, ask_twice).items()) == [{"loaded": loaded}] * 2
    assert len(web.hits("/app")) == 1


def test_try_shows_the_request_that_needs_no_browser_and_check_keeps_the_json(web):
    options = {"method": "POST", "body": '{"id": 7}'}
    options["headers"] = {"Content-Type": "application/json", "X-Api-Key": "s3cret"}
    script = "fetch('/other').then(() => {});" + LOAD.replace("')", f"', {json.dumps(options)})", 1)
    web["/"], web["/other"] = app(script), as_json({"id": 1})
    web["/api"] = as_json({"id": 7, "price": "9.50"})
    source = f"""
        from skitter import Site
        def parse(page):
            yield {{"calls": len(page.responses) > 0, **page.fields(cost="#value")}}
        site = Site({web.url!r}, parse)
        """
    text = cli("try", write("shop.py", source), "--render", "--save").text
    request = (
        f"""Request("{web.url}api", parse_data, json={{'id': 7}}, headers={{'X-Api-Key': '...'}})"""
    )
    assert f'{request}\n      cost: page.json()["price"]' in text
    assert "/other" not in text
    assert "0 changed" in cli("check", "shop.py").text
    assert [file for file in Path().rglob("*.json") if b"s3cret" in file.read_bytes()] == []
    assert request in cli("try", web.url, "--render").text


# A bare URL.

SHELL = "<title>Shop</title><div id=root></div><script src=/app.js></script>"


def serve_shell(web, text):
    web["/"] = html("/app", body="A plain page")
    web["/app"] = lambda hit: Answer(
        SHELL, 304 if hit.headers["If-None-Match"] else 200, {"ETag": '"1"'}
    )
    web["/app.js"] = f"root.textContent = {text!r}"


@pytest.mark.parametrize("engine", ["threads", "simple", "asyncio", "gevent"])
def test_a_bare_url_renders_only_its_shells_and_anew_on_each_run(web, engine):
    need_module({"asyncio": "aiohttp", "gevent": "gevent"}.get(engine, "json"), engine)
    for text in ("First", "Second"):
        serve_shell(web, text)
        cli(web.url, "--rate", 0, "-o", "out.jsonl", "--engine", engine)
        assert read_jsonl()[1]["text"] == text
    assert len(web.hits("/app")) == 2


def test_a_shell_that_cannot_be_rendered_is_a_gap_with_the_remedy(web, monkeypatch):
    serve_shell(web, "First")
    environment = os.environ | {"SKITTER_CHROMIUM": "no-such-browser"}
    text = cli(web.url, "-o", "out.jsonl", env=environment, status=3).text
    assert "empty until its scripts have run; cannot start Chromium" in text
    assert [item["url"] for item in read_jsonl()] == [web.url]
    monkeypatch.setattr("crawler.request.rendering.browser._has_playwright", lambda: False)
    from page.generic import parse_page

    assert 'pip install ".[render]"' in reasons(crawl(web.url, parse_page))["/app"]


MENU = "<nav><a href=/>Home</a> Shop Sale About us Contact Help Sign in Basket</nav>"


@pytest.mark.parametrize("body", ["<div id=q-app></div>", "<main><b>Loading...</b></main>"])
def test_a_shell_with_menus_is_rendered_by_a_crawl_and_by_try(web, body):
    web["/"] = f"{MENU}{body}<script>document.body.innerHTML = '<b>' + 19 / 2 + '</b>'</script>"
    cli(web.url, "--field", "price=b", "-o", "out.jsonl")
    assert read_jsonl() == [{"url": web.url, "price": "9.5"}]
    assert '"text": "9.5"' in cli("try", web.url).text


def test_a_page_with_content_of_its_own_is_kept_as_partial_if_its_scripts_fail(web):
    text = "Some words about a lamp. " * 20
    web["/"] = f"<p>{text}<div id=app></div><script>fetch('/api').then(r => r.json())</script>"
    web["/api"] = Answer("", 403)
    assert "read without its scripts" in cli(web.url, "-o", "out.jsonl", status=3).text
    assert read_jsonl()[0]["text"] == text.strip()


def test_a_link_to_a_heading_within_a_route_is_no_other_page(web):
    web[
        "/"
    ] = """<div id=app></div><script>app.innerHTML = `<h1 id=top><a href=#/a?id=top>A</a></h1>
        <a href=#/b?id=end>B</a> <a href=#/?id=top>Home</a><p>At ${location.hash}`</script>"""
    cli(web.url, "--rate", 0, "-o", "out.jsonl")
    urls = sorted(item["url"].removeprefix(web.url) for item in read_jsonl())
    assert urls == ["", "#/a", "#/b"]


# What is shared, and what is not.


def chain(web, count, script, head=""):
    """Pages that each link to the next, so that one tab shows them all."""
    for n in range(count):
        web[f"/{n}"] = head + app(script) + f"<a href=/{min(n + 1, count - 1)}>next</a>"
    return f"{web.url}0"


@pytest.mark.parametrize(
    ("headers", "downloads", "checks"),
    [
        ({}, 1, 0),
        ({"Cache-Control": "private, max-age=600"}, 1, 0),
        ({"Expires": "Thu, 01 Jan 2099 00:00:00 GMT"}, 1, 0),
        ({"Cache-Control": "no-cache", "ETag": '"1"'}, 1, 3),
        ({"Cache-Control": "max-age=600", "Age": "600", "ETag": '"1"'}, 1, 3),
        ({"Cache-Control": "no-store"}, 4, 0),
        ({"Vary": "Referer"}, 4, 0),
    ],
)
def test_a_script_is_kept_by_its_caching_headers(web, monkeypatch, headers, downloads, checks):
    monkeypatch.setattr(browser, "PAGES_A_TAB", 2)  # so that a new tab needs it too
    web["/lib.js"] = lambda hit: (
        Answer("", 304, headers)
        if hit.headers["If-None-Match"]
        else Answer("var lib = 5", 200, headers)
    )
    start = chain(web, 4, "show(lib)", "<script src=/lib.js></script>")
    assert list(crawl(start, value_and_links, render=True).items()) == [{"value": "5"}] * 4
    asked = [bool(hit.headers["If-None-Match"]) for hit in web.hits("/lib.js")]
    assert (asked.count(False), asked.count(True)) == (downloads, checks)


@pytest.mark.parametrize(
    "script",
    [
        "show(localStorage.n ?? 'new'); localStorage.n = 'old'",
        "show(sessionStorage.n ?? 'new'); onpagehide = () => sessionStorage.n = 'old'",
        "show(name || 'new'); name = 'old'",
        "show(history.state ?? 'new'); history.replaceState('old', '')",
        "show(window.n ?? 'new'); window.n = 'old'",
        "const o = indexedDB.open('a'); let n = 'old'; o.onupgradeneeded = () => n = 'new';"
        "o.onsuccess = () => show(n)",
        "caches.has('a').then(has => { show(has ? 'old' : 'new'); caches.open('a') })",
        "fetch('/api').then(r => r.text()).then(n => show(n == location.pathname ? 'new' : 'old'));"
        "onpagehide = () => fetch('/broken', {keepalive: true}).then(() => {})",
    ],
)
def test_nothing_that_a_page_leaves_reaches_the_next(web, script):
    fresh = {"Cache-Control": "max-age=600"}
    web["/api"] = lambda hit: Answer("/" + hit.headers["Referer"].rpartition("/")[2], 200, fresh)
    web["/broken"] = Answer("", 500)
    report = crawl(chain(web, 3, script), value_and_links, render=True, retries=0)
    assert list(report.items()) == [{"value": "new"}] * 3


def test_a_deleted_cookie_goes_on_both_sides_and_an_http_only_one_is_never_shown(web):
    start = chain(web, 3, "show(document.cookie); document.cookie = 'b=; max-age=0'")
    sets = ["a=1", "b=2", "c=3", "secret=4; HttpOnly"], ["a=; Max-Age=0"], []
    for n, lines in enumerate(sets):
        web[f"/{n}"] = Answer(web.pages[f"/{n}"], headers={"Set-Cookie": lines})
    shown = [item["value"] for item in crawl(start, value_and_links, render=True).items()]
    assert shown == ["a=1; b=2; c=3", "c=3", "c=3"]
    assert web.hits("/2")[0].headers["Cookie"] == "c=3; secret=4"


def test_credentials_stay_on_their_host_and_the_browser_keeps_its_origins_apart(web, other):
    call = f"fetch('{other.url}api', {{headers: {{'X-Own': '1'}}}}).then(r => r.text())"
    web["/"] = app(f"{call}.then(show, () => show('refused'))")
    allows = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "x-own"}
    for headers, expected in ((allows, "9.50"), ({}, "refused")):
        other["/api"] = Answer("9.50", headers=headers)
        report = crawl(web.url, value_and_links, render=True, bearer="t0ken", cookie="a=1")
        assert list(report.items()) == [{"value": expected}]
    assert {hit.headers[name] for hit in other.log for name in ("Authorization", "Cookie")} == {
        None
    }


def test_a_crashed_tab_costs_its_page_one_retry(web):
    def crash(hit):
        for renderer in our_processes("--type=renderer"):
            os.kill(renderer, signal.SIGKILL)
        return ""

    web["/api"] = in_turn(as_json({"price": 1}), crash, as_json({"price": 1}))
    report = crawl(chain(web, 3, LOAD), value_and_links, render=True, retries=1)
    assert list(report.items()) == [{"value": "1"}] * 3
    assert [len(web.hits(f"/{n}")) for n in range(3)] == [1, 2, 1]


def test_the_whole_browser_does_as_the_headless_shell(web, chromium, monkeypatch):
    monkeypatch.setenv("SKITTER_CHROMIUM", chromium)
    web["/api"] = as_json({"price": 1})
    report = crawl(chain(web, 3, LOAD), value_and_links, render=True)
    assert list(report.items()) == [{"value": "1"}] * 3
    assert sorted(set(web.paths)) == ["/0", "/1", "/2", "/api"]


def test_a_recording_replays_with_no_network(web):
    need_module("warcio", "warc")
    web["/api"], web["/lib.js"] = as_json({"price": 1}), "var lib"
    start = chain(web, 2, LOAD, "<script src=/lib.js></script>")
    crawl(start, value_and_links, render=True, record=True)
    web.log.clear()
    report = crawl(start, value_and_links, render=True, replay=True)
    assert (list(report.items()), web.log) == ([{"value": "1"}] * 2, [])
