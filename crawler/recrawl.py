"""Conditional requests: a page that answers 304 keeps the items and links of the last run.

They are trusted only if the code and the arguments that made them are still the same.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from crawler.fingerprint import fingerprint
from crawler.plan import Plan
from model.visit import Trip, Visit
from parser.page import Page
from persist.items import decode_page
from scheduler.backlog import Store


class Memo(msgspec.Struct, array_like=True):
    code: str
    args: object
    validators: dict[str, str]
    file: str
    links: list[Visit]


_decode = msgspec.json.Decoder(Memo).decode


class Recrawl:
    def __init__(self, plan: Plan, previous: Store | None) -> None:
        self._previous = previous
        firsts: list[Any] = [plan.site, *plan.start, *filter(None, [plan.login])]
        parsers = dict.fromkeys(first.parser for first in firsts)  # the rest are reached from these
        self.code = "".join(
            fingerprint(p, plan.file, plan.settings.key, plan.settings.render) for p in parsers
        )

    def memo(self, trip: Trip, page: Page, links: list[Visit]) -> bytes:
        validators, headers = {}, page.headers
        if etag := headers.get("etag"):
            validators["If-None-Match"] = etag
        # A date cannot show a second change within the second in which the page was served.
        if (modified := headers.get("last-modified")) and modified != headers.get("date"):
            validators["If-Modified-Since"] = modified
        if not validators or not _is_repeatable(trip.visit) or page.warning:
            return b""
        file = str(page.path or "")
        memo = msgspec.json.encode(Memo(self.code, trip.visit.args, validators, file, links))
        return memo if len(memo) < 2048 else zlib.compress(memo, 1)

    def validators(self, trip: Trip, key_of: Callable[[Trip], str]) -> dict[str, str]:
        """The headers that ask for a 304. What that would stand for is left in `trip.recalled`."""
        trip.recalled = None
        if not self._previous or trip.peek or not _is_repeatable(trip.visit):
            return {}
        if not (found := self._previous.recall(key_of(trip))):
            return {}
        body, stored = found
        memo = _decode(stored if stored.startswith(b"[") else zlib.decompress(stored))
        if (memo.code, memo.args) != (self.code, trip.visit.args):
            return {}
        if memo.file and not Path(memo.file).is_file():
            return {}
        trip.recalled = decode_page(body).items, memo.links, stored
        return memo.validators


def _is_repeatable(visit: Visit) -> bool:
    """What a script shows can change while its page stays the same."""
    return visit.method == "GET" and visit.kind in ("page", "file") and not visit.render
