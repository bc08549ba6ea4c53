"""Learns a shop, redesigns it and repairs it, for each of some seeds, beside Scrapling."""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from bench.designs import FIELDS, PRODUCTS, Design, product
from bench.measure import HERE, peers_python


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = self.server.design.page(self.path)
        self.send_response(200 if page else 404)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write((page or "").encode())

    def log_message(self, *args):
        pass


def skitter(folder, *args):
    command = [sys.executable, HERE.parent / "main.py", *args, "--rate", "0"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def crawl(folder, *, is_later):
    """Return, for each field, how many products are right and how many have a wrong value."""
    lines = skitter(folder, "shop.py", "-o", "-").stdout.splitlines()
    right, wrong = Counter(), Counter()
    for item in map(json.loads, lines):
        truth = product(int(item["url"].rpartition("/")[2]), is_later=is_later)
        right.update(name for name in FIELDS if item[name] == truth[name])
        wrong.update(name for name in FIELDS if item[name] and item[name] != truth[name])
    right["links"] = len(lines)
    return right, wrong


def example(url, n):
    values = product(n)
    return [
        f"{url}item/{n}",
        *(f"{f}={values[f]}" for f in FIELDS[:-1]),
        f"tags={values['tags'][1]}",
    ]


def selectors_in(folder):
    lines = Path(folder, "shop.py").read_text().splitlines()
    return {name: line for name in FIELDS for line in lines if line.strip().startswith(f"{name}=")}


def one_seed(server, seed, totals, cases):
    url, without = f"http://127.0.0.1:{server.server_port}/", FIELDS[2 + seed % 4] * (seed % 3 == 0)
    before, after = Design(seed), Design(seed + 1000, is_later=True, without=without)
    with tempfile.TemporaryDirectory() as folder:
        server.design = before
        done = skitter(folder, "learn", "shop", *example(url, 2), *example(url, 7), "--from", url)
        totals["values to learn"] += len(FIELDS) * PRODUCTS
        if done.returncode:
            print(seed, "not learnt:", done.stderr)
            return
        learnt, _ = crawl(folder, is_later=False)
        totals["values learnt"] += sum(learnt[name] for name in FIELDS)
        old = selectors_in(folder)
        server.design = after
        kept = probe(folder, after, url)
        done = skitter(folder, "repair", "shop.py", "--write")
        right, wrong = crawl(folder, is_later=True)
        new = selectors_in(folder)
    for name in (name for name in FIELDS if learnt[name] == PRODUCTS and name not in kept):
        is_wrong = new[name] != old[name] and (name == without or wrong[name] > 0)
        is_mended = right[name] == PRODUCTS
        totals["mended wrongly"] += is_wrong
        totals["removed" if name == without else "broken"] += 1
        totals["mended"] += is_mended and name != without
        if is_wrong or not (is_mended or name == without):
            said = [line for line in done.stdout.splitlines() if f": {name}" in line]
            print(
                seed, name, new[name].strip(), right[name], wrong[name], said or done.stderr[-300:]
            )
        value = [product(3, is_later=later)[name] for later in (False, True)]
        cases.append(
            [before.item(3), after.item(3), value[0], None if name == without else value[1]]
        )
    if learnt["links"] < PRODUCTS or right["links"] < PRODUCTS:
        print(seed, "links", learnt["links"], right["links"], done.stdout[-500:])
    for name in (name for name in FIELDS if learnt[name] < PRODUCTS):
        print(seed, "learnt", old[name].strip(), learnt[name])
    totals["crawls that reach every product again"] += right["links"] == PRODUCTS


def probe(folder, design, url):
    """Return the fields whose old selectors still work in the new design."""
    from skitter import Page

    module = {}
    exec(Path(folder, "shop.py").read_text(), module)
    pages = [Page(f"{url}item/{n}", design.item(n)) for n in range(PRODUCTS)]
    items = [module["parse_item"](page).items[0] for page in pages]
    truths = [product(n, is_later=True) for n in range(PRODUCTS)]
    return [f for f in FIELDS if all(i[f] == t[f] for i, t in zip(items, truths, strict=True))]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("first", type=int, help="the first seed")
parser.add_argument("count", type=int)
parser.add_argument("--python", help="a Python that has Scrapling (that of bench/.peers)")
options = parser.parse_args()
totals, cases = Counter(), []
with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for seed in range(options.first, options.first + options.count):
        one_seed(server, seed, totals, cases)
    server.shutdown()
print("Skitter:", dict(totals))
peer = [options.python or peers_python(), HERE / "contenders/adapt_with_scrapling.py"]
subprocess.run(peer, input=json.dumps(cases), text=True, check=True)
