"""Pages with the same content. The store keeps the first, and the run's end picks its URL.

Which copy arrives first is a matter of chance, and a re-crawl should give the same URL.
"""

import itertools
import os
from collections import defaultdict

import msgspec
from msgspec.structs import replace

from crawler.request.links import item_skip
from model.job import Record
from model.metadata import REVISION
from model.reasons import SAME_CONTENT
from persist.items import StoredPage, decode_page
from persist.stores.store import Store

BATCH = 500


class _Copy(msgspec.Struct, order=True):
    """One of several pages with the same content. The least has the best URL."""

    is_not_canonical: bool
    is_not_https: bool
    length: int
    url: str
    position: int
    parent: str


def with_content_digest(record: Record, digest: str, *, is_canonical: bool) -> Record:
    """Make the store take the page's items for repeats, if it has seen the digest."""
    identities = [
        key or (f"content {digest} {number}" if number else f"content {digest}")
        for number, key in enumerate(record.identities)
    ]
    if any(record.identities):  # some have the user's --key, so repeats are counted item by item
        return Record(record.key, record.body, identities)
    page = replace(decode_page(record.body), content=digest, is_canonical=is_canonical)
    return Record(record.key, msgspec.json.encode(page).decode(), identities)


def settle_duplicates(store: Store) -> None:
    """Give each kept item its best URL, and record the other URLs as skipped.

    A second call, as after a kill, changes nothing more.
    """
    skips = []
    for copies in _copies_by_content(store):
        first, (best, *others) = copies[0], sorted(copies)
        if best is not first:
            _swap(store, first.position, best.position)
        reason = f"{SAME_CONTENT} {best.url}"
        skips += [item_skip(each.url, each.parent, reason) for each in others]
    remaining = iter(skips)
    while batch := list(itertools.islice(remaining, BATCH)):
        store.add(batch)


def _copies_by_content(store: Store) -> list[list[_Copy]]:
    repeated = {decode_page(body).content for _, body, repeats in store.records() if 0 in repeats}
    repeated.discard("")
    groups: defaultdict[str, list[_Copy]] = defaultdict(list)
    for position, body, _ in store.records() if repeated else ():
        page = decode_page(body)
        if page.content in repeated:
            rank = not page.is_canonical, not page.url.startswith("https:"), len(page.url)
            groups[page.content].append(_Copy(*rank, page.url, position, page.parent))
    return list(groups.values())


def _swap(store: Store, one: int, other: int) -> None:
    """Let two records change pages. Each keeps its key, by which an output knows its row."""
    pages: dict[int, StoredPage] = {at: decode_page(store.record_at(at)) for at in (one, other)}
    bodies = {
        one: replace(pages[other], key=pages[one].key),
        other: replace(pages[one], key=pages[other].key),
    }
    store.rewrite_records({at: msgspec.json.encode(page).decode() for at, page in bodies.items()})
    store.set_metadata(REVISION, os.urandom(8).hex())
