"""Large pages take turns at being parsed, so that their trees are not in memory together."""

import asyncio
import subprocess
import sys
import threading
import time

import pytest

from skitter import ParseResult
from tests.helpers import MAIN, crawl, need_module, write_site
from tests.web import html

PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""
inside, most, release = set(), [], threading.Event()


def serve(web, megabytes):
    row = "<tr><td class=a>one<td><b>two</b> three"
    web["/"] = html(*range(16))
    web.otherwise = f"<table>{row * (int(megabytes * 2**20) // len(row))}".encode()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's count of peak memory")
def test_sixteen_pages_of_five_megabytes(web):
    serve(web, 5)
    write_site(web.url, before="page.css('b')[:1]")
    command = [sys.executable, "-c", PEAK, *MAIN, "shop.py", "--per-host", "16", "--ignore-robots"]
    command += ["--timeout", "300"]  # a slow machine's parser must not be taken for a hung one
    assert int(subprocess.run(command, check=True, capture_output=True).stdout) < 600


def stuck(page):
    if page.url.endswith("/0"):
        release.wait(120)
    return ParseResult(page.follow("a", stuck))


def test_a_parser_that_hangs_on_a_large_page_does_not_keep_its_room(web, monkeypatch):
    monkeypatch.setattr("crawler.request.memory.BUDGET", 300_000)
    serve(web, 0.3)
    report = crawl(web.url, stuck, timeout=2, retries=0, ignore_robots=True)
    release.set()
    assert (report.counts.done, report.counts.failed) == (16, 1)


def slow(page):
    inside.add(page.url)
    time.sleep(0.1)
    most.append(len(inside))
    inside.remove(page.url)
    return ParseResult(page.follow("a", slow))


async def slow_async(page):
    inside.add(page.url)
    await asyncio.sleep(0.1)
    most.append(len(inside))
    inside.remove(page.url)
    return ParseResult(page.follow("a", slow_async))


@pytest.mark.parametrize(("parser", "engine"), [(slow, "threads"), (slow_async, "asyncio")])
def test_the_bytes_in_parsers_are_bounded(web, monkeypatch, parser, engine):
    need_module("aiohttp", "asyncio")
    monkeypatch.setattr("crawler.request.memory.BUDGET", 700_000)
    serve(web, 0.3)
    most.clear()
    assert crawl(web.url, parser, per_host=16, engine=engine, ignore_robots=True).counts.done == 17
    assert max(most) <= 2
