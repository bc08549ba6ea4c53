"""The search language, against a plain Python filter."""

import contextlib
import json
import random
from pathlib import Path

import pytest

from persist.analysis.search import SearchIndex
from persist.folder import CrawlFolder
from skitter import SkitterError
from tests.helpers import cli
from tests.integration.test_outputs import export

PEOPLE = [
    {"n": 0, "city": "Paris", "age": 9, "bio": "我是软件工程师", "joined": "2020-05-01"},
    {"n": 1, "city": "São Paulo", "age": "29", "bio": "from Paris; AND or NOT", "tags": ["chess"]},
    {
        "n": 2,
        "city": "Paris",
        "age": 30.5,
        "bio": "工作软件 http://a.test/x",
        "joined": "2021-01-01",
    },
    {"n": 3, "city": "北京", "age": "unknown", "first name": "Bo"},
]


@pytest.fixture
def index_of(web):
    with contextlib.ExitStack() as stack:

        def index_of(items):
            export(web, "out.jsonl", items, job="job")
            folder = CrawlFolder("job")
            index = stack.enter_context(contextlib.closing(SearchIndex(Path("index"))))
            with contextlib.closing(folder.open(folder.history().current)) as store:
                index.update(store)
            return index

        yield index_of


def found(index, query, sort=""):
    return [item["n"] for _, item in index.search(query, sort, limit=1000).rows]


def test_queries(index_of):
    index = index_of(PEOPLE)
    answers = {
        "paris": [0, 1, 2],
        "city:Paris age:<30": [0],
        "CITY:sao": [1],
        'city:="são paulo"': [1],
        "age:>=29": [1, 2],
        "age:29": [1],
        "-age:29 -city:北京": [0, 2],
        "paris -chess": [0, 2],
        "软件": [0, 2],
        "工程": [0],
        "京": [3],
        "che*": [1],
        "AND NOT": [1],
        '"from paris"': [1],
        "joined:>2020-06": [2],
        '"first name":bo': [3],
        "http://a.test/x": [2],
        "nothing": [],
    }
    assert {query: found(index, query) for query in answers} == answers
    assert found(index, "", "-age") == [3, 2, 1, 0]
    assert found(index_of(PEOPLE[2:]), "paris") == [2]  # another run: the index starts again


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ('"open', "not closed"),
        ("citty:x", "Did you mean city"),
        ("age:<", "needs a value"),
        ("age:<old", "takes a number"),
        ("(", "no letter"),
    ],
)
def test_a_malformed_query_gets_a_helpful_message(index_of, query, message):
    with pytest.raises(SkitterError, match=message):
        index_of(PEOPLE).search(query)


def test_no_query_reaches_sqlite_as_code(index_of):
    index, dice, answered = index_of(PEOPLE), random.Random(0), 0
    pieces = [
        *"\"'():*^-+<>=; {}\\%\0",
        "city",
        "age",
        "age:",
        "OR",
        "NEAR",
        "1",
        "9" * 30,
        "paris",
        "é",
    ]
    for _ in range(3000):
        with contextlib.suppress(SkitterError):
            answered += (
                len(index.search("".join(dice.choices(pieces, k=dice.randrange(7)))).rows) <= 4
            )
    assert answered > 500


@pytest.mark.parametrize("count_limit", [5, 10_000])
def test_every_plan_gives_the_same_rows(index_of, monkeypatch, count_limit):
    monkeypatch.setattr("persist.analysis.search.COUNT_LIMIT", count_limit)
    dice = random.Random(1)
    items = [{"n": n, "a": dice.randrange(9), "w": dice.choice("xyz")} for n in range(200)]
    index = index_of(items)
    for query, keep in {
        "w:x a:<4": lambda i: i["w"] == "x" and i["a"] < 4,
        "a:>6": lambda i: i["a"] > 6,
        "-y": lambda i: i["w"] != "y",
    }.items():
        kept = list(filter(keep, items))
        assert found(index, query) == [i["n"] for i in kept]
        assert found(index, query, "a") == [i["n"] for i in sorted(kept, key=lambda i: i["a"])]


def test_search_in_the_terminal(web, queue):
    export(web, "out.jsonl", PEOPLE, job="job", queue=queue)
    done = cli("search", "job", "paris", "-chess", "--sort", "-n", "--limit", 1)
    assert (json.loads(done.stdout), done.stderr) == (
        PEOPLE[2],
        "2 items found; these are the first 1.\n",
    )
    assert "Did you mean city" in cli("search", "job", "citty:x", status=2).stderr
