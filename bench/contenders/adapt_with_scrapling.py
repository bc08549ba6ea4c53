"""Scrapling's adaptive selectors on cases from standard input: two pages, and a value on each.

It saves the smallest element that holds the old value. It is right if the first element that it
finds again holds the new value and little else. A value of None means that the field has gone.
"""

import json
import logging
import sys
import tempfile
from collections import Counter

from scrapling import Selector


def plain(text):
    return "".join(text.split())


def first(value):
    return plain(value[0] if isinstance(value, list) else value)


logging.disable(logging.WARNING)
totals = Counter()
with tempfile.TemporaryDirectory() as folder:
    for number, (before, after, old, new) in enumerate(json.load(sys.stdin)):
        storage = {"storage_file": f"{folder}/saved.db", "url": "https://shop.example/"}
        pages = [Selector(each, adaptive=True, storage_args=storage) for each in (before, after)]
        holding = pages[0].xpath("//*[not(ancestor-or-self::nav or self::script or self::title)]")
        holding = [e for e in holding if first(old) in plain(e.get_all_text())]
        pages[0].save(min(holding[::-1], key=lambda e: len(plain(e.get_all_text()))), str(number))
        found = pages[1].css("#nothing-matches", identifier=str(number), adaptive=True)
        text = plain(found[0].get_all_text()) if found else ""
        is_right = new is not None and first(new) in text and len(text) < len(first(new)) + 25
        totals["removed" if new is None else "broken"] += 1
        totals["mended"] += is_right
        totals["mended wrongly"] += bool(found) and not is_right
print("Scrapling:", dict(totals))
