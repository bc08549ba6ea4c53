"""Skitter alone, on small and large inputs."""

import contextlib
import tempfile
import time
from pathlib import Path

from bench.crawls import job, shop_url
from bench.measure import HERE, SKITTER, measure
from bench.sites import host

SITE = HERE / "contenders/at_scale.py"
QUERIES = [
    ("1f3a", ""),
    ("city:Paris age:<30", ""),
    ("工程 city:北京", ""),
    ("age:>60", "-balance"),
    ("city:Paris", "name"),
    ("city:Zürich", "city"),
    ("person", "age"),
    ("age:<20 balance:>2000", ""),
]


@contextlib.contextmanager
def table(title):
    """Yields a function that runs a command in a scratch folder, and prints a row for it."""
    print(
        f"\n### {title}\n\n| Work | Wall s | CPU s | Peak MB | |\n| --- | --: | --: | --: | --- |"
    )
    with tempfile.TemporaryDirectory() as folder:

        def row(name, arguments, env=None, remark=lambda run: "", statuses=(0,)):
            Path(folder, "items.jsonl").unlink(missing_ok=True)
            run = measure([*SKITTER, *arguments], env, folder, statuses)
            print(
                f"| {name} | {run.wall:.2f} | {run.cpu:.2f} | {run.megabytes:.0f} | "
                f"{remark(run)} |",
                flush=True,
            )
            return run

        row.folder = Path(folder)
        yield row


def write_seeds(path, urls):
    with path.open("w") as file:
        file.writelines(f"{url}\n" for url in urls)
    return ["--seeds", path]


def hosts(bench):
    """Many hosts under a rate limit, and many slow connections"""
    port, env = bench.ports["many"], job(shop_url(bench), "titles")
    with table(hosts.__doc__) as row:
        for count, stalled in ((200, 0), (500, 1)):
            urls = [
                f"http://{host(h)}:{port}/product/{n}.html"
                for n in range(20)
                for h in range(stalled, count)
            ]
            seeds = write_seeds(
                row.folder / f"{count}.txt", urls + [f"http://{host(0)}:{port}/stalled/"] * stalled
            )
            # robots.txt takes the first tick, so the last of 20 pages is due after 10 s.
            name = (
                f"{count} hosts, 20 pages each, `--rate 2`" + ", one taking 8 s to answer" * stalled
            )
            row(
                name,
                [SITE, *seeds, "--rate", 2],
                env,
                lambda run: f"{run.items:,} pages; {run.wall / 10 - 1:.1%} over the ideal",
            )
        slow = (f"http://127.0.0.1:{bench.ports['slow']}/second/{n}" for n in range(10_000))
        seeds = write_seeds(row.folder / "slow.txt", slow)
        for engine in ("asyncio", "gevent", "threads"):
            options = ["--engine", engine, "--workers", 2000, "--per-host", 2000]
            row(
                f"10,000 pages of 1 s, 2,000 at once, {engine}",
                [SITE, *seeds, *options],
                env,
                lambda run: f"{run.items:,} pages; the ideal is 5 s",
            )


def million(bench):
    """A million pages, all queued at once"""
    with table(million.__doc__) as row:
        for size in (10_000, 1_000_000):
            env = job(shop_url(bench), "products") | {"BENCH_SIZE": str(size)}
            row(
                f"{size:,} pages",
                [SITE, "--job", size],
                env,
                lambda run: f"{run.items / run.wall:,.0f} pages/s",
            )


def features(bench):
    """The other ways into a crawl"""
    env, origin = job(shop_url(bench)), f"http://127.0.0.1:{bench.ports['plain']}"
    shop, titles = HERE / "contenders/with_skitter.py", job(shop_url(bench), "titles")

    def items(run):
        return f"{run.items:,} items"

    with table(features.__doc__) as row:
        row("Product pages", [shop], env, items)
        row("The same again, all 304", [shop], env, items)
        row("With `--record`", [shop, "--record"], env, items)
        row("With `--replay`", [shop, "--replay", "-o", "items.jsonl"], env, items)
        bare = ["--rate", 0, "--per-host", 16, "-o", "items.jsonl"]
        for manual in ("python", "postgresql"):
            row(
                f"The {manual} manual, by URL alone",
                [f"{origin}/{manual}/index.html", *bare],
                None,
                items,
            )
        for size in (5_000, 50_000, 250_000):
            entries = "".join(
                f"<url><loc>{origin}/endless/{n}/product/0.html</loc></url>" for n in range(size)
            )
            (bench.root / f"www/{size}.xml").write_text(f"<urlset>{entries}</urlset>")
            del entries
            row(
                f"A sitemap of {size:,} URLs, to the first page",
                [SITE, "--sitemap", f"{origin}/{size}.xml", "--max-pages", 1],
                titles,
            )
        for size in (10_000, 1_000_000):
            urls = (f"{origin}/endless/{n}/product/0.html" for n in range(size))
            command = [SITE, *write_seeds(row.folder / f"{size}.txt", urls), "--job", size]
            stop = {"BENCH_STOP": "1"}
            row(f"{size:,} seeds, to the first page", command, titles | stop, statuses=(130,))
            row("Resuming that, to the first page", command, titles | stop, statuses=(130,))
        for size in (3, 30):
            (bench.root / f"www/{size}.html").write_text(
                "<p>word <a href=#>link</a></p>\n" * (size * 32_000)
            )
            row(
                f"One page of {size} MB, by URL alone",
                [f"{origin}/{size}.html", *bare],
                None,
                items,
            )


def outputs(bench):
    """Exports, diff and search"""
    from persist.search.index import read_state
    from persist.search.search import Search
    from tests.servers import Postgres

    for size in (10_000, 1_000_000):
        env = job(shop_url(bench), "rows") | {"BENCH_SIZE": str(size)}
        with table(f"{outputs.__doc__} at {size:,} items") as row, Postgres() as postgres:
            for _ in range(2):
                measure(
                    [*SKITTER, SITE, "--job", "job", "--fresh", "-o", "first.jsonl"],
                    env,
                    row.folder,
                )
            for suffix in ("jsonl", "json", "csv", "xlsx", "parquet", "sqlite"):
                row(f".{suffix}", ["export", "-o", f"out.{suffix}"])
            row("PostgreSQL", ["export", "-o", postgres.url])
            row("`diff`", ["diff"])
            row("The first `search`, which indexes", ["search", "job", "paris"])
            row("A later `search`", ["search", "job", "paris"])
            path = row.folder / "job/state/run-2.index"
            for query, sort in QUERIES:
                started = time.perf_counter()
                Search(path, read_state(path).run).find(query, sort)
                took = time.perf_counter() - started
                print(
                    f"| The query `{query}`{f', sorted by `{sort}`' * bool(sort)} | "
                    f"{took:.3f} | | | |"
                )


BENCHMARKS = (hosts, million, features, outputs)
