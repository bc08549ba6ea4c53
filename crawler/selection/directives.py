"""What a page asks of crawlers: noindex, nofollow and its canonical URL."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from model.http import Headers
from page.page import Page
from support.urls import resolve

# These rules take a value after a colon. Any other word before a colon names a crawler.
_RULES_WITH_VALUES = re.compile(r"max-[\w-]+|unavailable_after|.*\s.*")
_NOFOLLOW_LINKS = ":is(a, area)[href][rel~=nofollow i]:not([rel~=next i])"


@dataclass(frozen=True)
class Directives:
    """The wishes of one page."""

    noindex: bool = False  # do not store it
    nofollow: bool = False  # follow none of its links
    canonical: str = ""  # the URL under which it should be stored


def read_directives(page: Page, user_agent: str, *, is_html: bool) -> Directives:
    """Read the page's headers, and its <meta> and <link> elements."""
    our_names = {"robots", *re.findall(r"[\w-]+", user_agent.lower())}
    rules = set(_header_rules(page, our_names))
    canonicals = set(_header_canonicals(page))
    if is_html:
        for meta in page.document.select("meta[name][content]"):
            if str(meta.attr("name")).strip().lower() in our_names:
                rules.update(_words(str(meta.attr("content"))))
        for link in page.document.select("link[rel~=canonical i][href]"):
            canonicals.add(page.urljoin(str(link.attr("href"))) or "")
    return Directives(
        noindex=bool(rules & {"noindex", "none"}),
        nofollow=bool(rules & {"nofollow", "none"}),
        canonical=canonicals.pop() if len(canonicals) == 1 else "",  # two cannot both be right
    )


def nofollow_links(page: Page) -> set[str]:
    """Return the URLs to which every link on the page says rel=nofollow."""
    marked = page.document.select(_NOFOLLOW_LINKS)
    if not marked:
        return set()
    others = page.document.select(f":is(a, area)[href]:not({_NOFOLLOW_LINKS})")
    base, encoding = page.base_url, page.encoding
    nofollow, plain = (
        {resolve(base, str(link.attr("href")), encoding) or "" for link in links}
        for links in (marked, others)
    )
    return nofollow - plain


def _header_rules(page: Page, our_names: set[str]) -> Iterator[str]:
    """Yield those rules of X-Robots-Tag that are for every crawler, or for this one."""
    assert isinstance(page.headers, Headers)
    for line in page.headers.get_all("x-robots-tag") if "x-robots-tag" in page.headers else ():
        crawler = "robots"
        for part in line.lower().split(","):
            name, colon, rest = part.strip().partition(":")
            if colon and not _RULES_WITH_VALUES.fullmatch(name):
                crawler, part = name, rest
            if crawler in our_names:
                yield from _words(part)


def _words(rules: str) -> list[str]:
    """Split a list of rules. The "none" of "max-image-preview: none" is not one of them."""
    return re.findall(r"[\w-]+(?:\s*:\s*[\w-]+)?", rules.lower())


def _header_canonicals(page: Page) -> Iterator[str]:
    header = page.headers.get("link", "")
    if "canonical" in header.lower():
        from requests.utils import parse_header_links

        for link in parse_header_links(header):
            if "canonical" in link.get("rel", "").lower().split():
                yield resolve(page.url, link["url"]) or ""
