"""When a rendered page is ready, and when it is a gap, with no hint from the user."""

import json
import threading
import time

import pytest

from skitter import Render
from tests.helpers import cli, crawl, reasons
from tests.web import Answer, in_turn

pytestmark = pytest.mark.usefixtures("chromium")

ARTICLE = "<nav>Home</nav><p>" + "Some words about a lamp. " * 8 + "</p>"
SHOW = "const show = (text) => { document.querySelector('#value').textContent = text };"
LOAD = "fetch('/api').then(r => r.json()).then(data => show(data.price))"


def app(script, placeholder="", before=ARTICLE):
    return (
        f"<meta charset=utf-8>{before}<b id=value>{placeholder}</b><script>{SHOW}{script}</script>"
    )


def as_json(value, status=200):
    return Answer(json.dumps(value), status, {"Content-Type": "application/json"})


PRICE = as_json({"price": "9.50"})


def after(seconds, answer):
    return lambda hit: time.sleep(seconds) or answer


def value(page):
    yield page.fields(value="#value")


def values(web, **settings):
    report = crawl(web.url, value, **{"render": True, "retries": 0} | settings)
    assert (reasons(report), report.status) == ({}, 0)
    return [item["value"] for item in report.items()]


@pytest.fixture
def never():
    """An answer that does not come while the test runs."""
    over = threading.Event()
    yield lambda hit: over.wait() and ""
    over.set()


@pytest.mark.parametrize(
    "script",
    [
        "setTimeout(() => show('9.50'), 1500)",
        f"setTimeout(() => {LOAD}, 800)",
        "fetch('/slow').then(r => r.json()).then(data => show(data.price))",
        "(async () => { await fetch('/api');show((await (await fetch('/slow')).json()).price) })()",
        "fetch('/slow').catch(() => {}).then(r => r.json()).then(data => show(data.price))",
        "const x = new XMLHttpRequest(); x.open('GET', '/slow'); x.send();"
        "x.onload = () => show(JSON.parse(x.response).price)",
        "const nap = () => new Promise(r => setTimeout(r, 700));"
        "(async () => { await nap(); await nap(); show('9.50') })()",
        "let n = 0; const id = setInterval(() => ++n > 3 && (clearInterval(id), show('9.50')), 40)",
        "requestAnimationFrame(() => requestAnimationFrame(() => show('9.50')))",
        "onload = () => import('/chunk.js').then(module => show(module.price))",
        "const c = new MessageChannel(); let n = 0; c.port1.onmessage = () => {"
        "for (const end = Date.now() + 5; Date.now() < end; );"
        "++n < 100 ? c.port2.postMessage(0) : show('9.50') }; c.port2.postMessage(0)",
        "new IntersectionObserver(() => show('9.50')).observe(document.body)",
        "fetch('/moved').then(r => r.json()).then(data => show(data.price))",
        "const URL = '/slow', Set = 0, Map = 0; fetch(URL).then(r => r.json()).then(PRICE)",
        "fetch('/google-pixel-8').then(r => r.json()).then(PRICE)",
        f"fetch('/me').then(() => {LOAD})",
        "fetch('/slow', {method: 'POST', body: 'track'});"
        "fetch('/slow', {method: 'POST', body: 'price'}).then(r => r.json()).then(PRICE)",
        "const early = fetch('/slow');"
        "import('/chunk.js').then(() => early.then(r => r.json()).then(PRICE))",
        "let n = 0; const id = setInterval(() => ++n > 1 &&"
        "(clearInterval(id), fetch('/slow').then(r => r.json()).then(PRICE)), 100)",
        "(function ask() { fetch('/report').then(r => r.status == 200"
        "? r.json().then(PRICE) : setTimeout(ask, 700)) })()",
        "const image = new Image(); image.onload = () => show('9.50'); image.src = '/a.png'",
        "sessionStorage.seen ? show('9.50') : (sessionStorage.seen = 1, location.reload())",
        f"{LOAD}; setTimeout(() => location = '/manual.zip', 300)",
    ],
)
def test_a_page_that_looks_finished_is_waited_for_while_something_is_pending(web, script):
    web["/"], web["/api"] = app(script.replace("PRICE", "data => show(data.price)")), PRICE
    web["/report"] = in_turn(*[as_json({}, 202)] * 4, PRICE)
    web["/slow"] = web["/me"] = web["/google-pixel-8"] = after(1.2, as_json({"price": "9.50"}))
    web["/moved"] = Answer("", 302, {"Location": "/slow"})
    module = Answer("export const price = '9.50'", headers={"Content-Type": "text/javascript"})
    web["/chunk.js"] = after(0.7, module)
    assert values(web) == ["9.50"]


def test_a_placeholder_is_waited_out_through_a_long_timer_polling_or_a_worker(web):
    poll = "setInterval(() => fetch('/job').then(r => r.json()).then(d => d && show(d)), 200)"
    worker = "new Worker('/worker.js').onmessage = (event) => show(event.data)"
    web["/job"], web["/api"] = in_turn(*[as_json(None)] * 8, as_json("9.50")), as_json("9.50")
    code = "fetch('/api').then(r => r.json()).then(postMessage)"
    web["/worker.js"] = Answer(code, headers={"Content-Type": "text/javascript"})
    for script in ("setTimeout(() => show('9.50'), 6000)", poll, worker):
        web["/"] = app(script, "Loading…", before="")
        assert values(web) == ["9.50"]


@pytest.mark.parametrize(
    "script",
    [
        "setInterval(() => fetch('/status?t=' + Date.now()).then(r => r.json()), 100)",
        "(async () => { for (;;) await (await fetch('/status')).json() })()",
        "(async () => { for (let n = 0; ; n++) await (await fetch('/status?n=' + n)).json() })()",
        "(function again() { fetch('/status').then(() => setTimeout(again, 200)) })()",
        "(async () => { for (;;) await fetch('/wait') })()",
        "fetch('/longpoll').then(r => r.json())",
        "setInterval(() => document.body.append(document.createElement('hr')), 100)",
        "(function frame() { requestAnimationFrame(frame) })()",
        "setTimeout(() => show('The session has ended'), 60000)",
        "new EventSource('/wait'); new WebSocket('ws://' + location.host)",
    ],
)
def test_a_page_that_never_falls_quiet_is_read_all_the_same(web, never, script):
    web["/"], web["/api"] = app(f"{LOAD}; {script}"), as_json({"price": "9.50"})
    web["/status"], web["/wait"], web["/longpoll"] = as_json({}), never, never
    assert values(web, timeout=12) == ["9.50"]


def test_waiting_for_the_rate_is_not_taken_for_a_slow_page(web):
    web["/"] = app(
        "Promise.all([1, 2, 3, 4, 5, 6, 7, 8].map(n => fetch('/api?n=' + n))).then(() => show(8))"
    )
    web["/api"] = as_json({})
    assert values(web, rate=1, timeout=6, ignore_robots=True) == ["8"]


@pytest.mark.parametrize(
    "script",
    [
        "fetch('/broken')",
        "fetch('/broken').catch(() => {})",
        "const x = new XMLHttpRequest(); x.open('GET', '/broken'); x.send()",
        "fetch('/hit').then(r => r.json())",
        "navigator.sendBeacon('/broken')",
        "fetch('OTHER/widget').then(r => r.json())",
        "const s = document.createElement('script'); s.src = 'OTHER/a.js'; document.head.append(s)",
        "fetch('/settings.json').then(r => r.ok ? r.json() : {})",
        "fetch('/flaky').then(r => r.ok || fetch('/flaky')).then(() => {})",
    ],
)
def test_a_failure_that_costs_the_page_nothing_is_no_gap(web, other, script):
    web["/"] = app(f"{LOAD}; {script}".replace("OTHER", other.origin))
    web["/api"], web["/flaky"] = as_json({"price": "9.50"}), in_turn(Answer("", 500), "")
    web["/broken"] = web["/hit"] = other["/widget"] = other["/a.js"] = Answer("", 500)
    assert values(web) == ["9.50"]


SORRY = f"{LOAD}.catch(() => show('Something went wrong'))"
SILENT = f"{LOAD}.catch(() => {{}})"


@pytest.mark.parametrize(
    ("page", "answer", "why"),
    [
        (app(LOAD, "Loading…", before=""), "robots", "forbidden by robots.txt"),
        (app(SILENT), "robots", "forbidden by robots.txt"),
        (app(SILENT), Answer("", 403), "HTTP 403"),
        (app(SILENT), Answer("", 500), "HTTP 500"),
        (app(LOAD), Answer("", 404), "HTTP 404"),
        (app(SORRY), Answer("", 401), "HTTP 401"),
        (app(SORRY.replace("/api", "OTHER/api")), Answer("", 500), "HTTP 500"),
        ("<div id=root></div><script src=/api></script>", Answer("", 404), "HTTP 404"),
        (app(LOAD.replace("/api", "OTHER/api")), Answer("", 503), "HTTP 503"),
        (app(LOAD, "Loading…"), "never", "no answer from"),
    ],
)
def test_a_page_whose_data_is_missing_is_a_gap_and_no_item(web, other, never, page, answer, why):
    web["/"], web["/page"] = "<a href=/page>x</a>", page.replace("OTHER", other.origin)
    web["/robots.txt"] = "User-agent: *\nDisallow: /api" * (answer == "robots")
    web["/api"] = other["/api"] = never if answer == "never" else answer
    report = crawl(web.url, follow, retries=0, timeout=8)
    assert (list(report.items()), report.status) == ([], 3)
    assert why in reasons(report)["/page"]
    assert "/api" in reasons(report)["/page"]


def follow(page):
    for request in page.follow("a", value):
        request.render = True
        yield request


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("", "still shows Loading…"),
        ("new WebSocket('ws://' + location.host)", "WebSocket"),
        ("show('Something went wrong')", "shows only: Something went wrong"),
    ],
)
def test_a_placeholder_is_never_stored(web, script, why):
    web["/"] = app(script, "Loading…", before="<nav>Home</nav>")
    assert why in reasons(crawl(web.url, value, render=True))["/"]


def test_an_item_whose_value_is_a_placeholder_is_left_out_and_reported(web):
    web["/"] = app("", "Loading…")
    report = crawl(web.url, value, render=True)
    assert (list(report.items()), report.status != 0) == ([], True)
    assert "left out 1 of its items, as a value is still Loading…" in reasons(report)["/"]
    assert "pipeline" not in cli(web.url, "--render", "--field", "v=#value", status=3).text


def test_a_page_that_says_that_it_was_not_found_is_a_dead_link(web):
    web["/"] = "<a href=/page>x</a>"
    web["/page"] = app(f"{LOAD}.catch(() => show('404 - Not found'))", before="")
    report = crawl(web.url, follow)
    assert (list(report.items()), reasons(report)) == ([], {"/page": "HTTP 404"})
    web["/api"] = as_json({"price": "Lost and Not Found"})
    assert crawl(web.url, follow, retries=0).status == 3


def test_a_value_of_404_is_no_error_message(web):
    web["/"] = app("show('404.99')", before="")
    assert values(web) == ["404.99"]


@pytest.mark.parametrize(
    "extra",
    [
        "<span class=ui-spinner><input value=1></span>",
        "<p>Not found what you were looking for?</p>",
        "<div id=bar role=progressbar style='height:2px;transition:opacity 60s'></div>"
        "<script>bar.offsetTop; bar.style.opacity = 0</script>",
    ],
)
def test_what_only_resembles_an_unfinished_page_makes_no_gap_of_a_visitors_401(web, extra):
    web["/"] = app("fetch('/user').then(() => show('9.50'))", before=ARTICLE + extra)
    web["/user"] = Answer("", 401)
    assert values(web) == ["9.50"]


def test_a_page_of_pictures_is_not_blank(web, other):
    web["/"] = app("show('9.50')", before=f"<img><script src={other.url}ads.js></script><header>")
    assert values(web) == ["9.50"]


def test_a_page_that_gives_up_on_a_call_because_of_the_rate_is_a_gap(web):
    call = "fetch('/api?n=' + n, {signal: AbortSignal.timeout(1500)}).then(r => r.json(), () => 0)"
    web["/"], web["/api"] = app(f"for (const n of [1, 2, 3, 4]) {call}", "9.50"), PRICE
    report = crawl(web.url, value, render=True, rate=1, retries=0, ignore_robots=True)
    assert "waited for --rate" in reasons(report)["/"]


def test_a_later_patch_of_event_listeners_reaches_a_calls_listeners_as_angulars_must(web):
    web["/api"] = PRICE
    web["/"] = app(
        "const add = EventTarget.prototype.addEventListener;"
        "EventTarget.prototype.addEventListener = function (type, listener) {"
        "add.call(this, type, () => listener('9.50')) };"
        "const x = new XMLHttpRequest(); x.open('GET', '/api');"
        "x.addEventListener('load', show); x.send()"
    )
    assert values(web) == ["9.50"]


def test_an_image_is_not_downloaded_and_yet_does_not_fail(web):
    web["/"] = app("", "9.50") + "<img src=/lamp.jpg onerror=\"show('no image')\">"
    assert (values(web), web.hits("/lamp.jpg")) == (["9.50"], [])


def test_utf8_that_nothing_declares_is_read_as_it_is_without_the_browser(web):
    web["/"] = Answer("<b id=value>Café 9,50 €</b>", headers={"Content-Type": "text/html"})
    assert values(web) == ["Café 9,50 €"]


def test_pages_that_all_rewrite_their_address_to_one_stay_apart(web):
    web["/"] = "<a href=/page?id=1>1</a><a href=/page?id=2>2</a>"
    web["/page"] = app("show(location.search); history.replaceState(null, '', '/product')")
    assert sorted(item["value"] for item in crawl(web.url, follow).items()) == ["?id=1", "?id=2"]


def test_wait_for_vouches_for_a_page_that_was_forbidden_a_call(web):
    web["/"], web["/api"] = app(SILENT, "9.50"), Answer("", 403)
    assert values(web, render=Render(wait_for="#value")) == ["9.50"]


def test_a_slow_call_that_earlier_pages_needed_is_not_taken_for_a_long_poll(web, never):
    def page(hit):
        return app(LOAD.replace("/api", f"/api{hit.path}")) + "<a href=/2>next</a>"

    web["/1"] = web["/2"] = page
    web["/api/1"], web["/api/2"] = as_json({"price": "9.50"}), never
    report = crawl(web.url + "1", value_and_links, render=True, timeout=8, retries=0)
    assert list(report.items()) == [{"value": "9.50"}]
    assert "/api/2" in reasons(report)["/2"]


def value_and_links(page):
    yield from value(page)
    yield from page.follow("a", value_and_links)
