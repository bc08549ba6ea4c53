"""diff --exit-code and --ignore, and the pages that link to a dead URL."""

import json

from tests.helpers import cli, crawl, write
from tests.web import Answer, html


def write_json_site(web):
    source = f"""
        from skitter import Site
        def parse(page):
            yield from page.json()
        site = Site({web.url!r}, parse, rate=0)
        """
    return write("shop.py", source)


def serve(web, seen, price):
    web["/"] = json.dumps(
        [{"id": n, "seen": seen, "offers": [{"at": seen, "price": price * n}]} for n in range(2)]
    )


def test_diff_tells_a_script_whether_anything_that_matters_has_changed(web):
    ignore = "--ignore", "seen", "--ignore", "offers.at"
    serve(web, "Monday", 5)
    cli(write_json_site(web))
    assert "only one run" in cli("diff", "--exit-code", status=2).text
    cli("shop.py")
    cli("diff", "--exit-code")
    serve(web, "Tuesday", 5)
    cli("shop.py")
    cli("diff")
    cli("diff", "--exit-code", status=1)
    cli("diff", "--exit-code", *ignore[:2], status=1)
    assert cli("diff", "--exit-code", *ignore).text == "0 added, 0 changed, 0 removed\n"
    serve(web, "Friday", 6)
    cli("shop.py")
    text = cli("diff", "--exit-code", *ignore, status=1).text
    assert "1 changed" in text
    assert "Friday" not in text
    assert "no item of either run has" in cli("diff", "--ignore", "sen", status=2).text


def test_diff_does_not_say_unchanged_of_pages_that_it_could_not_see(web):
    web["/"], web["/a"] = html("/a"), html(title="a")
    crawl(web.url)
    web["/a"] = Answer("", 500)
    crawl(web.url, retries=0)
    assert "1 not compared" in cli("diff", "--exit-code", status=3).text


def test_diff_does_not_call_added_what_a_failure_hid_from_the_earlier_run(web):
    web["/"], web["/a"], web["/b"] = html("/a"), Answer("", 500), html(title="b")
    crawl(web.url, retries=0, accept=True)
    web["/a"] = html("/b", title="a")
    crawl(web.url)
    text = cli("diff", "--exit-code", status=3).text
    assert "0 added, 0 changed, 0 removed; 2 not compared, as their pages failed" in text
    lines = cli("diff", "--json").stdout.splitlines()
    assert [json.loads(line)["kind"] for line in lines] == ["recovered"] * 2


def test_diff_names_the_item_and_shows_where_a_long_text_changed(web):
    for word in ("day", "week"):
        text = f"{'It is solid. ' * 50}Oil it every {word}. {'It will last. ' * 50}"
        web["/"] = json.dumps([{"name": "Oak table", "care": text}])
        cli(write_json_site(web))
    heading, change, _ = cli("diff").stdout.splitlines()
    old, new = change.split(" -> ")
    assert heading == f"~ {web.url}  Oak table"
    assert ("every day." in old, "every week." in new, len(change) < 250) == (True, True, True)


def test_failures_lists_several_pages_that_link_to_a_dead_url_and_counts_them(web, queue):
    web["/"] = html(*range(12), "/once")
    for n in range(12):
        spelling = "/dead?a=1&b=2" if n % 2 else "/d%65ad?b=2&a=1#top"
        web[f"/{n}"] = html("/", *[spelling] * 2 * (n < 9), title=n)
    report = crawl(web.url, queue=queue, job="job")
    once, dead = sorted(report.failures, key=lambda failure: failure.parent_count)
    assert (once.parents, once.parent_count) == ((web.url,), 1)
    assert (len(set(dead.parents)), dead.parent_count) == (5, 9)
    assert set(dead.parents) <= {f"{web.url}{n}" for n in range(9)}
    text = cli("failures", "job").text
    assert f"linked from 9 pages: {', '.join(dead.parents)}, ...\n" in text
    assert f"linked from {web.url}\n" in text
    lines = cli("failures", "job", "--json").stdout.splitlines()
    assert sorted(json.loads(line)["parent_count"] for line in lines) == [1, 9]
