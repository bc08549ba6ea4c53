"""Names a likely trap while it is being crawled, where the user has chosen the links."""

import logging
import re
from collections import Counter

from crawler.selection.seen import MAX_REMEMBERED, Seen
from crawler.selection.url_parts import UrlParts, words_of
from model.job import Outcome
from model.stored_request import CrawlJob
from support.urls import WEB_SCHEMES

PATIENCE = 100  # pages in a row
LINKS_READ = 20  # of each page's links
_MAY_BE_ENDLESS = re.compile(r"\?|\d(/|\.html?)?$")
log = logging.getLogger("skitter")


class TrapWarning:
    """Watches for pages that lead only to more of their own kind, and to no new value."""

    def __init__(self) -> None:
        self._values = Seen()
        self._streaks: Counter[str] = Counter()
        self._named: set[str] = set()

    def on_committed(self, outcomes: list[Outcome]) -> None:
        """Look at the links that these pages have queued."""
        for outcome in outcomes:
            job = outcome.job
            if outcome.jobs and isinstance(job, CrawlJob) and _MAY_BE_ENDLESS.search(job.url):
                keys = [each.key for each in outcome.jobs[:LINKS_READ] if not each.skip_reason]
                urls = [key.partition(" ")[0] for key in keys if key.startswith(WEB_SCHEMES)]
                has_items = bool(outcome.record and outcome.record.identities)
                self._count(UrlParts.of(job.url), urls, has_items=has_items)

    def _count(self, page: UrlParts, urls: list[str], *, has_items: bool) -> None:
        shape, words, has_own_kind = page.shape, words_of(page.url), False
        for link in map(UrlParts.of, urls):
            new = self._values.add_all(link.values())
            is_own_kind = link.shape == shape and bool(link.names) == bool(page.names)
            is_new = any(not words_of(value) <= words for _, value in new)
            if link.is_later_page_of(page):
                is_new = has_items  # an API's pages lead only to the next, but give items
            if is_new:
                self._streaks.pop(shape, None)
                return
            if has_items and len(urls) == 1 and not link.is_dated:
                return  # it may be an API's cursor
            has_own_kind |= is_own_kind or link.is_later_page_of(page)
        if len(self._streaks) > MAX_REMEMBERED:
            self._streaks.clear()
        self._streaks[shape] += has_own_kind
        if self._streaks[shape] >= PATIENCE and shape not in self._named:
            self._named.add(shape)
            log.warning(
                "%s may be a crawler trap: %s of its pages in a row have led only to more of "
                "their own kind, such as %s. Narrow the links that are followed, or use --exclude.",
                shape,
                PATIENCE,
                page.url[:200],
            )
