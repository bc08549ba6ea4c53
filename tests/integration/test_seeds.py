"""Crawls that begin at the URLs in a seeds file."""

from tests.helpers import cli, exported, write, write_site
from tests.unit.test_seeds import workbook
from tests.web import html


def test_the_hosts_of_seeds_join_the_scope(web, other, queue):
    web["/1"], other["/2"], other["/3"] = (
        html(f"{other.origin}/3", "http://else.invalid/"),
        html(title="two"),
        html(title="three"),
    )
    write("seeds.txt", f"{web.host}/1\nnonsense here\n{other.origin}/2\n")
    output = cli("--seeds", "seeds.txt", "--rate", 0, "--queue", queue).text
    assert "seeds.txt, line 2: 'nonsense here' is not a URL" in output
    assert "3 items, 3 pages done, 0 failed, 2 skipped" in output


def test_a_crawl_from_a_workbook(web):
    web["/wiki/Paris,_Texas"] = "<title>Paris</title>"
    workbook(Towns=[[f"{web.origin}/wiki/Paris,_Texas"]])
    cli(write_site(web.url), "--seeds", "seeds.xlsx", "-o", "out.jsonl")
    assert exported() == ["/wiki/Paris,_Texas"]
