"""Chooses each field's selector, with the help of further pages whose values are not known."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from turbohtml import Element

from page.learning.costs import COSTS
from page.learning.former import is_former
from page.learning.places import Place, View, squeezed
from page.learning.steps import Step
from page.learning.values import Example, either_selector, fitting_selectors, read
from page.reading.fields import matches_in, values_of

# What a selector costs on top, if it does this on every further page.
FINDS_NOTHING, LOOKS_WRONG, IS_OUTVOTED, NEVER_CHANGES = 3.0, 3.0, 1.0, 3.0
CLOSE = 0.7  # two selectors whose costs differ by less are as good as each other


@dataclass(frozen=True)
class Field:
    """What was learnt about one field."""

    name: str
    step: Step
    is_list: bool
    rival: Step | None = None  # it fits the examples as well, and means something else
    disputed: View | None = None  # a page on which the two differ


def learn_field(
    name: str, examples: Sequence[Example], further: Sequence[View], *, is_list: bool
) -> Field | None:
    """Return the field, or None if no selector gives every example's value."""
    steps = fitting_selectors(name, examples, is_list=is_list)
    if not is_list and (lists := _as_a_list(name, examples, steps)):
        steps, is_list = lists, True
    steps = steps or either_selector(name, examples, is_list=is_list)
    if not steps:
        return None
    found = {step: [_first(view, step) for view in further] for step in steps}
    costs = {
        step: step.cost
        + _doubt(step, found, examples)
        + _other_matches(step, further, is_list=is_list)
        for step in steps
    }
    best, *others = sorted(steps, key=costs.__getitem__)
    if not is_list and (correction := _current_figure(best, examples, further)):
        rest = [view for view in further if view is not correction.view]
        if field := learn_field(name, [*examples, correction], rest, is_list=False):
            return field
    for rival in (step for step in others if costs[step] - costs[best] < CLOSE):
        for view, one, other in zip(further, found[best], found[rival], strict=True):
            if one and other and one not in other and other not in one:
                return Field(name, best, is_list, rival, view)
        if len(further) < 3 and _are_apart(best, rival, examples[0].view):
            return Field(name, best, is_list, rival)
    return Field(name, best, is_list)


def form_of(value: str) -> str:
    """Return "$9" for any price and "9-9-9" for any date. Words have no form."""
    if not re.search(r"\d", value) or len(re.findall(r"[^\W\d_]", value)) > len(value) / 2:
        return ""
    return re.sub(r"[^\W\d_]+", "a", re.sub(r"\d(?:[\d.,]*\d)?", "9", squeezed(value)))


def _as_a_list(name: str, examples: Sequence[Example], steps: list[Step]) -> list[Step]:
    """Return selectors of a list, if the values are members of one and that is what was meant.

    It is if the field's name is a plural, or if no one position gives every example's value.
    """
    is_figure = form_of(examples[0].values[0])  # as in pages=96
    is_plural = re.search(r"[^sui]s$", name) and not is_figure
    if steps and not is_plural and "numbered name" not in steps[0].traits:
        return []
    lists = fitting_selectors(name, examples, is_list=True)
    lists = [step for step in lists if "scattered list" not in step.traits]
    several = [s for s in lists if any(len(set(read(each.view, s))) > 1 for each in examples)]
    several = [step for step in several if not _takes_in_a_label(name, step, examples[0].view)]
    is_as_good = several and (not steps or several[0].cost < steps[0].cost + 2 * CLOSE)
    return several if is_as_good else []


def _takes_in_a_label(name: str, step: Step, view: View) -> bool:
    return any(text.endswith(":") or squeezed(text) == squeezed(name) for text in read(view, step))


def _first(view: View, step: Step) -> str:
    return squeezed(next(iter(read(view, step)), ""))


def _doubt(step: Step, found: dict[Step, list[str]], examples: Sequence[Example]) -> float:
    """Return what the further pages add to a selector's cost."""
    values, given = found[step], {squeezed(each.values[0]) for each in examples}
    forms = {form_of(value) for value in given}
    doubt = 0.0
    for index, value in enumerate(values):
        votes = Counter(others[index] for others in found.values() if others[index])
        if value and form_of(value) not in forms:
            doubt += LOOKS_WRONG
        elif value:
            doubt += IS_OUTVOTED * (1 - votes[value] / votes.total())
        elif any(form_of(other) in forms for other in votes):
            doubt += FINDS_NOTHING
    # With one example, the value may also stand in a menu that is the same on every page.
    if len(given) == 1 and len(values) > 1 and set(values) == given:
        doubt += NEVER_CHANGES * len(values)
    return doubt / max(len(values), 1)


def _current_figure(
    step: Step, examples: Sequence[Example], further: Sequence[View]
) -> Example | None:
    """Make an example of a page on which the selector finds a former price before the real one."""

    def first_current(view: View) -> tuple[int, str]:
        matches = matches_in(view.page, view.root, step.text)
        current = (n for n, m in enumerate(matches) if not is_former(view, Place(m.node)))
        number = next(current, -1)
        return number, "".join(values_of(view.page, matches[number:][:1]))

    if any(first_current(each.view)[0] for each in examples):  # the former price is what is wanted
        return None
    for view in further:
        number, value = first_current(view)
        if number > 0 and form_of(value) == form_of(examples[0].values[0]) != "":
            return Example(view, (value,))
    return None


def _other_matches(step: Step, further: Sequence[View], *, is_list: bool) -> float:
    """Return the cost of a second match that only further pages have, such as a former price."""
    if is_list or "other matches" in step.traits:
        return 0.0
    return COSTS["other matches"] * any(len(set(read(view, step))) > 1 for view in further)


def _are_apart(one: Step, other: Step, view: View) -> bool:
    """Say whether two selectors read different visible elements, neither inside the other."""
    nodes = []
    for step in (one, other):
        match = matches_in(view.page, view.root, step.text)[0]
        if match.attribute or not isinstance(match.node, Element) or match.node.closest("h1, head"):
            return False
        nodes.append(match.node)
    first, second = nodes
    return first != second and first not in second.ancestors and second not in first.ancestors
