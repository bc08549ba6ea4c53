"""Puts back the rows that a page dropped while it was clicked or scrolled.

A virtual list keeps only the rows in view, and a Next button replaces them all. The parser is to
get each row once, in the order in which they were shown. A row that has only changed is no loss.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import turbohtml
from turbohtml import Document, Element

from fetcher.browser.outline import Outline, are_alike, children_of, outline_of
from page.shells import NEXT_TO_NOTHING, is_placeholder

_NOT_ROWS = ("td", "th", "span", "option", "button", "b", "i")
Path = tuple[tuple[str, int], ...]  # from the top: each element's tag, and its place among those


@dataclass
class Loss:
    """An element that the next version of its page lacks."""

    path: Path  # its parent's
    content: tuple[str, ...]
    element: Element
    is_certain: bool  # otherwise it may be a label that an action has updated


def with_lost_rows(versions: list[str]) -> str:
    """Return the last of a page's versions, with the rows that only earlier ones have."""
    last = turbohtml.parse(versions[-1], scripting=True)
    final = outline_of(last)
    earlier = (outline_of(turbohtml.parse(html, scripting=True)) for html in versions[:-1])
    present = {each.content for each in final.walk()}
    lost: dict[Path, list[Loss]] = {}
    for before, after in itertools.pairwise(itertools.chain(earlier, [final])):
        found = [loss for loss in _losses(before, after, ()) if loss.content not in present]
        for loss in found:
            lost.setdefault(loss.path, []).append(loss)
        present.update(loss.content for loss in found)
    wanted = [(_find(last, path), rows) for path, rows in lost.items() if _are_content(rows)]
    for parent, rows in wanted:
        html = "".join(row.element.html for row in rows)
        alike = (each for each in children_of(parent) if are_alike(each, rows[0].element))
        if first := next(alike, None):
            first.insert_adjacent_html("beforebegin", html)
        else:
            parent.insert_adjacent_html("beforeend", html)
    return last.html if wanted else versions[-1]


def _are_content(losses: list[Loss]) -> bool:
    """What is replaced again and again is a card or a panel, however short it is."""
    return len(losses) > 1 or losses[0].is_certain


def _losses(before: Outline, after: Outline, path: Path) -> Iterator[Loss]:
    """Compare two versions of one element, and yield the outermost parts that have gone."""
    unchanged = {child.content for child in after.children}
    known = {child.content for child in before.children}
    fresh = [child for child in after.children if child.content not in known]
    has_stayed = _has_stayed(before, after)
    for child in before.children:
        if child.content in unchanged or child.element.tag in _NOT_ROWS:
            continue
        is_row = before.has_another_like(child)
        if child.element.tag == "img" and not is_row:
            continue
        twin = after.child_at(child.place) if is_row else _successor(child, fresh)
        if is_row and not (has_stayed or (twin and _has_scrolled(child, twin))):
            twin = next((each for each in fresh if _is_same_row(child, each)), None)
        elif twin and not is_row and not child.holds_a_list() and _is_replaced(child, twin):
            is_long = sum(len(piece.split()) for piece in child.pieces) >= NEXT_TO_NOTHING
            yield Loss(path, child.content, child.element, is_long)
            continue
        if twin:
            yield from _losses(child, twin, (*path, twin.place))
        elif not all(map(is_placeholder, child.pieces)):
            yield Loss(path, child.content, child.element, is_certain=True)


def _successor(child: Outline, fresh: list[Outline]) -> Outline | None:
    """Return what stands in the place of an element that is no row. Its class may have changed."""

    def likeness(other: Outline) -> tuple[bool, bool]:
        return are_alike(other.element, child.element), other.place == child.place

    best = max(fresh, key=likeness, default=None)
    return best if best and any(likeness(best)) else None


def _has_stayed(before: Outline, after: Outline) -> bool:
    """Say whether each row still has its name in its place, as when a click expands one."""
    twins = ((row, after.child_at(row.place)) for row in before.children)
    return all(twin is not None and twin.has_the_name_of(row) for row, twin in twins)


def _has_scrolled(box: Outline, twin: Outline) -> bool:
    """Say whether what seems a row holds a list of its own, whose end has moved up."""
    end = box.own[-1] if box.own else None
    return end in twin.pieces and twin.pieces.index(end) < box.pieces.index(end)


def _is_same_row(row: Outline, other: Outline) -> bool:
    """A row's price or date may turn up in another row, so its name and most else must stay."""
    return other.has_the_name_of(row) and sum(map(other.has, row.own)) > len(row.own) / 2


def _is_replaced(before: Outline, after: Outline) -> bool:
    """A counter changes only its digits, and an expanded text keeps its start."""
    shapes = {_without_digits(piece) for piece in after.pieces}
    texts = [piece for piece in before.own if not is_placeholder(piece)]
    gone = [each for each in texts if not after.has(each) and _without_digits(each) not in shapes]
    return bool(gone) and not after.has_the_name_of(before)


def _without_digits(text: str) -> str:
    return re.sub(r"\d+", "0", text)


def _find(document: Document, path: Path) -> Element:
    """Return the element at the path, or else the last one on the way that still exists."""
    element = document.select("body, frameset")[0]
    for tag, place in path:
        alike = [child for child in children_of(element) if child.tag == tag]
        if not alike:
            break
        element = alike[min(place, len(alike) - 1)]
    return element
