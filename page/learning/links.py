"""Learns the selectors of links: those that lead to one type of page, and the next page's."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from turbohtml import Element

from page.learning.places import View
from page.learning.records import RECORD_WORDS, group_selectors
from page.learning.steps import Step, lasting_class, words_in
from page.reading.matching import select_elements

LINK_WORDS = RECORD_WORDS | words_in("title name")
NEXT_WORDS = words_in("next older more pager pagination")
_NEXT = re.compile(
    r"\W*(next|older|weiter|nächste|suivant|siguiente|successiv|próxim|volgende|далее|下一|次)"
    r"(?!.{25})|[›»→>]$",
    re.IGNORECASE,
)
_ASIDE = (
    "nav, aside, footer:not(article *), header:not(article *), [class*=sidebar], [class*=widget]"
)


def anchors_of(view: View) -> Iterator[tuple[Element, str]]:
    """Yield each link that leads to another page, with its URL."""
    for anchor in view.root.select("a[href]"):
        url = view.page.urljoin(anchor.attr("href") or "")
        if url and url != view.page.url:
            yield anchor, str(url)


def link_groups(view: View) -> list[dict[str, Element]]:
    """Sort the links into groups that stand in like places, each with an anchor for each URL."""
    groups: defaultdict[object, dict[str, Element]] = defaultdict(dict)
    for anchor, url in anchors_of(view):
        path = [each.tag for each in view.ancestors_of(anchor)]
        near = [anchor, *list(view.ancestors_of(anchor))[:1]]
        is_aside = anchor.closest(_ASIDE) is not None
        place = *path, *map(lasting_class, near), is_aside, _section(view, anchor)
        groups[place].setdefault(url, anchor)
    return list(groups.values())


def best_group(
    view: View, known: Collection[str], is_alike: Callable[[str], bool]
) -> dict[str, Element]:
    """Return the links that lead to pages like the known ones, by where they stand."""

    def merit(group: dict[str, Element]) -> tuple[bool, bool, bool, int, bool]:
        anchor = next(iter(group.values()))
        has_known = any(url in known for url in group)
        return (
            anchor.closest(_ASIDE) is None,
            len(group) > 1,
            has_known,
            len(group),
            is_a_heading(anchor),
        )

    groups = []
    for group in link_groups(view):
        alike = {url: anchor for url, anchor in group.items() if url in known or is_alike(url)}
        if alike:
            groups.append(alike)
    return max(groups, key=merit, default={})


def is_a_heading(anchor: Element) -> bool:
    """Of a card's several links to one page, this is the one that a person would name."""
    return anchor.closest("h1, h2, h3, h4") is not None


def link_selectors(
    view: View, group: dict[str, Element], words: set[str] = LINK_WORDS
) -> Iterator[Step]:
    """Yield selectors for `page.follow` that give just the group's URLs."""
    wanted = set(group)

    def fits(step: Step) -> bool:
        return _gives(view, step, wanted)

    anchor = next(iter(group.values()))
    by_text = [step for step in [_by_text(anchor)] if step and fits(step)]
    return heapq.merge(by_text, group_selectors(view, anchor, words, fits), key=lambda s: s.rank)


def next_page(view: View, is_later: Callable[[str], bool]) -> tuple[str, list[Element]]:
    """Return the URL of a list's next page and the links to it, or "" if it has none."""
    anchors = list(anchors_of(view))
    tests: list[Callable[[Element, str], object]] = [
        lambda anchor, url: anchor.matches("[rel~=next i]"),
        lambda anchor, url: _says_next(anchor) and is_later(url),
        lambda anchor, url: _says_next(anchor),
        lambda anchor, url: is_later(url) and anchor.text.strip().isdecimal(),
    ]
    for test in tests:
        if found := next((url for anchor, url in anchors if test(anchor, url)), ""):
            same = [anchor for anchor, url in anchors if url == found]
            return found, sorted(same, key=lambda anchor: anchor.text.strip().isdecimal())
    return "", []


def next_selector(pages: Sequence[tuple[View, str, list[Element]]]) -> Step | None:
    """Return a selector that gives each page's next one, and nothing on the last page."""

    def fits(step: Step, pages: Sequence[tuple[View, str, list[Element]]]) -> bool:
        return all(_gives(view, step, {url} - {""}) for view, url, _ in pages)

    view, _, anchors = pages[0]
    for anchor in anchors:
        steps = [*group_selectors(view, anchor, NEXT_WORDS, lambda step: fits(step, pages))][:1]
        by_text = _by_text(anchor)
        steps += [by_text] if by_text and fits(by_text, pages) else []
        if steps:
            return min(steps, key=lambda step: step.rank)
    return None


def _gives(view: View, step: Step, wanted: set[str]) -> bool:
    """The browser's tree rules most selectors out quickly, but `page.follow` has the last word."""
    hrefs = [each.attr("href") or "" for each in select_elements(view.root, step.css)]
    if set(view.page.resolve_all(hrefs)) - {view.page.url} != wanted:
        return False
    return set(view.page.links(step.css)) - {view.page.url} == wanted


def _says_next(anchor: Element) -> bool:
    marked = "[class*=next i], [id*=next i], [title^=next i], [aria-label^=next i]"
    is_marked = anchor.matches(marked) or anchor.matches(f":is(li, span, div):is({marked}) > a")
    return is_marked or _NEXT.match(anchor.text.strip()) is not None


def _by_text(anchor: Element) -> Step | None:
    text = max(re.split(r"[^\S ]|  ", anchor.text), key=len).strip()
    if not text or re.search(r"""[\d"'\\]""", text):
        return None
    traits = ("label", "named like the field") if _NEXT.match(text) else ("label", "only a tag")
    return Step(f'a:contains("{text}")', f'//a[contains(., "{text}")]', (*traits, "tag"))


def _section(view: View, anchor: Element) -> str:
    """Two lists that are built alike differ in the id of what is around them."""
    ids = (each.attr("id") or "" for each in view.ancestors_of(anchor))
    return next((each for each in ids if each and not re.search(r"\d", each)), "")
