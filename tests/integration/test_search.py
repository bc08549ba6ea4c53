"""The search language, against a plain Python filter."""

import contextlib
import json
import random
import shutil
from datetime import date, timedelta
from pathlib import Path

import pytest

from persist.folder import CrawlFolder
from persist.search.index import identity_of, update_index
from persist.search.search import Search
from persist.search.snippets import pattern_for, snippet_of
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
THINGS = [
    {"n": 0, "name": "iPhone 15", "price": "$1,299.00", "zip": "01234", "sizes": [38, 40]},
    {"n": 1, "name": "Éclair", "price": "12,50 €", "zip": 1234, "tags": ["home", "office"]},
    {"n": 2, "name": 'A 6.1" screen', "price": 20, "tags": ["home office"], "sold": True},
    {"n": 3, "name": "Zebra", "price": "Call us", "offer": {"day": "5 March 2024", "off": -5}},
    {"n": 4, "name": "ValueError: x (a = b)", "price": None, "tags": [], "offer": {"day": "2023"}},
]


@pytest.fixture
def index_of(web):
    def index_of(items):
        export(web, "out.jsonl", items, job="job")
        with CrawlFolder("job").current_run() as store:
            update_index(Path("index"), store)
            return Search(Path("index"), identity_of(store))

    return index_of


def found(index, query, sort=""):
    numbers = [row.fields["n"] for row in index.find(query, sort, limit=1000).rows]
    return numbers if sort else sorted(numbers)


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
        "age:30": [],
        "age:!=29": [0, 2, 3],
        "age<30": [0, 1],
        "age >= 29 city: Paris": [2],
        "age:9..29": [0, 1],
        "joined:>=2021": [2],
        "joined:>2020": [2],
        "joined:<=2020-05": [0],
        "joined:2020": [0],
        "chess OR 北京": [1, 3],
        "age<30 chess OR 北京": [1],
        "(age<10 city:Paris) OR (chess AND paris)": [0, 1],
        "-(chess OR 北京)": [0, 2],
        "“from paris”": [1],
    }
    assert {query: found(index, query) for query in answers} == answers
    assert found(index, "", "-age") == [3, 2, 1, 0]
    assert found(index_of(PEOPLE[2:]), "paris") == [2]  # another run: the index starts again


def test_prices_codes_lists_inner_fields_and_pasted_text(index_of):
    index = index_of(THINGS)
    answers = {
        "price:<20": [1],
        "price:<1,000": [1, 2],
        "price:>$1,000": [0],
        "price:12.5": [1],
        "1299": [0],
        "name:15": [0],
        "zip:01234": [0],
        "zip:1234": [1],
        "zip:012*": [0],
        "sizes:40": [0],
        "sizes:>39": [0],
        "tags:=office": [1],
        '"home office"': [2],
        "tags:*": [1, 2],
        "-price:*": [4],
        "tags:null": [0, 3, 4],
        'tags!=""': [1, 2],
        "sold:true": [2],
        "offer.day:2024-03-05": [3],
        "offer.day:<2024": [4],
        "offer:march": [3],
        "offer.off:-5": [3],
        "eclair": [1],
        '6.1" screen': [2],
        "ValueError: x (a = b)": [4],
        "ValueError:x": [4],
    }
    assert {query: found(index, query) for query in answers} == answers
    assert found(index, "", "price") == [1, 2, 0, 3, 4]
    assert found(index, "", "-price") == [3, 0, 2, 1, 4]
    assert found(index, "", "name") == [2, 1, 0, 4, 3]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("citty:x", "Did you mean city"),
        ("-citty:Paris", "Did you mean city"),
        ("agee<30", "Did you mean age"),
        ("age:<", "needs a value"),
        ("age:<old", "takes a number"),
        ("joined:>03/04/2020", "takes a number, or a date such as"),
        ("city:<5", "No item's city is a number"),
        ("(", "no letter"),
    ],
)
def test_a_malformed_query_gets_a_helpful_message(index_of, query, message):
    with pytest.raises(SkitterError, match=message):
        index_of(PEOPLE).find(query)


def test_a_search_says_what_it_could_not_compare_and_why_nothing_matches(index_of):
    index = index_of(PEOPLE)
    assert index.find("age:<30").notes == ["In 1 item, age is not a number, and was not compared."]
    assert index.find("paris lagos").notes == ["No item matches lagos."]
    assert (
        "city:Paris matches 2, city:北京 matches 1" in index.find("city:Paris city:北京").notes[0]
    )


def test_no_query_reaches_the_index_as_code(index_of):
    index, dice, answered = index_of(PEOPLE), random.Random(0), 0
    pieces = [
        *"\"'():*^-+<>=!; {}\\%\0[]~.²\udc80",
        "city",
        "age",
        "age:",
        " OR ",
        " TO ",
        "1",
        "9" * 30,
    ]
    for _ in range(3000):
        with contextlib.suppress(SkitterError):
            text = "".join(dice.choices([*pieces, "paris", "é"], k=dice.randrange(8)))
            answered += len(index.find(text).rows) <= 4
    assert answered > 500


WORDS = ["oak", "Élan", "brass", "linen", "zinc"]


def random_item(dice, n):
    """Return an item, and its values as plain Python compares them."""
    cents, day = dice.randrange(300_000), date(2022, 1, 1) + timedelta(dice.randrange(1000))
    german = f"{cents / 100:,.2f}".translate(str.maketrans(",.", ".,"))
    plain = {
        "price": cents / 100,
        "day": day,
        "age": dice.randrange(-3, 9),
        "tags": dice.sample(WORDS, dice.randrange(1, 3)),
        "name": f"{'long ' * 20}{dice.choice(WORDS)}",
    }
    item = plain | {
        "price": dice.choice([cents / 100, f"${cents / 100:,.2f}", f"{german} €"]),
        "day": dice.choice([f"{day}", f"{day}T10:30:00+01:00", f"{day:%d %B %Y}"]),
        "age": dice.choice([plain["age"], str(plain["age"])]),
    }
    plain["moment"] = (day, "T" in item["day"])
    for name in dice.sample(sorted(item), dice.randrange(2)):
        plain[name], item[name] = None, dice.choice([None, "", []])
    return {"n": n, "inner": {"age": item.pop("age")}, **item}, plain


def random_term(dice):
    number, age, word = dice.randrange(3000), dice.randrange(-3, 9), dice.choice(WORDS)
    year, month = dice.choice([2022, 2023]), dice.randrange(1, 13)
    text, name, holds = dice.choice(
        [
            (f"price:<{number:,}", "price", lambda price: price < number),
            (f"price>=${number}", "price", lambda price: price >= number),
            (f"inner.age:{age}", "age", lambda value: value == age),
            (f"inner.age:{age}..5", "age", lambda value: age <= value <= 5),
            (f"day:{year}", "day", lambda day: day.year == year),
            (f"day:>{year}-{month:02}", "day", lambda day: (day.year, day.month) > (year, month)),
            (f"tags:={word.upper()}", "tags", lambda tags: word in tags),
            (f"name:{word[:2]}*", "name", lambda name: name.endswith(word)),
            ("day:*", "day", lambda day: True),
        ]
    )
    if dice.random() < 0.15:
        return word, lambda plain: word in (plain["tags"] or []) or word in (plain["name"] or "")
    if dice.random() < 0.1:
        return f"inner.age!={age}", lambda plain: plain["age"] != age
    is_negated = dice.random() < 0.2
    return "-" * is_negated + text, lambda p: (p[name] is not None and holds(p[name])) != is_negated


SORTS = {
    "price": lambda plain: plain["price"],
    "inner.age": lambda plain: plain["age"],
    "day": lambda plain: plain["day"] and plain["moment"],
    "name": lambda plain: plain["name"] and plain["name"].lower().replace("é", "e"),
}


@pytest.mark.parametrize("seed", range(3))
def test_pages_and_downloads_agree_with_a_plain_filter_and_sort(index_of, monkeypatch, seed):
    monkeypatch.setattr("persist.search.index.ITEMS_A_COMMIT", 40)
    monkeypatch.setattr("persist.search.search.AT_ONCE", 64)
    dice = random.Random(seed)
    items, plains = zip(*(random_item(dice, n) for n in range(300)), strict=True)
    index = index_of(list(items))
    for _ in range(60):
        groups = [[random_term(dice) for _ in range(dice.choice([1, 1, 2]))] for _ in range(2)]
        groups = groups[: dice.randrange(3)]
        text = " ".join(" OR ".join(source for source, _ in group) for group in groups)
        kept = [n for n, p in enumerate(plains) if all(any(f(p) for _, f in g) for g in groups)]
        name, is_descending = dice.choice(["", *SORTS]), dice.random() < 0.5
        sort = name and "-" * is_descending + name
        if sort:
            keys = {n: SORTS[name](plains[n]) for n in kept}
            filled = [n for n in kept if keys[n] is not None]
            filled.sort(key=lambda n: (keys[n], n), reverse=is_descending)
            kept = filled + [n for n in kept if keys[n] is None]
        offsets = list(range(0, 300, 37))
        dice.shuffle(offsets)  # so that some pages have a bookmark, and some have none
        pages = {offset: index.find(text, sort, offset, 37) for offset in offsets}
        shown = [row.fields["n"] for offset in sorted(pages) for row in pages[offset].rows]
        assert {page.count for page in pages.values()} == {len(kept)}, text
        assert (shown if sort else sorted(shown)) == kept, (text, sort)
        assert [item.fields()["n"] for item in index.every_match(text, sort)] == shown, (text, sort)


def test_the_page_about_a_word_comes_first_with_a_snippet(index_of):
    filler = "Some other words stand here. " * 20
    items = [{"title": f"Chapter {n}", "text": f"{filler}See asyncio. {filler}"} for n in range(9)]
    items.insert(6, {"title": "asyncio", "text": f"{filler}Thé Asyncio library. {filler}"})
    results = index_of(items).find('asyncio OR "the asyncio"')
    first = results.rows[0].fields
    field, (before, match, after), _ = snippet_of(first, pattern_for(results.query.terms()))
    assert (first["title"], field, match) == ("asyncio", "text", "Thé Asyncio")
    assert (before[0], before[-6:], after[:9], after[-1]) == ("…", "here. ", " library.", "…")


def test_a_field_that_comes_late_and_a_damaged_index_are_taken_in(index_of):
    items = [{"n": n} for n in range(1100)] + [{"n": -1, "late": {"x": 5}}]
    assert found(index_of(items), "late.x:5") == [-1]
    cli("search", "job", "1")
    for folder in Path("job/state").glob("*.index/*/"):
        shutil.rmtree(folder, ignore_errors=True)
    assert "1 item found" in cli("search", "job", "late.x:5").text


def test_search_in_the_terminal(web, queue):
    export(web, "out.jsonl", PEOPLE, job="job", queue=queue)
    done = cli("search", "job", "paris", "-chess", "--sort", "-n", "--limit", 1)
    assert (json.loads(done.stdout), done.stderr) == (
        PEOPLE[2],
        "2 items found; these are the first 1.\n",
    )
    assert "Did you mean city" in cli("search", "job", "citty:x", status=2).stderr
    assert "1 item found" in cli("search", "job", "city:São Paulo").stderr
