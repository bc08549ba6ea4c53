"""Decides whether examples come from a list, and if so learns its rows and their fields."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from turbohtml import Element

from page.learning.fields import Field, form_of, learn_field
from page.learning.places import View, shown_places, squeezed
from page.learning.records import RECORD_WORDS, group_selectors, records_holding
from page.learning.steps import Step
from page.learning.values import Example, read
from page.reading.matching import select_elements

Values = Mapping[str, tuple[str, ...]]  # what one example gives for each field
MAX_ROWS = 12  # of each page, by which the fields' selectors are chosen
MAX_GROUPS = 4


@dataclass(frozen=True)
class Rows:
    """A list's selector for its rows, and the fields inside one."""

    step: Step
    fields: list[Field]


def learn_rows(
    examples: Sequence[tuple[View, Values]], lists: set[str], *, is_sure: bool
) -> Rows | None:
    """Return the rows that hold the examples, or None if each page seems to show one thing."""
    view, values = examples[0]
    places = {name: shown_places(view.places(each[0])) for name, each in values.items()}
    if not is_sure and any(_is_headline(view, each[0]) for each in values.values()):
        return None
    groups = list(records_holding(view, places))[:MAX_GROUPS] if all(places.values()) else []
    found = []
    for group in groups:
        is_a_menu = not is_sure and group[0].closest("nav, aside, footer") is not None
        if not is_a_menu and (step := row_selector(view, group)):
            rows = _with_fields(step, examples, lists)
            if rows and (count := _count_like_the_examples(rows, view, values, is_sure=is_sure)):
                found.append((count, -step.cost, rows))
    return max(found, key=lambda each: each[:2])[2] if found else None


def row_selector(view: View, group: list[Element]) -> Step | None:
    """Return the cheapest selector of just these elements, or else of them and a few others."""

    def fits(most: float, step: Step) -> bool:
        found = select_elements(view.root, step.css)
        return len(found) <= most and set(group) <= set(found)

    for most in (len(group), 1.2 * len(group) + 1):
        steps = group_selectors(view, group[0], RECORD_WORDS, functools.partial(fits, most))
        if step := next(steps, None):
            return step
    return None


def rows_of(view: View, step: Step) -> Iterator[View]:
    """Yield a view of each row."""
    return (view.part(row) for row in select_elements(view.root, step.css))


def _is_headline(view: View, value: str) -> bool:
    """A value that makes up the page's one main heading names the whole page."""
    headings = [squeezed(each.text) for each in view.root.select("h1")]
    wanted = squeezed(value)
    return len(headings) < 3 and any(wanted in h and 2 * len(wanted) > len(h) for h in headings)


def _with_fields(
    step: Step, examples: Sequence[tuple[View, Values]], lists: set[str]
) -> Rows | None:
    rows, known = {view: list(rows_of(view, step)) for view, _ in examples}, []
    for view, values in examples:
        holding = (r for r in rows[view] if all(r.places(each[0]) for each in values.values()))
        if (row := next(holding, None)) is None:
            return None
        known.append((row, values))
    taken = [row for row, _ in known]
    further = [row for each in rows.values() for row in each[:MAX_ROWS] if row not in taken]
    fields = []
    for name in dict.fromkeys(name for _, values in known for name in values):
        given = [Example(row, values[name]) for row, values in known if name in values]
        if (field := learn_field(name, given, further, is_list=name in lists)) is None:
            return None
        fields.append(field)
    return Rows(step, fields)


def _count_like_the_examples(rows: Rows, view: View, values: Values, *, is_sure: bool) -> int:
    """Count the rows whose values differ from the example's, but have the same form.

    The lines of a table of facts are alike too, but "2 kg" stands above "red". That gives 0.
    """
    all_rows = list(rows_of(view, rows.step))
    fields = [field for field in rows.fields if field.name in values]
    alike = set()
    for row in all_rows:
        found = [next(iter(read(row, field.step)), "") for field in fields]
        forms = [form_of(values[field.name][0]) for field in fields]
        fitting = [
            bool(v) and (is_sure or form_of(v) == f or not f)
            for v, f in zip(found, forms, strict=True)
        ]
        if sum(fitting) > 0.6 * len(fields):
            alike.add(tuple(found))
    if is_sure:
        return len(alike)
    if len(fields) == 1 and not _is_a_title(rows, all_rows[0]):
        return 0
    return (
        len(alike)
        if len(alike) >= max(3, 0.6 * len(all_rows)) or len(alike) == len(all_rows)
        else 0
    )


def _is_a_title(rows: Rows, row: View) -> bool:
    """One value alone makes a list only if it heads a row that has more in it."""
    headings = row.root.select("h1, h2, h3, h4")
    value = next(iter(read(row, rows.fields[0].step)), "")
    return any(row.part(each).has(value) for each in headings) and bool(row.root.select("a"))
