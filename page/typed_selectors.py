"""Runs the selectors of --field and --follow.

They see the tree that a browser builds. One that matches nothing there is tried on the markup as it
was written, so "table > tr" works too, although a browser puts a <tbody> between the two.
"""

import contextlib
from collections.abc import Iterator

import turbohtml

from page.content.text import visible_text
from page.fields import attribute_values, matches_in, values_of
from page.page import Page
from page.selecting import attribute_in, link_query, split_selectors, split_srcset


def check(css: str) -> None:
    """Raise ValueError if the text is no selector."""
    page = Page("http://localhost/", "<p>text")
    matches_in(page.document, css)
    if "|" in css:  # only parsel refuses a namespace that nobody has declared
        with _only_a_browser_may_know_it():
            page.css(css)


def fields(page: Page, selectors: dict[str, str]) -> dict[str, str | list[str] | None]:
    """Give each field's first value, or all its values if its name ends in []."""
    found: dict[str, str | list[str] | None] = {}
    for name, css in selectors.items():
        values = filter(None, _values(page, css))
        found[name.removesuffix("[]")] = list(values) if name.endswith("[]") else next(values, None)
    return found


def links(page: Page, css: str) -> list[str]:
    """Return the URLs of the selected links, as `Page.links` does."""
    hrefs: list[str] = []
    for match in matches_in(page.document, link_query(css)):
        is_srcset = match.attribute.endswith("srcset")
        hrefs += split_srcset(match.raw()) if is_srcset else [match.raw()]
    for part in _unmatched(page, css):
        with _only_a_browser_may_know_it():
            hrefs += page.links(part)
    return page.resolve_all(hrefs)


def _values(page: Page, css: str) -> Iterator[str]:
    yield from values_of(matches_in(page.document, css), page.absolute)
    for part in _unmatched(page, css):
        with _only_a_browser_may_know_it():
            yield from _values_as_written(page, part)


def _values_as_written(page: Page, css: str) -> Iterator[str]:
    attribute = attribute_in(css)
    if attribute is None and page.extract(text=f"{css} ::text")["text"] is None:
        return  # this was found out without building a second tree
    for value in page.extract(values=[css])["values"]:
        if attribute is None:  # the value is an element's markup
            element = turbohtml.parse_fragment(value, "template")
            value = visible_text(element) or element.text
        yield from attribute_values(attribute or "", value, page.absolute)


def _unmatched(page: Page, css: str) -> list[str]:
    return [part for part in split_selectors(css) if not matches_in(page.document, part)]


def _only_a_browser_may_know_it() -> contextlib.suppress:
    """parsel refuses newer selectors, such as :nth-child(2 of .a), with these errors."""
    return contextlib.suppress(SyntaxError, RuntimeError)
