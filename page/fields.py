"""Selectors that see the tree that a browser builds, with parsel's `::text` and `::attr()`."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from turbohtml import Document, Element, Node, SelectorSyntaxError, Text

from page.content.text import visible_text
from page.selecting import split_selectors, split_srcset

Root = Document | Element
Absolute = Callable[[str], str]  # makes a link absolute

_VALUE = re.compile(r"""::(?:text|attr\(\s*["']?([^)"']+?)["']?\s*\))$""", re.IGNORECASE)


class _Query(NamedTuple):
    """One selector of a list, in its parts."""

    css: str  # it selects the elements
    attribute: str = ""  # of ::attr()
    is_text: bool = False  # it ends in ::text
    is_deep: bool = False  # as in "div ::text", which takes in the div and all that is inside it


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
    return {
        name: (
            next(values_in(root, css, absolute), None)
            if isinstance(css, str)
            else list(values_in(root, ", ".join(css), absolute))
        )
        for name, css in fields.items()
    }


def values_in(root: Root, css: str, absolute: Absolute) -> Iterator[str]:
    """Yield each value that is not empty, on one line, in the page's order.

    An element gives its visible text. `href` and `src` are made absolute, and so is each URL of a
    `srcset`, which is a value of its own.
    """
    for node, attribute in _matches(root, css):
        if attribute and isinstance(node, Element):
            yield from attribute_values(attribute, node.attr(attribute) or "", absolute)
        elif text := " ".join(_text_of(node).split()):
            yield text


def attribute_values(name: str, value: str, absolute: Absolute) -> list[str]:
    """Return the values that one attribute gives."""
    if name.endswith("srcset"):
        return [absolute(url) for url in split_srcset(value)]
    if not value.strip():
        return []
    return [absolute(value) if name in ("href", "src") else " ".join(value.split())]


def attribute_of(css: str) -> str:
    """Return the attribute that a single selector asks for, or ""."""
    return _parse(css)[0].attribute


def _text_of(node: Node) -> str:
    has_elements = isinstance(node, Element) and node.find() is not None
    return visible_text(node) if has_elements else node.text  # which is quicker


def _matches(root: Root, css: str) -> list[tuple[Node, str]]:
    """Return each element or piece of text that is selected, with the attribute that is wanted."""
    queries = _parse(css)
    matches = [(node, query.attribute) for query in queries for node in _nodes(root, query)]
    if len(matches) > 1 and (len(queries) > 1 or queries[0].is_text):
        order = {node: index for index, node in enumerate(root.descendants)}
        return sorted(dict.fromkeys(matches), key=lambda match: order.get(match[0], -1))
    return matches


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
        value = _VALUE.search(part)
        if value is None:
            queries.append(_Query(part))
            continue
        before = part[: value.start()].removesuffix("*")  # "div *::text" is "div ::text" to parsel
        is_open = not before.strip() or before.rstrip()[-1] in ">+~|"
        is_deep = not is_open and before[-1].isspace()
        attribute = (value[1] or "").replace("\\", "").lower()
        queries.append(
            _Query(before + "*" if is_open else before, attribute, not value[1], is_deep)
        )
    return queries
