"""Clicks, scrolls, scripts and screenshots."""

import random
import subprocess
from pathlib import Path

import pytest

import skitter
from fetcher.browser.lost_rows import with_lost_rows
from skitter import Page, Render, Request, Site
from tests.helpers import MAIN, cli, crawl, read_jsonl, reasons, wait_until, write
from tests.integration.test_render_readiness import as_json
from tests.web import Answer, redirect

ALL = [f"Lamp {n}" for n in range(40)]
LIST = """<h1>Lamps</h1><div id=list></div><p id=count></p><div id=end>{controls}</div><script>
const list = document.querySelector('#list');
const card = (name) => `<div class=card style=height:200px>${{name}}</div>`;
let page = 0;
const more = async () => {{
  const response = await fetch('/api?page=' + page++);
  const names = response.ok ? await response.json() : [];
  {add};
  count.textContent = 'Page ' + page;
}};
{script}</script>"""
APPEND = "list.insertAdjacentHTML('beforeend', names.map(card).join(''))"
REPLACE = "if (names.length) list.innerHTML = names.map(card).join('')"
BUTTON = "<button id=more onclick=more()>Load more</button>"
OBSERVER = "new IntersectionObserver(e => e[0].isIntersecting && more()).observe(end)"
VIRTUAL = """<div id=pane style=height:300px;overflow:auto>
<div id=rows style=height:2000px;position:relative></div></div><script>
pane.onscroll = () => { const first = Math.floor(pane.scrollTop / 50);
  rows.innerHTML = [0, 1, 2, 3, 4, 5, 6].map(n => n + first).filter(n => n < 40).map(n =>
  `<div class=card style="position:absolute;top:${n * 50}px">Lamp ${n}</div>`).join('') };
pane.onscroll()</script>"""

PAGED_VIRTUAL = (
    VIRTUAL.replace("2000px", "1000px")
    .replace("n < 40", "n < 20")
    .replace("Lamp ${n}", "Lamp ${n + start}")
    .replace(
        "<script>",
        "<button onclick='start = 20; disabled = true; pane.onscroll()'>Next</button>"
        "<script>var start = 0;",
    )
)
THROTTLED = """more(); let due, busy; onscroll = () => due = true; setInterval(async () => {
  if (!due || busy || scrollY + innerHeight < document.body.scrollHeight - 50) return;
  due = false; busy = true; await more(); busy = false }, 250)"""


def listing(controls=BUTTON, add=APPEND, script="more()"):
    return LIST.format(controls=controls, add=add, script=script)


def serve(web, page):
    def api(hit):
        names = ALL[int(hit.path.partition("=")[2]) * 8 :][:8]
        return as_json(names) if names else Answer("", 404)

    web["/"], web["/api"] = page, api


def cards(page):
    yield from page.each(".card", name=":scope")


def names(report):
    return [item["name"] for item in report.items()]


@pytest.mark.parametrize(
    ("page", "actions"),
    [
        (listing(), {"click": "#more"}),
        (listing(), {"click": "button:contains('Load more')"}),
        (listing(), {"click": "//button"}),
        (listing(add=REPLACE), {"click": "#more"}),
        (listing("<a id=more href=# onclick='setTimeout(more, 600)'>More</a>"), {"click": "#more"}),
        (listing() + "<div style=position:fixed;inset:0>We use cookies</div>", {"click": "#more"}),
        (listing("End", script=OBSERVER), {"scroll": True}),
        (listing(script="more(); setInterval(() => fetch('/ping'), 300)"), {"click": "#more"}),
        (listing(), {"click": "#more", "scroll": True, "wait_for": ".card:contains('Lamp 39')"}),
        (VIRTUAL, {"scroll": True}),
        (VIRTUAL, {}),
        (PAGED_VIRTUAL, {"scroll": True, "click": "button"}),
        (listing("End", script=THROTTLED), {"scroll": True}),
    ],
)
def test_every_row_comes_once_and_in_order(web, chromium, page, actions):
    serve(web, page)
    report = crawl(web.url, cards, render=Render(**actions))
    assert (names(report), report.status) == (ALL, 0)


def test_each_match_is_clicked_and_stays_open(web, chromium):
    toggle = "const p = this.nextSibling; p.textContent = p.textContent ? '' : 'Lamp {}'"
    web["/"] = "".join(
        f'<h2 onclick="{toggle.format(n)}">+</h2><p class=card></p>' for n in range(3)
    )
    assert names(crawl(web.url, cards, click="h2")) == ALL[:3]


def test_the_limit_is_reported_and_what_came_before_it_is_kept(web, chromium):
    serve(web, listing())
    report = crawl(web.url, cards, click="#more", max_actions=2)
    assert (names(report), report.status) == (ALL[:32], 3)
    assert "more after 2 clicks and scrolls: raise --max-actions" in reasons(report)["/"]


def test_a_list_that_a_failed_call_cuts_short_is_tried_again(web, chromium):
    serve(web, listing())
    api, failures = web.pages["/api"], [Answer("", 503)]
    web["/api"] = lambda hit: failures.pop() if failures and "page=3" in hit.path else api(hit)
    assert names(crawl(web.url, cards, click="#more")) == ALL


def test_a_click_that_leads_away_or_matches_nothing_is_reported(web, chromium):
    web["/"] = "<p class=card>Lamp</p><a href=/next>Next</a>"
    assert (
        "a click leads to another page" in cli(web.url, "--click", "a", "--depth", 0, status=3).text
    )
    text = cli(web.url, "--click", "#mroe", "--depth", 0).text
    assert "No page had anything to click that matches '#mroe'" in text


def test_wait_for_gives_up_on_a_page_that_has_finished(web, chromium):
    web["/"] = "<p>Lamp"
    assert "nothing matches '.price'" in reasons(crawl(web.url, cards, wait_for=".price"))["/"]


@pytest.mark.parametrize(
    ("option", "message"),
    [(["--click", "a["], "a["), (["--wait-for", "h1::text"], "must name an element")],
)
def test_a_bad_selector_is_refused_before_any_request(web, chromium, option, message):
    assert message in cli(web.url, *option, status=2).text
    assert web.log == []


def test_actions_survive_a_kill(web, chromium, queue):
    serve(web, "<a href=/list>x</a>")
    web["/list"] = listing()
    source = f"""
        from skitter import Render, Request, Site
        async def rename(page):
            await page.evaluate("document.querySelector('h1').textContent = 'Renamed'")
        def parse(page):
            yield Request("/list", cards, render=Render(click="#more", script=rename))
        def cards(page):
            yield page.fields(title="h1", names=[".card"])
        site = Site({web.url!r}, parse, rate=0, output="out.jsonl")
        """
    command = write("shop.py", source), "--queue", queue
    with web.holding("/list"), subprocess.Popen([*MAIN, *command]) as first:
        wait_until(lambda: web.hits("/list"))
        first.kill()
    cli(*command)
    assert (read_jsonl(), len(web.hits("/"))) == ([{"title": "Renamed", "names": ALL}], 1)


async def search(page):
    await page.fill("input", "lamp")
    await page.click("button")
    await page.wait_for_selector(".card")


def with_url(page):
    yield {"url": page.url, **page.fields(name=".card")}


def test_a_script_may_submit_a_form(web, chromium):
    web["/"] = "<form method=post action=/find><input name=q><button>Find</button></form>"
    web["/find"] = lambda hit: redirect(f"/found?{hit.body.decode()}", **{"Set-Cookie": "a=1"})
    web["/found"] = lambda hit: f"<p class=card>{hit.headers['Cookie']}"
    report = crawl(web.url, with_url, render=Render(script=search))
    assert list(report.items()) == [{"url": f"{web.url}found?q=lamp", "name": "a=1"}]


async def clumsy(page):
    await page.click("#missing", timeout=100)


def test_a_scripts_error_names_its_line_and_a_plain_function_is_refused(web, chromium):
    web["/"] = "<p>Lamp"
    reason = reasons(crawl(web.url, cards, render=Render(script=clumsy)))["/"]
    assert "test_render_actions.py" in reason
    with pytest.raises(skitter.SkitterError, match="async def"):
        crawl(web.url, cards, render=Render(script=cards))


async def log_in(page):
    await page.click("button")


def logged_in(page):
    assert page.fields(button="button") == {"button": "Done"}


def test_what_a_login_leaves_in_local_storage_reaches_every_page(web, chromium):
    web["/login"] = (
        "<button onclick=\"localStorage.token = 't0ken'; textContent = 'Done'\">In</button>"
    )
    web["/"] = "<p class=card id=p></p><script>p.textContent = localStorage.token</script>"
    login = Request(f"{web.url}login", logged_in, render=Render(script=log_in))
    for render in (True, Render(screenshot=True)):
        assert names(crawl(web.url, cards, login=login, render=render)) == ["t0ken"]


def picture(page):
    yield {"file": str(page.screenshot)}


def test_a_screenshot_has_the_whole_page_with_its_images(web, chromium):
    web["/"] = "<body style=margin:0><img src=/a.svg style=display:block>"
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="10" height="3000"/>'
    web["/a.svg"] = Answer(svg, headers={"Content-Type": "image/svg+xml"})
    for given, folder in ((True, "screenshots"), ("shots", "shots"), (Path("a/b.png"), "a")):
        start = Request(web.url, picture, render=Render(screenshot=given))
        [item] = skitter.crawl(Site(start, picture), rate=0).items()
        data = Path(item["file"]).read_bytes()
        assert (data[1:4], int.from_bytes(data[20:24])) == (b"PNG", 3000)
        assert Path(item["file"]).parent.name == folder


@pytest.mark.parametrize("seed", range(100))
def test_rows_that_any_window_has_dropped_come_back_once_and_in_order(seed):
    dice = random.Random(seed)
    row, box = dice.choice(
        [
            (
                "<li class=card><a href=/{0}>Lamp {0}</a><b>${1}</b><button>Buy</button>",
                "<ul>{}</ul>",
            ),
            ("<tr class=card><td>Lamp {0}<td>${1}", "<table><tbody>{}</table>"),
            (
                "<tr class='post-{0} card'><td>{0}<td>A long name of category {1}",
                "<table>{}</table>",
            ),
            ("<div class='{2} card'><div>Lamp {0}</div><div>${1}</div></div>", "<div>{}</div>"),
            ("<div class=card><h3>Lamp {0}</h3><p>In stock</p></div>", "<div>{}</div>"),
        ]
    )
    rows = [
        row.format(n, dice.randrange(4), ("even", "odd")[n % 2])
        for n in range(dice.randrange(12, 40))
    ]
    size = dice.randrange(2, 9)
    starts = range(0, len(rows) - 1, dice.randrange(1, size + 1))
    grows = seed % 4 == 0
    versions = [
        f"<h1>Lamps</h1>{box.format(''.join(rows[0 if grows else at : at + size]))}"
        f"<div><span id=count>From {at}</span><button>Next</button></div>"
        for at in starts
    ]
    whole = Page("http://a.test/", box.format("".join(rows[: starts[-1] + size])))
    merged = Page("http://a.test/", with_lost_rows(versions))
    assert merged.fields(rows=[".card"]) == whole.fields(rows=[".card"])
    assert merged.fields(once=["h1, #count"]) == {"once": ["Lamps", f"From {starts[-1]}"]}


def table(*rows):
    return "<table>" + "".join(f"<tr><td class=v>{a}<td>{b}" for a, b in rows) + "</table>"


def reviews(*texts):
    return "".join(f"<div><h3>By {'ABC'[n]}</h3><p class=v>{texts[n]}</div>" for n in range(3))


LONG = "a description of the lamp that runs to more than ten words"


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        (
            [
                table(("Bo", "Manchester"), ("Al", "Arsenal")),
                table(("Cy", "Manchester"), ("Di", "Arsenal")),
            ],
            ["Bo", "Al", "Cy", "Di"],
        ),
        ([table(("1", "Bo"), ("2", "Al")), table(("1", "Cy"), ("2", "Di"))], ["1", "2", "1", "2"]),
        ([table(("11", "a"), ("12", "b")), table(("21", "c"))], ["11", "12", "21"]),
        (
            [
                "<div><ul><li class=v>a</ul></div><div><hr><ul><li class=v>b</ul></div>",
                "<div><hr><ul><li class=v>b</ul></div><div><hr><ul><li class=v>c</ul></div>",
            ],
            ["a", "b", "c"],
        ),
        ([f"<div class=v><h3>{name}</h3></div>" for name in "abc"], ["a", "b", "c"]),
        ([f"<main><p class=v>{LONG}</main>", "<main><p class=v>2 kg</main>"], [LONG, "2 kg"]),
        (["<p class=v>555-xxxx", "<p class=v>555-1234"], ["555-1234"]),
        ([f"<p class=v>{LONG}…", f"<p class=v>{LONG}, and on"], [f"{LONG}, and on"]),
        (["<h1>A</h1><p class=v>Loading…", "<h1>A</h1><ul><li class=v>a</ul>"], ["a"]),
        ([reviews("x", "y", "z"), reviews("a", "y", "z"), reviews("a", "b", "z")], ["a", "b", "z"]),
        ([reviews("$1", "$2", "$3"), reviews("€4", "€5", "€6")], ["€4", "€5", "€6"]),
    ],
)
def test_what_an_action_took_away_comes_back_and_what_it_updated_does_not(versions, expected):
    merged = Page("http://a.test/", with_lost_rows(versions))
    assert merged.fields(values=[".v"]) == {"values": expected}
