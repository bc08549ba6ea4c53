"""Learns each SWDE site's fields from two pages, and scores the selectors on other pages.

SWDE is by Qiang Hao, Rui Cai, Yanwei Pang and Lei Zhang (2011). Half of its 80 sites were used
while the costs in page/learning/costs.py were set, and the other half are for the score.
"""

import argparse
import html
import random
import statistics
import time
from pathlib import Path

from page.learning.fields import learn_field
from page.learning.places import View
from page.learning.values import Example
from page.page import Page

PAGES = 60


def truth_of(root, site):
    """Return each field's values, by page. A page may have several that are all right."""
    vertical, name = site.parent.name, site.name.partition("(")[0]
    truth = {}
    for file in sorted(root.glob(f"groundtruth/{vertical}/{name}-*.txt")):
        head, _, *rows = (line.split("\t") for line in file.read_text("utf-8-sig").split("\n"))
        truth[head[2].strip()] = {
            row[0]: [html.unescape(value).strip() for value in row[2:] if "<NULL>" not in value]
            for row in rows
        }
    return truth


def plain(text):
    return "".join(text.split())


def score(root, site):
    """Return each field's share of right values, and the CPU seconds that learning took."""
    truth, files = truth_of(root, site), sorted(site.glob("*.htm"))
    pages = {
        file.stem: Page(f"http://site.example/{file.stem}", file.read_text("utf-8-sig", "replace"))
        for file in sorted(random.Random(0).sample(files, min(PAGES, len(files))))
    }
    # A user would pick pages that have every field.
    chosen = sorted(pages, key=lambda n: -sum(bool(each[n]) for each in truth.values()))[:2]
    started, fields = time.process_time(), {}
    views = {number: View(pages[number]) for number in chosen}
    for name, values in truth.items():
        examples = [Example(views[n], (values[n][0],)) for n in chosen if values[n]]
        fields[name] = learn_field(name, examples, [], is_list=False) if examples else None
    seconds, shares = time.process_time() - started, []
    for name, field in fields.items():
        unseen = [number for number in pages if number not in chosen and truth[name][number]]
        found = [pages[n].fields(value=field.step.text)["value"] if field else "" for n in unseen]
        right = [
            plain(v or "") in map(plain, truth[name][n]) for n, v in zip(unseen, found, strict=True)
        ]
        shares += [statistics.mean(right)] if right else []
    return shares, seconds


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("swde", type=Path, help="a folder with the verticals and groundtruth/")
parser.add_argument("--dev", action="store_true", help="score the half that is for tuning")
options = parser.parse_args()
sites = sorted(options.swde.glob("*/*(*)"))[0 if options.dev else 1 :: 2]
results = [score(options.swde, site) for site in sites]
shares = [share for each, _ in results for share in each]
seconds = [each for _, each in results]
print(f"{len(sites)} sites, {len(shares)} fields: {statistics.mean(shares):.1%} exact values")
print(f"CPU seconds a site: median {statistics.median(seconds):.2f}, most {max(seconds):.2f}")
