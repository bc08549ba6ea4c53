"""Two ways to run a selector: frostwork's single pass over the text, and parsel's tree."""

import functools
import re
import threading
from html import unescape
from html.entities import html5
from typing import TYPE_CHECKING, Any, NamedTuple

import frostwork

if TYPE_CHECKING:
    from parsel import Selector, SelectorList

_VALUE = re.compile(r"::(text|attr\([^)]*\))\s*$", re.IGNORECASE)
_QUOTED = r"""\\.|"[^"]*"|'[^']*'"""
_PUNCTUATION = re.compile(rf"{_QUOTED}|[(),]")
# What only XPath has: a start such as ".." or "count(", an axis, "[2]" or "[@a]", or a step.
_XPATH = re.compile(
    r"^(?:\.$|\.\.|[\w-]*\(|(?:ancestor|descendant|following|preceding|parent|child|self)[\w-]*::)"
    r"|\[\s*(?:[@\d.]|[\w-]+\()|^(?:[^\[/@]|\[[^\]]*\])*+[/@]"
)
_REFERENCE = re.compile(rb"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(#?\w{1,32};)?", re.DOTALL)
_NOT_IN_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")
# An attribute of a named element, as in "a.next::attr(href)", whatever its place in the tree.
_ANY_PLACE = re.compile(r"\s*(?!html|head|body)\w[\w.#-]*(\[[^\]]*\])*::attr\([^)]*\)\s*", re.I)
_HTML_END = re.compile(r"</html", re.IGNORECASE)
_NOTHING_MORE = re.compile(r"\s*+>(?:\s++|<!--.*?-->)*+", re.DOTALL)
# A URL, and then, unless it ends in a comma, its descriptors, such as "2x".
_CANDIDATE = re.compile(r"([^\s,]\S*+)(?:(?<=,)|(?:[^,(]++|\([^)]*+\)?)*+)", re.ASCII)
_PREFIX = re.compile(r"""("[^"]*")|(?<=[</ ])(?!xml:)[\w.-]*+:""")
_per_thread = threading.local()


Wanted = tuple[tuple[str, str, bool], ...]  # each field's name, its selector, and whether all match


class Selection(NamedTuple):
    """A selector that a parser has used."""

    method: str  # of the page, such as "css"
    selector: str
    fields: tuple[str, ...] = ()  # the names under which its values were wanted


def scan(text: str, wanted: Wanted) -> dict[str, Any]:
    """Extract, in one pass, those fields to which frostwork gives the same value as parsel."""
    compiled, place_matters = _compile(wanted)
    if compiled is None or (place_matters and _goes_on_after_html(text)):
        return {}
    return compiled.extract(text).to_dict()


def _goes_on_after_html(text: str) -> bool:
    """Say whether any content follows </html>.

    frostwork reads that as a second document, but a browser adds it to the body. Elements then
    have other parents and siblings, so only `build_tree` gives the right values.
    """
    end = _HTML_END.search(text)
    return end is not None and not _NOTHING_MORE.fullmatch(text, end.end())


@functools.lru_cache(maxsize=1024)
def _compile(wanted: Wanted) -> tuple[frostwork.Page | None, bool]:
    """Compile the fields that frostwork can run, and say if any depends on an element's place."""
    fields = frostwork.Page()
    for name, css, every in wanted:
        if css.startswith(("/", "./")):
            raise ValueError(f"{css!r} is XPath. This takes CSS; use page.xpath() for the other.")
        # A selector of whole elements is left to parsel, which writes their markup anew.
        if _VALUE.search(css) and frostwork.check([css], syntax="css").ok:
            add = fields.field_all if every else fields.field
            add(name, css, syntax="css")
    parts = [part for _, css, _ in wanted for part in split_selectors(css)]
    place_matters = not all(map(_ANY_PLACE.fullmatch, parts))
    is_usable = len(fields) > 0 and fields.check().ok
    return (fields if is_usable else None), place_matters


@functools.lru_cache(maxsize=1024)
def link_query(css: str) -> str:
    """Turn a selector of elements into one of their URLs, unless it names a value already."""
    return ", ".join(
        part if _VALUE.search(part) or is_xpath(part) else f"{part}::attr(href), {part}::attr(src)"
        for part in split_selectors(css)
    )


@functools.lru_cache(maxsize=1024)
def link_queries(css: str) -> tuple[str, str]:
    """Return the selectors that give single URLs, and those that give a srcset."""
    parts = split_selectors(link_query(css))
    srcsets = [part for part in parts if (attribute_in(part) or "").endswith("srcset")]
    return ", ".join(part for part in parts if part not in srcsets), ", ".join(srcsets)


def attribute_in(css: str) -> str | None:
    """Return the name in a selector's ::attr(), or "" for ::text, or None if it has neither."""
    value = _VALUE.search(css)
    return value[1][len("attr(") : -1].strip(" '\"").replace("\\", "").lower() if value else None


def split_selectors(css: str) -> list[str]:
    """Split a list of selectors at its commas."""
    parts, start, depth = [], 0, 0
    for mark in _PUNCTUATION.finditer(css):
        depth += {"(": 1, ")": -1}.get(mark[0], 0)
        if mark[0] == "," and not depth:
            parts.append(css[start : mark.start()])
            start = mark.end()
    return [part.strip() for part in (*parts, css[start:]) if part]


def is_xpath(selector: str) -> bool:
    """Tell XPath from CSS. A bare name such as "h1" is CSS."""
    return _XPATH.search(re.sub(_QUOTED, "_", selector.strip())) is not None


def holds_anything(found: "SelectorList[Selector]") -> bool:
    """Say whether a selector has found an element, or a value that is more than white space."""
    return any(not isinstance(each.root, str) or each.root.strip() for each in found)


def split_srcset(srcset: str) -> list[str]:
    """Return the URLs of a srcset. One may hold commas, so it ends only at a space."""
    return [url.rstrip(",") for url in _CANDIDATE.findall(srcset)]


def mend_xml(xml: bytes) -> bytes:
    """Drop the characters that XML forbids, and write each & and entity as a number.

    Feeds are full of bare ampersands and of HTML's entities. After any fault, lxml drops every
    named entity, even &amp;, but it still reads numbers.
    """
    return _REFERENCE.sub(lambda found: found[1] or _numbered(found[0]), _NOT_IN_XML.sub(b"", xml))


@functools.lru_cache(maxsize=1024)
def _numbered(reference: bytes) -> bytes:
    text = reference.decode()
    if text.startswith("&#") or text[1:] in html5:
        text = _NOT_IN_XML.sub(b"", unescape(text).encode()).decode()
    return b"".join(b"&#%d;" % ord(character) for character in text)


def as_strict_xml(selector: "Selector") -> str:
    """Write a tree for a strict parser. lxml leaves on the prefixes that nobody has declared."""
    return re.sub(r"<[^<>]*>", lambda tag: _PREFIX.sub(r"\1", tag[0]), selector.get())


def build_tree(text: str, is_xml: bool) -> "tuple[Selector, str]":
    """Return parsel's selector, and a warning if lxml could not hold the whole document."""
    from lxml import etree, html
    from parsel import Selector

    if is_xml:
        selector = Selector(mend_xml(text.encode()).decode(), type="xml")
        selector.remove_namespaces()  # so that "entry > title" works on a feed
        return selector, ""
    # lxml locks a parser while it is in use, so each thread has its own.
    if not hasattr(_per_thread, "parser"):
        _per_thread.parser = html.HTMLParser(recover=True, encoding="utf-8", huge_tree=True)
    parser = _per_thread.parser
    root = etree.fromstring(text.strip().encode().replace(b"\0", b"") or b"<html/>", parser)
    last = parser.error_log.last_error
    cut = last is not None and last.type_name == "ERR_RESOURCE_LIMIT"
    warning = "the page nests more than 2,048 elements, and .css() saw only what came before"
    if root is None:
        root = etree.fromstring(b"<html/>", parser)
    for stray in list(root.itersiblings("html")):  # a browser adds what follows </html> to the body
        body = root.find("body")
        if body is None:
            stray.tag = "body"
            root.append(stray)
            body = stray
        else:
            body.append(stray)
        etree.strip_tags(body, "html", "body")
    return Selector(root=root, type="html"), warning if cut else ""
