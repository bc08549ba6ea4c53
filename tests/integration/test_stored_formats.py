"""What version 0.1.0 stored must go on opening. format_1/ holds its stores, dumped as text.

They are of a crawl of `Shop` that was stopped half way, and of a queue with one task that is done,
one that is dead, and two that wait. finished/ holds a job that crawled all of `Shop` and was then
run with depth=3, and the SQLite file that it wrote.
"""

import contextlib
import io
import json
import sqlite3
from pathlib import Path

import pytest
import requests

import skitter
from tests.helpers import cli
from tests.web import html

SAVED = Path(__file__).parent.with_name("format_1")
START = "http://127.0.0.1:1/0"


class Shop(requests.adapters.BaseAdapter):
    """A chain of pages with no server, as the stores must know its address."""

    def __init__(self):
        self.asked = []

    def send(self, request, **options):
        self.asked.append(name := request.url.rpartition("/")[2])
        response = requests.Response()
        response.status_code = 200 if name.isdigit() else 404
        links = ["/gone", f"/{int(name) + 1}"] if name.isdigit() and name != "7" else []
        response.raw = io.BytesIO(html(*links, title=f"é{name}").encode())
        response.headers["Content-Type"] = "text/html; charset=utf-8"
        return response


@pytest.fixture
def stored(queue):
    if queue == "sqlite":
        for dump in SAVED.glob("*.sql"):
            folder = Path("queues" if dump.stem == "prices" else "job/state")
            folder.mkdir(parents=True, exist_ok=True)
            with contextlib.closing(sqlite3.connect(folder / f"{dump.stem}.sqlite")) as db:
                db.executescript(dump.read_text(encoding="utf-8"))
        return queue
    import redis

    with redis.Redis.from_url(queue) as client:
        for line in (SAVED / "redis.jsonl").read_text(encoding="ascii").splitlines():
            client.execute_command(*(word.encode("latin-1") for word in json.loads(line)))
    return queue


def test_a_crawl_resumes(stored):
    shop = Shop()
    report = skitter.crawl(START, adapter=shop, job="job", queue=stored, rate=0)
    assert [item["title"] for item in report.items()] == [f"é{n}" for n in range(8)]
    assert shop.asked == ["robots.txt", "4", "5", "6", "7"]
    assert [(each.reason, each.parent) for each in report.failures] == [("HTTP 404", START)]


class ShrunkenShop(Shop):
    def send(self, request, **options):
        response = super().send(request, **options)
        response.status_code = 404 if request.url.endswith("/2") else response.status_code
        return response


def test_a_finished_job_keeps_its_good_runs_and_its_table():
    Path("job/state").mkdir(parents=True)
    for dump in (SAVED / "finished").iterdir():
        file = "out.db" if dump.stem == "out" else f"job/state/{dump.stem}.sqlite"
        with contextlib.closing(sqlite3.connect(file)) as db:
            db.executescript(dump.read_text(encoding="utf-8"))

    def run(shop):
        report = skitter.crawl(START, adapter=shop, job="job", rate=0, output="out.db")
        with contextlib.closing(sqlite3.connect("out.db")) as db:
            return report.status, db.execute("SELECT count() FROM items").fetchone()[0]

    assert run(ShrunkenShop()) == (3, 4)
    assert [
        cli("export", *which).stdout.count("\n") for which in (["--last-good"], ["--run", 2])
    ] == [8, 4]
    assert run(Shop()) == (0, 8)


def test_a_task_queue_goes_on(stored):
    calls = []

    @skitter.task("prices", backend=stored, dedupe=True, workers=1)
    def price(sku):
        calls.append(sku)

    assert [(dead.args, dead.reason[:8]) for dead in price.failures()] == [(["dead"], "KeyError")]
    assert (price.pub("done"), price.pub("plain"), price.pub("new")) == (False, False, True)
    assert price.retry() == 1
    assert (price.start(until_empty=True).done, calls) == (5, ["urgent", "plain", "new", "dead"])
