"""A page's JSON-LD, microdata and OpenGraph, all as dicts in the style of JSON-LD."""

import logging
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from turbohtml import Document, MicrodataItem

from page.reading.javascript import read_literal
from page.reading.matching import select_elements
from page.reading.source import Source

log = logging.getLogger("skitter")

Thing = dict[str, Any]
_OPEN_GRAPH = re.compile(r"og:(.+)|((?:article|book|music|product|profile|video):.+)")
_OPEN_GRAPH_URLS = ("url", "image", "video", "audio")
_MAX_VALUES = 1000  # side by side in one block, where JSON allows one
_BEFORE_JSON = re.compile(r"(?:\s|/\*.*?\*/|//[^\n{]*|<!--|<!\[CDATA\[|[,;])*+", re.DOTALL)


def read_structured(page: Source, base_url: str, wanted: str | None) -> list[Thing]:
    """Return the page's things, or those of one type. Inner ones count if no outer one has it."""
    if not isinstance(wanted, str | None):
        raise TypeError(f'a type must be a name such as "Product", not {wanted!r}')
    document = page.document
    things = [*_json_ld(document), *_microdata(document, base_url), *_open_graph(page)]
    if wanted is None:
        return things
    name = _short_name(wanted).lower()
    outer = [thing for thing in things if name in _types(thing)]
    return outer or [thing for thing in all_inside(things) if name in _types(thing)]


def _short_name(type_name: str) -> str:
    """Turn "https://schema.org/Product" or "schema:Product" into "Product"."""
    return re.split(r"[/#:]", type_name.rstrip("/"))[-1]


def _types(thing: Thing) -> list[str]:
    given = thing.get("@type")
    names = given if isinstance(given, list) else [given]
    return [_short_name(name).lower() for name in names if isinstance(name, str)]


def all_inside(data: object) -> Iterator[Thing]:
    """Yield every dict at any depth, the outer ones first."""
    pending = deque([data])
    while pending:
        value = pending.popleft()
        if isinstance(value, dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def _json_ld(document: Document) -> Iterator[Thing]:
    for script in select_elements(document, 'script[type*="ld+json" i]'):
        pending = list(_json_values(script.text))[::-1]
        while pending:
            value = pending.pop()
            if isinstance(value, list):
                pending += reversed(value)
            elif isinstance(value, dict):
                pending.append(value.pop("@graph", None))
                if value.keys() - {"@context", "@id"}:
                    yield value


def _json_values(text: str) -> Iterator[object]:
    """Read a block as sites write it: with comments, trailing commas, or several objects."""
    position = 0
    for _ in range(_MAX_VALUES):
        gap = _BEFORE_JSON.match(text, position)
        if not (gap and text.startswith(("{", "["), gap.end())):
            return
        try:
            value, position = read_literal(text, gap.end(), is_data=True)
        except ValueError as error:
            log.debug("A block of JSON-LD cannot be read: %s", error)
            return
        yield value


def _microdata(document: Document, base_url: str) -> list[Thing]:
    if document.select_one("[itemscope]") is None:
        return []
    try:
        items = document.microdata(base_url=base_url if "://" in base_url else None)
        return [_as_thing(item) for item in items]
    except RecursionError as error:
        log.debug("The page's microdata cannot be read: %s", error)
        return []


def _as_thing(item: MicrodataItem) -> Thing:
    found: dict[str, list[Any]] = {
        "@type": [_short_name(name) for name in (item.type or "").split()],
        "@id": [item.id] if item.id else [],
    }
    for name, values in item.properties.items():
        found[name] = [" ".join(v.split()) if isinstance(v, str) else _as_thing(v) for v in values]
    return _unwrapped(found)


def _open_graph(page: Source) -> list[Thing]:
    found: dict[str, dict[str, None]] = {}
    for meta in select_elements(page.document, "meta[content]"):
        key = _OPEN_GRAPH.fullmatch(meta.attr("property") or meta.attr("name") or "")
        if key and (value := str(meta.attr("content")).strip()):
            name = key[1] or key[2]
            value = page.absolute(value) if name in _OPEN_GRAPH_URLS else value
            found.setdefault(name, {})[value] = None  # plugins often repeat one another's tags
    thing = _unwrapped({name: list(values) for name, values in found.items()})
    return [{"@type": "OpenGraph", **thing}] if thing else []


def _unwrapped(found: dict[str, list[Any]]) -> Thing:
    """Keep a list only for a property that has several values, as JSON-LD does."""
    return {name: each if len(each) > 1 else each[0] for name, each in found.items() if each}
