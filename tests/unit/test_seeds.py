"""Seeds files as people save them: URLs with punctuation, labels, JSON and Excel."""

import json
import sys
from pathlib import Path

import pytest

from crawler.seeds.reader import BadLine, read_seeds
from skitter import SkitterError
from tests.helpers import write

A, B = "https://a.test/one", "https://b.test/two"
PARIS = "https://a.test/wiki/Paris,_Texas"


def seeds(text, name="seeds"):
    return list(read_seeds(write(name, text)))


def numbered(entries):
    return [entry.number if isinstance(entry, BadLine) else entry for entry in entries]


@pytest.mark.parametrize("above", ["", "url\n", "Towns, March\n"])
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    "url", [PARIS, PARIS.replace(",", ";"), f"{A};jsessionid=1", f"{A},2,3.html", f"{A},b/c"]
)
def test_a_url_keeps_its_own_punctuation(url, count, above, caplog):
    assert seeds(above + f"{url}\n" * count) == [url] * count
    assert caplog.messages == []


@pytest.mark.parametrize(
    "text",
    [
        f"name,url\nParis,{PARIS}\nB,{B}",
        f"url,name\n{PARIS},Paris\n{B}",
        f"{PARIS},Paris\n{B},The second",
        f"{PARIS};Paris, Texas\n{B};Two",
        f"{PARIS} | Paris\n{B} | Two",
        f"{PARIS}  Paris, Texas\n{B}  One, two",
        f"{PARIS} # a town\n{B}",
        f"{PARIS}\n{B}, the second",
        f"{PARIS}\n{B}\tTwo",
        f"- <{PARIS}> Paris\n2. b.test/two (old)",
    ],
)
def test_a_label_is_no_part_of_the_url(text, caplog):
    assert (seeds(text), caplog.messages) == ([PARIS, B], [])


@pytest.mark.parametrize("line", [f"{A} 2.pdf", f"{A}?q=new york&page=2", f'"{A} two"'])
def test_a_url_may_hold_a_space(line, caplog):
    assert (seeds(line), caplog.messages) == ([line.strip('"').replace(" ", "%20")], [])


@pytest.mark.parametrize(
    ("text", "urls", "warning"),
    [
        (f"{A},Ann\n{B},Bob", [A, B], "is read as the end of the URL"),
        (f"{A},Ann", [f"{A},Ann"], "is read as part of the URL"),
        (f"{A} Ann\n{B} Bob", [A, B], "line 1: what follows the space"),
    ],
)
def test_a_guess_is_announced_once(text, urls, warning, caplog):
    assert seeds(text) == seeds(text) == urls
    assert [warning in message for message in caplog.messages] == [True]


def test_a_header_or_a_column_number_settles_it(caplog):
    text = f"{A},Ann\n{B},Bob"
    assert seeds(f"url\n{text}") == text.split()
    assert seeds(f"url,name\n{text}") == [A, B]
    assert list(read_seeds(write("seeds", text) + "#1")) == [A, B]
    assert caplog.messages == []


RECORDS = [{"name": "Paris", "url": PARIS, "logo": A}, {"url": B, "id": 2, "tags": [A]}]


@pytest.mark.parametrize("name", ["seeds", "seeds.jsonl"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps([PARIS, B]).replace("/", "\\/"),
        json.dumps([PARIS, B], indent=2),
        json.dumps(RECORDS),
        json.dumps({"count": 2, "tags": ["x"], "results": RECORDS}, indent=2),
        json.dumps([{"shop": {"home": url}} for url in (PARIS, B)]),
        json.dumps([["Paris", PARIS], ["Two", B]]),
        "\r\n\r\n".join(map(json.dumps, RECORDS)),
    ],
    ids=["strings", "indented", "objects", "wrapped", "nested", "rows", "lines"],
)
def test_json(text, encoding, name):
    Path(name).write_bytes(text.encode(encoding))
    assert list(read_seeds(name)) == [PARIS, B]


def test_a_long_json_array_on_one_line():
    urls = [f"{A}/{'é' * 100}/{n}" for n in range(6000)]
    found = seeds(json.dumps(urls, ensure_ascii=False))
    assert found == [url.replace("é", "%C3%A9") for url in urls]


def test_json_that_is_ambiguous_or_bad():
    assert numbered(seeds(json.dumps(["words", A, None, 7, {}]))) == [1, A, 3, 4, 5]
    assert numbered(seeds(f'{{"url": "{A}"}}\n\n{{"url": "{B}')) == [A, 3]
    assert seeds("[::1]:8000/x") == ["http://[::1]:8000/x"]
    with pytest.raises(SkitterError, match=r"several columns \(from, to\)"):
        seeds(json.dumps([{"from": A, "to": B}]))
    assert list(read_seeds("seeds#to")) == [B]
    with pytest.raises(SkitterError, match=r"several keys \(old, new\)"):
        seeds(json.dumps({"old": [A], "new": [B]}))
    with pytest.raises(SkitterError, match="line 3: this is not valid JSON"):
        seeds(f'[\n"{A}"\n"{B}"]')


def workbook(**sheets):
    import openpyxl

    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("seeds.xlsx")
    return book


def test_excel():
    rows = [["My shops"], [], ["id", "Website"], [1, PARIS], [], [2, "Two"], [3, "closed"]]
    book = workbook(Notes=[["Nothing here"]], Shops=rows)
    book["Shops"]["B6"].hyperlink = B
    book.save("seeds.xlsx")
    assert numbered(read_seeds("seeds.xlsx")) == [PARIS, B, 7]


def test_excel_that_is_ambiguous_or_bad(monkeypatch):
    workbook(Old=[[A]], New=[["from", "to"], [A, B]])
    with pytest.raises(SkitterError, match=r"several sheets \(Old, New\)"):
        read_seeds("seeds.xlsx")
    assert [*read_seeds("seeds.xlsx#Old"), *read_seeds("seeds.xlsx#New!to")] == [A, B]
    with pytest.raises(SkitterError, match="not an Excel workbook"):
        seeds(A, "text.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(SkitterError, match='needs the "excel" extra'):
        read_seeds("seeds.xlsx")


SEEDS = ["https://a.test/x,y?q=1;2", "https://b.test/", "https://c.test/caf%C3%A9"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "https://a.test/x,y?q=1;2\nb.test\nhttps://c.test/café",
        "My shops\r\n\r\nURL\r\n  https://a.test/x,y?q=1;2 \r\n# old\r\nHTTPS://B.TEST\r\n\r\nc.test/café\r\n",
        'name,url\nA,"https://a.test/x,y?q=1;2"\n,\n"B, Inc.",b.test\nC,https://c.test/café\n',
        'Shops;;\nid;Website;note\n1;"https://a.test/x,y?q=1;2";x\n2;https://b.test;\n3;c.test/café;1,5\n',
        "https://a.test/x,y?q=1;2\t1\rhttps://b.test\t2\rhttps://c.test/café\t3\r",
        'sep=,\nlogo,URL\nhttp://l.test/1,"https://a.test/x,y?q=1;2"\nhttp://l.test/2,b.test\n,c.test/café',
    ],
    ids=["plain", "titled", "csv", "semicolons", "tabs", "two columns"],
)
def test_seeds_as_people_save_them(text, encoding):
    Path("seeds").write_bytes(text.encode(encoding))
    assert list(read_seeds("seeds")) == SEEDS


def test_seeds_that_are_ambiguous_or_bad():
    write("two.csv", "from,to\nhttp://a.test/,http://b.test/\n")
    with pytest.raises(SkitterError, match=r"several columns \(from, to\)"):
        read_seeds("two.csv")
    assert list(read_seeds("two.csv#To")) == ["http://b.test/"]
    entries = list(read_seeds(write("bad.txt", "a.test\n\nnot a url\nftp://b.test/\nhttp://[x")))
    assert [entry.number for entry in entries if isinstance(entry, BadLine)] == [3, 4, 5]
    with pytest.raises(SkitterError, match="has no URL"):
        read_seeds(write("none.txt", "just words"))
