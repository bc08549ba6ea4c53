"""Passwords and keys in a command reach neither the terminal nor job.json."""

from pathlib import Path

import pytest

from tests.helpers import cli, need_module, read_jsonl
from tests.web import free_port, html


def test_a_key_in_a_start_url_stays_in_the_items_only(web):
    web["/"] = html("/gone?api_key=hunter2")
    url = f"{web.url}?api_key=hunter2"
    shown = cli(url, "--rate", 0, "--job", "job", "--trace", "-o", "out.jsonl").text
    shown += cli("failures", "job").text + cli("status", "job").text
    assert "api_key=***" in shown
    assert "hunter2" not in shown + Path("job/job.json").read_text()
    assert [item["url"] for item in read_jsonl()] == [url]


@pytest.mark.parametrize(
    "words",
    [
        ["URL", "-o", "postgresql://ann:my hunter2@DOWN/db"],
        ["URL", "-o", "postgresql://DOWN/db?password=my hunter2"],
        ["URL", "-o", "host=127.0.0.1 user=ann password='my hunter2'"],
        ["URL", "-o", "ann:hunter2@DOWN/db"],
        ["URL", "--queue", "ann:hunter2@DOWN"],
        ["URL", "--proxy", "ann:my hunter2@DOWN:x"],
        ["ann:hunter2@DOWN/"],
    ],
    ids=" ".join,
)
def test_a_mistyped_address_is_not_echoed(web, start, words):
    need_module("psycopg", "postgres")
    web["/"], down = html(), f"127.0.0.1:{free_port()}"
    process = start(*(word.replace("URL", web.url).replace("DOWN", down) for word in words))
    message = next(line for line in process.stdout if not line.startswith("Crawling"))
    assert message.startswith(("Error", "Cannot reach"))
    assert "hunter2" not in message
