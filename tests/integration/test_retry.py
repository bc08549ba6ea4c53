"""The retry command, which runs a crawl's stored command again."""

import json
from pathlib import Path

import pytest

from tests.helpers import cli, exported, tree_paths, write_site
from tests.web import Answer, free_port, in_turn


def fail_once(web):
    url = web.tree(3)
    web["/p/2"] = in_turn(Answer(status=500), web.otherwise)
    return url


def stored_command():
    [label] = Path("crawls").glob("*/job.json")
    return json.loads(label.read_text())["command"][1:]


@pytest.mark.parametrize("before", [[], ["crawl"], ["--depth", "5"]])
def test_the_command_is_run_again_and_stays_as_it_was(web, before):
    words = [*before, write_site(fail_once(web)), "--retries", "0", "-o", "out.jsonl"]
    cli(*words, "--fresh", status=3)
    assert "Queued 1 failed page again" in cli("retry").stdout
    assert (exported(), stored_command()) == (tree_paths(3), words)
    assert cli("retry").stdout == "Nothing has failed.\n"


def test_the_demos_site_is_served_again():
    cli("demo", "--port", free_port(), "--people", 3, "--job", "job", "--max-size", 10, status=1)
    output = cli("retry", "job", status=1).text
    assert "Queued 1 failed page again" in output
    assert "larger than" in output


def test_a_database_user_is_no_secret(web, postgres, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "s3cret")
    url = postgres.url.replace("crawler:s3cret@", "crawler@")
    cli(write_site(fail_once(web)), "--retries", 0, "-o", url, status=3)
    assert "secret" not in cli("retry").text
    assert postgres.query("SELECT count(*) FROM items") == [(3,)]
