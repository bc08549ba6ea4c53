"""Selectors that see the tree that a browser builds, with parsel's `::text` and `::attr()`."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from turbohtml import Document, Element, Node, SelectorSyntaxError, Text

from page.content.text import visible_text
from page.selecting import attribute_in, split_selectors, split_srcset

Root = Document | Element
Absolute = Callable[[str], str]  # makes a link absolute


class _Query(NamedTuple):
    """One selector of a list, in its parts."""

    css: str  # it selects the elements
    attribute: str = ""  # of ::attr()
    is_text: bool = False  # it ends in ::text
    is_deep: bool = False  # as in "div ::text", which takes in the div and all that is inside it


class Match(NamedTuple):
    """What a selector found: an element, one of its attributes, or a piece of text."""

    node: Node
    attribute: str = ""

    def raw(self) -> str:
        """Return the attribute's value, or else the text, just as the page has it."""
        if self.attribute and isinstance(self.node, Element):
            return self.node.attr(self.attribute) or ""
        return self.node.text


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
    return [element for element in elements if not element.matches("template *")]


def read_fields(
    root: Root, fields: Mapping[str, str | list[str]], absolute: Absolute
) -> dict[str, str | list[str] | None]:
    """For each field, give the first value of a string, or all the values of a list."""
    found: dict[str, str | list[str] | None] = {}
    for name, css in fields.items():
        if isinstance(css, str):
            found[name] = next(values_of(matches_in(root, css), absolute), None)
        else:
            found[name] = list(values_of(matches_in(root, ", ".join(css)), absolute))
    return found


def matches_in(root: Root, css: str) -> list[Match]:
    """Return what a list of selectors finds, in the page's order."""
    found = {query: nodes for query in _parse(css) if (nodes := _nodes(root, query))}
    matches = [Match(node, query.attribute) for query, nodes in found.items() for node in nodes]
    if len(found) > 1 or any(query.is_text and _interleave(found[query]) for query in found):
        order = {node: index for index, node in enumerate(root.descendants)}
        return sorted(dict.fromkeys(matches), key=lambda match: order.get(match.node, -1))
    return matches


def values_of(matches: list[Match], absolute: Absolute) -> Iterator[str]:
    """Yield each value that is not empty. An element gives its visible text."""
    for match in matches:
        value = match.raw()
        if not match.attribute and value.strip() and match.node.find() is not None:
            value = visible_text(match.node)
        yield from attribute_values(match.attribute, value, absolute)


def attribute_values(name: str, value: str, absolute: Absolute) -> list[str]:
    """Put a value on one line, or make it absolute if it is a link. A srcset gives several."""
    if name.endswith("srcset"):
        return [absolute(url) for url in split_srcset(value)]
    if not value.strip():
        return []
    return [absolute(value) if name in ("href", "src") else " ".join(value.split())]


def _interleave(texts: list[Node]) -> bool:
    """Say whether these may be out of order, as one's parent lies inside another's."""
    parents = {text.parent for text in texts}
    return any(not parents.isdisjoint(parent.ancestors) for parent in parents if parent)


def _nodes(root: Root, query: _Query) -> list[Node]:
    elements = select_elements(root, query.css)
    if query.is_deep:
        inside: dict[Element, None] = {}
        for element in elements:
            if element not in inside:  # otherwise all that it holds is there too
                inside |= dict.fromkeys([element, *select_elements(element, "*")])
        elements = list(inside)
    if query.is_text:
        return [child for each in elements for child in each.children if isinstance(child, Text)]
    return [each for each in elements if not query.attribute or query.attribute in each.attrs]


@functools.lru_cache(maxsize=1024)
def _parse(css: str) -> list[_Query]:
    queries = []
    for part in split_selectors(css) or [""]:
        attribute = attribute_in(part)
        if attribute is None:
            queries.append(_Query(part))
            continue
        before = part.rpartition("::")[0].removesuffix("*")  # to parsel, "div *" is "div " here
        is_open = not before.strip() or before.rstrip()[-1] in ">+~|"
        is_deep = not is_open and before[-1].isspace()
        elements = before + "*" if is_open else before
        queries.append(_Query(elements, attribute, not attribute, is_deep))
    return queries
