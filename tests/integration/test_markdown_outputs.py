"""-o FILE.md and -o FOLDER/: their names, their order, and what a later run may change."""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

import skitter
from persist.outputs.markdown_names import folded, name_for
from skitter import ParseResult, SkitterError
from tests.helpers import cli, crawl, write
from tests.web import Answer, html


def publish(web, links, edition=""):
    """Serve the pages that `links` names. Each links to those that it is mapped to."""
    web.pages.clear()
    for path in {*links, *(each for targets in links.values() for each in targets)}:
        body = f"<p>All about {path.encode().hex()}{edition}."
        web[path] = html(*links.get(path, ()), title=path, body=body)


def save(url, **settings):
    return skitter.crawl(url, **{"rate": 0, "retries": 0, "output": "out/"} | settings)


def contents(folder="out"):
    """Each Markdown file's text, by its path below the host's folder."""
    return {
        "/".join(file.relative_to(folder).parts[1:]): file.read_text(encoding="utf-8")
        for file in Path(folder).rglob("*.md")
    }


def file_of(name):
    [file] = Path("out").glob(f"*/{name}")
    return file


PAGES = [f"/p{n}" for n in range(20)]
FILES = {"index.md", *(f"p{n}.md" for n in range(20))}


def test_a_folder_has_a_file_for_each_page_and_one_document_has_them_in_order(web):
    publish(web, {"/": ["/z.html", "/docs/", "/docs/a%20b", "/view.php?id=7&x=/"]})
    cli(web.url, "--rate", 0, "-o", "out/", "-o", "all.md")
    files = contents()
    order = ["index.md", "docs/index.md", "docs/a_b.md", "view@id=7,x=_.md", "z.md"]
    assert set(files) == set(order)
    front = f'---\nurl: "{web.origin}/z.html"\ntitle: "/z.html"\nstatus: 200\n---\n\n'
    assert files["z.md"] == f"{front}All about {b'/z.html'.hex()}.\n"
    assert Path("all.md").read_text() == "\n".join(files[name] for name in order)
    cli("export", "-o", "again/", "-o", "again.md")
    assert (contents("again"), Path("again.md").read_text()) == (files, Path("all.md").read_text())


def test_an_export_of_items_without_markdown_gives_their_text_and_says_so(web):
    web["/"] = "<p>1. *a* &lt;script>"
    save(web.url, output=())
    assert "had no markdown field" in cli("export", "-o", "all.md").text
    assert Path("all.md").read_text().endswith("---\n\n1\\. \\*a\\* \\<script>\n")


TITLE = 'a"\n---\nb: [c](d) <i> \\ \x1b\x85\u2028 é'


def parse_posts(page):
    posts = [{"title": TITLE, "markdown": f"# {n}", "no": [n], "a: b\n": None} for n in range(2)]
    return ParseResult(items=posts)


def test_a_sites_items_bring_their_own_markdown_and_their_fields_stay_text(web):
    web["/"] = html()
    crawl(web.url, parse_posts, output="out/")
    first, second = (text for _, text in sorted(contents().items()))
    _, _, title, *rest = first.splitlines()
    assert json.loads(title.removeprefix("title: ")) == TITLE
    assert title.isprintable() and not re.search(r"<|\]\(", title)
    assert rest == ['"no": [0]', '"a: b\\n": null', "---", "", "# 0"]
    assert second.endswith("# 1\n")


@pytest.mark.parametrize("seed", range(5))
def test_any_url_gets_a_name_that_is_safe_everywhere(seed):
    dice = random.Random(seed)
    pieces = ["/", "/", "..", "%2e%2e", "%2F", "%5C", "\\", "CON", "nul.", "com1", ".", " ", "%00"]
    pieces += ["?", ":", "*", '"', "|", "<", "-", "é" * 70, "a" * 300, ".md", "%ff", "\u202e", "~"]
    for _ in range(2000):
        name = name_for("http://[::1]:80/" + "".join(dice.choices(pieces, k=dice.randrange(12))))
        *folders, _ = parts = name.split("/")
        assert len(name.encode()) < 180 and PureWindowsPath(name).parts == tuple(parts)
        assert not any(folder.lower().endswith(".md") for folder in folders)
        for part in parts:
            assert re.fullmatch(r"\w[\w.,=+@-]*(?<!\.)|[,=+@].*", part) and part.isprintable()
            assert part.partition(".")[0].upper() not in ("CON", "NUL", "COM1")


def test_urls_that_clash_get_files_of_their_own_and_keep_them(web):
    publish(web, {"/": ["/a.html"]})
    save(web.url)
    clashing = ["/a", "/A", "/a.html", "/a.md/b", "/%C3%A9", "/e%CC%81", f"/{'x' * 300}1"]
    publish(web, {"/": [*clashing, f"/{'x' * 300}2"]})
    save(web.url, accept=True)
    files = contents()
    assert len(set(map(folded, files))) == 9
    assert '/a.html"' in files["a.md"]
    save(web.url)
    assert contents() == files


def test_a_good_run_deletes_only_its_own_files_of_pages_that_have_gone(web):
    publish(web, {"/": [*PAGES, "/old/x", "/missing", "/edited", "/mine"], "/old/x": ["/old/y"]})
    host = web.host.replace(":", "_")
    own = [write(f"out/{host}/mine.md", "mine"), write("out/notes.txt", "mine")]
    save(web.url)
    file_of("edited.md").write_text("mine")
    untouched = file_of("p0.md").stat().st_ino
    publish(web, {"/": [*PAGES, "/missing"]})
    del web.pages["/missing"]
    report = save(web.url)
    assert set(contents()) == FILES | {"edited.md", "mine.md"}
    assert [Path(each).read_text() for each in own] == ["mine", "mine"]
    assert not Path("out", host, "old").exists()
    assert file_of("p0.md").stat().st_ino == untouched
    assert any("as you had edited them" in remark for remark in report.remarks)


@pytest.mark.parametrize("status", [403, 500])
def test_a_page_that_fails_keeps_its_file_and_so_do_those_behind_it(web, status):
    publish(web, {"/": [*PAGES, "/list", "/old"], "/list": ["/behind"]})
    save(web.url)
    publish(web, {"/": [*PAGES, "/list"]})
    web["/list"] = Answer("", status)
    for _ in range(2):
        save(web.url, accept=True)
        assert set(contents()) == FILES | {"list.md", "behind.md"}


@pytest.mark.parametrize("limit", [{"max_pages": 2}, {"depth": 0}, {"exclude": "p1"}])
def test_a_run_of_a_part_of_the_site_deletes_nothing(web, limit):
    publish(web, {"/": PAGES})
    save(web.url)
    save(web.url, **limit)
    assert set(contents()) == FILES


def test_a_run_that_is_not_good_changes_nothing(web):
    publish(web, {"/": PAGES})
    outputs = ["out/", "all.md"]
    save(web.url, output=outputs)
    before = contents(), Path("all.md").read_text()
    publish(web, {"/": PAGES}, edition=" again")
    web.pages |= dict.fromkeys(PAGES[1:], Answer("", 500))
    assert save(web.url, output=outputs, outage_timeout=0).status == 3
    cli("export", "-o", "out/", status=3)
    assert (contents(), Path("all.md").read_text()) == before
    assert set(contents("out.suspect")) == {"index.md", "p0.md"}
    publish(web, {"/": PAGES})
    save(web.url, output=outputs)
    assert list(Path().glob("*suspect*")) == []


def test_crawls_share_a_folder(web):
    publish(web, {"/a": ["/both", *PAGES], "/b": ["/both", *PAGES]})
    for start in ("/a", "/b"):
        save(web.origin + start)
    publish(web, {"/a": PAGES, "/b": PAGES})
    save(f"{web.origin}/a")
    assert {"a.md", "b.md", "both.md"} <= set(contents())
    save(f"{web.origin}/b")
    assert set(contents()) - FILES == {"a.md", "b.md"}


def test_a_folder_that_has_lost_its_index_gets_no_copies(web):
    publish(web, {"/": PAGES})
    save(web.url)
    shutil.rmtree("out/.skitter")
    save(web.url, output=Path("out"))
    assert set(contents()) == FILES


KILLED = """
import os, pathlib, sys, skitter
real, calls = getattr(pathlib.Path, sys.argv[2]), []
def dying(path, *args, **options):
    if "out" in path.parts and calls.append(path) is None and len(calls) == 2:
        os._exit(9)
    return real(path, *args, **options)
setattr(pathlib.Path, sys.argv[2], dying)
skitter.crawl(sys.argv[1], rate=0, output="out/")
"""


@pytest.mark.parametrize("step", ["write_bytes", "replace", "unlink"])
def test_a_kill_leaves_each_file_old_or_new_and_the_next_run_finishes(web, step):
    publish(web, {"/": [*PAGES, "/old1", "/old2"]})
    save(web.url)
    old = contents()
    publish(web, {"/": [*PAGES, "/new"]}, edition=" again")
    assert subprocess.run([sys.executable, "-c", KILLED, web.url, step]).returncode == 9
    between = contents()
    save(web.url)
    new = contents()
    assert set(new) == FILES | {"new.md"} and all("again" in text for text in new.values())
    assert between.items() <= old.items() | new.items() and set(between) >= FILES
    assert [each.name for each in Path("out/.skitter").iterdir()] == ["files.sqlite"]


def test_a_file_in_the_folders_place_is_named_before_the_crawl(web):
    write("out", "mine")
    with pytest.raises(SkitterError, match="cannot write out: out is a file"):
        save(web.url)
    assert web.log == []
