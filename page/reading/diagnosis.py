"""Looks for the reason why a selector found nothing on a page."""

import json
import re
from collections.abc import Iterator

from page.reading.embedded import variables_in
from page.reading.javascript import read_script_data
from page.reading.matching import Query, find, queries_in, select_elements
from page.reading.source import Source
from page.reading.structured import all_inside, read_structured
from page.selecting import Selection, link_query
from page.shells import is_shell

_WITHOUT_A_BROWSERS_TREE = ("css", "xpath", "extract", "links")
_RENDER = "Try --render."
_NAME_IN_SELECTOR = re.compile(r"""(?:[.#]|=\s*["']?|,\s*["'])([A-Za-z_][\w-]*)""")
_VAGUE_PREFIX = re.compile(r"^(?:product|item|post|entry|article|js)[-_]+")
_VAGUE_NAMES = {"url", "id", "type", "link", "next", "prev", "text", "value", "data", "content"}


def why_nothing(page: Source, selection: Selection, *, was_rendered: bool) -> str:
    """Return a sentence that gives the reason, or "" if the page seems just to lack the value."""
    if page.text.lstrip()[:1] in ("{", "[") and "<html" not in page.text[:1000]:
        return "The response is JSON, which page.json() reads."
    try:
        is_links = selection.method in ("links", "follow")
        queries = queries_in(link_query(selection.selector) if is_links else selection.selector)
    except ValueError:  # only parsel can run it
        queries = ()
    return next(_reasons(page, selection, queries, was_rendered), "")


def _reasons(
    page: Source, selection: Selection, queries: tuple[Query, ...], was_rendered: bool
) -> Iterator[str]:
    """Yield the reasons that hold, the surest first."""
    document, method = page.document, selection.method
    wants_links = method in ("links", "follow")
    matches = [match for query in queries for match in find(document, query)]
    has_value = any(match.raw().strip() for match in matches)
    elements = [e for query in queries if query.css for e in select_elements(document, query.css)]
    if method == "each" and has_value:
        yield "It matches on the page, but not inside the rows."
    if method in _WITHOUT_A_BROWSERS_TREE:
        adds_tbody = "tbody" in selection.selector and "<tbody" not in page.text.lower()
        if adds_tbody and (matches or elements):
            yield "Only a browser adds that <tbody>. Leave it out, or use page.fields or page.each."
        if has_value:
            yield "It matches only in the tree that a browser builds, which page.fields sees."
    has_text = any(element.text.strip() for element in elements)
    if has_text and method != "each" and all(query.is_text for query in queries):
        yield 'Its text is in an inner element. Write " ::text", with a space before it.'
    if not wants_links:
        names = _likely_names(selection)
        yield from _in_structured_data(page, names)
        yield from _in_scripts(page, names)
    if not was_rendered and select_elements(document, "script:not([type*=json])"):
        if is_shell(document):
            yield f"The page is nearly empty until its scripts have run. {_RENDER}"
        wants_text = not wants_links and not any(query.attribute for query in queries)
        if wants_text and elements and not has_text:
            yield f"The element is there but is empty, so a script may fill it. {_RENDER}"


def _likely_names(selection: Selection) -> set[str]:
    """Guess what the value is called, from its field and from the last step of its selector."""
    last_step = re.split(r"[\s>/](?![^\[]*\])", selection.selector.partition("::")[0].strip())
    steps = [step for step in last_step if not step.startswith(("@", "text("))]
    words = [*selection.fields, *_NAME_IN_SELECTOR.findall("".join(steps[-1:]))]
    words += [_VAGUE_PREFIX.sub("", word) for word in words]
    return set(map(_plain, words)) - _VAGUE_NAMES - {""}


def _plain(name: str) -> str:
    """Make "sale-price", "sale_price" and "salePrice" equal."""
    return _plain_text(name.rpartition(":")[2])


def _plain_text(text: str) -> str:
    return re.sub(r"[-_]", "", text).lower()


def _key_in(data: object, names: set[str]) -> str:
    keys = (key for thing in all_inside(data) for key in thing if thing[key] not in (None, "", []))
    return next((key for key in keys if _plain(key) in names), "")


def _in_structured_data(page: Source, names: set[str]) -> Iterator[str]:
    for thing in read_structured(page, "", None):
        if key := _key_in(thing, names):
            kinds = thing.get("@type")
            kind = kinds[0] if isinstance(kinds, list) and kinds else kinds
            call = f"page.structured({_quoted(kind) if isinstance(kind, str) else ''})"
            yield f"The page's structured data has {_quoted(key)}, which {call} gives a parser."


def _in_scripts(page: Source, names: set[str]) -> Iterator[str]:
    scripts = select_elements(page.document, "script")
    likely = [each for each in scripts if any(name in _plain_text(each.text) for name in names)]
    for variable in variables_in(likely):
        if "=" not in variable and (
            key := _key_in(read_script_data(page.document, variable), names)
        ):
            call = f"page.script_data({_quoted(variable)})"
            yield f"A script has {_quoted(key)}, which {call} gives a parser."


def _quoted(text: str) -> str:
    return json.dumps(text[:60])  # it comes from the page, so control codes are escaped
