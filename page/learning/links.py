"""Learns the selectors of links: those that lead to one type of page, and the next page's."""

import functools
import heapq
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from turbohtml import Element

from page.learning.places import View
from page.learning.records import RECORD_WORDS, group_selectors
from page.learning.steps import Step, lasting_class, plain_part, words_in
from page.reading.matching import select_elements

MAX_JOINED = 5
LINK_WORDS = RECORD_WORDS | words_in("title name")
NEXT_WORDS = words_in("next older more pager pagination")
_NEXT = re.compile(
    r"\W*((next|older|(load|show|view) more)( \w+)?|"
    r"(página |page |pagina )?(weiter|nächste|suivant|siguiente|successiv|próxim|volgende|następn|"
    r"далее|следующ|التالي|הבא|下一|次|다음)\w*( \w+)?)\W*$|[›»→>]$",
    re.IGNORECASE,
)
_ASIDE = (
    "nav, aside, footer:not(article *), header:not(article *), [class*=sidebar], [class*=widget]"
)


def anchors_of(view: View, css: str = "a[href]") -> Iterator[tuple[Element, str]]:
    """Yield each link that leads to another page, with its URL."""
    for anchor in view.root.select(css):
        url = view.page.urljoin(anchor.attr("href") or "")
        if url and url != view.page.url:
            yield anchor, str(url)


def link_groups(view: View) -> list[dict[str, Element]]:
    """Sort the links into groups that stand in like places, each with an anchor for each URL."""
    groups: defaultdict[object, dict[str, Element]] = defaultdict(dict)
    for anchor, url in anchors_of(view):
        path = [each.tag for each in view.ancestors_of(anchor)]
        near = [anchor, *list(view.ancestors_of(anchor))[:1]]
        place = *path, *map(lasting_class, near), is_aside(anchor), _section(view, anchor)
        groups[place].setdefault(url, anchor)
    return list(groups.values())


def item_groups(
    view: View, known: Collection[str], is_alike: Callable[[str], bool]
) -> list[dict[str, Element]]:
    """Return the groups of links that lead to pages like the known ones, the main one first."""

    def merit(group: dict[str, Element]) -> tuple[bool, bool, bool, int, bool]:
        anchor = _first(group)
        return (
            not is_aside(anchor),
            len(group) > 1,
            has_known(group),
            len(group),
            is_a_heading(anchor),
        )

    def has_known(group: dict[str, Element]) -> bool:
        return any(url in known for url in group)

    groups = []
    for group in link_groups(view):
        alike = {url: anchor for url, anchor in group.items() if url in known or is_alike(url)}
        # /oak/lamp is like /pine/desk, if both are titles.
        if alike and is_a_heading(_first(group)):
            depths = {url.count("/") for url in alike}
            alike = {url: anchor for url, anchor in group.items() if url.count("/") in depths}
        groups += [alike] if alike else []
    if not groups:
        return []
    main, *others = sorted(groups, key=merit, reverse=True)
    others = [group for group in others if not is_aside(_first(group))]
    sections = [group for group in others if _tags_above(view, group) == _tags_above(view, main)]
    chosen = [main]
    for group in others:
        # Two lists may differ in kind, as a wiki's subcategories and pages do. Three are sections.
        is_a_section = len(sections) > 1 and group in sections
        is_titled = is_a_heading(_first(group)) and is_a_heading(_first(main))
        new = {url: anchor for url, anchor in group.items() if not any(url in g for g in chosen)}
        if new and (is_a_section or is_titled or has_known(new)):
            chosen.append(group)
    return chosen


def selector_of_groups(view: View, groups: list[dict[str, Element]]) -> str:
    """Return one selector for all these links, or else a few that are joined by commas."""
    wanted = {url: anchor for group in groups for url, anchor in group.items()}
    if step := next(link_selectors(view, wanted), None):
        return step.css
    found: list[str] = []
    for group in groups[:MAX_JOINED]:
        if not found or not set(group) <= set(view.page.links(", ".join(found))):
            found += [step.css for step in itertools.islice(link_selectors(view, group), 1)]
    return ", ".join(found)


def is_aside(anchor: Element) -> bool:
    """Say whether a link is in a menu, a sidebar, or the page's header or footer."""
    return anchor.closest(_ASIDE) is not None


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

    anchor = _first(group)
    by_text = [step for step in [_by_text(anchor)] if step and fits(step)]
    return heapq.merge(by_text, group_selectors(view, anchor, words, fits), key=lambda s: s.rank)


def next_page(
    view: View, number: int, is_later: Callable[[str], bool]
) -> tuple[str, list[Element]]:
    """Return the URL that follows a list's page of this number, and the links to it, or ""."""
    anchors = list(anchors_of(view, "a[href], link[rel~=next i][href]"))

    def has_next_number(anchor: Element, url: str) -> bool:
        is_in_the_url = str(number + 1) in re.findall(r"\d+", url.split("/", 3)[-1])
        is_the_same_list = url.startswith(re.sub(r"\d*(\.\w+)?/?$", "", view.page.url))
        return anchor.text.strip() == str(number + 1) and is_in_the_url and is_the_same_list

    tests: list[Callable[[Element, str], object]] = [
        lambda anchor, url: anchor.matches("[rel~=next i]"),
        lambda anchor, url: _says_next(anchor) and is_later(url),
        lambda anchor, url: is_later(url) and anchor.text.strip().isdecimal(),
        lambda anchor, url: _says_next(anchor),
        lambda anchor, url: is_later(url),
        has_next_number,
    ]
    for test in tests:
        if found := next((url for anchor, url in anchors if test(anchor, url)), ""):
            same = [anchor for anchor, url in anchors if url == found]
            return found, sorted(same, key=lambda a: (a.tag != "a", a.text.strip().isdecimal()))
    return "", []


def next_selector(pages: Sequence[tuple[View, str, list[Element]]]) -> Step | None:
    """Return a selector that gives each page's next one, and nothing on the last page."""

    def fits(step: Step) -> bool:
        return all(_gives(view, step, {url} - {""}) for view, url, _ in pages)

    view, _, anchors = pages[0]
    for anchor in anchors:
        steps = [*itertools.islice(group_selectors(view, anchor, NEXT_WORDS, fits), 1)]
        by_text = _by_text(anchor)
        steps += [by_text] if by_text and fits(by_text) else []
        if steps:
            return min(steps, key=lambda step: step.rank)
    return None


def pager_selector(view: View, next_url: str) -> Step | None:
    """Return a selector of all a pager's links, for one in which nothing marks the next."""
    for group in link_groups(view):
        if next_url in group and all(len(anchor.text.strip()) < 10 for anchor in group.values()):
            fits = functools.partial(_gives, view, wanted=set(group))
            steps = group_selectors(view, group[next_url], NEXT_WORDS, fits)
            return next((step for step in steps if ":" not in step.css), None)  # with no position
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
    texts = [anchor.text, *(image.attr("alt") or "" for image in anchor.select("img"))]
    return is_marked or any(_NEXT.match(" ".join(text.split())) for text in texts)


def _by_text(anchor: Element) -> Step | None:
    text = plain_part(anchor.text)
    if not text or re.search(r"""[\d"'\\]""", text):
        return None
    traits = ("label", "named like the field") if _NEXT.match(text) else ("label", "only a tag")
    return Step(f'a:contains("{text}")', f'//a[contains(., "{text}")]', (*traits, "tag"))


def _first(group: dict[str, Element]) -> Element:
    return next(iter(group.values()))


def _tags_above(view: View, group: dict[str, Element]) -> list[str]:
    return [each.tag for each in view.ancestors_of(_first(group))]


def _section(view: View, anchor: Element) -> str:
    """Two lists that are built alike differ in the id of what is around them."""
    ids = (each.attr("id") or "" for each in view.ancestors_of(anchor))
    return next((each for each in ids if each and not re.search(r"\d", each)), "")
