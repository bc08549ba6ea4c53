"""Finds the record that a list page repeats, and a selector for any group of elements."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

from turbohtml import Element, Node

from page.learning.paths import paths_to
from page.learning.places import Place, View, common_ancestor
from page.learning.steps import Step, tag_of, words_in

MAX_TRIED = 300
RECORD_WORDS = words_in("item product post entry result card row record listing")


def records_holding(view: View, places: Mapping[str, Sequence[Place]]) -> Iterator[list[Element]]:
    """Yield groups of like elements. The first of each has a place of every field in it.

    The smallest such element comes first.
    """
    for element in holders(view, places):
        group = _like_elements(view, element)
        if len(group) > 1:
            yield [element, *(each for each in group if each != element)]


def holders(view: View, places: Mapping[str, Sequence[Place]]) -> list[Element]:
    """Return the elements that have a place of every field in them, the smallest first."""
    found: dict[Element, None] = {}
    for place in min(places.values(), key=len):
        for element in _outwards(view, place.node):
            if all(any(_holds(element, p.node) for p in each) for each in places.values()):
                found |= dict.fromkeys(itertools.islice(_outwards(view, element), 5))
                break
    return sorted(found, key=lambda each: len(each.text))


def _like_elements(view: View, element: Element) -> list[Element]:
    """Return the elements that are built like this one, under the same grandparent."""
    ancestors = list(itertools.islice(view.ancestors_of(element), 2))
    if not ancestors:
        return [element]
    depth = len(ancestors)
    return [
        other
        for other in ancestors[-1].select(tag_of(element).css)
        if list(itertools.islice(other.ancestors, depth))[-1] == ancestors[-1]
        and _are_alike(element, other)
        and _are_alike(element.parent, other.parent, by_content=False)
    ]


def group_selectors(
    view: View, member: Element, words: set[str], fits: Callable[[Step], bool]
) -> Iterator[Step]:
    """Yield the paths to one member of a group that `fits` accepts, the cheapest first."""
    paths = {path.css: path for path in paths_to(view, member, words) if path.css}
    for path in sorted(paths.values(), key=lambda path: path.rank)[:MAX_TRIED]:
        if fits(path):
            yield Step(path.css, f"//{path.xpath}", path.traits)


def _outwards(view: View, node: Node) -> Iterator[Element]:
    if isinstance(node, Element):
        yield node
    yield from view.ancestors_of(node)


def _holds(element: Element, node: Node) -> bool:
    return common_ancestor(element, node) == element


def _are_alike(one: Node | None, other: Node | None, *, by_content: bool = True) -> bool:
    """Say whether two elements have one tag, a class in common if any, and like children."""
    if one == other:
        return True
    if not (isinstance(one, Element) and isinstance(other, Element)) or one.tag != other.tag:
        return False
    ours, theirs = (set((each.attr("class") or "").split()) for each in (one, other))
    if not by_content:
        return bool(ours & theirs) or ours == theirs
    parts, other_parts = ({each.tag for each in e.select("*")} for e in (one, other))
    shared = len(parts & other_parts) / len(parts | other_parts) if parts | other_parts else 1.0
    if ours & theirs:
        return shared >= 0.4
    return shared >= 0.6 and (one.tag in ("tr", "li") or ours == theirs)
