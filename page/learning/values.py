"""Learns the selector of one field from pages whose value is known."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from turbohtml import Node

from page.learning.paths import selectors_for
from page.learning.places import Place, View, squeezed
from page.learning.steps import Step, likeness, words_in
from page.reading.fields import matches_in, values_of

KEPT = 12  # the cheapest selectors that fit, among which further pages decide
MAX_TRIED = 400
_LABELLED = {"label", "cut at a label"}


@dataclass(frozen=True)
class Example:
    """A page or a record, and what a field should give there."""

    view: View
    values: tuple[str, ...]  # one, or some members of a list
    others: tuple[str, ...] = ()  # the values of the other fields


def example_of(view: View, name: str, values: Mapping[str, tuple[str, ...]]) -> Example:
    """Return one field's example, from the values that were given for all of them."""
    return Example(view, values[name], tuple(v[0] for key, v in values.items() if key != name))


def read(view: View, step: Step) -> list[str]:
    """Return all that a selector gives."""
    return values_of(view.page, matches_in(view.page, view.root, step.text))


def fitting_selectors(name: str, examples: Sequence[Example], *, is_list: bool) -> list[Step]:
    """Return the selectors that give every example's value, the best first."""
    proposals = [_proposals(example, words_in(name)) for example in examples]
    votes = Counter(text for proposed in proposals for text in proposed)
    steps = {text: step for proposed in reversed(proposals) for text, step in proposed.items()}
    # What every example proposes has nothing in it that belongs to one page.
    shared = [steps[text] for text in votes if votes[text] == len(examples)]
    others = [steps[text] for text in votes if votes[text] < len(examples)]
    return _best(shared, examples, is_list=is_list) or _best(others, examples, is_list=is_list)


def either_selector(name: str, examples: Sequence[Example], *, is_list: bool) -> list[Step]:
    """Join a selector for each example, for a site whose pages come in several layouts."""
    joined = Step("", "")
    for index, example in enumerate(examples):
        if joined.css and _fit(joined, [example], is_list=is_list):
            continue
        for step in fitting_selectors(name, [example], is_list=is_list):
            if "numbered name" in step.traits or "generated name" in step.traits:
                continue
            both = ", ".join(filter(None, [joined.css, step.text]))
            wider = Step(both, "", joined.traits + step.traits)
            later = [read(each.view, step) for each in examples[index + 1 :]]
            if _fit(wider, examples[: index + 1], is_list=is_list) and not all(later or [[]]):
                joined = wider
                break
        else:
            return []
    return [joined] if _fit(joined, examples, is_list=is_list) else []


def proposals_at(view: View, places: Sequence[Place], field_words: set[str]) -> dict[str, Step]:
    """Return the cheapest form of each selector that these places suggest, by its text."""
    proposed: dict[str, Step] = {}
    for place in places:
        for step in selectors_for(view, place, field_words):
            text = step.text
            if text not in proposed or step.cost < proposed[text].cost:
                proposed[text] = step
    return proposed


def embedded_selectors(
    view: View, is_wanted: Callable[[str], bool], field_words: set[str]
) -> dict[str, Step]:
    """Return the paths at which the page's structured data or scripts have a wanted value."""
    steps = {}
    for path in (path for path, value in view.embedded if is_wanted(value)):
        kind = "script" if path.startswith("::script") else "structured data"
        steps[path] = Step(path, "", (kind, *likeness(path.rpartition(".")[2], field_words)))
    return steps


def _proposals(example: Example, field_words: set[str]) -> dict[str, Step]:
    view, value = example.view, example.values[0]
    embedded = embedded_selectors(view, lambda text: squeezed(text) == squeezed(value), field_words)
    proposed = proposals_at(view, view.places(value), field_words)
    for text, step in proposed.items():
        labels = " ".join(re.findall(r'"(.*?)"', text)) if _LABELLED & set(step.traits) else ""
        if any(len(other) > 2 and other in labels for other in example.others):
            proposed[text] = step.having("value as a label")
    return proposed | embedded


def _best(steps: list[Step], examples: Sequence[Example], *, is_list: bool) -> list[Step]:
    """Try the cheapest first. What one finds only adds to its cost, so the rest may be spared."""
    fitting: list[Step] = []
    for step in sorted(steps, key=lambda each: each.rank)[:MAX_TRIED]:
        if len(fitting) >= KEPT and step.cost >= fitting[KEPT - 1].cost:
            break
        if tried := _fit(step, examples, is_list=is_list):
            fitting = sorted([*fitting, tried], key=lambda each: each.rank)
    return fitting[:KEPT]


def _fit(step: Step, examples: Sequence[Example], *, is_list: bool) -> Step | None:
    """Return the selector with the traits that the examples show, or None if it fails on one."""
    traits: set[str] = set()
    for example in examples:
        view = example.view
        matches = matches_in(view.page, view.root, step.text)
        found = values_of(view.page, matches if is_list else matches[:12])
        given = [
            _as_given(view, text, example.values) for text in (found if is_list else found[:1])
        ]
        if not set(example.values) <= set(given):
            return None
        if any(
            value and _differs_in_case(value, text)
            for value, text in zip(given, found, strict=False)
        ):
            traits.add("other letter case")
        if is_list and not _are_side_by_side([match.node for match in matches]):
            traits.add("scattered list")
        if is_list and len(example.values) > 1 and None in given:
            traits.add("other matches")
        if not is_list and len(set(found)) > 1:
            traits |= (
                {"other matches", "many other matches"} if len(found) > 5 else {"other matches"}
            )
    return step.having(*sorted(traits))


def _as_given(view: View, text: str, values: Sequence[str]) -> str | None:
    """Return the example value that a text amounts to. A link may have been given as a path."""
    plain = squeezed(text)
    for value in values:
        if plain == squeezed(value) or (
            text.startswith("http") and text == view.page.absolute(value)
        ):
            return value
    return None


def _differs_in_case(value: str, text: str) -> bool:
    letters = [re.sub(r"[^A-Za-z]", "", each) for each in (value, text)]
    return letters[0] != letters[1] and letters[0].lower() == letters[1].lower()


def _are_side_by_side(nodes: Sequence[Node]) -> bool:
    """Say whether the nodes are the members of one list, and so lie equally deep."""
    return len({len(list(node.ancestors)) for node in nodes[:50]}) < 2
