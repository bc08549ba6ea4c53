"""Notices families of URLs that bring nothing new, such as filters and calendars.

A page is fruitful if it has new text, or links to a new kind of value, such as a new product's
id. A link with a new value is followed. A link that only recombines known values, as filters do,
is a suspect: it waits until the others are done, and is skipped once many of its family in a row
have been fruitless. Any chain of fruitless pages ends too, however new its page numbers are.
"""

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from crawler.selection.content import Content
from crawler.selection.novelty import ENOUGH, SOME, Novelty, SeenText
from crawler.selection.seen import MAX_REMEMBERED, Seen
from crawler.selection.url_parts import UrlParts, words_of
from model.reasons import NOTHING_NEW
from model.stored_request import StoredRequest

FAMILY_PATIENCE = 20  # fruitless pages in a row, with one shape and the same names in the query
SHAPE_PATIENCE = 50  # the same, with any query or any date
# A chain ends after 30 pages with nothing new, or 300 with little.
NOTHING, LITTLE, CHAIN_PATIENCE = 10, 1, 300
MANY_LINKS = 3  # more new links than a "previous" and a "next"


@dataclass(frozen=True, slots=True)
class _Link:
    """A URL that the crawl has not met before."""

    parts: UrlParts
    new_values: list[tuple[str, str]]  # each with its place


@dataclass(frozen=True)
class _Parent:
    """A page that has just been measured, as far as its links need to know it."""

    parts: UrlParts
    words: set[str]  # of its URL
    fruitless: int  # what its links inherit
    is_copy: bool  # it has no line of its own
    trusts_its_pager: bool


class Families:
    """What this process has learnt about a site's URLs. A resume learns it again."""

    def __init__(self) -> None:
        self._kept_text = SeenText()
        self._other_text = SeenText()
        self._urls = Seen()
        self._values = Seen()
        self._listings = Seen()
        # By family and by shape: the fruitless pages in a row, and all the fruitful ones.
        self._streaks: Counter[str] = Counter()
        self._successes: Counter[str] = Counter()
        self._lock = threading.Lock()

    def skip_reason(self, request: StoredRequest) -> str:
        """Return why a suspect link is not worth fetching, or ""."""
        if not request.family:
            return ""
        parts = UrlParts.of(request.url)
        # A calendar has quiet months, and a path is seldom a filter, so both get more patience.
        has_filter = bool(parts.query) and not parts.is_dated
        if has_filter and self._is_spent(request.family, FAMILY_PATIENCE):
            return f"{NOTHING_NEW}: {request.family}"
        if request.fruitless and self._is_spent(_any_query(parts), SHAPE_PATIENCE):
            return f"{NOTHING_NEW}: {_any_query(parts)}"
        return ""

    def measure(
        self, request: StoredRequest, url: str, content: Content, *, is_kept: bool
    ) -> Novelty:
        """Say what is new about a page. Text that is not kept never makes a later page look old."""
        text = self._kept_text if is_kept else self._other_text
        with self._lock:
            return text.measure(content, words_of(url), reads_all=request.is_variant)

    def mark(
        self,
        request: StoredRequest,
        url: str,
        novelty: Novelty,
        links: list[StoredRequest],
        all_urls: Sequence[str],
    ) -> list[StoredRequest]:
        """Count a page as fruitful or not, and return its `links` with their marks.

        `links` are those that the store may not have yet. `all_urls` are all that the page has.
        """
        parts, words = UrlParts.of(url), words_of(url)
        with self._lock:
            self._urls.add(url)
            unseen = {
                each.url: self._link(each.url, words)
                for each in links
                if each.url not in self._urls
            }
            leads = _leads(parts, unseen.values()) if novelty.has_new_line else set()
            is_fruitful = novelty.score >= ENOUGH or bool(leads - words)
            if is_fruitful:
                fruitless = 0
            elif self._is_new_listing(parts, [each for each in all_urls if each not in unseen]):
                fruitless = LITTLE
            else:
                has_little = novelty.score >= SOME or leads
                fruitless = request.fruitless + (LITTLE if has_little else NOTHING)
            if request.family:
                self._count(request.family, parts, novelty, len(unseen), is_fruitful=is_fruitful)
            if fruitless < CHAIN_PATIENCE:  # otherwise another page may yet vouch for these links
                self._urls.add_all(unseen)
                self._values.add_all([new for link in unseen.values() for new in link.new_values])
        trusts_its_pager = is_fruitful or not request.is_variant
        parent = _Parent(parts, words, fruitless, not novelty.has_new_line, trusts_its_pager)
        return [
            _marked(each, unseen[each.url], parent) if each.url in unseen else each
            for each in links
        ]

    def _link(self, url: str, parent_words: set[str]) -> _Link:
        """Words that repeat the parent's URL, as in /login?next=/cart, are no new value."""
        parts = UrlParts.of(url)
        new_values = [
            (place, value)
            for place, value in parts.values()
            if (place, value) not in self._values
            and (value.isdecimal() or not words_of(value) <= parent_words)
        ]
        return _Link(parts, new_values)

    def _is_new_listing(self, page: UrlParts, known_urls: list[str]) -> bool:
        """Say whether the page has a new choice of known links, apart from its own pager's.

        Such a list is not at its end, although its entries have all been found elsewhere.
        """
        own_kind = page.shape, page.names
        links = map(UrlParts.of, known_urls)
        return self._listings.add(
            frozenset(link.url for link in links if (link.shape, link.names) != own_kind)
        )

    def _count(
        self, family: str, parts: UrlParts, novelty: Novelty, new_links: int, *, is_fruitful: bool
    ) -> None:
        """Add a suspect page to the figures of its family and its shape."""
        # A page with a line of its own and few links may be a short real one, and breeds no more.
        has_own_text = novelty.score > SOME if parts.is_dated else novelty.has_new_line
        is_harmless = has_own_text and new_links < MANY_LINKS
        if len(self._streaks) > MAX_REMEMBERED:
            self._streaks.clear()
            self._successes.clear()
        for name in {family, _any_query(parts)}:
            if is_fruitful:
                self._streaks[name] = 0
                self._successes[name] += 1
            elif not is_harmless:
                self._streaks[name] += 1

    def _is_spent(self, name: str, patience: int) -> bool:
        """A family that has been fruitful gets longer, since its real pages may be sparse."""
        return self._streaks[name] >= patience + 2 * min(self._successes[name], 5 * patience)


def chain_skip_reason(link: StoredRequest) -> str:
    """Return why a marked link is one step too far along a fruitless chain, or ""."""
    if link.fruitless < CHAIN_PATIENCE:
        return ""
    return f"{NOTHING_NEW}: {_any_query(UrlParts.of(link.url))}"


def _any_query(parts: UrlParts) -> str:
    return f"{parts.shape}?*" if parts.query else parts.shape


def _leads(page: UrlParts, links: Iterable[_Link]) -> set[str]:
    """Return the links' new values, apart from those of the page's own kind, such as its number."""
    own_places, own_shape = {place for place, _ in page.values()}, page.shape
    return {
        value
        for link in links
        for place, value in link.new_values
        if place not in own_places or ("?" not in place and link.parts.shape != own_shape)
    }


def _marked(request: StoredRequest, link: _Link, parent: _Parent) -> StoredRequest:
    request = replace(request, fruitless=parent.fruitless)
    is_later_page = link.parts.is_later_page_of(parent.parts)
    if is_later_page and parent.trusts_its_pager:
        return request
    # The links of a copy can only be new because they carry a new session id or the like.
    if is_later_page or parent.is_copy or not link.new_values:
        family = link.parts.family(parent.parts, parent.words)
        return replace(request, is_variant=True, family=family)
    return replace(request, is_variant=link.parts.adds_to_the_query_of(parent.parts))
