"""Runs five spiders in Skitter and in Scrapy, and compares their items and their lengths.

They need a WordPress and a MediaWiki on loopback, with the content that docs/benchmarks.md names.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.measure import peers_python

HERE = Path(__file__).parent
MAIN = HERE.parent.parent / "main.py"
SPIDERS = {"join": 0, "login": 0, "api": 0, "table": 1, "pipeline": 0}  # and which site each crawls


def items_of(command):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*map(str, command), "-o", "out.jsonl"], cwd=folder, check=False)
        lines = Path(folder, "out.jsonl").read_text(encoding="utf-8").splitlines()
    return sorted(json.dumps(json.loads(line), sort_keys=True) for line in lines)


def length_of(path):
    lines = [line.strip() for line in path.read_text().splitlines() if line.strip()]
    return f"{len(lines)} lines, {sum(map(len, lines)):,} characters"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("urls", nargs=2, metavar="URL", help="WordPress's, and then MediaWiki's")
parser.add_argument("--python", help="a Python that has Scrapy (that of bench/.peers)")
options = parser.parse_args()
runspider = [options.python or peers_python(), "-m", "scrapy", "runspider", "-L", "ERROR"]
are_equal = []
for name, site in SPIDERS.items():
    ours, theirs = HERE / f"{name}_skitter.py", HERE / f"{name}_scrapy.py"
    base = "-a", f"base={options.urls[site]}"
    items = items_of([sys.executable, MAIN, ours, *base, "--rate", 0, "-q"])
    are_equal.append(bool(items) and items == items_of([*runspider, theirs, *base]))
    verdict = "equal" if are_equal[-1] else "DIFFERENT"
    print(f"{name}: {len(items)} items, {verdict}; {length_of(ours)} against {length_of(theirs)}")
sys.exit(0 if all(are_equal) else 1)
