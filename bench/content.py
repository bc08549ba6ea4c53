"""Main content beside trafilatura's: word F1 and CPU time on WCXB, and code blocks in Markdown.

python -m bench.content WCXB_FOLDER [--split dev]
"""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import mean

from bench.measure import HERE, peers_python
from bench.sites import MANUALS
from bench.wcxb import read_split, word_f1
from page.page import Page

URL = "https://site.example/"
FENCED = re.compile(r"^([ >]*)(?:(?:[-*]|\d+\.) +)*(`{3,}).*\n((?s:.*?))^[ >]*\2$", re.MULTILINE)
PAGES_OF_A_MANUAL = 100


def with_skitter(html, as_markdown):
    started = time.process_time()
    page = Page(URL, html)
    text = page.markdown() if as_markdown else page.main_text()
    return text, time.process_time() - started


def start_trafilatura(python):
    """Return a function like `with_skitter`. The two take turns, so that noise hits both."""
    command = [python, HERE / "contenders" / "with_trafilatura.py"]
    peer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def extract(html, as_markdown):
        print(json.dumps([html, as_markdown]), file=peer.stdin, flush=True)
        return json.loads(peer.stdout.readline() or sys.exit("trafilatura has ended"))

    return extract


def compare_text(samples, contenders):
    scores, seconds = {name: [] for name in contenders}, dict.fromkeys(contenders, 0)
    for extract in contenders.values():
        extract(samples[0].html(), False)  # imports are not timed
    for sample in samples:
        html = sample.html()
        for name, extract in contenders.items():
            text, spent = extract(html, False)
            scores[name].append((sample.kind, word_f1(text, sample.content)))
            seconds[name] += spent
    kinds = sorted({sample.kind for sample in samples})
    print(f"| {len(samples)} pages | Word F1 | CPU ms a page | {' | '.join(kinds)} |")
    print("| --- |" + " --: |" * (2 + len(kinds)))
    for name, found in scores.items():
        by_kind = [f"{mean(f1 for each, f1 in found if each == kind):.3f}" for kind in kinds]
        overall, milliseconds = mean(f1 for _, f1 in found), 1000 * seconds[name] / len(samples)
        print(f"| {name} | {overall:.3f} | {milliseconds:.1f} | {' | '.join(by_kind)} |")


def fenced_code(markdown):
    """Return each fenced block, without the indentation of the list or quote that it is in."""
    blocks = set()
    for match in FENCED.finditer(markdown):
        closing_line = match[0].rpartition("\n")[2]
        indentation = len(closing_line) - len(match[2])
        lines = [line[indentation:] for line in match[3].split("\n")]
        blocks.add("\n".join(lines).strip("\n").rstrip())
    return blocks


def compare_code(contenders):
    print(f"\n| Manual | Code blocks | {' | '.join(f'Exact, {name}' for name in contenders)} |")
    print("| --- | --: |" + " --: |" * len(contenders))
    for manual, folder in MANUALS.items():
        files = sorted(Path(folder).rglob("*.html"))
        total, exact = 0, dict.fromkeys(contenders, 0)
        for file in files[:: len(files) // PAGES_OF_A_MANUAL or 1]:
            html = file.read_text(encoding="utf-8")
            blocks = [
                pre.text.strip("\n").rstrip() for pre in Page(URL, html).document.select("pre")
            ]
            total += len(blocks)
            for name, extract in contenders.items():
                written = fenced_code(extract(html, True)[0])
                exact[name] += sum(block in written for block in blocks)
        print(f"| {manual} | {total} | {' | '.join(map(str, exact.values()))} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", help="a copy of WCXB")
    parser.add_argument("--split", choices=["test", "dev"], default="test", help="(test)")
    parser.add_argument("--python", help="a Python that has trafilatura (that of bench/.peers)")
    options = parser.parse_args()
    samples = read_split(options.folder, options.split)
    trafilatura = start_trafilatura(options.python or peers_python())
    contenders = {"Skitter": with_skitter, "trafilatura": trafilatura}
    compare_text(samples, contenders)
    compare_code(contenders)


if __name__ == "__main__":
    main()
