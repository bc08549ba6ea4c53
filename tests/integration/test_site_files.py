"""Site files as people lay them out, and the jobs that commands find for them."""

from pathlib import Path

import pytest

from tests.helpers import cli, crawl, exported, paths, read_jsonl, tree_paths, write, write_site
from tests.web import Answer, html, in_turn, redirect


def test_files_that_share_their_parsers_are_jobs_of_their_own(web):
    web["/"] = Answer(html(), headers={"ETag": '"1"'})
    for name in ("ann", "bob"):
        source = f"""
            from skitter import Site
            from tests.helpers import parse
            site = Site({web.url!r}, parse, rate=0)"""
        cli(write(f"{name}.py", source))
    assert [cli("status", name).stdout.count("run 1 is") for name in ("ann.py", "bob")] == [1, 1]
    cli("bob.py")
    assert [hit.headers["If-None-Match"] for hit in web.hits()] == [None, None, '"1"']


def test_a_command_finds_the_job_of_the_very_file(web, other):
    write_site(web.tree(1), "uk/shop.py")
    write_site(other.tree(2), "de/shop.py")
    cli("uk/shop.py")
    for wrong in ("de/shop.py", "nowhere/shop.csv"):
        assert "there is no job" in cli("export", wrong, status=2).text
    cli("de/shop.py")
    cli(write_site(web.tree(3), "own.py"), "--job", "mine")
    jobs = ("uk/shop.py", "./de/shop.py", "own.py")
    assert [cli("export", job).stdout.count("\n") for job in jobs] == [1, 2, 3]


def test_a_site_in_a_package_is_one_module(web):
    web["/"], web["/a"], web["/old"] = html(), html(), redirect("/a")
    write("pkg/__init__.py", "")
    write("pkg/helper.py", "import pkg.shop\nparser = pkg.shop.item")
    source = f"""
        from skitter import ParseResult, Request, Site

        def item(page):
            return ParseResult(items=[{{"url": page.url}}])

        def first(page):
            from . import helper
            return ParseResult([Request("/a", item), Request("/old", helper.parser)])

        site = Site({web.url!r}, first, rate=0)"""
    cli(write("pkg/shop.py", source), "-o", "out.jsonl")
    assert len(read_jsonl()) == 1


def test_a_neighbour_may_have_its_packages_name(web):
    write("shop/__init__.py", "")
    write_site(web.tree(3), "shop/shop.py")
    cli(write("shop/main.py", "from shop import site"), "-o", "out.jsonl")
    assert exported() == tree_paths(3)


def test_a_parser_that_changes_folder_moves_nothing(web, queue, tmp_path):
    (away := tmp_path / "away").mkdir()
    write_site(web.tree(6), before=f"os.chdir({str(away)!r})")
    cli("shop.py", "-o", "out.jsonl", "--queue", queue)
    assert (exported(), list(away.iterdir())) == (tree_paths(6), [])


def test_a_report_can_be_read_from_another_folder(web, monkeypatch, tmp_path_factory):
    report = crawl(web.tree(3))
    monkeypatch.chdir(tmp_path_factory.mktemp("away"))
    assert paths(report) == tree_paths(3)


def test_a_site_that_moves_to_its_own_folder_runs_in_several_processes(web):
    site = Path(write_site(web.tree(6), "sub/shop.py"))
    site.write_text(site.read_text() + "os.chdir(os.path.dirname(__file__))")
    cli(site, "-o", "out.jsonl", "--processes", 2)
    assert exported("sub/out.jsonl") == tree_paths(6)


def test_parsers_that_are_in_no_file_cannot_go_to_other_processes(web, start):
    source = f"from skitter import *\ncrawl(Site({web.url!r}, lambda page: 0), processes=2)"
    assert "put them in a .py file" in start("-c", source, script=True).communicate()[0]


def test_what_a_site_prints_stays_out_of_the_stream(web):
    site = Path(write_site(web.tree(3), before="print('noise')"))
    site.write_text(
        site.read_text()
        + "import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer, line_buffering=True)"
    )
    done = cli(site, "-o", "-")
    assert (done.stdout.count("\n"), "noise" in done.stdout, "noise" in done.stderr) == (
        3,
        False,
        True,
    )


@pytest.mark.parametrize(
    ("edit", "status"), [("rate=0, fresh=True", 0), ("rate=0, sitemap=True", 2)]
)
def test_retry_takes_up_its_own_run_or_none(web, edit, status):
    site = Path(write_site(web.tree(3)))
    web["/p/2"] = in_turn(Answer(status=500), html())
    cli(site, "--retries", 0, status=3)
    site.write_text(site.read_text().replace("rate=0", edit))
    cli("retry", status=status)
    assert (web.paths[3:], len(list(Path("crawls").iterdir()))) == (["/p/2"] * (not status), 1)
    assert f"{int(bool(status))} failed" in cli("status").stdout
