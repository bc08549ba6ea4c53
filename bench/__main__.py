"""python -m bench [NAME...]: run the benchmarks, and print Markdown tables."""

import argparse
import tempfile
from pathlib import Path

from bench import crawls, queues, rendering, scale, sites

BENCHMARKS = {
    function.__name__: function
    for m in (crawls, rendering, queues, scale)
    for function in m.BENCHMARKS
}

listing = "\n".join(f"  {name:10} {function.__doc__}" for name, function in BENCHMARKS.items())
parser = argparse.ArgumentParser(epilog=listing, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("names", nargs="*", metavar="NAME", help="the benchmarks to run (all)")
parser.add_argument("--runs", type=int, default=3, help="runs of each contender (3)")
parser.add_argument("--products", type=int, default=10_000, help="size of the shop (10000)")
parser.add_argument("--alone", action="store_true", help="leave the peers out")
bench = parser.parse_args()
if unknown := set(bench.names) - set(BENCHMARKS):
    parser.error(f"no such benchmark: {', '.join(unknown)}")

with tempfile.TemporaryDirectory() as root:
    bench.root = Path(root)
    with sites.serve(bench.root, bench.products) as bench.ports:
        for name in bench.names or BENCHMARKS:
            BENCHMARKS[name](bench)
