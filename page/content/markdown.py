"""Markdown of a document or an element. turbohtml writes it, from a copy that we have tidied."""

import copy
import re
from collections.abc import Iterable
from itertools import islice

from ada_url import join_url
from turbohtml import Element, Markdown, Node, Text

from page.content.clutter import decorations
from page.content.layout import DISPLAY, displays_by_attribute, preformatted_text
from page.content.tables import simplify_table

_STYLE = Markdown(tables=Markdown.Tables(cell_blocks="text"))  # never the page's own HTML
_UNSEEN = ", ".join(tag for tag, display in DISPLAY.items() if display == "none")
_BOXES_UNKNOWN_TO_THE_WRITER = "center, dialog, dir, legend, optgroup, option, search, text"
_HEADINGS = "h1, h2, h3, h4, h5, h6"
_FIXED_SPACE = re.compile("[\xa0\u2002-\u200a\u202f\u3000]")
_LINK_SCHEMES = ("http:", "https:", "ftp:", "mailto:", "tel:")
# In turn: Prism, highlight.js, MkDocs and MediaWiki; GitHub and Sphinx; Pandoc and older tools.
_LANGUAGE_CLASS = re.compile(
    r"(?:\blang(?:uage)?-|(?<!\S)highlight-(?:source-|text-)?|\bsourceCode |\bbrush: ?)([\w+#]+)"
)
_CODE_WRAPPER_CLASS = re.compile(r"highlight|code", re.IGNORECASE)
_NO_LANGUAGE = ("default", "none", "undefined")


def to_markdown(node: Node, base_url: str, without: Iterable[Node] = ()) -> str:
    """Return all that a reader sees of the node as Markdown, with absolute links.

    `without` names further elements and texts in it to leave out.
    """
    tree = _copy_without(node, set(without))
    for element, display in displays_by_attribute(tree).items():
        if display == "none":
            _leave_out(element)
        elif display == "block":
            element.wrap(Element("div"))
    tree.remove(_UNSEEN)
    for element in decorations(tree):
        element.extract()
    tree.strip_tags(":is(em, i) :is(em, i), :is(strong, b) :is(strong, b)")
    for each in tree.descendants:  # the writer would spell these out as "&#160;"
        if type(each) is Text and _FIXED_SPACE.search(each.data) and not each.closest("pre"):
            each.data = _FIXED_SPACE.sub(" ", each.data)
    for pre in tree.select(":is(pre, listing, xmp, plaintext):not(pre *, listing *)"):
        _simplify_code(pre)
    for element in tree.select(_BOXES_UNKNOWN_TO_THE_WRITER):
        element.tag = "div"
    for table in tree.select("table"):
        simplify_table(table)
    for image in tree.select("img"):
        _resolve_image(image, base_url)
    for link in tree.select("a"):
        _resolve_link(link, base_url)
    return tree.to_markdown(_STYLE)


def _copy_without(node: Node, unwanted: set[Node]) -> Node:
    twin = copy.copy(node)
    if unwanted:
        pairs = zip(node.descendants, twin.descendants, strict=True)
        for each in [copied for original, copied in pairs if original in unwanted]:
            _leave_out(each)
    if isinstance(twin, Element):  # selectors find only what is inside the node that is asked
        return Element("div", children=[twin])
    return twin


def _leave_out(node: Node) -> None:
    if isinstance(node, Element) and node.tag in ("td", "th"):
        node.clear()  # the cells after it must stay in their columns
    else:
        node.extract()


def _simplify_code(pre: Element) -> None:
    """Leave only the code and its language, in the form that the writer knows."""
    language = _language_of(pre)
    code = preformatted_text(pre, {})
    pre.clear()
    pre.attrs.clear()
    pre.tag = "pre"
    if code.strip():
        attributes = {"class": f"language-{language}"} if language else {}
        pre.append(Element("code", attributes, [Text(code)]))
    else:
        pre.tag = "div"


def _language_of(pre: Element) -> str:
    """Read the language from the code, the <pre>, or the wrappers that highlighters add."""
    holders = [pre.select_one("code") or pre, pre]
    for depth, wrapper in enumerate(islice(pre.ancestors, 8)):
        if not isinstance(wrapper, Element) or wrapper.tag not in ("div", "figure"):
            continue
        if depth == 0 or _CODE_WRAPPER_CLASS.search(wrapper.attr("class") or ""):
            holders.append(wrapper)
    for holder in holders:
        in_class = _LANGUAGE_CLASS.search(holder.attr("class") or "")
        language = holder.attr("data-language") or holder.attr("data-lang")
        if language := language or (in_class and in_class[1]):
            return "" if language in _NO_LANGUAGE else language.lower()
    return pre.attr("lang") or ""


def _resolve_image(image: Element, base_url: str) -> None:
    # A page that loads its images late keeps their addresses aside, and a placeholder in `src`.
    url = _absolute(base_url, image.attr("data-src") or image.attr("src") or None)
    if url:
        image.attrs["src"] = url
        image.attrs["alt"] = " ".join((image.attr("alt") or "").split())
        image.attrs.pop("title", None)
    else:
        image.extract()


def _resolve_link(link: Element, base_url: str) -> None:
    url = _absolute(base_url, link.attr("href"))
    if not url or not (link.text.strip() or link.select_one("img")):
        link.tag = "span"
    elif link.select_one(f"{_HEADINGS}, pre, table, li"):
        # A Markdown link cannot hold blocks, so a card's link moves to its heading.
        link.tag = "div"
        inner = link.select_one(_HEADINGS) or link.select_one("li, td")
        if inner:
            inner.wrap_children(Element("a", {"href": url}))
    else:
        link.attrs.clear()  # a title mostly repeats the text
        link.attrs["href"] = url


def _absolute(base_url: str, address: str | None) -> str | None:
    """Resolve as a browser does. An address that is a script or holds data leads nowhere."""
    if address is None:
        return None
    try:
        url = join_url(base_url, address)
    except ValueError:
        return None
    return url if url.startswith(_LINK_SCHEMES) else None
