"""-a, --max-items, --max-time, -v and -q."""

import functools
import threading
from pathlib import Path
from typing import Optional

import pytest

import skitter
from crawler.site_args import keywords_for
from model.errors import UsageError
from model.reasons import ITEM_LIMIT, TIME_LIMIT
from persist.finding import find_crawl
from skitter import Request, Site
from tests.helpers import cli, crawl, read_jsonl, wait_until, write, write_site
from tests.web import Answer, html

# -a


def write_shelves(web):
    web.otherwise = html()
    source = f"""
        from skitter import Site
        def parse(page, shelf, pages: int = 1, deep: bool = False):
            yield {{"shelf": shelf, "pages": pages, "deep": deep}}
        def parse_item(page):
            yield {{"item": page.url}}
        site = Site("{web.url}{{shelf}}/?q={{term}}&n={{pages}}", parse, rate=0)
        """
    return write("shop.py", source)


def test_an_arg_reaches_the_parser_and_fills_the_url_as_text(web):
    args = "-a", "shelf=new & old?", "-a", "term=a&b=c#d", "-a", "deep=True"
    cli(write_shelves(web), *args, "-o", "out.jsonl")
    assert web.paths == ["/new%20%26%20old%3F/?q=a%26b%3Dc%23d&n=1"]
    assert read_jsonl() == [{"shelf": "new & old?", "pages": 1, "deep": True}]


def test_other_values_make_another_job_and_another_order_does_not(web):
    write_shelves(web)
    for args in ("shelf=a deep=no", "deep=no shelf=a", "shelf=a deep=yes", "shelf=b deep=no"):
        cli("shop.py", *(word for arg in args.split() for word in ("-a", arg)))
    assert len(list(Path("crawls").iterdir())) == 3


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "parse (shop.py:3) needs shelf. Give it as -a shelf=VALUE."),
        (["shelf=a", "shelv=a"], "no start URL has {shelv}. Did you mean shelf?"),
        (["shelf"], "-a must look like NAME=VALUE"),
        (["shelf=a", "shelf=b"], "-a shelf is given twice"),
        (["shelf=a", "pages=many"], "-a pages must be a whole number, not 'many'"),
    ],
)
def test_a_bad_arg_is_refused_before_any_request(web, args, message):
    words = [word for arg in args for word in ("-a", arg)]
    assert message in cli(write_shelves(web), *words, status=2).text
    assert web.log == []


def test_try_and_check_take_args_and_need_none_for_another_parser(web):
    write_shelves(web)
    assert '"pages": 3' in cli("try", "shop.py", "-a", "shelf=x", "-a", "pages=3", "--save").text
    assert web.paths == ["/x/?q={term}&n=3"]
    assert '"item"' in cli("try", "shop.py", f"{web.url}1", "--parser", "parse_item").text
    assert "-a shelf=VALUE" in cli("try", "shop.py", status=2).text
    cli("check", "shop.py")


@pytest.mark.parametrize("kind", [int, "int", int | None, Optional[int], "Optional[int]"])  # noqa: UP045
def test_a_number_is_read_however_its_annotation_is_written(kind):
    def parse(page, n: kind):
        pass

    assert keywords_for(parse, {"n": "3"}) == {"n": 3}


def echo(page, **args):
    yield args


def test_args_in_python_reach_seeds_and_a_start_request_and_may_be_the_whole_url(web):
    web.otherwise = html()
    site = Site(Request("{base}a", echo, {"own": 1}), echo, args={"n": [1]}, rate=0)
    report = skitter.crawl(site, args={"base": web.url})
    assert list(report.items()) == [{"own": 1, "base": web.url, "n": [1]}]
    report = crawl(web.url, echo, args={"follow": 2}, seeds=write("seeds.txt", f"{web.url}b"))
    assert list(report.items()) == [{"follow": 2}]
    with pytest.raises(UsageError, match=r"the start URL has \{base\}"):
        skitter.crawl(site)


def with_title(parser):
    return functools.wraps(parser)(lambda page: parser(page, page.css("title::text").get()))


@with_title
def parse_titled(page, title):
    yield {"title": title}


def test_a_parameter_that_a_decorator_supplies_needs_no_arg(web):
    web["/"] = html(title="Shop")
    assert list(crawl(web.url, parse_titled).items()) == [{"title": "Shop"}]


def check_login(page, user):
    assert page.url.endswith(user)


def test_args_reach_a_login_whose_check_need_give_nothing(web):
    web.otherwise = html()
    login = Request("{base}login/{user}", check_login)
    crawl("{base}", login=login, args={"base": web.url, "user": "ann"})
    assert web.paths == ["/login/ann", "/"]


def test_jobs_with_other_args_keep_their_own_rows(web, postgres):
    web["/"] = html()
    source = f"""
        from skitter import Site
        def parse(page, n):
            yield {{"n": n}}
        site = Site({web.url!r}, parse, rate=0)
        """
    for n in (1, 2, 1):
        cli(write("shop.py", source), "-a", f"n={n}", "-o", postgres.url)
    assert sorted(postgres.query("SELECT n FROM items")) == [("1",), ("2",)]


# Limits.


def seven_each(page):
    yield from page.follow("a", seven_each)
    yield {"id": "on every page"}
    for n in range(7):
        yield {"id": f"{page.url} {n}"}


@pytest.mark.parametrize("engine", ["threads", "simple", "asyncio"])
@pytest.mark.parametrize("limit", [1, 8, 40])
def test_max_items_gives_exactly_that_many(web, queue, engine, limit):
    heard = []
    site = Site(web.tree(5000), seven_each, key="id", rate=0)
    report = skitter.crawl(
        site, heard.append, max_items=limit, queue=queue, engine=engine, output="out.jsonl"
    )
    assert len({item["id"] for item in heard}) == len(heard) == report.counts.items == limit
    assert read_jsonl() == heard
    assert report.status == 0
    assert all(skip.reason.startswith(ITEM_LIMIT) for skip in report.skips)
    assert len(web.paths) < 2500


def test_items_that_the_limit_cuts_from_the_last_page_are_counted(web):
    web["/"] = html()
    [skip] = crawl(web.url, seven_each, max_items=3).skips
    assert skip.reason == f"{ITEM_LIMIT}: 5 of a page's items"


@pytest.mark.parametrize("options", [[], ["--processes", "2"]])
def test_max_items_is_exact_across_a_kill(web, start, options):
    command = write_site(web.tree(400, width=1)), "--max-items", 30, "-o", "out.jsonl", *options
    with web.holding("/p/12"):
        process = start(*command)
        wait_until(lambda: web.hits("/p/12"))
        process.kill()
        process.wait()
    cli(*command)
    assert [item["path"] for item in read_jsonl()] == [f"/p/{n}" for n in range(30)]


@pytest.mark.parametrize("limit", [("--max-items", 2), ("--max-time", 60)])
def test_a_limit_on_the_command_line_makes_a_trial(web, limit):
    site = Path(write_site(web.tree(20)))
    site.write_text(site.read_text().replace("rate=0", "rate=0, output='out.jsonl'"))
    cli(site)
    assert "A trial leaves the site's own outputs alone" in cli(site, *limit).text
    assert len(read_jsonl()) == 20
    cli(site)
    assert "0 added, 0 changed, 0 removed" in cli("diff", "shop.py").text


@pytest.mark.parametrize("engine", ["threads", "asyncio"])
def test_max_time_ends_a_crawl_that_waits_for_a_page_or_a_host(web, other, queue, engine):
    over = threading.Event()
    web["/"], web["/hangs"] = html("/hangs", other.url), lambda hit: over.wait() and ""
    other["/"] = Answer("", 429, {"Retry-After": "3600"})
    settings = {"allow_host": other.host, "queue": queue, "engine": engine, "timeout": 600}
    report = crawl(web.url, max_time=3, **settings)
    over.set()
    assert (report.counts.waiting, report.counts.running, report.counts.failed) == (0, 0, 0)
    assert {skip.reason for skip in report.skips} == {TIME_LIMIT}


def test_max_time_counts_what_a_killed_process_has_spent(web, start):
    command = write_site(web.tree(50, width=1)), "--max-time", 3600, "--job", "job"
    with web.holding("/p/5"):
        process = start(*command)
        wait_until(lambda: web.hits("/p/5"))
        with find_crawl("job").current_run() as store:
            wait_until(lambda: float(store.get_metadata("seconds spent") or 0) > 0.2)
            process.kill()
            process.wait()
            store.set_metadata("seconds spent", "3600")
    assert f"1 skipped: {TIME_LIMIT}" in cli(*command).text
    assert web.hits("/p/6") == []


# Logging.


def write_talker(web, set_up=""):
    web["/"] = html("/dead")
    source = f"""
        import logging
        from skitter import Site
        {set_up}
        log = logging.getLogger(__name__)
        def parse(page):
            log.debug("a detail")
            log.info("a note \\x1b[2J on http://u:secret@h/")
            log.warning("a warning")
            yield {{"n": 1}}
            yield from page.follow("a", parse)
        site = Site({web.url!r}, parse, rate=0, transport="urllib3")
        """
    return write("shop.py", source)


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ([], "note warning Finished"),
        (["--processes", "2"], "note warning Finished"),
        (["-v"], "detail note warning Finished GET"),
        (["-q"], "warning"),
    ],
)
def test_the_users_logging_is_shown_as_loudly_as_asked(web, options, shown):
    done = cli(write_talker(web), *options)
    words = ["detail", "note", "warning", "Finished", "GET"]
    assert [word for word in words if word in done.text] == shown.split()
    assert "WARNING shop: a warning" in done.stderr
    assert [word for word in ("\x1b", "secret", "urllib3") if word in done.text] == []
    if options == ["-v"]:
        assert f"failed GET {web.url}dead HTTP 404" in done.stderr


def test_quiet_still_reports_trouble(web):
    write_talker(web)
    web["/dead"] = Answer("", 500)
    assert "1 failed: HTTP 500" in cli("shop.py", "-q", "--retries", 0, status=3).text
    assert "No parser gave an item" in cli(web.url, "-q", "--field", "a=h6", "--depth", 0).text
    assert "opposite" in cli("shop.py", "-q", "-v", status=2).text


def test_a_sites_own_logging_set_up_is_kept(web):
    to_terminal = "logging.basicConfig(level='DEBUG', format='<%(message)s>')"
    assert cli(write_talker(web, to_terminal)).stderr.count("<a detail>") == 1
    to_file = "logging.basicConfig(level='INFO', filename='my.log')"
    assert "a note" not in cli(write_talker(web, to_file)).text
    assert "a note" in Path("my.log").read_text()
