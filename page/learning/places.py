"""Finds the places on a page where a value stands, however it was copied."""

import bisect
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from turbohtml import Element, Node, Text

from page.learning.steps import lasting_class
from page.page import Page
from page.reading.embedded import all_embedded
from page.reading.matching import Root

MAX_PLACES = 30  # of one value
MAX_AROUND = 300  # characters beside a value in its element
_UNSEEN = ("script", "style", "noscript", "template")
_NOT_VALUES = ("class", "id", "style", "width", "height", "size", "colspan", "rowspan", "type")
_HOLD_PHRASES = ("content", "alt", "title", "aria-label", "datetime")
# Marks that a reader cannot see: joiners, soft hyphens and those that set the direction of text.
_INVISIBLE = (
    "\u00ad\u061c\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069\ufeff"
)
_SPACE = re.compile(rf"[\s{_INVISIBLE}]+")
_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--")


@dataclass(frozen=True)
class Place:
    """An element, a text node or an attribute that holds a value, perhaps with more around it."""

    node: Node
    attribute: str = ""
    before: str = ""
    after: str = ""

    @property
    def is_whole(self) -> bool:
        """Whether the value is all that it holds."""
        return not (self.before or self.after)


def squeezed(text: str) -> str:
    """Leave out what copying may change: white space, letter case and the style of quotes."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS)
    return _SPACE.sub("", text).lower()


class View:
    """A page, or one record on it, with its text ready to be searched."""

    def __init__(self, page: Page, root: Root | None = None) -> None:
        self.page = page
        self.root = page.document if root is None else root
        pieces = [(node, squeezed(node.text)) for node in _text_nodes(self.root)]
        self.texts = [node for node, text in pieces if text]  # in the page's order
        self._pieces = [text for _, text in pieces if text]
        self._starts = [0, *itertools.accumulate(map(len, self._pieces))]
        self._all_text = "".join(self._pieces)
        self._index: dict[Node, int] = {node: index for index, node in enumerate(self.texts)}
        self._parts: dict[Element, View] = {}

    @property
    def is_record(self) -> bool:
        """Whether this is a part of its page."""
        return isinstance(self.root, Element)

    @functools.cached_property
    def embedded(self) -> list[tuple[str, str]]:
        """The values in the page's structured data and scripts, each with its selector."""
        return [] if self.is_record else all_embedded(self.page)

    def part(self, element: Element) -> "View":
        """Return the view of one record."""
        if element not in self._parts:
            self._parts[element] = View(self.page, element)
        return self._parts[element]

    def is_built_like(self, other: "View") -> bool:
        """Say whether two pages have most of their classes in common, as pages of one type do."""
        ours, theirs = (
            {(e.tag, lasting_class(e)) for e in v.root.select("*")} for v in (self, other)
        )
        return len(ours & theirs) >= 0.7 * len(ours | theirs)

    def has(self, value: str) -> bool:
        """Say whether the value is anywhere in the text."""
        return squeezed(value) in self._all_text

    def count(self, value: str) -> int:
        """Say how often the value is in the text."""
        return self._all_text.count(squeezed(value))

    def places(self, value: str) -> list[Place]:
        """Return where the value stands. Those that hold nothing else come first."""
        wanted = squeezed(value)
        found = [*self._in_text(wanted), *self._in_attributes(value, wanted)] if wanted else []
        return sorted(dict.fromkeys(found), key=lambda place: not place.is_whole)[:MAX_PLACES]

    def places_where(self, is_wanted: Callable[[str], bool]) -> list[Place]:
        """Return the short texts and attributes that pass a test, such as being a certain price."""
        nodes: dict[Node, None] = dict.fromkeys(self.texts)
        for text in self.texts:
            nodes |= dict.fromkeys(itertools.islice(self.ancestors_of(text), 2))
        texts = ((node, node.text) for node in nodes)
        found = [Place(node) for node, text in texts if len(text.strip()) < 80 and is_wanted(text)]
        for element, name, value in self._attributes:
            if len(value) < 80 and is_wanted(value):
                found.append(Place(element, name))
        return found[:MAX_PLACES]

    def texts_before(self, node: Node, count: int) -> list[Text]:
        """Return the nearest pieces of text before a node, the nearest first."""
        inside = node.descendants if isinstance(node, Element) else [node]
        later = itertools.chain(inside, node.following)  # an image has no text of its own
        index = next((self._index[each] for each in later if each in self._index), len(self.texts))
        return self.texts[max(index - count, 0) : index][::-1]

    def ancestors_of(self, node: Node) -> Iterator[Element]:
        """Yield the elements around a node, the nearest first, up to this record's own."""
        for ancestor in node.ancestors if node != self.root else ():
            if isinstance(ancestor, Element):
                yield ancestor
            if ancestor == self.root:
                return

    def _in_text(self, wanted: str) -> Iterator[Place]:
        starts = self._starts
        for found in itertools.islice(re.finditer(re.escape(wanted), self._all_text), 300):
            first = bisect.bisect_right(starts, found.start()) - 1
            last = bisect.bisect_right(starts, found.end() - 1) - 1
            node = common_ancestor(self.texts[first], self.texts[last])
            for depth, each in enumerate([node, *itertools.islice(self.ancestors_of(node), 5)]):
                place = _place_in(each, "", each.text, wanted)
                if place is None or (depth > 1 and not place.is_whole):
                    break
                yield place

    def _in_attributes(self, value: str, wanted: str) -> Iterator[Place]:
        for element, name, text in self._attributes:
            if name in ("href", "src"):
                is_url = "/" in value or "." in value
                if is_url and self.page.absolute(text) == self.page.absolute(value):
                    yield Place(element, name)
                continue
            place = _place_in(element, name, text, wanted) if wanted[-1] in text.lower() else None
            if place and (place.is_whole or name in _HOLD_PHRASES):
                yield place
        for element in self.root.select("[class*=star], [class*=rating]"):
            if place := _place_in(element, "class", element.attr("class") or "", wanted):
                yield place

    @functools.cached_property
    def _attributes(self) -> list[tuple[Element, str, str]]:
        own = [self.root] if isinstance(self.root, Element) else []
        return [
            (element, name, element.attr(name) or "")
            for element in [*own, *self.root.select("*")]
            for name in element.attrs
            if name not in _NOT_VALUES and re.fullmatch(r"(?!on)[a-z][\w-]*", name)
        ]


def shown_places(places: list[Place]) -> list[Place]:
    """Leave out the places in the page's head."""
    return [p for p in places if all(getattr(a, "tag", "") != "head" for a in p.node.ancestors)]


def element_of(node: Node) -> Element | None:
    """Return the node if it is an element, or else the element that it is the text of."""
    element = node if isinstance(node, Element) else node.parent
    return element if isinstance(element, Element) else None


def common_ancestor(one: Node, other: Node) -> Node:
    """Return the smallest node that holds both."""
    around = {one, *one.ancestors}
    return next(node for node in (other, *other.ancestors) if node in around)


def _text_nodes(root: Root) -> Iterator[Text]:
    unseen = {each for box in root.select(", ".join(_UNSEEN)) for each in box.descendants}
    return (node for node in root.descendants if isinstance(node, Text) and node not in unseen)


def _place_in(node: Node, attribute: str, text: str, wanted: str) -> Place | None:
    """Return the value's place in a text, unless it is only a part of a longer word or number."""
    if len(text) > 20 * (len(wanted) + MAX_AROUND):
        return None
    plain = squeezed(text)
    if plain == wanted:
        return Place(node, attribute)
    if wanted not in plain or len(plain) > len(wanted) + MAX_AROUND:
        return None
    text = " ".join(text.split())
    # Each character of the squeezed text comes from this position in the text itself.
    origins = [index for index, character in enumerate(text) for _ in squeezed(character)]
    for found in re.finditer(re.escape(wanted), plain) if len(origins) == len(plain) else ():
        start, end = origins[found.start()], origins[found.end() - 1] + 1
        if not (_joins(text, start) or _joins(text, end)):
            before, after = text[:start].rstrip(_INVISIBLE), text[end:].lstrip(_INVISIBLE)
            return Place(node, attribute, before, after)
    return None


def _joins(text: str, index: int) -> bool:
    """Say whether the characters on both sides of this position belong to one word or number."""
    left, right = text[max(index - 2, 0) : index], text[index : index + 2]
    return bool(
        re.fullmatch(r"[a-z]{2}|\d{2}", left[-1:].lower() + right[:1].lower())
        or (re.fullmatch(r"\d[.,]", left) and right[:1].isdigit())
        or (left[-1:].isdigit() and re.fullmatch(r"[.,]\d", right))
    )
