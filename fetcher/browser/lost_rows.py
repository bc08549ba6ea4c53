"""Puts back the rows that a page dropped while it was clicked or scrolled.

A virtual list keeps only the rows in view, and a Next button replaces them all. The parser is to
get each row once, in the order in which they were shown.
"""

import itertools
from collections import Counter
from collections.abc import Iterator

import turbohtml
from turbohtml import Document, Element, Node, Text

_NOT_ROWS = ("td", "th", "span", "option", "button", "b", "i", "script", "style", "head", "meta")
_UNSEEN = ("script", "style", "noscript", "title")
Path = tuple[tuple[str, int], ...]  # from the top: each element's kind, and its place among those


def with_lost_rows(versions: list[str]) -> str:
    """Return the last of a page's versions, with the rows that only earlier ones have."""
    last = turbohtml.parse(versions[-1], scripting=True)
    trees = (turbohtml.parse(html, scripting=True) for html in versions[:-1])
    lost: dict[tuple[Path, str], list[str]] = {}  # the rows' HTML, by their parent and their kind
    present = {_content(element) for element in last.select("*") if _may_be_a_row(element)}
    for earlier, later in itertools.pairwise(itertools.chain(trees, [last])):
        found = [(row, _content(row)) for row in _rows_lost(earlier, later)]
        for row, content in found:
            if content not in present:
                lost.setdefault((_path_to(row)[:-1], _kind(row)), []).append(row.html)
        present.update(content for _, content in found)
    places = [(_find(last, path), kind, rows) for (path, kind), rows in lost.items()]
    for parent, kind, rows in places:
        first = next((each for each in _children(parent) if _kind(each) == kind), None)
        if first is None:
            parent.insert_adjacent_html("beforeend", "".join(rows))
        else:
            first.insert_adjacent_html("beforebegin", "".join(rows))
    return last.html if lost else versions[-1]


def _rows_lost(earlier: Document, later: Document) -> Iterator[Element]:
    """Yield the outermost rows that have content which has gone, and none of their own left."""
    before, after = Counter(_pieces(earlier)), set(_pieces(later))
    pending = earlier.select("body")
    while pending:
        element = pending.pop()
        pieces = list(_pieces(element))
        if after.issuperset(pieces):
            continue
        own = [piece for piece, count in Counter(pieces).items() if before[piece] == count]
        if _is_a_row(element) and _has_gone(own, after):
            yield element
        else:
            pending += reversed(_children(element))


def _has_gone(own: list[str], after: set[str]) -> bool:
    """A row's price or date may turn up in another row, so most of its text decides."""
    return sum(len(piece) for piece in own if piece not in after) > sum(map(len, own)) / 2


def _is_a_row(element: Element) -> bool:
    if not _may_be_a_row(element):
        return False
    kind, siblings = (
        _kind(element),
        itertools.chain(element.next_siblings, element.previous_siblings),
    )
    alike = (each for each in siblings if isinstance(each, Element) and _kind(each) == kind)
    return any(_shape(each) == _shape(element) for each in alike)


def _may_be_a_row(element: Element) -> bool:
    return element.tag not in _NOT_ROWS


def _shape(element: Element) -> str:
    """Rows of one list mostly begin alike, unlike the boxes that hold a list and its pager."""
    return "".join(_kind(child) for child in _children(element)[:1])


def _kind(element: Element) -> str:
    return f"{element.tag}.{''.join((element.attr('class') or '').split()[:1])}"


def _pieces(root: Node) -> Iterator[str]:
    """Yield the texts, links and images."""
    for node in itertools.chain([root], root.descendants):
        if isinstance(node, Text) and getattr(node.parent, "tag", "") not in _UNSEEN:
            if text := node.text.strip():
                yield text
        elif isinstance(node, Element) and node.tag in ("a", "img"):
            yield node.attr("href") or node.attr("src") or ""


def _content(element: Element) -> tuple[str, ...]:
    return (element.tag, *_pieces(element))


def _children(node: Node) -> list[Element]:
    return [child for child in node.children if isinstance(child, Element)]


def _path_to(element: Element) -> Path:
    path = []
    for each in (element, *element.ancestors):
        if isinstance(each, Element) and each.tag not in ("html", "body"):
            earlier = (s for s in each.previous_siblings if isinstance(s, Element))
            path.append((_kind(each), sum(_kind(s) == _kind(each) for s in earlier)))
    return tuple(reversed(path))


def _find(document: Document, path: Path) -> Element:
    """Return the element at the path, or else the last one on the way that still exists."""
    element = document.select("body, frameset")[0]
    for kind, place in path:
        alike = [child for child in _children(element) if _kind(child) == kind]
        if not alike:
            break
        element = alike[min(place, len(alike) - 1)]
    return element
