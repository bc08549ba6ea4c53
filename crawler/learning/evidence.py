"""What the last good run got from a few pages of each parser, beside those pages today."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from crawler.learning.learn import Fetch
from crawler.learning.site_file import LINKS_TO
from page.learning.places import View
from page.page import Page
from persist.analysis.health import is_filled
from persist.items import StoredPage, read_pages
from persist.stores.store import Store
from support.identity import link_checksums
from support.urls import dedupe_key

PAGES = 12  # of each parser
Record = dict[str, Any]  # an item's fields, or a link with the item that it led to


@dataclass
class Witness:
    """One page: today's, with what it gave in the last good run."""

    view: View
    items: list[Record]
    links: list[Record]
    known: Mapping[str, set[bytes]]  # the checksums of all the run's URLs, by type of link

    def records_with(self, purpose: str) -> list[Record]:
        """Return the records that have the field or link. A list's args are in its links' items."""
        records = self.links if purpose.startswith(LINKS_TO) or not self.items else self.items
        return [record for record in records if is_filled(record.get(purpose))]


def gather_witnesses(
    store: Store, parsers: set[str], fetch: Fetch
) -> dict[str, list[Witness] | str]:
    """Return each parser's witnesses, or why none of its pages could be fetched."""
    chosen = _choose_pages(store, parsers)
    known: defaultdict[str, set[bytes]] = defaultdict(set)
    for _, page in read_pages(store):
        known[LINKS_TO + short_name(page.parser)].add(link_checksums([page.asked or page.url]))
    links = _links_of(store, [page for pages in chosen.values() for page in pages])
    found: dict[str, list[Witness] | str] = {}
    for parser, pages in chosen.items():
        fetched = fetch([page.asked or page.url for page in pages])
        witnesses = [
            Witness(
                View(today),
                [flattened(item.fields()) for item in page.items],
                links[page.place],
                known,
            )
            for page in pages
            if isinstance(today := fetched[page.asked or page.url], Page)
        ]
        found[parser] = witnesses or str(next(iter(fetched.values())))
    return found


def flattened(fields: Mapping[str, Any]) -> Record:
    """Give the fields of an inner dict their own names too, as selectors have those."""
    inner = [flattened(value) for value in fields.values() if isinstance(value, dict)]
    return {name: value for each in inner for name, value in each.items()} | dict(fields)


def short_name(parser: str) -> str:
    """Return a parser's name as the site's source has it."""
    return "" if parser.endswith(":file_item") else parser.rpartition(":")[2]


def _plain_pages(store: Store, parsers: set[str]) -> Iterator[StoredPage]:
    """Yield the pages that a plain GET of their URL gave."""
    for _, page in read_pages(store):
        is_plain = page.key.count(" ") == 1 and not (page.is_failure or page.status or page.is_data)
        if is_plain and short_name(page.parser) in parsers:
            yield page


def _choose_pages(store: Store, parsers: set[str]) -> dict[str, list[StoredPage]]:
    """Take pages from all over the run, and more where a field is seldom filled or seldom empty."""
    totals: defaultdict[str, int] = defaultdict(int)
    for page in _plain_pages(store, parsers):
        totals[page.parser] += 1
    chosen: defaultdict[str, dict[str, StoredPage]] = defaultdict(dict)
    passed: defaultdict[str, int] = defaultdict(int)
    seen: defaultdict[tuple[str, str, bool], int] = defaultdict(int)
    for page in _plain_pages(store, parsers):
        number, passed[page.parser] = passed[page.parser], passed[page.parser] + 1
        pages = chosen[short_name(page.parser)]
        fields = page.items[0].fields() if page.items else {}
        cases = [(page.parser, name, is_filled(value)) for name, value in fields.items()]
        is_due = number * PAGES % totals[page.parser] < PAGES
        if is_due or (len(pages) < 2 * PAGES and any(seen[case] < 3 for case in cases)):
            pages[page.url] = page
            for case in cases:
                seen[case] += 1
    return {parser: list(pages.values()) for parser, pages in chosen.items()}


def _links_of(store: Store, pages: list[StoredPage]) -> dict[str, list[Record]]:
    """Find the pages that each of these linked to. A pager's way back is not needed."""
    by_place = {page.place: page for page in pages}
    linked_from: defaultdict[bytes | str, set[str]] = defaultdict(set)
    keeps_links = any(page.links for _, page in read_pages(store))  # release 0.1.0 did not
    for page in pages:
        checksums = [page.links[start : start + 4] for start in range(0, len(page.links), 4)]
        for mark in checksums if keeps_links else [page.url]:
            linked_from[mark].add(page.place)
    links: dict[str, list[Record]] = {page.place: [] for page in pages}
    for _, child in read_pages(store):
        url = child.asked or child.url
        for parent in linked_from.get(link_checksums([url]) if keeps_links else child.parent, ()):
            if child.parser == by_place[parent].parser and child.parent != by_place[parent].url:
                continue
            fields = flattened(child.items[0].fields()) if len(child.items) == 1 else {}
            links[parent].append(fields | {LINKS_TO + short_name(child.parser): dedupe_key(url)})
    return links
