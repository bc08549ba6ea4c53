"""Finds the pages that link to a URL, from the checksums that each stored page keeps."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field

from persist.items import read_pages
from persist.stores.store import Store
from support.identity import link_checksums

EXAMPLES = 5


@dataclass
class Parents:
    """The pages that link to one URL."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, url: str) -> None:
        """Count one more page."""
        self.count += 1
        if len(self.examples) < EXAMPLES:
            self.examples.append(url)


def find_parents(store: Store, first_parents: Mapping[str, str]) -> dict[str, Parents]:
    """For each URL, given with the page or sitemap that first led to it, find them all."""
    found = {url: Parents() for url in first_parents}
    wanted: dict[int, list[str]] = {}
    for url, first in first_parents.items():
        wanted.setdefault(_unpack(link_checksums([url]))[0], []).append(url)
        if first:
            found[url].add(first)
    counted: set[int] = set()  # a page may have been parsed several times
    for _, page in read_pages(store) if wanted else ():
        for checksum in wanted.keys() & _unpack(page.links):
            if hash((page.url, checksum)) in counted:
                continue
            counted.add(hash((page.url, checksum)))
            for url in wanted[checksum]:
                if page.url not in (first_parents[url], url):
                    found[url].add(page.url)
    return found


def _unpack(checksums: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(checksums) // 4}I", checksums)
