"""Which pages a bare URL stores: directives, clean URLs, duplicates and the start folder."""

import contextlib
import itertools
import random
from pathlib import Path

import pytest

import skitter
from crawler.selection.clean_urls import clean_url
from model.reasons import (
    NOFOLLOW,
    NOINDEX,
    NOT_CANONICAL,
    OUTSIDE_FOLDER,
    SAME_CONTENT,
)
from tests.helpers import cli, crawl, read_jsonl, reasons, wait_until
from tests.sites import article, bare, canonical, prose, real, robots, stored
from tests.web import Answer, redirect

# Directives.


@pytest.mark.parametrize(
    ("head", "header", "is_stored", "is_followed"),
    [
        (robots("noindex"), None, False, True),
        (robots("NOFOLLOW"), None, True, False),
        (robots("noindex,nofollow", "Robots"), None, False, False),
        (robots("none"), None, False, False),
        (robots("noindex", "skitter"), None, False, True),
        (robots("noindex", "googlebot"), None, True, True),
        (robots("index, max-image-preview: none"), None, True, True),
        ("", "noindex", False, True),
        ("", "max-snippet: 20, noindex, nofollow", False, False),
        ("", "googlebot: noindex, nofollow", True, True),
        ("", ["googlebot: noindex", "nofollow"], True, False),
        ("", "skitter: none", False, False),
        ("", "unavailable_after: Friday, 25 Jun 2110 15:00:00 GMT, noindex", False, True),
    ],
)
def test_a_page_is_stored_and_followed_as_it_asks(web, head, header, is_stored, is_followed):
    web["/"], web["/b"] = real("home", "/a"), real("b")
    web["/a"] = Answer(real("a", "/b", head=head), headers={"X-Robots-Tag": header})
    report = bare(web.url)
    assert stored(report) == ["/"] + ["/a"] * is_stored + ["/b"] * is_followed
    assert reasons(report) == {
        **({} if is_stored else {"/a": NOINDEX}),
        **({} if is_followed else {"/b": NOFOLLOW}),
    }
    assert stored(bare(web.url, all_urls=True, job="all")) == ["/", "/a", "/b"]


def test_the_start_page_is_taken_whatever_it_says(web):
    web["/"], web["/a"] = real("home", "/a", head=robots("none")), real("a")
    assert stored(bare(web.url)) == ["/", "/a"]


def test_a_nofollow_link_is_skipped_unless_a_plain_link_leads_there_too(web):
    marked = "".join(f'<a rel="ugc NoFollow" href="/{name}">x</a>' for name in "abc")
    web["/"] = real("home", "b#top", "/d") + marked + '<a rel="next nofollow" href="/e">x</a>'
    web["/d"], web.otherwise = real("d", "/c"), lambda hit: real(hit.path)
    report = bare(web.url)
    assert stored(report) == ["/", "/b", "/c", "/d", "/e"]
    assert reasons(report) == {"/a": NOFOLLOW}


def test_a_page_whose_link_comes_to_say_nofollow_leaves_the_output(web):
    web.otherwise = lambda hit: real(hit.path)
    for rel in ("", "nofollow"):
        web["/"] = real("home", *map(str, range(10))) + f'<a rel="{rel}" href="/reply">x</a>'
        bare(web.url, output="pages/")
        assert len(list(Path("pages").glob("*/reply.md"))) == (0 if rel else 1)


def test_a_pager_is_followed_although_it_says_nofollow(web):
    web["/"] = real("home") + '<a rel="nofollow" href="?page=2">2</a>'
    web["/?page=2"], web["/a"] = real("more", "/a"), real("a")
    assert stored(bare(web.url)) == ["/", "/?page=2", "/a"]


def test_links_that_the_user_has_chosen_are_followed_whatever_they_say(web):
    web["/"] = real("home") + '<a rel="nofollow" href="/a">x</a>'
    web["/a"], web["/b"] = real("a", "/b", head=robots("nofollow")), real("b")
    cli(web.url, "--follow", "a", "-o", "out.jsonl", "--rate", "0")
    assert len(read_jsonl()) == 3
    assert crawl(web.url).counts.items == 3


@pytest.mark.parametrize("rule", ["noindex", "nofollow"])
def test_a_site_that_turns_crawlers_away_leaves_the_good_output_alone(web, rule):
    head = ""
    web["/"], web["/all"] = (
        real("home", "/all"),
        lambda hit: real(0, *map(str, range(29)), head=head),
    )
    web.otherwise = lambda hit: real(hit.path, head=head)
    bare(web.url, output="out.jsonl")
    head = robots(rule)
    assert skitter.crawl(web.url, rate=0, output="out.jsonl").status == 3
    assert len(read_jsonl()) == 31


# Session ids and tracking parameters.


@pytest.mark.parametrize(
    ("given", "clean"),
    [
        ("/a?utm_source=x&id=3&UTM_Medium=y&fbclid=1", "/a?id=3"),
        ("/a?gclid=1", "/a"),
        ("/a;jsessionid=1A2B.node1?x=1", "/a?x=1"),
        ("/a;JSESSIONID=1A2B/b", "/a/b"),
        ("/(S(lit3py55t21z5v55vlm25s55))/a.aspx", "/a.aspx"),
        ("/a?PHPSESSID=abc&t=1", "/a?t=1"),
        ("/t.php?t=5&sid=0123456789abcdef0123456789abcdef", "/t.php?t=5"),
        ("/story?sid=1234", None),
        ("/talks?session=keynote&ref=a&source=b&id=c", None),
        ("/a?", None),
        ("/a;b=(c)?d&&e", None),
    ],
)
def test_only_session_ids_and_tracking_are_taken_out_of_a_url(given, clean):
    assert clean_url(f"http://a.test{given}") == f"http://a.test{clean or given}"


def test_a_new_session_id_on_every_page_makes_no_new_page(web):
    visits = itertools.count()

    def page(hit):
        if ";" not in hit.path and hit.path != "/b":
            return redirect(f"{hit.path};jsessionid={next(visits)}")
        links = [f"/{name};jsessionid={next(visits)}?utm_source={next(visits)}" for name in "abc"]
        return real(hit.path[:2], *links)

    web["/robots.txt"], web.otherwise = "", page
    assert stored(bare(f"{web.url}a")) == ["/a", "/b", "/c"]
    assert len(web.paths) == 5


def test_a_session_id_that_the_user_typed_is_still_sent(web):
    web.otherwise = Answer("", 403)
    web["/a?PHPSESSID=k1"], web["/b?PHPSESSID=k1"] = real("a", "/b?PHPSESSID=k1"), real("b")
    assert stored(bare(f"{web.url}a?PHPSESSID=k1")) == ["/a", "/b"]


def test_a_sid_that_tells_pages_apart_is_kept(web):
    names = [f"/story?sid={random.Random(n).randbytes(12).hex()}" for n in range(3)]
    web["/"], web["/story"] = real("home", *names), lambda hit: real(hit.path, hit.path)
    assert stored(bare(web.url)) == sorted(["/", *names])


# Duplicates.


@pytest.mark.parametrize("first", ["/a", "/a/index.html", "/copy-of-a"])
def test_the_same_content_is_stored_under_the_same_url_whichever_copy_comes_first(
    web, queue, first
):
    names = ["/a", "/a/index.html", "/copy-of-a"]
    others = [name for name in names if name != first]
    web["/"], web.otherwise = real("home", first), real("a", *others)
    report = bare(web.url, queue=queue, output="out.jsonl")
    assert stored(report) == ["/", "/a"]
    assert [item["url"] for item in read_jsonl()] == [web.url, f"{web.url}a"]
    assert reasons(report) == dict.fromkeys(names[1:], f"{SAME_CONTENT} {web.url}a")
    assert (report.counts.items, report.dropped.count) == (2, 0)


def test_the_summary_does_not_give_one_original_for_all_duplicates(web):
    web["/"] = real("home", "/a", "/b", "/copy/a", "/copy/b")
    web.otherwise = lambda hit: real(hit.path[-1])
    assert "2 skipped: the same content as another page" in cli(web.url, "--rate", "0").text


def test_a_row_that_was_written_during_the_crawl_gets_the_better_url(web, postgres):
    def rows():
        with contextlib.suppress(Exception):  # the table is made with its first row
            return sorted(url for (url,) in postgres.query("SELECT url FROM items"))

    def late(hit):
        wait_until(rows)
        return real("a")

    web["/copy-of-a"], web["/a"] = real("a", "/a"), late
    bare(f"{web.url}copy-of-a", output=postgres.url)
    assert rows() == [f"{web.url}a"]


def test_a_re_crawl_in_another_order_changes_nothing(web):
    web.otherwise = real("a", "/a", "/long")
    for first in ("/long", "/a", "/long"):
        web["/"] = real("home") + f'<a href="{first}"></a>'
        assert stored(bare(web.url, job="job")) == ["/", "/a"]
    assert web.host not in cli("diff", "job").text


def test_pages_that_differ_in_anything_that_matters_are_all_stored(web):
    pages = {
        "/text": article("T", "Sold out."),
        "/title": article("U", "Sold out."),
        "/image": article("T", "Sold out.", extra='<img src="i.php?n=1">'),
        "/image2": article("T", "Sold out.", extra='<img src="i.php?n=2">'),
        "/aside": article("T", "Sold out.") + "<footer>The blue one</footer>",
        "/number": article("T", f"{prose(1)} 5"),
        "/number2": article("T", f"{prose(1)} 6"),
    }
    web["/"] = real("home", *pages)
    web.pages |= pages
    assert stored(bare(web.url)) == sorted(["/", *pages])


@pytest.mark.parametrize("head", ["", canonical("/0")])
@pytest.mark.parametrize(
    "own",
    [
        "<p>Part {}</p>",
        "<div><span class=price>${}.00</span></div>",
        "<div class=sidebar><h2>Widget {}</h2></div>",
    ],
)
def test_products_with_one_title_and_one_description_are_all_stored(web, own, head):
    shared = f"<div class=description><p>{prose(1, 90)}<p>{prose(2, 90)}</div>"
    web["/"] = real("home", *map(str, range(4)))
    web.otherwise = lambda hit: f"<title>Shop</title>{head}{own.format(hit.path[1:])}{shared}"
    assert stored(bare(web.url)) == ["/", "/0", "/1", "/2", "/3"]


def test_a_clock_a_sidebar_and_a_footer_make_no_new_page(web):
    for n, name in enumerate(["/a", "/copy"]):
        web[name] = real("a", "/copy") + (
            f"<p>Made at 12:00:0{n}<div id=sidebar>{prose(n, 5)}</div><p class=footer>Visit {n}"
        )
    assert stored(bare(f"{web.url}a")) == ["/a"]


def test_fields_with_equal_values_on_different_pages_are_all_stored(web):
    web["/"] = real("home", "/a", "/b", "/a2")
    web["/a"] = web["/a2"] = real("a") + "<b>5</b>"
    web["/b"] = real("b") + "<b>5</b>"
    cli(web.url, "--field", "price=b", "-o", "out.jsonl", "--rate", "0")
    assert sorted(item["url"][-2:] for item in read_jsonl()) == ["/a", "/b"]


# Canonical links.


def variant(name, target, note="You came from the newsletter."):
    return article(f"About {name}", prose(name, 200), head=canonical(target), extra=f"<p>{note}")


@pytest.mark.parametrize("links", [["/v?x=1", "/v?x=2"], ["/post", "/v?x=1", "/v?x=2"]])
@pytest.mark.parametrize("engine", ["threads", "simple", "asyncio"])
def test_a_copy_gives_way_to_its_canonical_page_even_if_nothing_links_to_that(web, links, engine):
    web["/"], web["/post"] = real("home", *links), variant("post", "/post", "")
    web["/v"] = lambda hit: variant("post", "/post", f"You came by {hit.path}.")
    report = bare(web.url, engine=engine)
    assert stored(report) == ["/", "/post"]
    assert "You came" not in str(list(report.items()))


def test_a_known_canonical_page_costs_no_request_and_the_copys_links_are_followed(web):
    web["/"], web["/new"] = real("home", "/post"), real("new")
    web["/post"] = variant("post", "/post", "") + '<a href="/post?reply=1"></a>'
    web["/post?reply=1"] = Answer(
        variant("post", "/post").replace(canonical("/post"), "") + '<a href="/new"></a>',
        headers={"Link": '</post>; rel="canonical"'},
    )
    report = bare(web.url)
    assert stored(report) == ["/", "/new", "/post"]
    assert reasons(report) == {"/post?reply=1": f"{NOT_CANONICAL} {web.url}post"}
    assert len(web.hits("/post")) == 1


@pytest.mark.parametrize(
    "target", ["/", "/0", "/unlinked", "/dead", "/broken", "/hidden", "/loop", "http://x.invalid/"]
)
@pytest.mark.parametrize("has_one_title", [False, True])
def test_a_wrong_canonical_on_every_page_loses_none(web, target, has_one_title):
    def page(hit):
        title = "Our site" if has_one_title else hit.path
        return article(title, prose(hit.path), map(str, range(12)), canonical(target))

    web["/dead"], web["/broken"], web["/loop"] = Answer("", 404), Answer("", 500), redirect("/loop")
    web["/hidden"], web.otherwise = real("hidden", head=robots("noindex")), page
    report = bare(web.url)
    assert stored(report) == sorted(["/", *(f"/{n}" for n in range(12))])
    assert report.failures == []


def test_later_pages_that_name_the_first_as_canonical_are_stored(web):
    web["/"] = real("home", "/list")
    web["/list"] = article("List", prose(1), ["?page=2"], canonical("/list"))
    web["/list?page=2"] = article("List", prose(2), [], canonical("/list"))
    assert stored(bare(web.url)) == ["/", "/list", "/list?page=2"]


@pytest.mark.parametrize("links", [["/post", "/copy"], ["/copy", "/post"], ["/copy"]])
def test_a_link_that_only_a_copy_has_is_followed(web, monkeypatch, links):
    """The crawl remembers no page here, as when another process has stored the canonical one."""
    monkeypatch.setattr("crawler.selection.canonical.MAX_REMEMBERED", 0)
    web["/"], web["/new"] = real("home", *links), real("new")
    web["/post"] = real("post")
    web["/copy"] = real("post", "/new", head=canonical("/post"))
    assert stored(bare(web.url, engine="simple")) == ["/", "/new", "/post"]


def test_two_pages_that_name_each_other_are_stored_once(web):
    web["/"], web["/a"], web["/b"] = real("home", "/a", "/b"), variant(1, "/b"), variant(1, "/a")
    assert stored(bare(web.url)) == ["/", "/a"]


def test_the_canonical_url_is_kept_although_it_is_the_longer(web):
    web["/p"] = web["/the-whole-name"] = real(
        "p", "/the-whole-name", head=canonical("/the-whole-name")
    )
    assert stored(bare(f"{web.url}p")) == ["/the-whole-name"]


@pytest.mark.parametrize("is_one_error_page", [False, True])
def test_pages_that_come_to_be_copies_are_gone_unless_all_show_one_page(web, is_one_error_page):
    copies = [f"/v/{n}" for n in range(5)]
    web["/"] = real("home", *map(str, range(40)), *copies)
    web.otherwise = lambda hit: variant(hit.path, hit.path, "")
    bare(web.url, output="pages/", engine="simple")
    for n, name in enumerate(copies):
        target = "/0" if is_one_error_page else f"/{n}"
        web[name] = variant(target, target)
    report = skitter.crawl(web.url, rate=0, output="pages/", engine="simple")
    assert bool(report.alarms) == is_one_error_page
    assert len(list(Path("pages").glob("*/v/*.md"))) == 5 * is_one_error_page


@pytest.mark.parametrize("seed", range(12))
def test_each_text_of_a_random_site_is_stored_exactly_once(web, seed):
    """Pages share texts, and name any page at all as canonical."""
    rng = random.Random(seed)
    names = [f"/{n}" for n in range(25)]
    texts = {name: rng.randrange(12) for name in names}
    for index, name in enumerate(names):
        links = [*names[index + 1 : index + 2], *rng.sample(names, 2)]
        head = canonical(rng.choice([*names, "/dead"])) * (rng.random() < 0.7)
        web[name] = article("Title", prose(texts[name]), links, head)
    report = bare(f"{web.url}0", workers=rng.choice([1, 8]))
    assert sorted(texts[path] for path in stored(report)) == sorted(set(texts.values()))


def test_a_killed_crawl_resumes_with_no_duplicate_and_no_loss(web, start, queue):
    names = [f"/{kind}/{n}" for n in range(40) for kind in ("copy", "a")]
    web["/"], web.otherwise = real("home", *names), lambda hit: real(hit.path.rpartition("/")[2])
    command = web.url, "--rate", "0", "--queue", queue, "-o", "out.jsonl"
    with web.holding("/a/20"):
        process = start(*command)
        wait_until(lambda: len(web.paths) > 60)
        process.kill()
        process.wait()
    cli(*command)
    expected = [web.url] + [f"{web.url}a/{n}" for n in range(40)]
    assert sorted(item["url"] for item in read_jsonl()) == sorted(expected)


# The start folder.


@pytest.fixture
def manual(web):
    links = "/", "/docs", "/docs/", "/docs/a", "/docs2/b", "/docs/away"
    web["/docs"], web["/docs/away"] = redirect("/docs/"), redirect("/blog")
    web["/old/"], web["/latest"] = redirect("/docs/a"), redirect("/docs/")
    web.otherwise = lambda hit: real(hit.path.removesuffix("index.html"), *links)
    return web


@pytest.mark.parametrize("path", ["docs/", "docs", "docs/index.html", "docs/?x=1", "old/"])
def test_a_start_folder_keeps_the_crawl_under_it(manual, path):
    report = bare(manual.url + path)
    assert {url.partition("?")[0] for url in stored(report)} == {"/docs/", "/docs/a"}
    assert reasons(report)["/docs2/b"] == OUTSIDE_FOLDER
    assert not {"/", "/blog", "/docs2/b"} & set(manual.paths)


@pytest.mark.parametrize(
    "args",
    [
        ["docs/", "--whole-site"],
        ["docs/", "--follow", "a"],
        ["docs/", "--include", "."],
        ["docs/a"],
        ["latest"],
    ],
)
def test_the_crawl_leaves_the_folder_if_the_user_says_so_or_names_a_page(manual, args):
    cli(manual.url + args[0], *args[1:], "--rate", "0")
    assert {"/", "/blog", "/docs2/b"} <= set(manual.paths)


def test_an_apis_next_page_may_be_anywhere_and_its_records_stay_as_they_are(web):
    json, more = {"Content-Type": "application/json"}, {"Link": "</v2?utm_id=1>; rel=next"}
    web["/api/"] = Answer('[{"url": "a"}]', headers=json | more)
    web["/v2?utm_id=1"] = Answer('[{"url": "a"}]', headers=json)
    assert list(bare(f"{web.url}api/").items()) == [{"url": "a"}] * 2


def test_a_site_module_is_not_kept_under_its_folder(manual):
    crawl(f"{manual.url}docs/")
    assert "/docs2/b" in manual.paths


@pytest.mark.parametrize(
    ("option", "more"), [("", []), ("--whole-site", ["/"]), ("--all-urls", ["/docs/n"])]
)
def test_a_resume_keeps_the_folder_and_can_lift_a_rule(web, start, option, more):
    web["/docs"], web["/docs/b"] = redirect("/docs/"), real("b", "/")
    web["/docs/"] = real("docs", "a", "/") + '<a rel="nofollow" href="n"></a>'
    web["/docs/a"], web.otherwise = real("a", "b", "/"), lambda hit: real(hit.path)
    command = f"{web.url}docs", "--rate", "0", "-o", "out.jsonl"
    with web.holding("/docs/a"):
        process = start(*command)
        wait_until(lambda: web.hits("/docs/a"))
        process.kill()
        process.wait()
    cli(*command, *[option] * bool(option))
    found = sorted(item["url"].removeprefix(web.origin) for item in read_jsonl())
    assert found == sorted(["/docs/", "/docs/a", "/docs/b", *more])
