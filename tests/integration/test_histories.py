"""Random histories of one nightly job, played against a model of what its outputs must hold.

Whatever happens, the last good data can be had, and exit 0 means that the data is complete.
"""

import contextlib
import csv
import json
import random
import sqlite3
import subprocess
from pathlib import Path

import pytest

from tests.helpers import MAIN, cli, need_module, read_jsonl, wait_until, write
from tests.web import Answer, Raw, html

SITE = """
from skitter import ParseResult, Site

def parse_list(page):
    return ParseResult(page.follow("a", parse_item))

def parse_item(page):
    return ParseResult(items=[page.extract(sku="h1::text", price={price!r}{more})])

pace = dict(rate=0, retries=1, outage_timeout=0.5)
site = Site({url!r}, parse_list, key={key!r}, output={outputs!r}, **pace)
"""
BLOCKS = [Answer(status=403), Answer(status=503), Raw([]), "<title>Just a moment...</title>"]
FAULTS = [Answer(status=404), html(), "<h1>Sorry</h1><b>0</b>"]


class Night:
    """The site, the job that crawls it, and the model: `good` is what the last good run gave."""

    def __init__(self, dice, web, start, queue, postgres, kafka):
        self.dice, self.web, self.start = dice, web, start
        self.postgres, self.kafka, self.topic = postgres, kafka, f"t{web.server_port}"
        self.prices = {f"s{n}": "1" for n in range(40)}
        self.good, self.outage, self.is_paused, self.more = None, {}, False, ""
        self.key = dice.choice([(), "sku"])
        self.command = ["shop.py", "--queue", queue, *dice.choice([[], ["--job", "shop"]])]
        self.limits = []
        web.otherwise = self.answer
        self.write_site()

    def answer(self, hit):
        sku = hit.path[1:]
        if sku in ("", "part"):
            return html(*list(self.prices)[: 3 if sku else None])
        if sku not in self.prices:
            return Answer(status=404)
        if sku in self.outage:
            return self.outage[sku]
        body = f"<h1>{sku}</h1><b>{self.prices[sku]}</b>"
        if hit.headers["If-None-Match"] == (etag := f'"{self.prices[sku]}"'):
            return Answer(status=304)
        return Answer(body, headers={"ETag": etag})

    def write_site(self, price="b::text"):
        address = self.kafka.partition("?")[0]
        outputs = ["out.jsonl", "out.csv", "out.db", self.postgres.url]
        outputs.append(f"{address}/{self.topic}")
        facts = {"price": price, "more": self.more, "key": self.key, "outputs": outputs}
        write("shop.py", SITE.format(url=self.web.url, **facts))

    def crawl(self, *options):
        command = [*MAIN, *self.command, *self.limits, *map(str, options)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert "Traceback" not in done.stderr, done.stderr
        self.output = done.stdout + done.stderr
        return done.returncode

    def late_pages(self):
        return list(self.prices)[self.dice.randrange(5, 15) :]

    # What may happen in a night.

    def good_run(self):
        if not self.is_paused:  # the model does not say which of its pages a paused run has seen
            for sku in self.dice.sample(sorted(self.prices), 5):
                self.prices[sku] = str(int(self.prices[sku]) + 1)
            del self.prices[self.dice.choice(sorted(self.prices))]
            self.prices[f"s{self.dice.randrange(100, 10**6)}"] = "1"
        assert self.crawl("--record") == 0, self.output
        self.good, self.is_paused = dict(self.prices), False
        assert set(self.in_postgres()) == set(self.good.items()) or self.key

    def blocked_run(self):
        self.outage = dict.fromkeys(self.late_pages(), self.dice.choice(BLOCKS))
        self.bad_run()

    def broken_site(self):
        self.outage = dict.fromkeys(self.late_pages(), self.dice.choice(FAULTS))
        self.bad_run("--fresh")

    def broken_parser(self):
        self.write_site("i::text")
        self.bad_run("--fresh")
        self.write_site()

    def bad_run(self, *options):
        self.prices = self.prices if self.is_paused else dict.fromkeys(self.prices, "7")
        assert self.crawl("--record", *options) == 3, self.output
        self.outage, self.is_paused = {}, "Stopped" in self.output

    def killed_run(self):
        if self.is_paused:
            return
        page = f"/{list(self.prices)[self.dice.randrange(2, 12)]}"
        before = len(self.web.hits(page))
        with self.web.holding(page):
            process = self.start(*self.command, *self.limits, "--record", "--workers", 1)
            wait_until(lambda: len(self.web.hits(page)) > before)
            process.kill() if "sqlite" in self.command else process.terminate()
            process.wait()
        del self.web.pages[page]
        self.is_paused = True

    def trial(self):
        self.write_site(self.dice.choice(["b::text", "i::text"]))
        trials = [("--max-pages", 4), ("--start", f"{self.web.origin}/part"), ("--replay",)]
        self.crawl(*self.dice.choice(trials))
        self.write_site()
        assert self.is_paused == ("unfinished" in cli("status", "shop.py").stdout)

    def edit(self):
        if self.dice.random() < 0.5:
            self.more = ", name='h1::text'"
            self.write_site()
        else:
            self.limits = self.dice.choice([[], ["--depth", "3"], ["--exclude", "logout"]])

    # What must hold after each.

    def check(self):
        expected = sorted(self.good.items())
        with open("out.csv", encoding="utf-8-sig") as file:
            assert pairs(csv.DictReader(file)) == expected
        with contextlib.closing(sqlite3.connect("out.db")) as db:
            assert sorted(db.execute("SELECT sku, price FROM items")) == expected
        assert pairs(read_jsonl()) == expected
        exported = cli("export", "shop.py", "--last-good").stdout.splitlines()
        assert pairs(map(json.loads, exported)) == expected
        for rows in (self.in_postgres(), self.in_kafka()):  # new rows may have streamed in
            assert sorted(row for row in rows if row[0] in self.good) == expected

    def in_postgres(self):
        return self.postgres.query("SELECT sku, price FROM items")

    def in_kafka(self):
        """The topic as compaction would leave it."""
        from confluent_kafka import Consumer, TopicPartition

        broker = self.kafka.removeprefix("kafka://").partition("?")[0]
        options = {"group.id": "model", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        with contextlib.closing(Consumer({"bootstrap.servers": broker} | options)) as consumer:
            parts = consumer.list_topics(self.topic, 30).topics[self.topic].partitions
            consumer.assign([TopicPartition(self.topic, n, 0) for n in parts])
            latest, left = {}, len(parts)
            while left:
                message = consumer.poll(30)
                left -= bool(message.error())
                if not message.error():
                    latest[message.key()] = json.loads(message.value())
        return pairs(latest.values())


def pairs(items):
    return sorted((item["sku"], item["price"]) for item in items)


@pytest.mark.parametrize("seed", range(4))
def test_the_last_good_data_can_always_be_had(web, start, queue, postgres, kafka, seed):
    need_module("warcio", "warc")
    dice = random.Random(f"{seed} {queue[:5]}")
    night = Night(dice, web, start, queue, postgres, kafka)
    steps = [night.good_run, night.blocked_run, night.broken_site, night.broken_parser]
    steps += [night.killed_run, night.trial, night.edit]
    history = [night.good_run, *dice.sample(steps * 2, 10), night.good_run]
    for number, step in enumerate(history):
        print(number, step.__name__)
        step()
        night.check()
    assert not Path("out.suspect.jsonl").exists()
