"""Proposes new selectors for one that has broken, from where its old values stand today."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from turbohtml import Element

from crawler.learning.evidence import Record, Witness
from crawler.learning.site_file import LINKS_TO, Use
from page.learning import links
from page.learning.former import FORMER
from page.learning.lists import row_selector
from page.learning.old_values import leaves_of, places_of, shows
from page.learning.places import Place, View, element_of, shown_places, squeezed
from page.learning.records import group_selectors, holders, records_holding
from page.learning.steps import Step, words_in
from page.learning.values import embedded_selectors, proposals_at
from page.reading.fields import matches_in, values_of
from page.reading.matching import Match, select_elements
from support.urls import dedupe_key

PROPOSING = 5  # records whose values are looked for
TRIED = 150  # selectors that are run on every record
KEPT = 8  # of those that give the value, and again of those that give more than it
ALIKE = 4  # of those kept may give the very same values

Cases = list[tuple[View, object]]  # a page or a row, and its old value


def for_values(use: Use, purpose: str, witnesses: list[Witness], rows: Sequence[str]) -> list[Step]:
    """Return selectors for a field, in the form that its method takes, the best first."""
    cases = list(_cases(use, purpose, witnesses, rows))
    words = words_in(purpose.removeprefix(LINKS_TO)) | words_in(use.text) - {"text", "attr"}
    votes: Counter[str] = Counter()
    steps: dict[str, Step] = {}
    located = [(view, value) for view, value in cases if _places(use, purpose, view, value)]
    for view, value in located[:: max(len(located) // PROPOSING, 1)]:
        proposed = _proposals(use, view, value, _places(use, purpose, view, value), words)
        votes.update(proposed.keys())
        steps = proposed | steps
    most = max(votes.values(), default=0)
    likely = sorted((steps[t] for t in steps if 2 * votes[t] > most), key=lambda step: step.rank)
    fits = [_fit(step, located, is_list=use.is_list) for step in likely[:TRIED]]
    exact = _best([fit for fit in fits if fit.equal], lambda fit: fit.equal)
    loose = _best([fit for fit in fits if fit.holding > fit.equal], lambda fit: fit.holding)
    found = [form for step in exact + loose for form in _forms(use, step)]
    # The old selector may be right, while its rows or another field have broken.
    own = _fit(Step(use.text, ""), located, is_list=use.is_list)
    return [own.step, *found] if 2 * own.holding > len(located) else found


@dataclass(frozen=True)
class _Fit:
    """How a selector does by itself, before the parser has had its say."""

    step: Step
    equal: int  # the cases whose value it gives
    holding: int  # those whose value is in what it gives
    values: tuple[str, ...]


def _fit(step: Step, cases: Cases, *, is_list: bool) -> _Fit:
    equal = holding = 0
    firsts, has_others = [], False
    for view, value in cases:
        matches = matches_of(view, step.text)[:200]
        found = values_of(view.page, matches)
        leaves, first = leaves_of(value), "".join(found[:1])
        is_whole = not isinstance(value, list) or not is_list or len(found) == len(leaves)
        is_equal = is_whole and shows(first, leaves[0])
        equal += is_equal
        holding += is_equal or squeezed(str(leaves[0])) in squeezed(first)
        has_others |= len(set(found)) > len(leaves)
        # parsel gives a link as it is written, so a path and a whole URL are different values.
        firsts.append(matches[0].raw() if matches and matches[0].attribute else first)
    return _Fit(step.having("other matches") if has_others else step, equal, holding, tuple(firsts))


def _best(fits: list[_Fit], count: Callable[[_Fit], int]) -> list[Step]:
    """Keep only a few that give the same values, so that a rival is not crowded out."""
    taken: Counter[tuple[str, ...]] = Counter()
    steps = []
    for fit in sorted(fits, key=lambda fit: (-count(fit), fit.step.rank)):
        taken[fit.values] += 1
        if taken[fit.values] <= ALIKE:
            steps.append(fit.step)
    return steps[:KEPT]


def for_links(use: Use, witnesses: list[Witness], missing: list[set[str]]) -> list[Step]:
    """Return selectors for the links that the parser no longer gives, by where they stand."""
    words = words_in(use.text) | links.NEXT_WORDS | links.LINK_WORDS
    steps: list[Step] = []
    pairs = sorted(zip(witnesses, missing, strict=True), key=lambda pair: -len(pair[1]))
    for witness, wanted in pairs[:2]:
        view = witness.view
        covering: list[Step] = []
        groups = [g for g in links.link_groups(view) if wanted & set(map(dedupe_key, g))]
        groups.sort(key=lambda group: not links.is_a_heading(next(iter(group.values()))))
        for group in sorted(groups, key=lambda g: -len(wanted & set(map(dedupe_key, g))))[:4]:
            part = {url: anchor for url, anchor in group.items() if dedupe_key(url) in wanted}
            found = [*itertools.islice(links.link_selectors(view, group, words), 4)]
            if part != group:
                found += itertools.islice(links.link_selectors(view, part, words), 4)
            steps += found
            if found and not any(set(part) <= set(view.page.links(s.css)) for s in covering):
                covering.append(found[0])
        if len(covering) > 1:
            steps.append(
                Step(
                    ", ".join(s.css for s in covering),
                    " | ".join(s.xpath for s in covering),
                    ("position",) * 3,
                )
            )
    ending = "::attr(href)" if "::attr" in use.text else ""
    if use.method == "xpath":
        return [Step("", s.xpath + "/@href" * ("@href" in use.text), s.traits) for s in steps]
    return [Step(", ".join(p + ending for p in s.css.split(", ")), "", s.traits) for s in steps]


def for_rows(use: Use, purposes: set[str], witnesses: list[Witness]) -> list[Step]:
    """Return selectors for the element that a record's fields are read inside."""
    steps = []
    for witness in witnesses[:3]:
        view = witness.view
        records = max((witness.records_with(purpose) for purpose in purposes), key=len)
        found = (_places_of_record(view, record, purposes) for record in records[:10])
        places = max(found, key=len, default={})
        if places and len(records) > 1:
            groups = itertools.islice(records_holding(view, places), 5)
            steps += [row_selector(view, group) for group in groups]
        elif places:
            steps += _containers(view, places, words_in(use.text))
    distinct = {step.text: step for step in steps if step}
    return [Step("", s.xpath, s.traits) if use.method == "xpath" else s for s in distinct.values()]


def views_of(view: View, rows: Sequence[str]) -> list[View]:
    """Return the page, or the elements that a chain of row selectors finds on it."""
    views = [view]
    for selector in rows:
        nodes = [m.node for each in views for m in matches_of(each, selector)]
        views = [view.part(node) for node in nodes[:200] if isinstance(node, Element)]
    return views


def matches_of(view: View, selector: str) -> list[Match]:
    """Return what a selector finds in a page or a row."""
    try:
        return matches_in(view.page, view.root, selector)
    except ValueError:  # the site's own selector may be one that only parsel can run
        return []


def _cases(
    use: Use, purpose: str, witnesses: list[Witness], rows: Sequence[str]
) -> Iterator[tuple[View, object]]:
    """Pair each old value with its page, or with the row that has the most of its record."""
    for witness in witnesses:
        views = views_of(witness.view, rows)
        for record in witness.records_with(purpose)[:4] if views else ():
            texts = [value for value in record.values() if isinstance(value, str)]
            value = record[purpose]

            def merit(
                view: View, texts: list[str] = texts, value: object = value
            ) -> tuple[bool, int]:
                return bool(_places(use, purpose, view, value)), sum(map(view.has, texts))

            yield max(views, key=merit), value


def _places(use: Use, purpose: str, view: View, value: object) -> list[Place]:
    with_former = FORMER.search(f"{purpose} {use.text}".replace("_", " ")) is not None
    return places_of(view, leaves_of(value)[0], with_former=with_former)


def _places_of_record(view: View, record: Record, purposes: set[str]) -> Mapping[str, list[Place]]:
    """Return where each of a record's values stands in the body, by itself if it ever does."""
    found = {}
    for name in purposes & record.keys():
        value = leaves_of(record[name])[0]
        places = shown_places(places_of(view, value))
        tight = [p for p in places if p.is_whole and (isinstance(value, str) or not _has_words(p))]
        if places:
            found[name] = tight or places
    return found


def _has_words(place: Place) -> bool:
    return not place.attribute and re.search(r"[^\W\d_]{4}", place.node.text) is not None


def _containers(
    view: View, places: Mapping[str, list[Place]], words: set[str]
) -> Iterator[Step | None]:
    """Yield selectors for the elements around a page's one record."""
    for box in holders(view, places)[:6]:
        yield next(group_selectors(view, box, words, functools.partial(_is_only, view, box)), None)


def _is_only(view: View, element: Element, step: Step) -> bool:
    return select_elements(view.root, step.css) == [element]


def _proposals(
    use: Use, view: View, value: object, places: list[Place], words: set[str]
) -> dict[str, Step]:
    if use.method == "table":
        elements = (element_of(place.node) for place in places)
        tables = (each.closest("table") for each in elements if each is not None)
        return proposals_at(view, [Place(table) for table in tables if table], words)
    # The parser may cut the value out of a longer text by itself.
    uncut = [Place(place.node, place.attribute) for place in places]
    if use.method != "fields":
        steps = proposals_at(view, uncut, words)
        return {text: s for text, s in steps.items() if s.css or use.method == "xpath"}
    steps = proposals_at(view, list(dict.fromkeys(uncut + places)), words)
    return steps | embedded_selectors(view, lambda text: shows(text, leaves_of(value)[0]), words)


def _forms(use: Use, step: Step) -> list[Step]:
    """Write a selector as its method needs it. parsel gives markup, unless it is asked for text."""
    if use.method in ("fields", "table"):
        return [step]
    if use.method == "xpath":
        path = step.xpath
        if wrapper := re.fullmatch(r"(normalize-space|string)\(.*\)", use.text):
            return [Step("", f"{wrapper[1]}({path})", step.traits)]
        is_value = re.search(r"(text\(\)(\[.*\])?|/@[\w-]+)$", path)
        endings = (
            [""] if is_value or not re.search(r"text\(\)|/@", use.text) else ["/text()", "//text()"]
        )
        texts = [path + each for each in endings] + [f"normalize-space({path})"]
        if "/@" not in use.text and re.search(r"/@[\w-]+$", path):
            texts.append(path.rpartition("/@")[0])  # the parser may read .attrib itself
        return [Step("", text, step.traits) for text in texts]
    if "::attr" in step.css and "::" not in use.text:  # the parser may read .attrib itself
        return [Step(step.css.partition("::")[0], "", step.traits), step]
    if "::" in step.css or "::" not in use.text:
        return [step]
    endings = [" ::text", "::text"] if " ::text" in use.text else ["::text", " ::text"]
    return [Step(step.css + each, "", step.traits) for each in endings]
