"""The one way to read fields: for `page.fields` and `page.each`, and for --field and --each.

Selectors see the tree that a browser builds. One that matches nothing there is tried on the markup
as it was written, so "table > tr" works too, although a browser puts a <tbody> between the two.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import turbohtml
from turbohtml import Document, Element, Node

from page.content.text import visible_text
from page.reading.matching import Match, Query, Root, find, in_page_order, queries_in, split_queries
from page.reading.source import Source
from page.selecting import link_query, scan, split_srcset

Selectors = Mapping[str, str | list[str]]  # a string takes the first value, and a list takes all
_Field = tuple[str, tuple[Query, ...], bool]  # its name, its selectors, and whether it takes all
_FROM_THE_TOP = re.compile(r"[\w-]*[(\s]*//")


def read_fields(page: Source, selectors: Selectors) -> dict[str, Any]:
    """Give each field's value, or None or an empty list if the page has none."""
    return _read(page, page.document, checked_fields(selectors))


def read_each(page: Source, selector: str, selectors: Selectors) -> list[dict[str, Any]]:
    """Read the fields inside each element that matches."""
    fields = checked_fields(selectors, in_rows=True)
    return [_read(page, row, fields) for row in elements_of(page, selector)]


def read_links(page: Source, selector: str) -> list[str]:
    """Return the selected links as they are written."""
    hrefs: list[str] = []
    for match in _matches(page, page.document, queries_in(link_query(selector))):
        if match.attribute.endswith("srcset"):
            hrefs += split_srcset(match.raw())
        elif not match.attribute and match.value is None and isinstance(match.node, Element):
            hrefs += filter(None, map(match.node.attr, ("href", "src")))
        else:
            hrefs.append(match.raw())
    return hrefs


def elements_of(page: Source, selector: str) -> list[Element]:
    """Return the elements that a selector of rows or of tables matches."""
    if not isinstance(selector, str):
        raise TypeError(f"a selector must be a string, not {selector!r}")
    queries = queries_in(selector)
    matches = list(_matches(page, page.document, queries))
    elements = [m.node for m in matches if m.value is None and isinstance(m.node, Element)]
    if len(elements) < len(matches) or any(q.attribute or q.is_text for q in queries):
        raise ValueError(f"{selector!r} must select elements, and not their text or attributes")
    return elements


def checked_fields(selectors: Selectors, *, in_rows: bool = False) -> list[_Field]:
    """Parse each field's selectors, so that a bad one is refused even on a page with no rows."""
    if not selectors:
        raise TypeError('name at least one field, as in title="h2"')
    fields = []
    for name, given in selectors.items():
        parts = given if isinstance(given, list | tuple) else [given]
        if not parts or not all(isinstance(part, str) for part in parts):
            raise TypeError(f'the field {name} needs a selector, as "h1" or ["li"], not {given!r}')
        queries = queries_in(", ".join(parts))
        for query in queries if in_rows else ():
            if _FROM_THE_TOP.match(query.source):
                raise ValueError(
                    f"{query.source!r} searches the whole page, so every row would get the same "
                    f'{name}. Write ".//" to search the row, or "/html//" if the page is meant.'
                )
        fields.append((name, queries, not isinstance(given, str)))
    return fields


def text_of(node: Node) -> str:
    """Return the text that a reader sees of a node, on one line."""
    text = node.text
    if node.find() is not None and text.strip():
        text = visible_text(node)
    return " ".join(text.split())


def matches_in(page: Source, root: Root, selector: str) -> list[Match]:
    """Return what a selector finds in a browser's tree, for trying many of them quickly."""
    return list(_matches(page, root, split_queries(selector), tries_as_written=False))


def values_of(page: Source, matches: list[Match]) -> list[str]:
    """Return the values that `page.fields` would make of these matches."""
    return [value for match in matches for value in _values(page, match) if value]


def _read(page: Source, root: Root, fields: list[_Field]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, queries, takes_all in fields:
        values = (v for match in _matches(page, root, queries) for v in _values(page, match) if v)
        found[name] = list(values) if takes_all else next(values, None)
    return found


def _values(page: Source, match: Match) -> list[str]:
    """Put a value on one line, or make it absolute if it is a link. A srcset gives several."""
    if not match.attribute and match.value is None:
        return [text_of(match.node)]
    value = match.raw()
    if match.attribute.endswith("srcset"):
        return [page.absolute(url) for url in split_srcset(value)]
    if match.attribute in ("href", "src") and value.strip():
        return [page.absolute(value)]
    return [" ".join(value.split())]


def _matches(
    page: Source, root: Root, queries: tuple[Query, ...], *, tries_as_written: bool = True
) -> Iterator[Match]:
    found = [_embedded(page, query) if query.embedded else find(root, query) for query in queries]
    matches = [match for each in found for match in each]
    yield from in_page_order(root, matches) if sum(map(bool, found)) > 1 else matches
    if tries_as_written and isinstance(root, Document):
        for query, each in zip(queries, found, strict=True):
            if not (each or query.embedded):
                yield from _as_written(page, query)


def _embedded(page: Source, query: Query) -> list[Match]:
    from page.reading.embedded import embedded_values

    return [Match(page.document, value=value) for value in embedded_values(page, *query.embedded)]


def _as_written(page: Source, query: Query) -> Iterator[Match]:
    if query.css:
        # One quick pass nearly always shows that there is nothing, and saves a second tree.
        value = query.source if query.attribute or query.is_text else f"{query.css} ::text"
        if scan(page.text, (("value", value, False),)) == {"value": None}:
            return
    try:
        found = page.selector.css(query.source) if query.css else page.selector.xpath(query.source)
    except (SyntaxError, RuntimeError, ValueError):  # only a browser knows :nth-child(2 of .a)
        return
    # What a template holds is a placeholder, and is wanted only if the selector says so.
    if "template" not in query.source and page.selector.xpath("//template"):
        path = query.source if not query.css else _as_xpath(query.source)
        found = page.selector.xpath(f"({path})[not(ancestor::template)]")
    attribute = query.attribute or "".join(re.findall(r"/@([\w-]+)$", query.source))
    for each in found:
        if isinstance(each.root, str):
            yield Match(page.document, attribute, each.root)
        elif (element := turbohtml.parse_fragment(each.get(), "template").find()) is not None:
            yield Match(element)


def _as_xpath(css: str) -> str:
    from parsel import css2xpath

    return css2xpath(css)
