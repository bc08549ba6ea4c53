"""Runs a selector on a browser's tree. It is XPath, or CSS with parsel's `::text` and `::attr`."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from turbohtml import Document, Element, Node, SelectorSyntaxError, Text, XPathString, parse

from page.selecting import attribute_in, is_xpath, split_selectors

Root = Document | Element
_WITHOUT_CONTEXT = re.compile(r"(?:[\w.#-]|\[[^\]]*\])+")  # such as a.next[href]
_EMBEDDED = re.compile(r"\s*::(structured|script)\(([^()\s]+)\)\s*")
_NAMESPACE = re.compile(r"""[^"']*\w\|(?!=)""")


class Query(NamedTuple):
    """One selector of a list, in its parts."""

    source: str  # as it was written
    css: str = ""  # it selects the elements, and is empty for XPath
    attribute: str = ""  # of ::attr()
    is_text: bool = False  # it ends in ::text
    is_deep: bool = False  # as in "div ::text", which takes in the div and all that is inside it
    embedded: tuple[str, ...] = ()  # of ::structured() or ::script(): that word, and the path


class Match(NamedTuple):
    """What a selector found: a node, one of its attributes, or a value that XPath gave."""

    node: Node
    attribute: str = ""
    value: str | None = None

    def raw(self) -> str:
        """Return the attribute's value, or else the text, just as the page has it."""
        if self.value is not None:
            return self.value
        if self.attribute and isinstance(self.node, Element):
            return self.node.attr(self.attribute) or ""
        return self.node.text


@functools.lru_cache(maxsize=1024)
def queries_in(selector: str) -> tuple[Query, ...]:
    """Split a list of selectors, and raise ValueError if one of them cannot work."""
    queries = split_queries(selector)
    for query in queries:
        find(parse("<p>text"), query)
        if _NAMESPACE.match(query.css):
            raise ValueError(f"{query.source!r} names a namespace. Leave its prefix out.")
    return queries


def split_queries(selector: str) -> tuple[Query, ...]:
    """Split a list of selectors, without checking them."""
    return tuple(map(_parse, split_selectors(selector) or [""]))


def _parse(selector: str) -> Query:
    if found := _EMBEDDED.fullmatch(selector):
        return Query(selector, embedded=found.groups())
    if is_xpath(selector):
        return Query(selector)
    attribute = attribute_in(selector)
    if attribute is None:
        return Query(selector, selector or " ")
    before = selector.rpartition("::")[0].removesuffix("*")  # to parsel, "div *" is "div " here
    if not before.strip():
        return Query(selector, ":scope", attribute, not attribute, is_deep=True)
    is_open = before.rstrip()[-1] in ">+~|"
    is_deep = not is_open and before[-1].isspace()
    return Query(selector, before + "*" if is_open else before, attribute, not attribute, is_deep)


def find(root: Root, query: Query) -> list[Match]:
    """Return what one selector finds, in the page's order."""
    if query.embedded:
        return []  # it is not in the tree
    if not query.css:
        return list(_find_by_xpath(root, query.source))
    elements = select_elements(root, query.css)
    if not elements and isinstance(root, Element) and _names_the_root(root, query.css):
        elements = [root]
    if query.is_deep:
        inside: dict[Element, None] = {}
        for element in elements:
            if element not in inside:  # otherwise all that it holds is there too
                inside |= dict.fromkeys([element, *select_elements(element, "*")])
        elements = list(inside)
    if query.attribute:
        return [Match(each, query.attribute) for each in elements if query.attribute in each.attrs]
    if not query.is_text:
        return [Match(each) for each in elements]
    texts = [Match(child) for each in elements for child in each if isinstance(child, Text)]
    return in_page_order(root, texts) if _are_nested(elements) else texts


def in_page_order(root: Root, matches: list[Match]) -> list[Match]:
    """Sort what several selectors have found, and keep each match once."""
    order = {node: index for index, node in enumerate(root.descendants)}
    return sorted(dict.fromkeys(matches), key=lambda match: order.get(match.node, -1))


def select_elements(root: Root, css: str) -> list[Element]:
    """Return the elements that a browser selects. parsel's own forms, as :contains(), work too."""
    try:
        elements = root.select(css)
    except SelectorSyntaxError as error:
        from parsel import css2xpath

        try:
            found = root.xpath(css2xpath(css))
        except Exception:
            hint = 'A value is asked for as in "h1::text" or "a::attr(href)".'
            raise ValueError(f"{css!r} is not a CSS selector: {error}. {hint}") from None
        elements = [e for e in found if isinstance(e, Element)] if isinstance(found, list) else []
    # turbohtml looks inside a <template>, and a browser does not.
    if elements and root.select_one("template") is not None:
        return [element for element in elements if not element.matches("template *")]
    return elements


def _names_the_root(root: Element, css: str) -> bool:
    """Say whether a row's field means the row itself, as "a::attr(href)" does in a row "a"."""
    if css.strip() == ":scope":
        return True
    try:
        return _WITHOUT_CONTEXT.fullmatch(css.strip()) is not None and root.matches(css)
    except SelectorSyntaxError:  # only parsel knows it
        return False


def _are_nested(elements: list[Element]) -> bool:
    known = set(elements)
    return len(known) > 1 and any(not known.isdisjoint(each.ancestors) for each in elements)


def _find_by_xpath(root: Root, xpath: str) -> Iterator[Match]:
    try:
        found: object = root.xpath(xpath, smart_strings=True)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{xpath!r} is not a CSS selector, nor valid XPath: {error}") from None
    if isinstance(found, bool | float):
        found = str(found).lower().removesuffix(".0").replace("nan", "")
    for each in found if isinstance(found, list) else [found]:
        if isinstance(each, XPathString):
            match = Match(each.getparent(), each.attrname or "", str(each))
        else:
            match = Match(each) if isinstance(each, Node) else Match(root, value=str(each))
        if not (isinstance(match.node, Element) and match.node.matches("template *")):
            yield match
