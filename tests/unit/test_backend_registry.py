"""Code outside persist/stores/ asks what a back end can do, and never which one it is."""

import re

import pytest

from tests.helpers import ROOT

KIND = r"""["'](?:sqlite|memory|rediss?|kafka|SQLite|Memory|Redis|Kafka)(?::/+)?["']"""
CHECK = re.compile(
    rf"(?:[=!]= |\bin [(\[{{]|startswith\(+){KIND}"
    rf"|{KIND} (?:[=!]=|in) "
    r"|[=!]= DEFAULT_BACKEND"
    r"|isinstance\(.*\b(?:Sqlite|Memory|Redis|Kafka)(?:Store|Queue|Driver)\b"
    r"|\bis_(?:fleet|sqlite|memory|redis|kafka)\b"
)
NOT_SOURCE = ("persist/stores/", "tests/", "bench/", "build/", ".")


@pytest.mark.parametrize(
    "line",
    [
        'if folder.queue == "memory":',
        'if queue not in ("sqlite", "memory"):',
        'if url.startswith(("redis://", "rediss://")):',
        "if isinstance(store, SqliteStore):",
        "if options.is_kafka:",
    ],
)
def test_the_search_finds_each_form_of_check(line):
    assert CHECK.search(line)


def test_no_source_checks_for_a_kind_of_back_end():
    files = {file.relative_to(ROOT).as_posix(): file for file in ROOT.rglob("*.py")}
    assert "persist/folder.py" in files
    found = [
        f"{name}: {line.strip()}"
        for name, file in files.items()
        if not name.startswith(NOT_SOURCE)
        for line in file.read_text(encoding="utf-8").splitlines()
        if CHECK.search(line)
    ]
    assert found == []
