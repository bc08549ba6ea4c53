"""Every format, read back with another library."""

import contextlib
import csv
import importlib.util
import json
import sqlite3
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from skitter import ParseResult, SkitterError
from tests.helpers import cli, crawl, need_module, read_jsonl, wait_until, write_site
from tests.servers import Postgres
from tests.web import Answer, html, in_turn

NASTY = 'x"; DROP TABLE items; -- %s'
ITEMS = [
    {
        "name": 'São "P",\nline\u2028',
        "price": Decimal("19.90"),
        "day": date(2024, 2, 29),
        "n": -5,
        "tags": ["a", "é"],
    },
    {
        "price": Decimal("1234.5"),
        "name": "=1+1",
        "n": 2.5,
        "at": datetime(2024, 1, 2, 3, 4, tzinfo=UTC),
    },
    {
        "name": "-5",
        "sale": True,
        "id": 2**60,
        "size": {"w": 1},
        NASTY: "<r>a&b</r>",
        "=cmd": "@x",
        "Name": "007",
    },
]
COLUMNS = ["name", "price", "day", "n", "tags", "at", "sale", "id", "size", NASTY, "=cmd", "Name"]


@dataclass
class Author:
    name: str


def give(page):
    return ParseResult(items=page.json() if page.text else ITEMS)


def two_types(page):
    return ParseResult(items=[Author("Bo"), {"title": "Odes"}])


def export(web, output, items=None, parser=give, **settings):
    web["/"] = "" if items is None else json.dumps(items)
    return crawl(web.url, parser, output=output, accept=True, **settings)


def query(sql):
    with contextlib.closing(sqlite3.connect("out.db")) as db, db:
        return db.execute(sql).fetchall()


def test_json_and_json_lines(web):
    export(web, ["out.jsonl", "deep/out.JSON"])
    rows = read_jsonl()
    assert rows == json.loads(Path("deep/out.JSON").read_text(encoding="utf-8"))
    assert rows[0] == ITEMS[0] | {"price": "19.90", "day": "2024-02-29"}
    assert rows[2] == ITEMS[2]


def test_csv(web):
    export(web, "out.csv")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbfname,")
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == [name.replace("=", "'=") for name in COLUMNS]
    assert rows[0][:6] == [ITEMS[0]["name"], "19.90", "2024-02-29", "-5", '["a","é"]', ""]
    assert (rows[1][0], rows[2][0], rows[2][6], rows[2][10]) == ("'=1+1", "-5", "true", "'@x")


def sheets(path="out.xlsx"):
    import openpyxl

    book = openpyxl.load_workbook(path)
    assert not [cell for sheet in book for row in sheet for cell in row if cell.data_type == "f"]
    return {sheet.title: list(sheet.values) for sheet in book}


def test_excel(web):
    need_module("xlsxwriter", "excel")
    export(web, "out.xlsx")
    header, *rows = sheets()["items"]
    assert list(header) == COLUMNS
    assert rows[0][1:5] == (19.9, datetime(2024, 2, 29), -5, '["a","é"]')
    assert (rows[1][0], rows[1][5]) == ("=1+1", "2024-01-02T03:04:00+00:00")
    assert rows[2][6:] == (True, str(2**60), '{"w":1}', "<r>a&b</r>", "@x", "007")


def test_what_excel_cannot_hold_goes_on_in_the_next_column_or_sheet(web, monkeypatch):
    need_module("xlsxwriter", "excel")
    monkeypatch.setattr("persist.outputs.excel_file.MAX_ROWS", 3)
    long = "".join(map(str, range(16_000)))
    export(web, "out.xlsx", [{"text": long, "n": 0}] + [{"n": n} for n in range(1, 5)])
    book = sheets()
    assert list(book) == ["items", "items (2)", "items (3)"]
    assert book["items"][0] == ("text", "text (2)", "text (3)", "n")
    assert "".join(book["items"][1][:3]) == long
    assert [row[3] for rows in book.values() for row in rows[1:]] == list(range(5))


def test_parquet(web, monkeypatch):
    need_module("pyarrow", "parquet")
    from pyarrow import parquet

    monkeypatch.setattr("persist.outputs.parquet_file.GROUP_BYTES", 1)
    export(web, "out.parquet")
    assert parquet.read_table("out.parquet").to_pylist() == [
        dict.fromkeys(COLUMNS) | item for item in ITEMS
    ]
    odd = [
        {"a": [], "b": [1.5], "c": 1, "d": {}, "e": 10**30},
        {"a": [{"x": 1}], "b": [True], "c": "x", "e": 0.5},
    ]
    export(web, "out.parquet", odd)
    assert parquet.read_table("out.parquet").to_pydict() == {
        "a": [[], [{"x": 1}]],
        "b": ["[1.5]", "[true]"],
        "c": ["1", "x"],
        "d": ["{}", None],
        "e": [10**30, Decimal("0.5")],
    }


def test_sqlite_replaces_its_own_tables_and_no_other(web):
    query("CREATE TABLE author (mine)")
    for _ in range(2):
        export(web, "out.db")
    assert [row[1] for row in query("PRAGMA table_info(items)")] == [*COLUMNS[:-1], "Name_2"]
    assert query("SELECT price, day, n, json_extract(tags, '$[1]'), id, Name_2 FROM items") == [
        (19.9, "2024-02-29", -5.0, "é", None, None),
        (1234.5, None, 2.5, None, None, None),
        (None, None, None, None, 2**60, "007"),
    ]
    with pytest.raises(SkitterError, match="did not make"):
        export(web, "out.db", parser=two_types)
    assert (query("SELECT mine FROM author"), query("SELECT count() FROM items")) == ([], [(3,)])


def test_types_go_to_their_own_tables_or_are_picked(web):
    need_module("xlsxwriter", "excel")
    export(web, ["out.db", "out.xlsx"], parser=two_types)
    assert query("SELECT * FROM Author, items") == [("Bo", "Odes")]
    assert sheets() == {"Author": [("name",), ("Bo",)], "items": [("title",), ("Odes",)]}
    assert cli("export", "--type", "author").stdout == '{"name":"Bo"}\n'
    assert "There are: Author, items" in cli("export", "--type", "Book", status=2).text


def test_no_items_make_a_valid_file_in_every_format(web):
    need_module("xlsxwriter", "excel")
    need_module("pyarrow", "parquet")
    names = [f"out.{suffix}" for suffix in ("jsonl", "json", "csv", "xlsx", "parquet", "db")]
    assert export(web, names, []).outputs == names
    assert (read_jsonl(), json.loads(Path("out.json").read_text()), sheets()) == (
        [],
        [],
        {"Sheet1": []},
    )


def test_a_missing_extra_is_named_before_the_crawl(web, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(SkitterError, match=r'pip install "\.\[parquet\]"'):
        export(web, "out.parquet")
    assert web.log == []


def test_postgres_keeps_types_and_text(web, postgres):
    report = export(web, postgres.url)
    assert "s3cret" not in repr(report)
    rows = postgres.query("SELECT * FROM items ORDER BY _id")
    assert [list(row[1:]) for row in rows] == [
        [item.get(name) for name in COLUMNS] for item in ITEMS
    ]


def test_postgres_columns_are_added_and_widened(web, postgres):
    long = "x" * 70
    export(web, postgres.url, [{"a": 1, "b": None, "c": 1, "gone": 1}])
    postgres.query("ALTER TABLE items ADD mine int; UPDATE items SET mine = 7")
    export(
        web,
        postgres.url,
        [{"a": 1.5, "b": 2, "c": "\0", "_id": ["\0"], "xmin": 1, f"{long}1": 1, f"{long}2": 2}],
    )
    assert postgres.query("SELECT * FROM items")[0][1:] == (
        1.5,
        2,
        "\ufffd",
        None,
        7,
        ["\ufffd"],
        1,
        1,
        2,
    )


@pytest.mark.parametrize(("key", "left"), [((), ["b"]), ("sku", ["a", "b"])])
def test_a_recrawl_repeats_no_row(web, postgres, key, left):
    for skus in ("ab", "ab", "b"):
        export(web, f"{postgres.url}?table=shop", [{"sku": sku} for sku in skus], key=key)
    assert postgres.query("SELECT sku FROM shop ORDER BY 1") == [(sku,) for sku in left]


def test_postgres_mistakes(web, postgres):
    postgres.query("CREATE TABLE items (mine int); INSERT INTO items VALUES (1)")
    with pytest.raises(SkitterError, match="password authentication failed"):
        export(web, postgres.url.replace("s3cret", "wrong"))
    with pytest.raises(SkitterError, match="no setting 'tabel'"):
        export(web, f"{postgres.url}?tabel=x")
    assert web.log == []
    with pytest.raises(SkitterError, match="did not make"):
        export(web, postgres.url)
    assert postgres.query("SELECT * FROM items") == [(1,)]


def test_rows_arrive_during_the_crawl_and_wait_out_an_outage_and_a_kill(web, start, queue):
    write_site(web.tree(150))
    with Postgres() as postgres:
        command = ("shop.py", "-o", postgres.url, "--queue", queue)
        process = start(*command, "--rate", 10)
        wait_until(lambda: postgres.query("SELECT to_regclass('items')")[0][0])
        assert process.poll() is None
        postgres.stop()
        process.kill() if queue == "sqlite" else process.terminate()
        process.wait()
        output = cli(*command, status=3).text
        assert ("waiting in the store" in output, "s3cret" in output) == (True, False)
        assert "Cannot reach postgresql" in output
        asked = len(web.log)
        postgres.start()
        cli(*command)
        assert postgres.query("SELECT count(*), count(DISTINCT path) FROM items") == [(150, 150)]
        assert len(web.log) == asked


def test_a_stream_to_a_terminal_has_no_control_codes(web):
    web["/"] = html(title="\x1b[2J\x9b2J\x7f").encode()
    line = cli(web.url, "--rate", 0, "-o", "-").stdout
    assert (json.loads(line)["title"], line.strip().isprintable()) == ("\x1b[2J\x9b2J\x7f", True)


def test_widening_a_postgres_column_changes_no_value(web, postgres):
    export(web, postgres.url, [{"k": 1, "a": 2**60 + 1, "b": 0.1 + 0.2}], key="k")
    export(web, postgres.url, [{"k": 2, "a": 1.5, "b": 10**30}], key="k")
    assert postgres.query("SELECT a, b FROM items WHERE k = 1") == [
        (2**60 + 1, Decimal("0.30000000000000004"))
    ]


def test_rows_stay_when_their_page_only_failed(web, postgres):
    url = web.tree(6)
    crawl(url, output=postgres.url)
    web["/p/2"] = Answer(status=403)
    crawl(url, output=postgres.url)
    assert postgres.query("SELECT count(*) FROM items") == [(6,)]


def test_a_site_run_from_another_folder_repeats_no_row(web, postgres):
    cli(write_site(web.tree(5), "work/shop.py"), "-o", postgres.url)
    cli("shop.py", "-o", postgres.url, cwd="work")
    assert postgres.query("SELECT count(*) FROM items") == [(5,)]


def test_a_type_is_picked_without_losing_or_repeating_a_row(web, postgres):
    web["/"] = html()
    crawl(web.url, two_types, output=postgres.url, type="items")
    assert postgres.query("SELECT title FROM items") == [("Odes",)]
    cli("export", "-o", postgres.url)
    assert postgres.query("SELECT title, name FROM items, author") == [("Odes", "Bo")]


def linked_types(page):
    return ParseResult(page.follow("a", linked_types), two_types(page).items)


def test_a_resume_with_another_type_delivers_that_from_the_start(web, postgres):
    web["/"], web["/2"] = html("/2"), in_turn(Answer(status=500), html())
    crawl(web.url, linked_types, output=postgres.url, type="items", retries=0)
    cli("retry")
    assert crawl(web.url, linked_types, output=postgres.url).remarks == []
    assert postgres.query("SELECT count(*) FROM author") == [(2,)]


@pytest.mark.parametrize("limit", [{"exclude": "/p/6"}, {"depth": 1}])
def test_a_limit_that_a_resume_leaves_out_deletes_no_row(web, postgres, limit):
    crawl(url := web.tree(7), output=postgres.url)
    web["/p/5"] = in_turn(Answer(status=500), web.otherwise)
    crawl(url, output=postgres.url, retries=0, **limit)
    cli("retry")
    crawl(url, output=postgres.url)
    assert postgres.query("SELECT count(*) FROM items") == [(7,)]
