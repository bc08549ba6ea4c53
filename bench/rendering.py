"""Client-rendered sites. The peers are told what to wait for, and Skitter is not."""

import shutil

from bench.applications import SITES
from bench.crawls import job, theirs
from bench.measure import HERE, SKITTER, compare, measure

PAGES = 120
PEERS = {"Crawlee": "crawlee_browser", "scrapy-playwright": "scrapy_browser"}


def side_by_side(bench, program):
    if not (chromium := shutil.which(program)):
        raise SystemExit(f"The benchmark needs: apt-get install {program}")
    for name, write in SITES.items():
        folder = bench.root / "www" / name
        folder.mkdir(exist_ok=True)
        start = f"http://127.0.0.1:{bench.ports['plain']}/{name}/{write(folder, PAGES)}"
        env = job(start, at_once=4) | {"SKITTER_CHROMIUM": chromium}
        site = HERE / "contenders/with_skitter_browser.py"
        contenders = {"Skitter": lambda env=env, site=site: measure([*SKITTER, site], env)}
        if not bench.alone:
            contenders |= {peer: theirs(env, module) for peer, module in PEERS.items()}
        compare(f"{name}, in {program}", contenders, bench.runs, PEERS)


def rendering(bench):
    """Client-rendered pages in Chromium's headless shell, 4 at a time"""
    side_by_side(bench, "chromium-headless-shell")


def chromium(bench):
    """The same in the whole of Chromium"""
    side_by_side(bench, "chromium")


BENCHMARKS = (rendering, chromium)
