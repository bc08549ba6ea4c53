"""Sites for the benchmarks that have no peer. BENCH_KIND picks one."""

import os
import signal
from datetime import date, timedelta
from decimal import Decimal

import job

from demo.pages import CITIES
from skitter import ParseResult, Request, Site

SIZE = int(os.environ.get("BENCH_SIZE", 0))


def parse_title(page):
    if os.environ.pop("BENCH_STOP", ""):
        os.kill(os.getpid(), signal.SIGINT)
    return ParseResult(items=[{"url": page.url, **page.extract(title="title::text")}])


def parse_product(page):
    return ParseResult(items=[job.product(page)])


def fan_out(page):
    """SIZE product pages, all of which are queued before the first is fetched."""
    lists = [Request(f"/endless/{n}/list/0.html", parse_list) for n in range(SIZE // 1000)]
    return ParseResult(lists)


def parse_list(page):
    return ParseResult([Request(f"../product/{n}.html", parse_product) for n in range(1000)])


def many_rows(page):
    """SIZE items, a hundred to a page."""
    return ParseResult([Request(f"?{n}", rows, {"first": n}) for n in range(0, SIZE, 100)])


def rows(page, first):
    return ParseResult(items=[person(n) for n in range(first, first + 100)])


def person(n):
    return {
        "id": n,
        "name": f"Person {n * 7919 % 100_003:x}",
        "city": CITIES[n * 31 % 97 % 10],
        "age": 18 + n * 7 % 53,
        "joined": date(2020, 1, 1) + timedelta(n % 2000),
        "balance": Decimal(n % 99_991) / 100,
        "tags": ["chess", "软件工程", "rowing"][: n % 4],
    }


first = {"titles": parse_title, "products": fan_out, "rows": many_rows}[job.KIND]
site = Site(job.START, first, rate=0, workers=job.AT_ONCE, per_host=job.AT_ONCE, output=job.OUTPUT)
