"""A bare URL's crawl gives up families of URLs that bring nothing, and loses no real page."""

import calendar
import datetime
import itertools
import random
from urllib.parse import quote

import pytest

from model.reasons import NOTHING_NEW, ONLY_REARRANGES
from skitter import ParseResult
from tests.helpers import cli, crawl, reasons
from tests.sites import article, bare, limited, prose, query_of, real, robots, stored, tracker
from tests.web import Answer

IN_ORDER = {"engine": "simple"}  # how much of a trap is fetched depends on the order of its pages


def families(report):
    return {why.partition(": ")[2] for why in reasons(report).values() if NOTHING_NEW in why}


def test_filters_that_combine_give_few_items(web):
    issues = tracker(web)
    assert len(set(stored(bare(web.url, **IN_ORDER))) - issues) < 25


@pytest.mark.parametrize("has_clock", [False, True])
def test_filters_that_combine_are_given_up_and_every_issue_is_kept(web, has_clock):
    ticks = itertools.count(1000)
    issues = tracker(web, footer=lambda: f"<footer>Made in {next(ticks)} ms</footer>" * has_clock)
    report = bare(web.url)
    assert issues <= set(stored(report))
    assert len(web.paths) < 350  # of 960 combinations
    assert all(family.startswith(f"{web.host}/issues?") for family in families(report))
    assert families(report)


def test_the_summary_names_the_largest_families_and_the_way_to_keep_them(web):
    tracker(web)
    text = cli(web.url, "--rate", "0").text
    assert "families of URLs that bring nothing new. The largest:" in text
    assert f" of {web.host}/issues?" in text
    assert "add --all-urls" in text


def test_all_urls_follows_every_combination(web):
    tracker(web, issues=3)
    report = bare(web.url, all_urls=True)
    assert len(stored(report)) == 1 + 3 + 4 * 5 * 4 * 4 * 3
    assert report.skips == []


@pytest.mark.parametrize("engine", ["simple", "asyncio"])
def test_traps_are_found_by_each_engine_on_each_back_end(web, queue, engine):
    issues = tracker(web, issues=10)
    assert issues <= set(stored(bare(web.url, engine=engine, queue=queue)))
    assert len(web.paths) < 350


def month_page(first, events, link, has_days):
    before, after = (first + datetime.timedelta(days) for days in (-1, 31))
    links = [link(before.replace(day=1)), link(after.replace(day=1))]
    links += [(f"/event/{n}", f"Event {n}") for n, day in events.items() if day == first]
    if has_days:
        links += [(f"/day/{first.replace(day=day)}", day) for day in range(1, 29)]
    grid = "".join(
        f"<tr>{''.join(f'<td>{day}' for day in week)}"
        for week in calendar.monthcalendar(first.year, first.month)
    )
    return article(f"{first:%B %Y}", "Events", links, extra=f"<table>{grid}</table>")


CALENDARS = {
    "path": lambda day: f"/calendar/{day.year}/{day.month:02}",
    "query": lambda day: f"/calendar?year={day.year}&month={day.month}",
    "number": lambda day: f"/calendar?m={day.year * 12 + day.month}",
}


@pytest.mark.parametrize(
    ("style", "has_days"), [("path", False), ("path", True), ("query", True), ("number", False)]
)
def test_a_calendar_ends_and_its_events_are_kept(web, style, has_days):
    link = CALENDARS[style]
    months = [datetime.date(year, month, 1) for year in range(1960, 2090) for month in range(1, 13)]
    now = months.index(datetime.date(2025, 3, 1))
    events = {n: months[now + offset] for n, offset in enumerate((-14, -2, 0, 5, 18))}
    by_path = {link(first): first for first in months}

    def page(hit):
        if hit.path.startswith("/day/"):
            day = datetime.date.fromisoformat(hit.path[5:])
            return article(f"{day:%A, %d %B %Y}", "No events", [link(day.replace(day=1))])
        if hit.path.startswith("/event/"):
            return real(hit.path)
        first = by_path.get(hit.path)
        return month_page(first, events, link, has_days) if first else Answer("", 404)

    web["/"], web.otherwise = real("home", link(months[now])), limited(page)
    report = bare(web.url, **IN_ORDER)
    assert {f"/event/{n}" for n in events} <= set(stored(report))
    assert len(web.paths) < (400 if has_days else 150)
    assert families(report)


def test_a_login_link_on_every_page_is_given_up(web):
    def page(hit):
        login = f"/login?next={quote(hit.path, safe='')}"
        if hit.path.startswith("/login"):
            return article("Log in", "Who are you?", [login, login.replace("login", "login2", 1)])
        return real(hit.path, login)

    web["/"], web.otherwise = real("home", *(f"/post/{n}" for n in range(120))), limited(page)
    report = bare(web.url, **IN_ORDER)
    assert len([path for path in stored(report) if path.startswith("/post/")]) == 120
    assert len([path for path in stored(report) if path.startswith("/login")]) <= 2
    assert len([path for path in web.paths if path.startswith("/login")]) < 60


def test_a_pager_that_never_ends_is_given_up(web):
    def page(hit):
        number = int(query_of(hit).get("page", 1))
        entries = [f"/post/{number}"] if number <= 40 else []
        links = [*entries, f"/list?page={number + 1}", f"/login?next={quote(hit.path)}"]
        return article(f"Page {number}", "", links)

    web["/list"], web["/login"], web.otherwise = limited(page), real("in"), lambda h: real(h.path)
    report = bare(f"{web.url}list")
    assert {f"/post/{n}" for n in range(1, 41)} <= set(stored(report))
    assert len([path for path in web.paths if path.startswith("/list")]) < 80


def test_the_numbers_of_a_pager_are_not_new_text(web):
    def page(hit):
        number = int(query_of(hit)["page"])
        pager = " ".join(f'<a href="?page={n}">{n}</a>' for n in range(number, number + 5))
        return article("Blog", "Nothing found.", extra=pager)

    web["/blog"] = limited(page)
    bare(f"{web.url}blog?page=1", **IN_ORDER)
    assert len(web.paths) < 150


def test_wrong_relative_links_are_given_up(web):
    web["/robots.txt"] = ""
    web.otherwise = limited(lambda hit: article("Sorry", f"No {hit.path}", ["a/", "b/", "c/"]))
    bare(web.url, **IN_ORDER)
    assert len(web.paths) < 200


@pytest.mark.parametrize("length", [8, 32])
def test_a_session_id_with_an_unknown_name_does_not_make_the_crawl_endless(web, length):
    def page(hit):
        visit = f"{next(visits):0{length}}".replace("0", "x")
        footer = f"<footer>Visit {visit}</footer>"
        return real(hit.path[:2], *(f"/{name}?zz={visit}" for name in "abc")) + footer

    web.otherwise, visits = limited(page), itertools.count(1)
    report = bare(f"{web.url}a", **IN_ORDER)
    assert [path[:2] for path in stored(report)] == ["/a", "/b", "/c"]
    assert len(web.paths) < 150


def test_a_sorted_list_is_not_stored_again(web):
    def listing(hit):
        rows = [f"<tr><td>{prose(n, 8)}" for n in range(20)]
        random.Random(hit.path).shuffle(rows)
        return article(
            "Towns", "", ["?by=age", "?by=size"], extra=f"<table>{''.join(rows)}</table>"
        )

    web["/towns"] = listing
    report = bare(f"{web.url}towns")
    assert stored(report) == ["/towns"]
    assert reasons(report) == dict.fromkeys(["/towns?by=age", "/towns?by=size"], ONLY_REARRANGES)


# Sites that look like traps, and are not.


@pytest.mark.parametrize(
    "text", [prose, lambda name: prose(name, 3), lambda name: ""], ids=["long", "short", "none"]
)
def test_pages_with_two_ids_in_the_query_come_out_whole(web, text):
    def page(hit):
        asked = query_of(hit)
        if "verse" in asked:
            after = f"?book={asked['book']}&verse={int(asked['verse']) % 30 + 1}"
            return article(f"Verse {asked['book']}:{asked['verse']}", text(hit.path), [after])
        if "book" in asked:
            return real(hit.path, f"?book={asked['book']}&verse=1")
        return real("home", *(f"?book={n}" for n in range(1, 7)))

    web["/index.php"] = page
    assert len(stored(bare(f"{web.url}index.php"))) == 1 + 6 + 6 * 30


def test_real_pages_survive_among_fruitless_actions_of_the_same_script(web):
    def page(hit):
        asked = query_of(hit)
        if asked.get("do") == "view":
            return real(hit.path)
        if "do" in asked:
            return article("Not allowed", "Log in first.")
        first = [f"?do={action}" for action in actions]
        return real("home", *first, *(f"?do=info&id={n}" for n in range(60)), "/more")

    actions = ("edit", "print", "mail", "view")
    links = [f"/?do={action}&id={n}" for action in actions for n in range(60)]
    web["/"], web["/more"] = page, real("more", *links)
    report = bare(web.url, **IN_ORDER)
    assert len([path for path in stored(report) if "view&" in path]) == 60
    assert f"{web.host}/?do=edit&id=*" in families(report)


@pytest.mark.parametrize("head", ["", robots("noindex, follow")])
def test_hundreds_of_list_pages_come_out_whole_although_most_list_nothing_new(web, head):
    """The home page links to all products but the last, which only the last list page has."""

    def listing(hit):
        number = int(query_of(hit).get("page", 1))
        after = [f"/list?page={number + 1}"] if number < 250 else []
        return article("Products", "", [(f"/item/{number}", prose(number, 2)), *after], head)

    web["/"] = article("Home", "", [(f"/item/{n}", prose(n, 2)) for n in range(1, 250)] + ["/list"])
    web["/list"], web.otherwise = listing, lambda hit: real(hit.path)
    found = stored(bare(web.url))
    assert {f"/item/{n}" for n in range(1, 251)} <= set(found)
    assert len([path for path in web.paths if path.startswith("/list")]) == 250


@pytest.mark.parametrize("seed", range(3))
def test_a_shop_with_sort_orders_and_colours_gives_every_product(web, seed):
    rng = random.Random(seed)
    shelves = {cat: rng.sample(range(240), 60) for cat in range(1, 6)}
    products = {n for shelf in shelves.values() for n in shelf}

    def listing(hit):
        asked = query_of(hit)
        if "cat" not in asked:
            return real("home", *(f"?cat={cat}" for cat in shelves))
        shelf = [n for n in shelves[int(asked["cat"])] if n % 2 or "colour" not in asked]
        random.Random(asked.get("sort")).shuffle(shelf) if "sort" in asked else None
        number = int(asked.pop("page", 1))
        choices = [{"sort": by} for by in ("name", "price", "age")]
        choices += [{"colour": colour} for colour in ("red", "blue")]
        choices += [{"page": number + 1}] if number * 5 < len(shelf) else []
        links = ["?" + "&".join(f"{k}={v}" for k, v in (asked | c).items()) for c in choices]
        links += [(f"/p/{n}", prose(n, 3)) for n in shelf[number * 5 - 5 : number * 5]]
        return article("Shop", "", links)

    web["/"], web.otherwise = listing, lambda hit: real(hit.path)
    assert {f"/p/{n}" for n in products} <= set(stored(bare(web.url, **IN_ORDER)))
    assert len(web.paths) - len(products) < 250  # of 481 lists


@pytest.mark.parametrize("kind", ["comic", "diary", "weather", "uuid"])
def test_a_long_chain_of_small_pages_comes_out_whole(web, kind):
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(n) for n in range(340)]
    names = {
        "comic": [f"/comic/{n}" for n in range(340)],
        "uuid": [f"/doc?id={random.Random(n).randbytes(16).hex()}" for n in range(340)],
    }.get(kind, [f"/day/{day}" for day in days])
    for n, name in enumerate(names):
        rng = random.Random(n)
        rows = "".join(
            f"<tr><td>{h}<td>{rng.random():.2f}<td>{rng.randrange(99)}" for h in range(9)
        )
        extra = {"comic": f'<img src="/strips/{n}.png">', "weather": f"<table>{rows}</table>"}
        text = prose(n, 15) if kind in ("diary", "uuid") else ""
        web[name] = article("Today", text, names[n + 1 : n + 2], extra=extra.get(kind, ""))
    assert stored(bare(web.origin + names[0])) == sorted(names)


@pytest.mark.parametrize("head", ["", robots("noindex")])
@pytest.mark.parametrize("kind", ["number", "token"])
def test_lists_whose_links_all_say_the_same_come_out_whole(web, kind, head):
    ids = [n if kind == "number" else random.Random(n).randbytes(12).hex() for n in range(60)]
    for n, name in enumerate(ids):
        after = [f"/list?page={n + 1}"] * (n < 59)
        web[f"/list?page={n}"] = article("Shop", "", [f"/item?id={name}", *after], head)
    web["/item"] = lambda hit: real(hit.path)
    assert {f"/item?id={name}" for name in ids} <= set(stored(bare(f"{web.url}list?page=0")))


@pytest.mark.parametrize("pattern", ["/item?id={}", "/p/{}"])
def test_a_chain_of_thin_pages_with_one_template_comes_out_whole(web, pattern):
    names = [pattern.format(n) for n in range(1, 80)]
    for n, name in enumerate(names, 1):
        web[name] = article(f"Part {n}", "In stock.", names[n : n + 1])
    assert stored(bare(web.origin + names[0])) == sorted(names)


def test_the_few_pages_that_are_translated_are_found(web):
    def page(hit):
        number, language = query_of(hit)["id"], query_of(hit).get("lang")
        return real((number, number == "59" and language), f"?id={number}&lang=de")

    web["/"], web["/a"] = real("home", *(f"/a?id={n}" for n in range(60))), page
    assert "/a?id=59&lang=de" in stored(bare(web.url))
    assert len(web.paths) == 1 + 60 + 60


def test_a_second_version_of_a_manual_is_read_although_it_begins_like_the_first(web):
    pages = [f"part{n}" for n in range(80)]
    web["/"] = real("home", "/docs/v1/", "/docs/v2/")
    for version in ("v1", "v2"):
        web[f"/docs/{version}/"] = real(version, *pages)
        for name in pages:
            web[f"/docs/{version}/{name}"] = real(name + version * (name == "part79"))
    found = stored(bare(web.url))
    assert found == sorted(
        ["/", "/docs/v1/", "/docs/v2/", "/docs/v2/part79", *(f"/docs/v1/{name}" for name in pages)]
    )


# A site module's links are followed as written.


def parse_all(page):
    return ParseResult(page.follow("a", parse_all), [{"url": page.url}])


def test_a_site_modules_trap_is_followed_and_named(web, caplog):
    tracker(web, issues=3)
    report = crawl(web.url, parse_all, max_pages=400, engine="simple")
    assert report.counts.items == 400
    [warning] = [record.getMessage() for record in caplog.records]
    assert warning.startswith(f"{web.host}/issues may be a crawler trap")


def test_a_site_modules_endless_calendar_is_named(web, caplog):
    def page(hit):
        day = datetime.date.fromisoformat(hit.path[5:])
        return article(day, "", [f"/day/{day + datetime.timedelta(1)}"])

    web["/robots.txt"], web.otherwise = "", page
    crawl(f"{web.url}day/2025-01-01", parse_all, max_pages=120)
    assert f"{web.host}/day/DATE may be a crawler trap" in caplog.text


def test_a_long_pager_and_a_large_tree_are_not_named_as_traps(web, other, caplog):
    web["/list"] = lambda hit: article("", "", [f"?page={int(query_of(hit)['page']) + 1}"])
    crawl(f"{web.url}list?page=1", parse_all, max_pages=150)
    crawl(other.tree(700, width=2), parse_all)
    assert caplog.text == ""
