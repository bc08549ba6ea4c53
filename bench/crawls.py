"""Crawls, side by side with the peers."""

import contextlib
import functools
import re
import shutil
import subprocess
from pathlib import Path
from urllib.request import urlopen

from bench.measure import HERE, SKITTER, compare, measure, peers_python
from bench.sites import MANUALS, free_port, running
from support.periodic import every

PEERS = {"Scrapy": "scrapy", "Crawlee": "crawlee", "Scrapling": "scrapling"}


def ours(env, *options):
    return functools.partial(
        measure, [*SKITTER, HERE / "contenders/with_skitter.py", *options], env
    )


def theirs(env, name):
    return functools.partial(measure, [peers_python(), HERE / f"contenders/with_{name}.py"], env)


def job(start, kind="shop", at_once=16):
    return {"BENCH_START": start, "BENCH_KIND": kind, "BENCH_AT_ONCE": str(at_once)}


def shop_url(bench, port="plain"):
    return f"{'https' if port == 'tls' else 'http'}://127.0.0.1:{bench.ports[port]}/list/0.html"


def against_peers(bench, title, env, contenders):
    peers = {name: theirs(env, module) for name, module in PEERS.items()}
    if bench.alone:
        peers, contenders = {}, {k: v for k, v in contenders.items() if k.startswith("Skitter")}
    compare(title, contenders | peers, bench.runs, PEERS)


def shop(bench):
    """Product pages, 16 at a time"""
    env = job(shop_url(bench))
    contenders = {
        "Skitter": ours(env),
        "Skitter, page.extract": ours(env | {"BENCH_EXTRACT": "1"}),
        "Skitter, --processes 2": ours(env, "--processes", "2", "--workers", "8"),
        "aiohttp, uvloop and parsel": theirs(env, "aiohttp"),
    }
    against_peers(bench, shop.__doc__, env, contenders)


def latency(bench):
    """Product pages that take 50 ms each, 256 at a time"""
    env = job(shop_url(bench, "slow"), at_once=256)
    contenders = {"Skitter": ours(env), "Skitter, asyncio": ours(env, "--engine", "asyncio")}
    against_peers(bench, latency.__doc__, env, contenders)


def manuals(bench):
    """Every link and title of the Python and PostgreSQL manuals"""
    for name, folder in MANUALS.items():
        if not Path(folder).is_dir():
            raise SystemExit("apt-get install python3.11-doc postgresql-doc-15")
        env = job(f"http://127.0.0.1:{bench.ports['plain']}/{name}/index.html", "manual")
        contenders = {"Skitter": ours(env)}
        if shutil.which("wget"):
            wget = ["wget", "-q", "-r", "-l", "inf", "-np", "-A", "html", env["BENCH_START"]]
            contenders["wget -r"] = functools.partial(measure, wget, statuses=(0, 8))
        against_peers(bench, f"The {name} manual", env, contenders)


def https(bench):
    """Product pages over HTTPS, with gzip and cookies"""
    env = job(shop_url(bench, "tls"))
    against_peers(
        bench, https.__doc__, env, {"Skitter": ours(env, "--ca-file", bench.root / "ca.pem")}
    )


def api(bench):
    """A JSON API"""
    env = job(f"http://127.0.0.1:{bench.ports['plain']}/api/list/0.json", "api")
    against_peers(bench, api.__doc__, env, {"Skitter": ours(env)})


def startup(bench):
    """A crawl of one page"""
    env = job(f"http://127.0.0.1:{bench.ports['plain']}/product/0.html", "manual")
    against_peers(bench, startup.__doc__, env, {"Skitter": ours(env)})
    print(
        "\n`--help` takes "
        f"{1000 * min(measure([*SKITTER, '--help']).wall for _ in range(9)):.0f} ms."
    )


@contextlib.contextmanager
def redis_server(*options):
    port = free_port()
    with running(
        ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options], port
    ):
        yield f"redis://127.0.0.1:{port}"


def flushed(url, start):
    def run():
        subprocess.run(["redis-cli", "-u", url, "flushall"], check=True, capture_output=True)
        return start()

    return run


def redis(bench):
    """Product pages, one node on Redis"""
    from redis import Redis

    env = job(shop_url(bench))
    with redis_server() as url:
        skitter = flushed(url, ours(env, "--queue", url))
        peer = {"scrapy-redis": flushed(url, theirs(env | {"BENCH_REDIS": url}, "scrapy"))}
        compare(
            redis.__doc__, {"Skitter": skitter} | ({} if bench.alone else peer), bench.runs, peer
        )
        server = Redis.from_url(url)
        server.flushall()
        before = server.info()
        pages = skitter().items * 1.02
        after = server.info()
        cpu = sum(after[key] - before[key] for key in ("used_cpu_sys", "used_cpu_user"))
        memory = after["used_memory"] - before["used_memory"]
        seeds = bench.root / "seeds.txt"
        seeds.write_text("".join(f"{shop_url(bench)}?page={n}\n" for n in range(100_000)))
        stopping = job(shop_url(bench), "titles") | {"BENCH_STOP": "1"}
        measure(
            [*SKITTER, HERE / "contenders/at_scale.py", "--queue", url, "--seeds", seeds],
            stopping,
            statuses=(130,),
        )
        queued = (server.info()["used_memory"] - after["used_memory"]) / 100_000
        print(f"\nA URL that waits takes {queued:.0f} bytes.")
        print(
            f"\nRedis spends {cpu / pages * 1e6:.0f} µs of CPU on a page, and keeps "
            f"{memory / pages:.0f} bytes for it."
        )


def variants(bench):
    """Skitter's other engines, transports and back ends, on the product pages"""
    env = job(shop_url(bench))
    options = ["", "--queue memory", "--scheduler simple", "--transport urllib3", "--engine simple"]
    options += ["--engine asyncio", "--engine gevent"]
    compare(
        variants.__doc__, {o or "defaults": ours(env, *o.split()) for o in options}, bench.runs, ()
    )


def cache(bench):
    """Product pages, with and without the page cache"""
    env = job(shop_url(bench))
    contenders = {"--cache-size 0": ours(env, "--cache-size", "0"), "defaults": ours(env)}
    compare(cache.__doc__, contenders, bench.runs, ())


def watched(bench):
    """Product pages, with the dashboard's Progress page refreshed every second"""

    def refresh():
        with contextlib.suppress(OSError, TypeError):  # it is not up yet
            overview = urlopen("http://127.0.0.1:8700/").read().decode()
            pages.append(
                urlopen("http://127.0.0.1:8700" + re.search(r"/job/\w+", overview)[0]).read()
            )

    def with_dashboard():
        with every(1.0, refresh, "visitor"):
            return ours(env, "--dashboard")()

    env, pages = job(shop_url(bench)), []
    compare(watched.__doc__, {"Unwatched": ours(env), "Watched": with_dashboard}, bench.runs, ())
    print(f"\nThe page was loaded {len(pages)} times.")


BENCHMARKS = (shop, latency, manuals, https, api, startup, redis, variants, cache, watched)
