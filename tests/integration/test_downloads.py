"""Files that a crawl saves: their names, and what a failed download leaves."""

import re
from pathlib import Path

import pytest

from fetcher.files import file_name
from skitter import ParseResult
from tests.helpers import crawl, reasons
from tests.web import Answer, Raw, html


def gallery(page):
    return ParseResult(page.download("a", album="mine"))


def test_files_get_safe_names_inside_the_job_folder(web, other, transport):
    names = [
        '"../../evil.sh"',
        '"C:\\\\x\\\\con.txt"',
        '".."',
        f'"{"é" * 300}.pdf"',
        "a; filename*=UTF-8''%2e%2e%2f%00x",
    ]
    for n, name in enumerate(names):
        web[f"/{n}"] = Answer(
            f"file {n}", headers={"Content-Disposition": f"attachment; filename={name}"}
        )
    other["/a/logo.png"], other["/b/logo.png"] = "one", bytes(3_000_000)
    web["/..%2F..%2Fup"] = Answer("up", headers={"Content-Type": "image/png"})
    web["/"] = html(*web.pages, *(other.origin + path for path in other.pages))
    report = crawl(web.url, gallery, max_size="1MB", job="job", **transport)
    items = {item["url"]: item for item in report.items()}
    files = [
        path
        for path in Path().rglob("*")
        if path.is_file() and path.parent.name not in ("job", "state")
    ]
    assert sorted(map(str, files)) == sorted(item["path"] for item in items.values())
    assert ({file.parent for file in files}, len(files)) == ({Path("job/files")}, 8)
    big = items[f"{other.origin}/b/logo.png"]
    assert (Path(big["path"]).read_bytes(), big["size"], big["album"]) == (
        bytes(3_000_000),
        3_000_000,
        "mine",
    )
    assert items[f"{web.origin}/..%2F..%2Fup"]["path"].endswith(".png")


def test_a_file_is_never_left_half_written(web, transport):
    web["/"], web["/big"] = (
        html("/big", "/cut"),
        Raw([b"HTTP/1.1 200 OK\r\n\r\n"] + [bytes(100_000)] * 30),
    )
    web["/cut"] = Raw([b"HTTP/1.1 200 OK\r\nContent-Length: 1500000\r\n\r\n", bytes(1_400_000)])
    report = crawl(web.url, gallery, max_file_size="2MB", retries=0, job="job", **transport)
    assert sorted(reasons(report)) == ["/big", "/cut"]
    assert [path for path in Path("job/files").rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    "sent", ["filename*=undefined''x", "filename*=a; filename*0=b", "filename*=idna''%ff"]
)
def test_a_malformed_file_name_still_gives_a_safe_one(sent):
    name = file_name("http://a.test/real.pdf", {"content-disposition": f"attachment; {sent}"})
    assert re.fullmatch(r"\w+-[0-9a-f]{16}(\.pdf)?", name)
