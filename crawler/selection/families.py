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
    leads: set[str]  # those of another kind than the parent's own, such as its page number
    is_doubted: bool  # they are likely to be a session id or the like

    def may_name_a_record(self, parent: UrlParts) -> bool:
        """A random value may be a record's id, if the parent's URL has nothing like it."""
        return self.parts.has_token and not parent.has_token


@dataclass(frozen=True)
class _Parent:
    """A page that has just been measured, as far as its links need to know it."""

    parts: UrlParts
    words: set[str]  # of its URL
    fruitless: int  # what its links inherit
    trusts_its_pager: bool


class Families:
    """What this process has learnt about a site's URLs. A resume learns it again."""

    def __init__(self) -> None:
        self._kept_text = SeenText()
        self._other_text = SeenText()
        self._urls = Seen()
        self._values = Seen()
        self._listings = Seen()
        self._copying_kinds: set[tuple[str, frozenset[str]]] = set()  # their last page was a copy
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
        text, words = self._kept_text if is_kept else self._other_text, words_of(url)
        if UrlParts.of(url).page_number:  # each page of a pager shows a new run of numbers
            words |= content.page_numbers()
        with self._lock:
            return text.measure(content, words, reads_all=request.is_variant)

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
            self._note_kind(parts, is_copy=not novelty.has_new_line)
            unseen = {
                each.url: self._link(each.url, parts, words, is_on_a_copy=not novelty.has_new_line)
                for each in links
                if each.url not in self._urls
            }
            leads = {lead for link in unseen.values() if not link.is_doubted for lead in link.leads}
            is_fruitful = novelty.score >= ENOUGH or bool(leads - words)
            if is_fruitful:
                fruitless = 0
            elif self._is_new_listing(parts, [each for each in all_urls if each not in unseen]):
                fruitless = LITTLE
            else:
                # A thin page has a name of its own. An empty list has only a number or a date.
                is_thin = novelty.has_new_name and not (parts.is_dated or parts.page_number)
                has_ids = any(link.may_name_a_record(parts) for link in unseen.values())
                has_little = novelty.score >= SOME or leads or is_thin or has_ids
                fruitless = request.fruitless + (LITTLE if has_little else NOTHING)
            if request.family:
                self._count(request.family, parts, novelty, len(unseen), is_fruitful=is_fruitful)
            if fruitless < CHAIN_PATIENCE:  # otherwise another page may yet vouch for these links
                self._urls.add_all(unseen)
                self._values.add_all([new for link in unseen.values() for new in link.new_values])
        trusts_its_pager = is_fruitful or not request.is_variant
        parent = _Parent(parts, words, fruitless, trusts_its_pager)
        return [
            _marked(each, unseen[each.url], parent) if each.url in unseen else each
            for each in links
        ]

    def _note_kind(self, page: UrlParts, *, is_copy: bool) -> None:
        if not is_copy:
            self._copying_kinds.discard(page.kind)
        elif len(self._copying_kinds) < MAX_REMEMBERED:
            self._copying_kinds.add(page.kind)

    def _link(
        self, url: str, parent: UrlParts, parent_words: set[str], *, is_on_a_copy: bool
    ) -> _Link:
        """Words that repeat the parent's URL, as in /login?next=/cart, are no new value.

        A page with no line of its own may be a list whose links all say "View". So its leads
        are doubted only if their kind gives copies too, as when a session id keeps changing.
        """
        parts = UrlParts.of(url)
        new_values = [
            (place, value)
            for place, value in parts.values()
            if (place, value) not in self._values
            and (value.isdecimal() or not words_of(value) <= parent_words)
        ]
        leads = _leads(parent, parts, new_values) if new_values else set()
        is_doubted = is_on_a_copy and (not leads or parts.kind in self._copying_kinds)
        return _Link(parts, new_values, leads, is_doubted)

    def _is_new_listing(self, page: UrlParts, known_urls: list[str]) -> bool:
        """Say whether the page has a new choice of known links, apart from its own pager's.

        Such a list is not at its end, although its entries have all been found elsewhere.
        """
        own_kind, links = page.kind, map(UrlParts.of, known_urls)
        return self._listings.add(frozenset(link.url for link in links if link.kind != own_kind))

    def _count(
        self, family: str, parts: UrlParts, novelty: Novelty, new_links: int, *, is_fruitful: bool
    ) -> None:
        """Add a suspect page to the figures of its family and its shape."""
        # A page with a line of its own and few links may be a short real one, and breeds no more.
        has_own_text = novelty.score > SOME if parts.is_dated else novelty.has_new_line
        is_harmless = has_own_text and new_links < MANY_LINKS and not parts.repeats_a_folder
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
    if parts.repeats_a_folder:  # each turn of such a loop has another shape
        return f"{parts.path.partition('/')[0]}/**"
    return f"{parts.shape}?*" if parts.query else parts.shape


def combines_filters(request: StoredRequest, links: Iterable[str]) -> bool:
    """Say whether a page narrows a fruitless one, and many of its links narrow it further."""
    page = UrlParts.of(request.url)
    if not (request.fruitless and page.narrows(UrlParts.of(request.parent))):
        return False
    return sum(UrlParts.of(link).narrows(page) for link in links) >= MANY_LINKS


def _leads(page: UrlParts, link: UrlParts, new_values: list[tuple[str, str]]) -> set[str]:
    own_places, is_own_shape = {place for place, _ in page.values()}, link.shape == page.shape
    return {
        value
        for place, value in new_values
        if place not in own_places or not ("?" in place or is_own_shape)
    }


def _marked(request: StoredRequest, link: _Link, parent: _Parent) -> StoredRequest:
    request = replace(request, fruitless=parent.fruitless)
    is_later_page = link.parts.is_later_page_of(parent.parts)
    if is_later_page and parent.trusts_its_pager:
        return request
    if not parent.fruitless and link.parts.translates(parent.parts):
        return request  # a site may have translated only a few of its pages
    if is_later_page or link.is_doubted or not link.new_values:
        family = link.parts.family(parent.parts, parent.words)
        return replace(request, is_variant=True, family=family)
    return replace(request, is_variant=link.parts.adds_to_the_query_of(parent.parts))
