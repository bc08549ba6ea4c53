"""A page as a tree of what its elements show, by which lost_rows.py compares its versions."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from turbohtml import Document, Element, Node, Text

MAX_DEPTH = 200  # below this, an element's parts are not told apart
_UNSEEN = ("script", "style", "noscript", "title", "template")
_IMAGE = " "  # it starts an image's piece, and no text's
_VARIES_BY_ROW = re.compile(r"\d+|odd|even")


@dataclass
class Outline:
    """An element that shows something."""

    element: Element
    place: tuple[str, int]  # its tag, and how many siblings with that tag come before it
    in_page: Counter[str]  # how often the whole page has each piece
    pieces: list[str] = field(default_factory=list)  # its texts, links and images
    children: list["Outline"] = field(default_factory=list)

    @cached_property
    def content(self) -> tuple[str, ...]:
        """What two elements share if a reader cannot tell them apart."""
        return (self.element.tag, *_telling(self.pieces))

    @cached_property
    def own(self) -> list[str]:
        """The pieces that the rest of the page does not have."""
        counts = Counter(_telling(self.pieces))
        return [piece for piece, count in counts.items() if self.in_page[piece] <= count]

    @cached_property
    def names(self) -> list[str]:
        """What tells it from other rows: its first own piece, and the first with a letter."""
        pieces = self.own or self.pieces
        return pieces[:1] + [piece for piece in pieces if any(map(str.isalpha, piece))][:1]

    @cached_property
    def _places(self) -> dict[tuple[str, int], "Outline"]:
        return {child.place: child for child in self.children}

    def child_at(self, place: tuple[str, int]) -> "Outline | None":
        """Return the child in that place, if it shows anything."""
        return self._places.get(place)

    def has(self, piece: str) -> bool:
        """Say whether it has the piece, or the whole of a text that was cut short."""
        start = re.sub(r"\s*(\.\.\.|…)$", "", piece)
        if start != piece and start:
            return any(each.startswith(start) for each in self.pieces)
        return piece in self.pieces

    def has_the_name_of(self, other: "Outline") -> bool:
        """Say whether it may be a later version of the other."""
        return all(map(self.has, other.names))

    def has_another_like(self, child: "Outline") -> bool:
        """Say whether a child is one row among several. Rows share a kind of child, too."""
        return any(
            other is not child and are_alike(other.element, child.element) and other._fits(child)
            for other in self.children
        )

    def holds_a_list(self) -> bool:
        """Say whether the rows of one list make up most of it."""
        rows = [child for child in self.children if self.has_another_like(child)]
        if sum(len(row.pieces) for row in rows if row.element.tag != "p") > len(self.pieces) / 2:
            return True
        large = (child for child in self.children if len(child.pieces) > len(self.pieces) / 2)
        return any(child.holds_a_list() for child in large)

    def walk(self) -> Iterator["Outline"]:
        """Yield this outline and all those inside it."""
        yield self
        for child in self.children:
            yield from child.walk()

    def _fits(self, other: "Outline") -> bool:
        ours, theirs = children_of(self.element), children_of(other.element)
        return not (ours and theirs) or any(are_alike(a, b) for a in ours[:5] for b in theirs[:5])


def outline_of(document: Document) -> Outline:
    """Return the outline of the page's body."""
    body = _outline(document.select("body, frameset")[0], ("body", 0), Counter(), 0)
    body.in_page.update(body.pieces)
    return body


def _outline(element: Element, place: tuple[str, int], counts: Counter[str], depth: int) -> Outline:
    outline = Outline(element, place, counts)
    if depth == MAX_DEPTH:
        outline.pieces.append(element.text)
        return outline
    if element.tag == "a" and (href := element.attr("href")):
        outline.pieces.append(href)
    places: Counter[str] = Counter()
    for node in element.children:
        if isinstance(node, Text) and node.text.strip():
            outline.pieces.append(node.text.strip())
        elif isinstance(node, Element) and node.tag not in _UNSEEN:
            child = _outline(node, (node.tag, places[node.tag]), counts, depth + 1)
            places[node.tag] += 1
            if child.pieces:
                outline.children.append(child)
                outline.pieces += child.pieces
    if element.tag == "img" and (source := element.attr("src")):
        outline.pieces.append(_IMAGE + source)
    return outline


def _telling(pieces: list[str]) -> list[str]:
    """An image counts only if there is nothing else, as one that loads late changes its source."""
    return [piece for piece in pieces if not piece.startswith(_IMAGE)] or pieces


def are_alike(one: Element, other: Element) -> bool:
    """Say whether two elements have the same tag, and a class in common or none at all."""
    if one.tag != other.tag:
        return False
    ours, theirs = (
        set(_VARIES_BY_ROW.sub("", e.attr("class") or "").split()) for e in (one, other)
    )
    return bool(ours & theirs) or not (ours or theirs)


def children_of(node: Node) -> list[Element]:
    """Return the elements directly inside a node."""
    return [child for child in node.children if isinstance(child, Element)]
